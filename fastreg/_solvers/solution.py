"""Solve the normal equation from moments, by the kernels or, for many features, by LAPACK."""

from dataclasses import dataclass

import numpy as np

from .._inputs.options import Options, check_options
from .._kernels import solve as kernels
from .._kernels.numbers import padded
from .._kernels.solve import (
    AMBIGUOUS,
    CENTRE,
    EXTREME,
    FLOOR,
    INEXACT,
    INVERSE,
    LEVER,
    PENALTY,
    RANK,
    REDUNDANT,
    RESIDUAL,
    SPREAD,
    THETA,
    TIED,
    VARIANCE,
)
from .._kernels.tiles import SCALE, SHIFT
from .._passes.moments import Moments
from .._types import Array, Record

# With fewer, LAPACK gains little, and its threads then spin on and slow the next pass.
_LAPACK_FEATURES = 640
UNCONFIRMED = 32  # joins the kernels' verdicts: float64 sums cannot prove a redundancy


@dataclass(slots=True)
class Solution:
    """The kernels' ``system`` and ``report``, in the moments' scaled units."""

    moments: Moments
    options: Options
    system: Array
    report: Array
    verdict: int
    order: Array | None = None  # of the features in ``system``, if not their own
    refined: bool = False

    @property
    def rung(self) -> str:
        return "extended" if self.moments.extended else "refined" if self.refined else "float64"

    @property
    def slopes(self) -> Array:
        """A view, of shape (k, n)."""
        return self.report[THETA:, 1 : self.moments.features + 1]

    @property
    def theta(self) -> Array:
        n, scale = self.moments.features, self.moments.affine[SCALE]
        theta = self.report[THETA:, 1 - self.options.intercept : n + 1].T.copy()
        if scale.tolist().count(1.0) == len(scale):
            return theta
        power = np.frexp(scale)[1]
        rows = np.append(1, power[:n])[1 - self.options.intercept :]
        return np.ldexp(theta, rows[:, None] - power[n : self.moments.ones])

    def levels_at(self, shift: Array) -> Array:
        """Each target's prediction at ``shift``, less the target's own shift."""
        n, ones = self.moments.features, self.moments.ones
        gaps = -shift[:ones]
        if self.options.intercept:
            gaps = self.moments.affine[SHIFT, :ones] - shift[:ones] + self.moments.offsets[:ones]
        return gaps[n:] - np.einsum("kj,j", self.slopes, gaps[:n])

    def whitener(self) -> tuple[Array, Array]:
        """The inverse of the system's triangular factor, and its product with the centre."""
        n = self.moments.features
        roots = np.sqrt(self.report[INVERSE, :n])
        rows = np.flatnonzero(roots)
        whitener = np.tril(_high(self.system)[:n, :n])[rows]
        whitener *= roots[rows, None]
        if self.order is not None:
            whitener = whitener[:, np.argsort(self.order)]
        return whitener, (self.report[LEVER, :n] * roots)[rows]

    def _level_at_centre(self) -> Array:
        """Each target's prediction at the centre, which is the mean rounded to float64."""
        moments = self.moments
        n = moments.features
        level = self.report[LEVER, n : moments.ones]
        if not self.options.intercept or self.system.ndim == 3:  # double-double allows for it
            return level
        rounding = self.report[CENTRE, :n] - moments.affine[SHIFT, :n] - moments.offsets[:n]
        return level + np.einsum("kj,j", self.slopes, rounding)

    def record(self) -> Record:
        moments, report, options = self.moments, self.report, self.options
        n, ones, scale = moments.features, moments.ones, moments.affine[SCALE]
        unit, root = scale[n:ones], scale[ones] ** 0.5
        residual, spread = report[RESIDUAL, n:ones], report[SPREAD, n:ones]
        whitener, lever = (np.zeros((0, n)), np.zeros(0)) if options.ridge else self.whitener()
        identified = np.append(report[TIED, ones], report[TIED, :n]) == 0
        if options.collinear == "drop":
            identified = np.append(True, report[INVERSE, :n] > 0)
        with np.errstate(all="ignore"):
            return {
                "theta": self.theta,
                "centre": report[CENTRE, :n] / scale[:n],
                "level": self._level_at_centre() / unit,
                "cost": (residual + report[PENALTY, n:ones]) / (2 * moments.weight) / unit / unit,
                "r2": np.where(spread > 0, 1 - residual / spread, np.nan),
                "rank": min(int(report[RANK, 0]) + options.intercept, moments.count),
                "ridge": options.ridge,
                "weight": moments.weight / scale[ones],
                "log_weight": moments.log_weight,
                "residual": np.sqrt(residual) / root / unit,
                "spread": np.sqrt(spread) / root / unit,
                "identified": identified[1 - options.intercept :],
                "whitener": whitener * (scale[:n] * root),
                "lever": lever * root,
            }


def _high(system: Array) -> Array:
    return system[0] if system.ndim == 3 else system


def _eliminate_by_lapack(system: Array, report: Array, n: int, ones: int) -> int:
    """Leave what the kernels' elimination would, but with a Cholesky factor's unit pivots."""
    from scipy.linalg import blas, lapack

    # The targets' rows are set aside, so that the features' block is factored where it lies.
    targets, empty = system[n:ones].copy(), np.flatnonzero(system.diagonal()[:n] == 0)
    system[n:ones], system[empty] = np.eye(ones - n, ones, n), 0.0
    system[empty, empty] = 1.0
    factor, failed = lapack.dpotrf(system[:ones].T, overwrite_a=True)
    if failed:
        return REDUNDANT | INEXACT
    lapack.dtrtri(factor, overwrite_c=True)
    squares = targets[:, n:].diagonal().copy()
    targets[:, n:] = targets[:, empty] = 0.0
    whitened = blas.dtrmm(1.0, factor, targets.T, trans_a=True)
    system[n:ones] = blas.dtrmm(-1.0, factor, whitened).T
    np.fill_diagonal(system[n:ones, n:], squares - (whitened**2).sum(axis=0))
    report[INVERSE, :n], report[INVERSE, empty] = 1.0, 0.0
    verdict = int(kernels.conclude_one(system, report, n, ones))
    proven = (report[VARIANCE, :n] * report[FLOOR, :n]).sum() < 1
    return verdict if proven else verdict | REDUNDANT | INEXACT


def _solve(moments: Moments, options: Options, l2: Array, extended: bool) -> Solution:
    n, ones = moments.features, moments.ones
    system = np.zeros((2, ones + 1, ones) if extended else (ones + 1, ones))
    report = np.zeros((THETA + ones - n, ones + 1))
    sums, flags = (moments.products, moments.affine, l2), (options.intercept, options.standardize)
    if extended or n <= _LAPACK_FEATURES:
        shortest = options.collinear != "drop" if extended else None
        verdict = int(kernels.solve_one(*sums, n, ones, *flags, shortest, system, report))
    else:
        kernels.centre_one(*sums, ones, *flags, system, report)
        verdict = _eliminate_by_lapack(system, report, n, ones)
    return Solution(moments, options, system, report, verdict & ~EXTREME)


def _reorder(solution: Solution, l2: Array) -> Solution:
    """Solve again with the features last that the others determine best."""
    from scipy.linalg import qr

    moments, n = solution.moments, solution.moments.features
    nulls = np.tril(solution.system[0, :n, :n])[solution.report[INVERSE, :n] == 0]
    nulls = qr((nulls * np.sqrt(solution.report[FLOOR, :n] + 1e-300)).T, mode="economic")[0].T
    last = qr(nulls, mode="r", pivoting=True)[1][: len(nulls)]
    order = np.concatenate([np.setdiff1d(np.arange(n), last), last])
    # A penalty is no part of a dependency, but one near the rounding level can blur it.
    order = order[np.argsort(l2[order] > 0, kind="stable")]
    again = _solve(moments.reordered(order), solution.options, np.append(l2[order], l2[n:]), True)
    back = np.argsort(order)
    for row in (CENTRE, SPREAD, PENALTY, TIED):
        again.report[row, :n] = again.report[row, back]
    again.slopes[:] = again.slopes[:, back]
    again.moments, again.order = moments, order
    return again


def _only_constants(solution: Solution) -> bool:
    """Whether just the exactly constant columns are redundant, which any precision can prove."""
    moments, report, n = solution.moments, solution.report, solution.moments.features
    redundant, shifted = report[INVERSE, :n] == 0, moments.affine[SHIFT, :n] != 0
    constant = moments.products[0].diagonal()[:n] == 0
    if not solution.options.intercept:
        constant &= ~shifted
    if solution.verdict & INEXACT or (redundant & ~constant).any():
        return False
    report[TIED, :n], report[TIED, moments.ones] = redundant, (redundant & shifted).any()
    return True


def invert(matrix: Array) -> Array | None:
    """``W`` such that ``W.T @ W`` inverts a symmetric matrix, or None if it is not definite."""
    n, width = len(matrix), padded(len(matrix) + 2)
    products, affine = np.zeros((2, width, width)), np.zeros((3, width))
    products[0, :n, :n], products[0, n + 1, n + 1], affine[SCALE] = matrix, 1.0, 1.0
    moments = Moments(products, affine, n, n + 1, 1, 0.0, 0.0)  # with a target of zeros
    solution = _solve(moments, check_options(False, 0.0, False), np.zeros(n + 1), False)
    return None if solution.verdict & REDUNDANT else solution.whitener()[0]


def solve_moments(moments: Moments, options: Options, extended: bool) -> Solution:
    """Eliminate in float64, or in double-double, which also resolves redundant features."""
    n, ones = moments.features, moments.ones
    if options.ridge:
        moments = moments.rescaled(options.scale_for_penalties(moments.affine[SCALE], n, ones))
        l2 = options.scaled_penalties(moments.affine[SCALE], n, ones)
    else:
        l2 = options.penalties(n, ones)
    solution = _solve(moments, options, l2, extended)
    if solution.verdict & AMBIGUOUS:
        solution = _reorder(solution, l2)
    decisive = extended and moments.extended
    if solution.verdict & REDUNDANT and not decisive and not _only_constants(solution):
        solution.verdict |= UNCONFIRMED
    return solution

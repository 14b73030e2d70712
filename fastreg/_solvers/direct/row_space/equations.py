"""The equations that the row space solves, and their iterative refinement.

With ``Z`` the centred, weighted features, the slopes and a *dual* vector ``a`` satisfy::

    Z' a = penalties * slopes        Z slopes + a = y

Without ridge the penalties are 1 and ``a`` leaves the second equation, which gives the smallest
slopes that fit. The intercept and the unpenalised features are *free*: ``a`` is orthogonal to
them, and they fit whatever the others leave.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...._double_double import DoubleDouble
from ...._moments.promise import EXTENDED_ROUNDOFF, RANK_CUT, Verdict, slope_verdict
from ...._moments.solution import generic
from ...._passes.wide import WideRows
from ...._problem.options import Options
from ...._types import Array

EPS = 2.0**-52
_MOST_STEPS = 16
_SETTLED = 1e-14


class Triplets(NamedTuple):
    """A singular value decomposition, ``left * values @ right``."""

    left: Array
    values: Array
    right: Array


def significant_triplets(matrix: Array, norms: Array) -> Triplets:
    """Decompose centred columns over their uncentred norms, leaving out mere rounding."""
    right, values, left = np.linalg.svd((matrix / norms).T, full_matrices=False)
    own_rounding = 16 * EPS * len(values) ** 0.5 * values.max(initial=0)
    kept = values > max(RANK_CUT, own_rounding)
    return Triplets(left[kept].T, values[kept], right[:, kept].T)


class Step(NamedTuple):
    """A solution, or a correction to one. Each part has a last axis over the targets."""

    slopes: Array
    dual: Array
    level: Array


class RowFactor(Protocol):
    """Solves approximately for the penalised features, with the free ones projected out."""

    rank: int

    def solve(self, gaps: Array | None, rhs: Array) -> tuple[Array, Array]:
        """The slopes and dual for ``penalties * slopes - Z' a = gaps`` and targets ``rhs``."""


def _earliest_columns(rows: WideRows, candidates: Array, basis: Array) -> Array:
    """The first of the candidates that are independent of ``basis`` and of those before them."""
    chosen: list[int] = []
    for first in range(0, len(candidates), 256):
        block = candidates[first : first + 256]
        columns = rows.columns(block) / rows.norms[block]
        for j, column in zip(block, columns.T, strict=True):
            if basis.shape[1] == rows.count:
                return np.array(chosen, int)
            for _ in range(2):
                column = column - basis @ (basis.T @ column)
            size = np.linalg.norm(column)
            if size > 10 * RANK_CUT:
                chosen.append(j)
                basis = np.column_stack([basis, column / size])
    return np.array(chosen, int)


class Equations:
    """The dual is held times ``unit**2``, a power of two that keeps it within float64."""

    def __init__(self, rows: WideRows, options: Options) -> None:
        n = len(rows.centre)
        self.rows = rows
        self.intercept = options.intercept
        self.l2 = options.penalties(n)
        if options.standardize and options.ridge:
            self.l2 *= rows.deviations**2
        self.ridge = options.ridge
        dropping = options.collinear == "drop"
        self.penalties = self.l2 if self.ridge or dropping else np.ones(n)

        self.ones = rows.root_weights / rows.weight**0.5
        constant = self.ones[:, : int(self.intercept)]
        unpenalised = np.flatnonzero(self.penalties == 0)
        self.free = _earliest_columns(rows, unpenalised, constant) if dropping else unpenalised
        self.dropped = np.setdiff1d(unpenalised, self.free)
        self.triplets = significant_triplets(rows.columns(self.free), rows.norms[self.free])
        self.free_basis = np.linalg.qr(np.column_stack([constant, self.triplets.left]))[0]

        roots = np.where(self.penalties > 0, self.penalties, np.inf) ** -0.5
        largest = (roots * rows.spreads).max() * rows.weight**0.5
        self.unit = np.ldexp(1.0, np.frexp(largest)[1])
        if self.ridge:
            self.unit = max(self.unit, 1.0)
        self.roots = roots / self.unit
        self.damping = self.ridge / self.unit  # its square multiplies the dual in the residual

    def without_free(self, values: Array) -> Array:
        along = np.einsum("if,ik", self.free_basis, values)  # BLAS's threads would spin on
        return values - np.einsum("if,fk", self.free_basis, along)

    def relative_size(self, change: Array, slopes: Array) -> float:
        """A change of the slopes as the accuracy promise measures it, for the worst target."""
        spreads = self.rows.spreads[:, None]
        scale = np.maximum(np.abs(spreads * slopes).max(axis=0), self.rows.target_spreads)
        scale[scale == 0] = 1.0
        size = np.linalg.norm(spreads * slopes / scale, axis=0).clip(1)
        return float((np.linalg.norm(spreads * change / scale, axis=0) / size).max())

    def solve(self, factor: RowFactor, rhs: Array, gaps: Array | None = None) -> Step:
        """Solve in float64. ``gaps`` has a last row for the intercept."""
        rows = self.rows
        left, values, right = self.triplets
        norms = rows.norms[self.free, None]
        forced = np.zeros_like(rhs)  # the part of the dual that the free columns' gaps fix
        if gaps is not None:
            forced -= self.ones * gaps[-1] / rows.weight**0.5
            forced -= left @ (right @ (gaps[self.free] / norms) / values[:, None])
            gaps = gaps[:-1] + rows.transposed_times(forced)
            rhs = rhs - forced * self.damping * self.damping
        slopes, dual = factor.solve(gaps, self.without_free(rhs))
        if gaps is not None or len(values):
            rhs = rhs - rows.times(slopes)
        level = (self.ones * rhs).sum(axis=0) / rows.weight**0.5 * self.intercept
        rhs = rhs - rows.root_weights * level
        slopes[self.free] = right.T @ (left.T @ rhs / values[:, None]) / norms
        return Step(slopes, dual + forced, level)


class Answer(NamedTuple):
    factor: RowFactor
    slopes: Array
    level: Array  # the prediction at the centre
    residuals: Array  # each times the root of its weight
    error: float  # as the accuracy promise measures it

    @property
    def verdict(self) -> Verdict:
        return Verdict(int(slope_verdict(self.error)))


def _dual_sums(equations: Equations, weighted_dual: DoubleDouble) -> DoubleDouble:
    """``Z' a``, with a last row for the intercept."""
    n = len(equations.roots)
    sums = DoubleDouble.of(np.zeros((n + 1, weighted_dual.high.shape[1])))
    sums[:n] = equations.rows.precise_transposed_times(weighted_dual)
    if equations.intercept:
        sums[n] = weighted_dual.sum()
    return sums


def _noise_floor(equations: Equations, factor: RowFactor, slopes: Array, dual: Array) -> float:
    """The error that the double-double sums' own rounding can leave, and no step reveals."""
    rows = equations.rows
    probes = 2
    sums_noise = np.outer(rows.norms * (rows.sizes > 0), np.hypot.reduce(dual, axis=0))
    gaps = np.vstack([sums_noise, np.zeros(slopes.shape[1])])
    rhs = rows.root_weights * (rows.sizes @ np.abs(slopes))
    worst = 0.0
    for signs in generic(probes * (len(gaps) + len(rhs))).reshape(probes, -1) * EXTENDED_ROUNDOFF:
        for_gaps, for_rhs = np.split(signs[:, None], [len(gaps)])
        step = equations.solve(factor, rhs * for_rhs, gaps * for_gaps)
        worst = max(worst, equations.relative_size(step.slopes, slopes))
    return worst


def refine(equations: Equations, factor: RowFactor, first: Step | None = None) -> Answer:
    """Correct with double-double residuals until the answer settles, and so learn its error."""
    rows = equations.rows
    first = first or equations.solve(factor, rows.y)
    weights = rows.weights[:, None]
    unit = equations.unit
    damping = equations.damping
    rows_are_dependent = factor.rank + equations.free_basis.shape[1] < rows.count
    slopes = DoubleDouble.of(first.slopes)
    level = DoubleDouble.of(first.level) + rows.level
    # Held times the roots of the weights, so that the exact equations have no roots in them.
    weighted_dual = DoubleDouble.of(first.dual * rows.root_weights)
    changes = [np.inf, np.inf]
    for _ in range(_MOST_STEPS):
        gaps = _dual_sums(equations, weighted_dual)
        gaps[:-1] = gaps[:-1] - slopes * unit * equations.penalties[:, None] * unit
        residuals = rows.targets - level - rows.precise_times(slopes)
        unexplained = residuals - weighted_dual * damping * damping / weights
        rhs = unexplained.rounded() * rows.root_weights
        if rows_are_dependent:
            # Float64 cannot cleanly remove the part that no slopes can fit, but Z' ignores it.
            sums = _dual_sums(equations, unexplained * weights).rounded()
            rhs = -equations.solve(factor, np.zeros_like(rhs), sums).dual
        step = equations.solve(factor, rhs, gaps.rounded())
        change = equations.relative_size(step.slopes, slopes.high)
        stalled = not change < changes[-2] / 4  # progress may pause for one step
        changes.append(change if np.isfinite(change) else np.inf)
        if stalled:
            break
        slopes = slopes + step.slopes
        level = level + step.level
        weighted_dual = weighted_dual + step.dual * rows.root_weights
        if change < _SETTLED and changes[-2] < _SETTLED**0.5:
            break
    dual = weighted_dual.high / rows.root_weights
    error = changes[-1] + _noise_floor(equations, factor, slopes.high, dual)
    residual_values = residuals.rounded() * rows.root_weights
    if not rows_are_dependent:
        residual_values = dual * damping * damping  # which does not cancel
    return Answer(factor, slopes.rounded(), level.rounded(), residual_values, error)

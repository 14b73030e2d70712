"""Solve the normal equation from moments, in NumPy and LAPACK.

With ``G`` the features' centred products plus the penalties, and ``g`` their products with a
target, the slopes solve ``G slopes = g``. ``_kernels/solve.py`` does the same for the kernels.
"""

from typing import NamedTuple

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.many import ManyMoments
from ..._moments.moments import Moments
from ..._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    PROMISE,
    RANK_CUT,
    UNDERFLOW,
    Verdict,
    residual_verdict,
    slope_error,
    slope_verdict,
    target_error,
)
from ..._moments.solution import InverseFactor, Solution
from ..._passes.sweep import MANY_TARGETS
from ..._problem.options import Options
from ..._types import Array

_LARGE = 512  # features from which SciPy's triangular inverse is worth its import


class ColumnFacts(NamedTuple):
    """What is known of each feature and target before solving."""

    spread: Array  # the sum of squares about the centre
    penalty: Array
    error: Array  # entry (i, j) of the system is wrong by about sqrt(error[i] * error[j])
    floor: Array  # a sum of squares under this is zero


class _Eliminated(NamedTuple):
    rows: Array  # these three are as in `InverseFactor`
    inverses: Array
    whitened_centre: Array
    slopes: DoubleDouble
    unexplained: DoubleDouble  # each target's residual sum of squares, plus the penalty paid


def describe_columns(
    moments: Moments, options: Options, spread: Array, roundoff: float
) -> ColumnFacts:
    noise = np.maximum(moments.noise[:-1], moments.squares * roundoff / 4)
    about_mean = moments.variances * moments.weight
    about_zero = about_mean + moments.means**2 * moments.weight
    floor = about_zero * RANK_CUT**2 + noise
    penalty = options.scaled_penalties(moments.coordinates.scale, moments.features)
    if options.standardize:
        # A constant has no deviation to penalise, but where its slope must be 0, 1 does it.
        for_constant = options.intercept | (floor == 0)
        penalty *= np.where(about_mean > floor, moments.variances, for_constant)
    spread = np.where(spread > noise, spread, 0.0)
    error = noise + (spread + penalty) * roundoff / 4
    return ColumnFacts(spread, penalty, error, floor + spread * roundoff + UNDERFLOW)


def _invert_triangle(lower: Array) -> None:
    """Invert in place, by halves.

    NumPy has only a general inverse, which takes 3 times as long at 200 rows and 5 times at 512.
    SciPy has a triangular one, but importing it would cost a first fit 0.15 s.
    """
    if len(lower) <= 32:
        lower[:] = np.linalg.inv(lower.T).T  # an upper triangle needs no pivoting
        return
    half = len(lower) // 2
    _invert_triangle(lower[:half, :half])
    _invert_triangle(lower[half:, half:])
    lower[half:, :half] = -lower[half:, half:] @ (lower[half:, :half] @ lower[:half, :half])


def product(left: Array, right: Array) -> Array:
    """``left @ right``, where ``left`` has a row for each target.

    NumPy's BLAS threads would fight with SciPy's, so it takes the one that `inverse_root` does.
    """
    if len(left) < MANY_TARGETS:
        return np.einsum("kj,jr->kr", left, right)
    if len(right) <= _LARGE:
        return left @ right
    from scipy.linalg.blas import dgemm

    turned = right.flags.f_contiguous
    return dgemm(1.0, right if turned else right.T, left.T, trans_a=turned).T


def inverse_root(matrix: Array) -> Array | None:
    """``W`` such that ``W.T @ W`` inverts a symmetric matrix, or None if it is not definite.

    It reads only the lower triangle.
    """
    if len(matrix) > _LARGE:
        from scipy.linalg.lapack import dpotrf, dtrtri

        upper, failed = dpotrf(matrix.T)
        return None if failed else dtrtri(upper, overwrite_c=True)[0].T
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    _invert_triangle(root)
    return root


def _by_cholesky(system: Array, spreads: Array, centre: Array) -> _Eliminated:
    n = len(centre)
    rows = inverse_root(system[:n, :n])
    if rows is None:
        rows = np.eye(n) * np.nan
    whitened = product(system[n:, :n], rows.T)
    slopes = product(whitened, rows)
    unexplained = spreads[n:] - (whitened**2).sum(axis=1)
    roots = rows.diagonal().copy()
    rows /= roots[:, None]
    return _Eliminated(
        rows,
        roots**2,
        np.einsum("rj,j", rows, centre),
        DoubleDouble.of(slopes),
        DoubleDouble.of(unexplained),
    )


def _by_elimination(system: DoubleDouble, centre: DoubleDouble) -> _Eliminated:
    """Regress each column on the features before it. Its row ends as minus those coefficients."""
    n = len(centre.high)
    inverses = np.empty(n)
    for q in range(n):
        factors = system[q + 1 :, q, None] / system[q, q]
        inverses[q] = 1 / system.high[q, q]
        system[q, q] = 1.0
        system[q + 1 :, q] = 0.0
        system[q + 1 :] = system[q + 1 :] - factors * system[q]
    rows = DoubleDouble(np.tril(system.high[:n, :n]), np.tril(system.low[:n, :n]))
    whitened_centre = (rows * centre).T.sum().rounded()
    targets = np.arange(n, len(system.high))
    return _Eliminated(
        rows.high, inverses, whitened_centre, -system[n:, :n], system[targets, targets]
    )


def _amplification(found: _Eliminated, columns: ColumnFacts) -> float:
    """``spread @ V**2 @ error``, for the whole inverse V.

    The usual ``growth * noise`` is the bound on this that V's diagonal gives.
    """
    from scipy.linalg.lapack import dlauum

    n = len(found.inverses)
    root = found.rows * np.sqrt(found.inverses)[:, None]
    squares = dlauum(root.T, overwrite_c=True)[0] ** 2  # one triangle, and zeros
    squares[np.diag_indices(n)] /= 2
    spread, error = columns.spread[:n], columns.error[:n]
    return np.einsum("ij,j", squares, error) @ spread + np.einsum("ij,j", squares, spread) @ error


def _estimate_errors(
    found: _Eliminated, columns: ColumnFacts, closely: bool
) -> tuple[float, Array, bool]:
    """The slopes' error, the residuals' errors, and whether no feature can be redundant."""
    n = len(found.inverses)
    variances = np.einsum("r,rj,rj->j", found.inverses, found.rows, found.rows)
    thresholds = np.einsum("j,rj,rj->r", columns.floor[:n], found.rows, found.rows)
    growth = columns.spread[:n] @ variances
    noise = columns.error[:n] @ variances
    squared_slopes = found.slopes.high**2
    errors = columns.error[n:] + np.einsum("kj,j", squared_slopes, columns.error[:n])
    explained = np.einsum("kj,j", squared_slopes, columns.spread[:n])
    of_worst = target_error(errors, explained, columns.spread[n:]).max()
    error = float(slope_error(of_worst, growth, noise))
    if closely and PROMISE <= error < PROMISE * n**0.5:  # it gains about that factor at most
        closer = float(np.sqrt(of_worst * _amplification(found, columns)))
        error = closer if closer < PROMISE else error
    independent = (found.inverses >= 0) & (found.inverses * thresholds < 1)
    return error, errors, bool(independent.all())


def _solve(moments: Moments, options: Options, extended: bool) -> Solution:
    n = moments.features
    precise_centre = moments.precise_means() * float(options.intercept)
    centre = precise_centre.rounded()[:n]
    if extended:
        precise = moments.precise_centred(options.intercept)
        spreads = precise.high.diagonal().copy()
    else:
        spreads = moments.spreads(options.intercept)
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    columns = describe_columns(moments, options, spreads, roundoff)

    # An exactly constant feature has a row of zeros, and any pivot gives it the slope 0.
    constant = (spreads[:n] == 0) & (moments.squares[:n] == 0) & (columns.penalty[:n] == 0)
    diagonal = np.diag_indices(n)
    if extended:
        precise[diagonal] = precise[diagonal] + (columns.penalty[:n] + constant)
        found = _by_elimination(precise, precise_centre[:n])
    else:
        system = moments.centred_triangle(options.intercept)
        system[diagonal] += columns.penalty[:n] + constant
        found = _by_cholesky(system, spreads, centre)
    found.inverses[constant] = 0.0

    slopes = found.slopes
    paid: DoubleDouble | Array | float = 0.0
    if extended or len(slopes.high) < MANY_TARGETS:
        at_centre = (slopes * precise_centre[:n]).T.sum()
        paid = (slopes * slopes * columns.penalty[:n]).T.sum() if options.ridge else paid
    else:  # double-doubles would take longer than the solving, for digits that the slopes lack
        at_centre = DoubleDouble.of(np.einsum("kj,j", slopes.high, centre))
        paid = np.einsum("kj,kj,j->k", slopes.high, slopes.high, columns.penalty[:n])
    residual = (found.unexplained - paid).rounded().clip(0)
    # A closer estimate is worth its n**3 / 3 where it may save a pass over many targets.
    closely = isinstance(moments, ManyMoments)
    error, residual_error, independent = _estimate_errors(found, columns, closely)
    flags = slope_verdict(error) + residual_verdict(residual_error, residual).max()
    verdict = Verdict(int(flags))
    if constant.any():
        verdict |= Verdict.REDUNDANT
    if not independent:
        verdict |= Verdict.REDUNDANT | Verdict.UNCONFIRMED
    return Solution(
        moments=moments,
        options=options,
        factor=InverseFactor(found.rows, found.inverses, found.whitened_centre, columns.floor[:n]),
        slopes=slopes.rounded(),
        intercepts=(precise_centre[n:] - at_centre).rounded(),
        centre=centre,
        penalties=columns.penalty[:n],
        penalty_paid=DoubleDouble.of(paid).rounded() + np.zeros_like(residual),
        spread=columns.spread[n:],
        residual=residual,
        residual_error=residual_error,
        tied=constant,
        intercept_tied=bool((centre[constant] != 0).any()),
        error=error,
        verdict=verdict,
        extended=extended,
    )


def solve_by_lapack(moments: Moments, options: Options, extended: bool) -> Solution:
    """With ``extended`` it eliminates in double-double. Only constants may be redundant."""
    with np.errstate(all="ignore"):  # what is not finite spoils the verdict
        return _solve(moments, options, extended)

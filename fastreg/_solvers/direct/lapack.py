"""Solve the normal equation from moments, in NumPy and LAPACK.

With ``G`` the features' centred products plus the penalties, and ``g`` their products with a
target, the slopes solve ``G slopes = g``. ``_kernels/solve.py`` does the same for the kernels.
"""

from typing import NamedTuple

import numpy as np

from ..._cholesky import LARGE, inverse_root
from ..._double_double import DoubleDouble
from ..._moments.many import ManyMoments
from ..._moments.moments import Moments
from ..._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    PROMISE,
    RANK_CUT,
    RESIDUAL_PROMISE,
    UNDERFLOW,
    Verdict,
    slope_error,
    target_error,
)
from ..._moments.solution import InverseFactor, Solution
from ..._passes.sweep import MANY_TARGETS
from ..._problem.options import Options
from ..._types import Array
from .ties import Ties, find_ties, shortest

_AMBIGUOUS_MARGIN = 100.0  # against exact arithmetic, errors reach some 30 times the estimate
_ONE_THREAD = 4096  # entries of a matrix, whose product with a vector wakes none of BLAS's threads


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
    slopes: Array
    intercepts: Array
    residual: Array
    penalty_paid: Array


def describe_columns(
    moments: Moments, options: Options, spread: Array, roundoff: float
) -> ColumnFacts:
    means = moments.means
    about_mean = moments.spreads(intercept=True)
    return _describe(moments, options, means, about_mean, spread, roundoff)


def _describe(
    moments: Moments,
    options: Options,
    means: Array,
    about_mean: Array,
    spread: Array,
    roundoff: float,
) -> ColumnFacts:
    noise = moments.noise[:-1]
    if moments.roundoff < roundoff:
        noise = np.maximum(noise, moments.squares * (roundoff / 4))
    floor = (about_mean + means * means * moments.weight) * RANK_CUT**2 + noise
    penalty = options.scaled_penalties(moments.coordinates.scale, moments.features)
    if options.standardize:
        # A constant has no deviation to penalise, but where its slope must be 0, 1 does it.
        for_constant = options.intercept | (floor == 0)
        penalty *= np.where(about_mean > floor, moments.variances, for_constant)
    spread = np.where(spread > noise, spread, 0.0)
    error = noise + (spread + penalty) * (roundoff / 4)
    if roundoff > EXTENDED_ROUNDOFF:
        floor += spread * roundoff
    return ColumnFacts(spread, penalty, error, floor + UNDERFLOW)


def product(left: Array, right: Array) -> Array:
    """``left @ right``, where ``left`` has a row for each target.

    NumPy's BLAS threads would fight with SciPy's, so it takes the one that `inverse_root` does.
    """
    if right.size <= _ONE_THREAD:
        return left.dot(right)
    if len(left) < MANY_TARGETS:
        return np.einsum("kj,jr->kr", left, right)
    if len(right) <= LARGE:
        return left @ right
    from scipy.linalg.blas import dgemm

    turned = right.flags.f_contiguous
    return dgemm(1.0, right if turned else right.T, left.T, trans_a=turned).T


def _dot(matrix: Array, vector: Array) -> Array:
    return matrix.dot(vector) if matrix.size <= _ONE_THREAD else np.einsum("ij,j", matrix, vector)


def _by_cholesky(
    system: Array, spreads: Array, centre: Array, penalty: Array, left_out: Array | None
) -> _Eliminated:
    n = len(penalty)
    if left_out is not None:  # any pivot gives a row of zeros the slope 0
        system[left_out] = system[:, left_out] = 0.0
        system[left_out, left_out] = 1.0
    ridge = np.count_nonzero(penalty)
    if ridge:
        system[np.diag_indices(n)] += penalty
    rows = inverse_root(system[:n, :n])
    if rows is None:
        rows = np.eye(n) * np.nan
    whitened = product(system[n:, :n], rows.T)
    slopes = product(whitened, rows)
    roots = rows.diagonal().copy()
    rows /= roots[:, None]
    inverses = roots * roots
    if left_out is not None:
        inverses[left_out] = 0.0
    residual = spreads[n:] - np.add.reduce(whitened * whitened, axis=1)
    paid = np.zeros(len(slopes))
    if ridge:
        paid = _dot(slopes * slopes, penalty)
        residual -= paid
    of_features = centre[:n]
    intercepts = centre[n:] - _dot(slopes, of_features)
    return _Eliminated(rows, inverses, _dot(rows, of_features), slopes, intercepts, residual, paid)


def _eliminate(system: DoubleDouble, floors: Array) -> tuple[Array, Array]:
    """Regress each column on the features before it that are not redundant.

    Its row ends as minus those coefficients. Returns the pivots, and their inverses or else 0.
    """
    n = len(floors)
    pivots, inverses = np.zeros((2, n))
    for q in range(n):
        pivot = system[q, q]
        pivots[q] = pivot.rounded()
        column = DoubleDouble(
            system.high[q + 1 :, q, None].copy(), system.low[q + 1 :, q, None].copy()
        )
        system[q, q] = 1.0
        system[q + 1 :, q] = 0.0
        # This threshold grows with the coefficients that explain the feature, so it tests a
        # singular value. A bare pivot's test would depend on the order of the columns.
        if pivots[q] > system.high[q, : q + 1] ** 2 @ floors[: q + 1]:
            inverses[q] = 1 / pivots[q]
            system[q + 1 :] = system[q + 1 :] - column * (DoubleDouble.of(1.0) / pivot) * system[q]
    return pivots, inverses


def _by_elimination(
    moments: Moments,
    options: Options,
    system: DoubleDouble,
    means: DoubleDouble,
    columns: ColumnFacts,
) -> tuple[_Eliminated, Ties | None]:
    """In double-double, which can also resolve redundant features."""
    n = moments.features
    penalty = columns.penalty[:n]
    if options.ridge:
        diagonal = np.diag_indices(n)
        system[diagonal] = system[diagonal] + penalty
    pivots, inverses = _eliminate(system, columns.floor[:n])
    rows = DoubleDouble(np.tril(system.high[:n, :n]), np.tril(system.low[:n, :n]))
    whitened_centre = (rows * means[:n]).T.sum().rounded()
    slopes = -system[n:, :n]
    ties = None
    if not inverses.all():
        factor = InverseFactor(rows.rounded(), inverses, whitened_centre, columns.floor[:n])
        # A dependency that holds more closely than rounding could make it, as all do with fewer
        # rows than features, is known more closely.
        seen = 1e3 * (factor.rows**2 @ columns.error[:n] + pivots.clip(0))
        ties = find_ties(factor, penalty, moments.weight, seen)
        if options.collinear != "drop":
            slopes = shortest(slopes, rows[inverses == 0], ties, moments.coordinates.scale[:n])
    targets = np.arange(n, moments.columns)
    paid = (slopes * slopes * penalty).T.sum() if options.ridge else DoubleDouble.of(0.0 * targets)
    intercepts = means[n:] - (slopes * means[:n]).T.sum()
    precise = slopes, intercepts, system[targets, targets] - paid, paid
    rounded = (values.rounded() for values in precise)
    return _Eliminated(rows.rounded(), inverses, whitened_centre, *rounded), ties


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
    spread, error_of = columns.spread[:n], columns.error[:n]
    squared_rows = found.rows * found.rows
    variances = _dot(squared_rows.T, found.inverses)
    growth = spread.dot(variances)
    noise = error_of.dot(variances)
    squared_slopes = found.slopes * found.slopes
    errors = columns.error[n:] + _dot(squared_slopes, error_of)
    explained = _dot(squared_slopes, spread)
    of_each = target_error(errors, explained, columns.spread[n:])
    of_worst = of_each[of_each.argmax()]
    error = float(slope_error(of_worst, growth, noise))
    if closely and PROMISE <= error < PROMISE * n**0.5:  # it gains about that factor at most
        closer = float(np.sqrt(of_worst * _amplification(found, columns)))
        error = closer if closer < PROMISE else error
    # The features' shares of their thresholds add up to this, so it usually settles them all.
    independent = columns.floor[:n].dot(variances) < 1
    independent = independent or (found.inverses * _dot(squared_rows, columns.floor[:n]) < 1).all()
    return error, errors, bool(independent)


def _constants(moments: Moments, spreads: Array, penalty: Array) -> Array | None:
    """The places of the exactly constant features that have no penalty, if there are any."""
    n = moments.features
    if np.count_nonzero(spreads[:n]) == n:
        return None
    constant = np.flatnonzero((spreads[:n] == 0) & (moments.squares[:n] == 0) & (penalty == 0))
    return constant if len(constant) else None


def _solve(moments: Moments, options: Options, extended: bool, left_out: Array | None) -> Solution:
    n = moments.features
    ties = None
    if extended:
        system = moments.precise_centred(options.intercept)
        columns = describe_columns(moments, options, system.high.diagonal(), EXTENDED_ROUNDOFF)
        means = moments.precise_means() * float(options.intercept)
        centre = means.rounded()
        found, ties = _by_elimination(moments, options, system, means, columns)
    else:
        sums = moments.sums[:-1]
        offsets = sums / moments.weight
        centre = moments.coordinates.shift[:-1] + offsets
        about_mean = moments.squares - sums * offsets
        spreads = about_mean if options.intercept else moments.spreads(intercept=False)
        columns = _describe(moments, options, centre, about_mean, spreads, FLOAT_ROUNDOFF)
        if options.intercept:
            products = moments.products[0, :-1, :n] - sums[:, None] * offsets[:n]
        else:
            products = moments.centred_triangle(intercept=False)
            centre = np.zeros(len(centre))
        penalty = columns.penalty[:n]
        if left_out is None:
            left_out = _constants(moments, spreads, penalty)
        found = _by_cholesky(products, spreads, centre, penalty, left_out)

    residual = np.maximum(found.residual, 0.0)
    # A closer estimate is worth its n**3 / 3 where it may save a pass over many targets.
    closely = isinstance(moments, ManyMoments)
    error, residual_error, independent = _estimate_errors(found, columns, closely)
    ambiguous = ties is not None and ties.ambiguous and options.collinear != "drop"
    if ambiguous:  # the step to the smallest slopes then errs too
        error *= _AMBIGUOUS_MARGIN
    flags = 0 if error < PROMISE else Verdict.INEXACT
    if np.count_nonzero(residual_error > residual * RESIDUAL_PROMISE):
        flags |= Verdict.CANCELLED
    tied = np.logical_not(found.inverses)
    intercept_tied = False
    if ties is not None:
        tied, intercept_tied = ties.tied, ties.intercept_tied
        flags |= Verdict.REDUNDANT | Verdict.AMBIGUOUS * ambiguous
    elif left_out is not None:
        intercept_tied = bool(centre[left_out].any())
        flags |= Verdict.REDUNDANT
    if not independent:
        flags |= Verdict.REDUNDANT | Verdict.UNCONFIRMED
    return Solution(
        moments=moments,
        options=options,
        factor=InverseFactor(found.rows, found.inverses, found.whitened_centre, columns.floor[:n]),
        slopes=found.slopes,
        intercepts=found.intercepts,
        centre=centre[:n],
        penalties=columns.penalty[:n],
        penalty_paid=found.penalty_paid,
        spread=columns.spread[n:],
        residual=residual,
        residual_error=residual_error,
        tied=tied,
        intercept_tied=intercept_tied,
        error=error,
        verdict=Verdict(flags),
        extended=extended,
    )


def solve_by_lapack(
    moments: Moments, options: Options, extended: bool, left_out: Array | None = None
) -> Solution:
    """With ``extended`` it eliminates in double-double, and resolves redundant features.

    In float64 only constants may be redundant, or else the features at the places ``left_out``.
    """
    with np.errstate(all="ignore"):  # what is not finite spoils the verdict
        return _solve(moments, options, extended, left_out)

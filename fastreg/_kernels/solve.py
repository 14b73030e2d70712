"""Turn cross-products into coefficients, and judge whether they keep the accuracy promise.

These loops serve one fit or a vector of fits, in float64 or double-double, as their grids do.
They work in ``system``: a lower triangle over the ``columns``, which are the features and then
the targets, with one more row for their centre. ``lapack.py`` does the same in NumPy.
"""

from .._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    LARGEST,
    PROMISE,
    RANK_CUT,
    RESIDUAL_PROMISE,
    SMALLEST,
    UNDERFLOW,
    Verdict,
)
from .._types import Array
from .compiler import helper
from .report import Report
from .simd.grids import Grid
from .simd.numbers import Number, as_precise_as, if_greater, is_extended, rounded, sqrt, sum_lanes

_INEXACT = float(Verdict.INEXACT)
_CANCELLED = float(Verdict.CANCELLED)
_REDUNDANT = float(Verdict.REDUNDANT)
_EXTREME = float(Verdict.EXTREME)
_AMBIGUOUS_MARGIN = 100.0  # against exact arithmetic, errors reach some 30 times the estimate


@helper
def build_system(
    products: Grid, l2: Grid, columns: int, intercept: bool, standardize: bool, system: Grid,
    report: Report,
) -> None:  # fmt: skip
    """The penalised products about the means or, without an intercept, about zero."""
    roundoff = EXTENDED_ROUNDOFF if is_extended(system) else FLOAT_ROUNDOFF
    weight = as_precise_as(system, products[columns, columns])
    share = 1.0 / weight
    for i in range(columns):
        offset = products[columns, i] * share
        mean = offset + report.shift[i]
        system[columns, i] = mean
        for j in range(i + 1):
            system[i, j] = products[i, j] - products[columns, j] * offset
        about_mean = rounded(system[i, i])
        about_zero = about_mean + rounded(mean * mean * weight)
        floor = about_zero * RANK_CUT**2 + report.noise[i]
        if not intercept:
            for j in range(i + 1):
                system[i, j] += system[columns, j] * mean * weight
        unit = 1.0
        if standardize:
            # A constant has no deviation to penalise, but where its slope must be 0, 1 does it.
            for_constant = if_greater(floor, 0.0, 1.0 if intercept else 0.0, 1.0)
            unit = if_greater(about_mean, floor, about_mean * rounded(share), for_constant)
        penalty = l2[i] * unit
        report.unit[i] = unit
        report.spread[i] = if_greater(system[i, i], report.noise[i], system[i, i], 0.0)
        system[i, i] += penalty
        if not is_extended(system):
            floor += report.spread[i] * roundoff
        report.error[i] = report.noise[i] + rounded(system[i, i]) * (roundoff / 4)
        report.floor[i] = floor + UNDERFLOW
        report.penalty[i] = penalty
        report.tied[i] = 0.0
    for i in range(columns):
        if not intercept:
            system[columns, i] = 0.0
        report.centre[i] = system[columns, i]
    report.weight[0] = weight
    report.intercept_tied[0] = 0.0
    report.verdict[0] = 0.0


@helper
def weighted_squares(system: Grid, q: int, weights: Grid | Array) -> Number:
    """The sum of ``weights`` times the squared coefficients in row ``q``, its own 1 included."""
    total = weights[q]
    for i in range(q):
        total += rounded(system[q, i]) * rounded(system[q, i]) * weights[i]
    return total


@helper
def eliminate(system: Grid, report: Report, first: int, stop: int, columns: int) -> None:
    """Regress each column on the features before it that are not redundant, up to ``stop``.

    Row ``j`` ends as minus those coefficients. A target's diagonal is then its residual, and the
    features' rows, with a unit diagonal, are the inverse of the system's triangular factor.
    """
    for q in range(first, stop):
        # This threshold grows with the coefficients that explain the feature, so it tests a
        # singular value. A bare pivot's test would depend on the order of the columns.
        threshold = weighted_squares(system, q, report.floor)
        inverse = if_greater(system[q, q], threshold, 1.0 / system[q, q], 0.0)
        report.pivot[q] = system[q, q]
        report.inverse[q] = inverse
        system[q, q] = 1.0
        used = sum_lanes(if_greater(inverse, 0.0, 1.0, 0.0)) > 0
        for j in range(q + 1, columns):
            system[q, j] = system[j, q]
            system[j, q] = 0.0
            factor = system[q, j] * inverse
            for i in range(j + 1 if used else 0):
                system[j, i] -= factor * system[q, i]


@helper
def add_variances(system: Grid, report: Report, q: int, columns: int) -> None:
    """Add feature ``q``'s row of the factor to the diagonal of the inverse."""
    inverse = report.inverse[q]
    lever = 0.0
    report.variance[q] = 0.0
    for i in range(q + 1):
        lever += system[q, i] * system[columns, i]
        report.variance[i] += rounded(system[q, i]) * rounded(system[q, i]) * inverse
    report.lever[q] = lever
    report.intercept_variance[0] += report.lever[q] * report.lever[q] * inverse


@helper
def _read_off(system: Grid, report: Report, features: int, columns: int, t: int) -> Number:
    """Fill in target ``t``, and return its products' squared error over its squared size."""
    row = features + t
    intercept = system[columns, row]
    level = intercept
    error = report.error[row]
    size = 0.0
    paid = 0.0
    for i in range(features):
        intercept += system[row, i] * system[columns, i]
        level += system[row, i] * (system[columns, i] - report.centre[i])
        slope = 0.0 - rounded(system[row, i])
        report.theta[t, i + 1] = slope
        error += slope * slope * report.error[i]
        size += slope * slope * report.spread[i]
        paid += system[row, i] * system[row, i] * report.penalty[i]
    residual = rounded(system[row, row] - paid)
    report.theta[t, 0] = intercept
    report.level[t] = level
    report.residual[t] = if_greater(0.0, residual, 0.0, residual)
    report.residual_error[t] = error
    report.penalty_paid[t] = paid
    size = if_greater(size, report.spread[row], size, report.spread[row])
    return if_greater(error, 0.0, error / size, error)


@helper
def judge(system: Grid, report: Report, features: int, columns: int) -> None:
    """Read off the coefficients and their variances, and give the verdict.

    To first order the slopes move by the inverse, times the products' error, times the slopes.
    ``growth`` and ``noise`` measure the inverse against the columns' spreads and errors.
    """
    rank = 0.0
    report.intercept_variance[0] = 1.0 / report.weight[0]
    for q in range(features):
        add_variances(system, report, q, columns)
        rank += if_greater(report.inverse[q], 0.0, 1.0, 0.0)
    growth = 0.0
    noise = 0.0
    for i in range(features):
        growth += report.spread[i] * report.variance[i]
        noise += report.error[i] * report.variance[i]
    extreme = 0.0
    for i in range(columns):
        too_large = if_greater(LARGEST, report.spread[i], 0.0, 1.0)
        extreme += if_greater(report.floor[i] * RANK_CUT**-2, SMALLEST, too_large, 1.0)
    relative_error = 0.0
    cancelled = 0.0
    for t in range(columns - features):
        relative_error += _read_off(system, report, features, columns, t)
        allowed = report.residual[t] * RESIDUAL_PROMISE
        cancelled += if_greater(report.residual_error[t], allowed, 1.0, 0.0)
    report.rank[0] = rank
    # The only verdict so far is AMBIGUOUS. The step to the smallest slopes then errs too.
    margin = if_greater(report.verdict[0], 0.0, _AMBIGUOUS_MARGIN, 1.0)
    report.estimate[0] = sqrt(relative_error * growth * noise) * margin
    report.verdict[0] += (
        if_greater(PROMISE, report.estimate[0], 0.0, _INEXACT)
        + if_greater(cancelled, 0.0, _CANCELLED, 0.0)
        + if_greater(float(features), rank, _REDUNDANT, 0.0)
        + if_greater(extreme, 0.0, _EXTREME, 0.0)
    )

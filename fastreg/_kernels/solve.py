"""Turn cross-products into coefficients, resolve any redundancy, and judge the accuracy.

These loops serve one fit or a vector of fits, in float64 or double-double, as their grids do.
They work in ``system``: a lower triangle over the ``columns``, which are the features and then
the targets, with one more row for their centre. ``lapack.py`` does the same in NumPy.
"""

from collections.abc import Callable
from types import FunctionType
from typing import NamedTuple

from .._moments import promise
from .._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    PROMISE,
    RANK_CUT,
    UNDERFLOW,
    Verdict,
)
from .._types import Array
from .compiler import helper, inlined
from .simd.grids import Grid, below, release, zeros
from .simd.named import naming
from .simd.numbers import Number, as_precise_as, if_greater, is_extended, rounded, sqrt, sum_lanes


class Report(NamedTuple):
    """The rows of one float64 array, which is one wider than the features and targets together."""

    # Given, for each feature and then each target.
    shift: Array
    scale: Array
    noise: Array  # the error of the column's sum of squares
    # Found, for each of those.
    centre: Array  # the mean, or 0 without an intercept
    spread: Array  # the sum of squares about the centre
    error: Array  # entry (i, j) of the system is wrong by about sqrt(error[i] * error[j])
    floor: Array  # a sum of squares under this is zero
    # For each feature.
    unit: Array  # what `l2` is multiplied by: with `standardize`, its variance
    penalty: Array
    pivot: Array  # the sum of squares that the features before it leave unexplained
    inverse: Array  # 1 / pivot, and 0 for a redundant feature
    variance: Array  # the diagonal of the system's inverse
    whitened_centre: Array  # its row of the factor, times the centre
    tied: Array  # 1 if it is part of a dependency
    # For each target.
    level: Array  # the prediction at the centre
    residual: Array  # the residual sum of squares
    residual_error: Array
    penalty_paid: Array
    # One number each, in the first place.
    weight: Array
    rank: Array  # of the features
    intercept_variance: Array
    intercept_tied: Array
    estimate: Array  # of the slopes' error, as the promise measures it
    verdict: Array
    # All the remaining rows: one for each target, intercept first.
    theta: Array


FIXED_ROWS = len(Report._fields) - 1
as_report = naming(Report._fields)
ROW = Report._make(range(len(Report._fields)))  # where each is, for Python


_REDUNDANT = float(Verdict.REDUNDANT)
_AMBIGUOUS_MARGIN = 100.0  # against exact arithmetic, errors reach some 30 times the estimate
_AMBIGUOUS = float(Verdict.AMBIGUOUS)
_DOUBTFUL = 100 * PROMISE  # RANK_CUT is a hundred times the data's own rounding


def _for_lanes(formula: Callable[..., Array]) -> Callable[..., Number]:
    """One of the promise's formulas, with the kernels' two primitives in place of NumPy's."""
    names = vars(promise) | {"if_greater": if_greater, "sqrt": sqrt}
    return inlined(FunctionType(formula.__code__, names))


target_error = _for_lanes(promise.target_error)
slope_error = _for_lanes(promise.slope_error)
slope_verdict = _for_lanes(promise.slope_verdict)
residual_verdict = _for_lanes(promise.residual_verdict)
range_verdict = _for_lanes(promise.range_verdict)


@helper
def build_system(
    products: Grid, l2: Grid, columns: int, intercept: bool, standardize: bool, system: Grid,
    report: Report,
) -> None:  # fmt: skip
    """The penalised products about the means or, without an intercept, about zero."""
    roundoff = EXTENDED_ROUNDOFF if is_extended(system) else FLOAT_ROUNDOFF
    weight = as_precise_as(system, products[columns, columns])
    per_weight = 1.0 / weight
    for i in range(columns):
        offset = products[columns, i] * per_weight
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
            unit = if_greater(about_mean, floor, about_mean * rounded(per_weight), for_constant)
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
    whitened_centre = 0.0
    report.variance[q] = 0.0
    for i in range(q + 1):
        whitened_centre += system[q, i] * system[columns, i]
        report.variance[i] += rounded(system[q, i]) * rounded(system[q, i]) * inverse
    report.whitened_centre[q] = whitened_centre
    report.intercept_variance[0] += report.whitened_centre[q] * report.whitened_centre[q] * inverse


@helper
def _read_off(system: Grid, report: Report, features: int, columns: int, t: int) -> Number:
    """Fill in target ``t``, and return its `target_error`."""
    row = features + t
    intercept = system[columns, row]
    level = intercept
    error = report.error[row]
    explained = 0.0
    paid = 0.0
    for i in range(features):
        intercept += system[row, i] * system[columns, i]
        level += system[row, i] * (system[columns, i] - report.centre[i])
        slope = 0.0 - rounded(system[row, i])
        report.theta[t, i + 1] = slope
        error += slope * slope * report.error[i]
        explained += slope * slope * report.spread[i]
        paid += system[row, i] * system[row, i] * report.penalty[i]
    residual = rounded(system[row, row] - paid)
    report.theta[t, 0] = intercept
    report.level[t] = level
    report.residual[t] = if_greater(0.0, residual, 0.0, residual)
    report.residual_error[t] = error
    report.penalty_paid[t] = paid
    return target_error(error, explained, report.spread[row])


@helper
def judge(system: Grid, report: Report, features: int, columns: int) -> None:
    """Read off the coefficients and their variances, and give the promise's verdict."""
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
        flag = range_verdict(report.spread[i], report.floor[i])
        extreme = if_greater(flag, 0.0, flag, extreme)
    target_errors = 0.0
    cancelled = 0.0
    for t in range(columns - features):
        target_errors += _read_off(system, report, features, columns, t)
        flag = residual_verdict(report.residual_error[t], report.residual[t])
        cancelled = if_greater(flag, 0.0, flag, cancelled)
    report.rank[0] = rank
    # The only verdict so far is AMBIGUOUS. The step to the smallest slopes then errs too.
    margin = if_greater(report.verdict[0], 0.0, _AMBIGUOUS_MARGIN, 1.0)
    report.estimate[0] = slope_error(target_errors, growth, noise) * margin
    redundant = if_greater(float(features), rank, _REDUNDANT, 0.0)
    report.verdict[0] += slope_verdict(report.estimate[0]) + cancelled + redundant + extreme


@helper
def _misfit(system: Grid, report: Report, q: int) -> Number:
    """A bound on the squared rounding in the dependency that explains feature ``q``.

    The threshold allows for the worst that rounding can do to data. A dependency that holds
    more closely than that, as all do with fewer rows than features, is known more closely.
    """
    unexplained = if_greater(report.pivot[q], 0.0, report.pivot[q], 0.0)
    seen = 1e3 * (weighted_squares(system, q, report.error) + unexplained)
    threshold = weighted_squares(system, q, report.floor)
    return if_greater(threshold, seen, seen, threshold)


@helper
def _project_out(target: Grid, basis: Grid, length: int, features: int) -> None:
    """Remove from ``target`` its part along ``basis``, and do the same to their second halves."""
    along = 0.0
    size = 0.0
    for i in range(length):
        along += target[i] * basis[i]
        size += basis[i] * basis[i]
    factor = if_greater(size, 0.0, along / size, 0.0)
    for i in range(length):
        target[i] -= factor * basis[i]
        target[features + i] -= factor * basis[features + i]


@helper
def _find_ties(system: Grid, report: Report, q: int, features: int, null: Grid) -> Number | float:
    """Mark the features that explain ``q``, and return the worst squared doubt about their shares.

    ``null`` gets the dependency twice. The first, in the user's units and without its
    rounding-level entries, picks a step. The second takes it, so that the residual stays least.
    """
    redundant = if_greater(report.inverse[q], 0.0, 0.0, 1.0)
    misfit = _misfit(system, report, q)
    worst = 0.0
    penalised_ties = 0.0
    for i in range(q + 1):
        entry = system[q, i] * redundant
        square = rounded(entry * entry)
        uncertainty = misfit * report.variance[i]
        tied = if_greater(square, uncertainty, 1.0, 0.0)
        report.tied[i] = if_greater(tied, 0.0, 1.0, report.tied[i])
        doubt = tied * uncertainty / if_greater(square, 0.0, square, 1.0)
        # Rounding hid that this tie pays a penalty, which another order may avoid.
        hidden = if_greater(report.penalty[q], 0.0, 0.0, tied * report.penalty[i])
        doubt = if_greater(hidden, 0.0, 1.0, doubt)
        worst = if_greater(doubt, worst, doubt, worst)
        penalised_ties += if_greater(report.penalty[i], 0.0, tied, 0.0)
        null[i] = entry * tied * (report.scale[i] / report.scale[q])
        null[features + i] = entry / report.scale[q]
    # Any penalty, however small, keeps at 0 a slope that unpenalised ones can replace.
    alone = if_greater(penalised_ties, 1.0, 0.0, report.penalty[q])
    for i in range(2 * features):
        null[i] = if_greater(alone, 0.0, 0.0, null[i])
    moves_intercept = report.whitened_centre[q] * report.whitened_centre[q] * redundant
    limit = weighted_squares(system, q, report.floor) * report.intercept_variance[0]
    report.intercept_tied[0] = if_greater(moves_intercept, limit, 1.0, report.intercept_tied[0])
    return worst


@helper
def _is_redundant(report: Report, q: int) -> bool:
    """In any lane."""
    return sum_lanes(if_greater(report.inverse[q], 0.0, 0.0, 1.0)) > 0


@helper
def resolve_redundancy(
    system: Grid, report: Report, features: int, columns: int, shortest: bool
) -> None:
    """Mark the features in each dependency and, if ``shortest``, minimise the slopes' norm."""
    count = 0
    for q in range(features):
        count += _is_redundant(report, q)
    if count == 0:
        return
    nulls = zeros(system, count + 1, 2 * features)
    found = 0
    worst = 0.0
    report.intercept_variance[0] = 1.0 / report.weight[0]
    for q in range(features):
        add_variances(system, report, q, columns)
        if _is_redundant(report, q):
            null = below(nulls, found)
            doubt = _find_ties(system, report, q, features, null)
            worst = if_greater(doubt, worst, doubt, worst)
            for earlier in range(found if shortest else 0):
                _project_out(null, below(nulls, earlier), q + 1, features)
            found += 1
    if shortest:
        slopes = below(nulls, count)
        for row in range(features, columns):
            for i in range(features):
                slopes[i] = system[row, i] * report.scale[i]
                slopes[features + i] = system[row, i]
            for place in range(count):
                _project_out(slopes, below(nulls, place), features, features)
            for i in range(features):
                system[row, i] = slopes[features + i]
        report.verdict[0] = if_greater(worst, _DOUBTFUL**2, _AMBIGUOUS, 0.0)
    release((nulls,))

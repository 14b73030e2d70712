"""Turn cross-products into coefficients, and judge whether they keep the accuracy promise.

These loops serve one fit or a vector of fits, in float64 or double-double, as their grids do.
They work in ``system``, a lower triangle over ``[features, targets]`` whose last row holds the
means, and fill ``report``, a float64 grid with the rows named below.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, release, scalars, zeros
from .numbers import as_precise_as, if_greater, is_extended, rounded, sqrt, sum_lanes
from .tiles import NOISE, SCALE, SHIFT

# An entry for each feature, then each target, then the intercept.
CENTRE = 0  # the mean, or 0 without an intercept
SPREAD = 1  # the sum of squares about the centre
ERROR = 2  # products (i, j) are wrong by about sqrt(ERROR[i] * ERROR[j])
FLOOR = 3  # a sum of squares under this is zero
PENALTY = 4  # for a target, the penalty that its slopes pay
INVERSE = 5  # 1 / pivot, and 0 for a redundant feature
VARIANCE = 6  # the diagonal of the inverse
LEVER = 7  # a row of the factor times the means; for a target, the prediction at the centre
RESIDUAL = 8  # a target's residual sum of squares, and a feature's pivot
TIED = 9  # 1 if part of a dependency
# One number each, in the first column.
WEIGHT, RANK, ESTIMATE, VERDICT = 10, 11, 12, 13
THETA = 14  # a row for each target, intercept first

# The verdict is a sum of these. Zero accepts the fit.
INEXACT = 1  # the slopes may miss the promise
CANCELLED = 2  # the residual sum of squares may be off by more than a millionth
REDUNDANT = 4
AMBIGUOUS = 8  # another choice among the redundant features would be better conditioned
EXTREME = 16  # a sum of squares is not finite, or too near the ends of float64

PROMISE = 1e-10
RANK_CUT = 1e-14
_DOUBTFUL = 100 * PROMISE  # RANK_CUT is a hundred times the data's own rounding
SMALLEST, LARGEST = 1e-120, 1e120
_UNDERFLOW = 1e-270  # a sum of squares that weights have shrunk so far has no safe inverse
# The relative error of a sum of products and its elimination. It allows for data with few
# distinct values, whose roundings within a tile all fall the same way.
FLOAT_ROUNDOFF, EXTENDED_ROUNDOFF = 8e-15, 4e-31


@helper
def centre(
    products: Any, columns: Any, l2: Any, ones: int, intercept: bool, standardize: bool,
    system: Any, report: Any,
) -> None:  # fmt: skip
    """Build the penalised system, about the means or, without an intercept, about zero."""
    weight = as_precise_as(system, products[ones, ones])
    share = 1.0 / weight
    report[WEIGHT, 0] = weight
    for i in range(ones):
        offset = products[ones, i] * share
        mean = offset + columns[SHIFT, i]
        system[ones, i] = mean
        for j in range(i + 1):
            system[i, j] = products[i, j] - products[ones, j] * offset
        varies = rounded(system[i, i])
        floor = (varies + rounded(mean * mean * weight)) * RANK_CUT**2 + columns[NOISE, i]
        if not intercept:
            for j in range(i + 1):
                system[i, j] += system[ones, j] * mean * weight
        penalty = l2[i]
        if standardize:
            # A constant has no deviation to penalise, but where its slope must be 0, 1 does it.
            constant = if_greater(floor, 0.0, 1.0 if intercept else 0.0, 1.0)
            penalty *= if_greater(varies, floor, varies * rounded(share), constant)
        report[SPREAD, i] = if_greater(system[i, i], columns[NOISE, i], system[i, i], 0.0)
        system[i, i] += penalty
        roundoff = EXTENDED_ROUNDOFF if is_extended(system) else FLOAT_ROUNDOFF
        report[ERROR, i] = columns[NOISE, i] + rounded(system[i, i]) * (roundoff / 4)
        if not is_extended(system):
            floor += report[SPREAD, i] * roundoff
        report[FLOOR, i], report[PENALTY, i], report[TIED, i] = floor + _UNDERFLOW, penalty, 0.0
    for i in range(ones):
        if not intercept:
            system[ones, i] = 0.0
        report[CENTRE, i] = system[ones, i]
    report[TIED, ones] = report[VERDICT, 0] = 0.0


@helper
def _threshold(system: Any, report: Any, q: int) -> Any:
    """The residual under which feature ``q`` is redundant.

    It grows with the coefficients that explain the feature, so it tests a singular value. A
    bare pivot would depend on the order of the columns.
    """
    size = report[FLOOR, q]
    for i in range(q):
        size += rounded(system[q, i]) * rounded(system[q, i]) * report[FLOOR, i]
    return size


@helper
def _misfit(system: Any, report: Any, q: int) -> Any:
    """A bound on the squared rounding in the dependency that explains feature ``q``.

    The threshold allows for the worst that rounding can do to data. A dependency that holds
    more closely than that, as all do with fewer rows than features, is known more closely.
    """
    size = report[ERROR, q] + if_greater(report[RESIDUAL, q], 0.0, report[RESIDUAL, q], 0.0)
    for i in range(q):
        size += rounded(system[q, i]) * rounded(system[q, i]) * report[ERROR, i]
    threshold = _threshold(system, report, q)
    return if_greater(threshold, size * 1e3, size * 1e3, threshold)


@helper
def eliminate(system: Any, report: Any, features: int, ones: int) -> None:
    """Regress each column on the features before it that are not redundant.

    Row ``j`` ends as minus those coefficients. A target's diagonal is then its residual, and the
    features' rows, with a unit diagonal, are the inverse of the system's triangular factor.
    """
    for q in range(features):
        inverse = if_greater(system[q, q], _threshold(system, report, q), 1.0 / system[q, q], 0.0)
        report[INVERSE, q], report[RESIDUAL, q] = inverse, system[q, q]
        system[q, q] = 1.0
        for j in range(q + 1, ones):
            system[q, j], system[j, q] = system[j, q], 0.0
            factor = system[q, j] * inverse
            for i in range(j + 1):
                system[j, i] -= factor * system[q, i]


@helper
def _lever(system: Any, ones: int, q: int) -> Any:
    total = 0.0
    for i in range(q + 1):
        total += system[q, i] * system[ones, i]
    return rounded(total)


@helper
def _project_out(target: Any, basis: Any, length: int, features: int) -> None:
    """Remove from ``target`` its part along ``basis``, and do the same to their second halves."""
    along, size = 0.0, 0.0
    for i in range(length):
        along += target[i] * basis[i]
        size += basis[i] * basis[i]
    factor = if_greater(size, 0.0, along / size, 0.0)
    for i in range(length):
        target[i] -= factor * basis[i]
        target[features + i] -= factor * basis[features + i]


@helper
def resolve_redundancy(
    system: Any, report: Any, columns: Any, features: int, ones: int, shortest: bool
) -> None:
    """Mark the features in each dependency and, if ``shortest``, minimise the slopes' norm."""
    count = 0
    for q in range(features):
        count += sum_lanes(if_greater(report[INVERSE, q], 0.0, 0.0, 1.0)) > 0
    if count == 0:
        return
    # Each null vector twice. The first, in the user's units and without its rounding-level
    # entries, picks the step. The second takes it, so that the residual stays least.
    nulls = zeros(system, count + 1, 2 * features)
    found, worst = 0, 0.0
    report[VARIANCE, ones] = 1.0 / report[WEIGHT, 0]
    for q in range(features):
        inverse, lever = report[INVERSE, q], _lever(system, ones, q)
        redundant = if_greater(inverse, 0.0, 0.0, 1.0)
        report[VARIANCE, q] = 0.0
        if sum_lanes(redundant) > 0:
            size, null = _misfit(system, report, q), below(nulls, found)
            penalised_ties = 0.0
            for i in range(q + 1):
                entry = system[q, i] * redundant
                tied = if_greater(entry * entry, size * report[VARIANCE, i], 1.0, 0.0)
                report[TIED, i] = if_greater(tied, 0.0, 1.0, report[TIED, i])
                doubt = tied * report[VARIANCE, i] * size
                doubt = doubt / if_greater(entry * entry, 0.0, rounded(entry * entry), 1.0)
                # Rounding hid that this tie pays a penalty, which another order may avoid.
                hidden = if_greater(report[PENALTY, q], 0.0, 0.0, tied * report[PENALTY, i])
                doubt = if_greater(hidden, 0.0, 1.0, doubt)
                worst = if_greater(doubt, worst, doubt, worst)
                penalised_ties += if_greater(report[PENALTY, i], 0.0, tied, 0.0)
                null[i] = entry * tied * (columns[SCALE, i] / columns[SCALE, q])
                null[features + i] = entry / columns[SCALE, q]
            # Any penalty, however small, keeps at 0 a slope that unpenalised ones can replace.
            alone = if_greater(penalised_ties, 1.0, 0.0, report[PENALTY, q])
            for i in range(2 * features):
                null[i] = if_greater(alone, 0.0, 0.0, null[i])
            limit = _threshold(system, report, q) * report[VARIANCE, ones]
            report[TIED, ones] = if_greater(
                lever * lever * redundant, limit, 1.0, report[TIED, ones]
            )
            for earlier in range(found if shortest else 0):
                _project_out(null, below(nulls, earlier), q + 1, features)
            found += 1
        for i in range(q + 1):
            report[VARIANCE, i] += rounded(system[q, i]) * rounded(system[q, i]) * inverse
        report[VARIANCE, ones] += lever * lever * inverse
    slopes = below(nulls, count)
    for t in range(features, ones if shortest else features):
        for i in range(features):
            slopes[i], slopes[features + i] = system[t, i] * columns[SCALE, i], system[t, i]
        for null in range(count):
            _project_out(slopes, below(nulls, null), features, features)
        for i in range(features):
            system[t, i] = slopes[features + i]
    if shortest:
        report[VERDICT, 0] = if_greater(worst, _DOUBTFUL**2, float(AMBIGUOUS), 0.0)
    release((nulls,))


@helper
def conclude(system: Any, report: Any, features: int, ones: int) -> None:
    """Read off the coefficients and their variances, and give the verdict."""
    rank, report[VARIANCE, ones] = 0.0, 1.0 / report[WEIGHT, 0]
    for q in range(features):
        inverse, lever = report[INVERSE, q], _lever(system, ones, q)
        rank += if_greater(inverse, 0.0, 1.0, 0.0)
        report[LEVER, q], report[VARIANCE, q] = lever, 0.0
        report[VARIANCE, ones] += lever * lever * inverse
        for i in range(q + 1):
            report[VARIANCE, i] += rounded(system[q, i]) * rounded(system[q, i]) * inverse
    growth = noise = extreme = 0.0
    for i in range(ones):
        size = report[FLOOR, i] * RANK_CUT**-2
        extreme += if_greater(size, SMALLEST, if_greater(LARGEST, report[SPREAD, i], 0.0, 1.0), 1.0)
        if i < features:
            growth += report[SPREAD, i] * report[VARIANCE, i]
            noise += report[ERROR, i] * report[VARIANCE, i]
    estimate = cancelled = 0.0
    for t in range(features, ones):
        intercept = level = system[ones, t]
        error, size, paid = report[ERROR, t], 0.0, 0.0
        for i in range(features):
            intercept += system[t, i] * system[ones, i]
            level += system[t, i] * (system[ones, i] - report[CENTRE, i])
            slope = 0.0 - rounded(system[t, i])
            report[THETA + t - features, i + 1] = slope
            error += slope * slope * report[ERROR, i]
            size += slope * slope * report[SPREAD, i]
            paid += system[t, i] * system[t, i] * report[PENALTY, i]
        residual = rounded(system[t, t] - paid)
        report[THETA + t - features, 0], report[LEVER, t] = intercept, level
        report[RESIDUAL, t], report[PENALTY, t] = if_greater(0.0, residual, 0.0, residual), paid
        cancelled += if_greater(error, residual * 1e-6, 1.0, 0.0)
        # To first order the slopes move by the inverse times the products' error times the slopes.
        size = if_greater(size, report[SPREAD, t], size, report[SPREAD, t])
        estimate += if_greater(error, 0.0, error / size, error)
    estimate = sqrt(estimate * growth * noise)
    report[RANK, 0], report[ESTIMATE, 0] = rank, estimate
    report[VERDICT, 0] += (
        if_greater(PROMISE, estimate, 0.0, float(INEXACT))
        + if_greater(cancelled, 0.0, float(CANCELLED), 0.0)
        + if_greater(float(features), rank, float(REDUNDANT), 0.0)
        + if_greater(extreme, 0.0, float(EXTREME), 0.0)
    )


@kernel
def solve_one(
    products: Any, columns: Any, l2: Any, features: int, ones: int, intercept: bool,
    standardize: bool, shortest: Any, system: Any, report: Any,
) -> float:  # fmt: skip
    """Solve one fit and return its verdict. With ``shortest=None``, only flag redundancy."""
    work, out, about = scalars(system), scalars(report), scalars(columns)
    centre(scalars(products), about, scalars(l2), ones, intercept, standardize, work, out)
    eliminate(work, out, features, ones)
    if shortest is not None:
        resolve_redundancy(work, out, about, features, ones, shortest)
    conclude(work, out, features, ones)
    return out[VERDICT, 0]


@kernel
def centre_one(
    products: Any, columns: Any, l2: Any, ones: int, intercept: bool, standardize: bool,
    system: Any, report: Any,
) -> None:  # fmt: skip
    """The step before LAPACK eliminates."""
    work, out = scalars(system), scalars(report)
    centre(
        scalars(products), scalars(columns), scalars(l2), ones, intercept, standardize, work, out
    )


@kernel
def conclude_one(system: Any, report: Any, features: int, ones: int) -> float:
    """The step after LAPACK eliminates."""
    conclude(scalars(system), scalars(report), features, ones)
    return scalars(report)[VERDICT, 0]

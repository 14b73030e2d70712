"""Find which features each dependency ties together, and the smallest slopes that fit."""

from .._moments.promise import PROMISE, Verdict
from .compiler import helper
from .report import Report
from .simd.grids import Grid, below, release, zeros
from .simd.numbers import Number, if_greater, rounded, sum_lanes
from .solve import add_variances, weighted_squares

_AMBIGUOUS = float(Verdict.AMBIGUOUS)
_DOUBTFUL = 100 * PROMISE  # RANK_CUT is a hundred times the data's own rounding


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
    moves_intercept = report.lever[q] * report.lever[q] * redundant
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

"""Solve a batch, find its standard errors, and write each lane's results to its slot."""

import math

from ..._kernels.compiler import helper, kernel
from ..._kernels.simd.grids import Grid, below, beside, release, reshaped, scalars, zeros
from ..._kernels.simd.memory import call_at
from ..._kernels.simd.numbers import (
    Number,
    as_precise_as,
    if_greater,
    rounded,
    sqrt,
    sum_lanes,
    zero_vector,
)
from ..._kernels.solve import (
    Report,
    as_report,
    build_system,
    eliminate,
    judge,
    resolve_redundancy,
    weighted_squares,
)
from ..._types import Array
from .batch import Batch, Job, Model, as_by_column, height_for

# How many times a feature's squared part in a dependency may exceed the redundant feature's.
_TIE = 1 + 1e-12
_GREEDY = 16.0  # the choice among several dependencies is only nearly the best
_MOST_ERROR = 1e-3  # of a variance, past which it is NaN
_NAN = float("nan")


@helper
def is_well_ordered(system: Grid, report: Report, features: int) -> Number | float:
    """1 where each redundant feature has the largest part in its dependency, and otherwise 0.

    No other order could then resolve the redundancy better.
    Parts are measured in each feature's own rounding, as a single fit's choice of order does.
    """
    slack = if_greater(report.rank[0], features - 1.5, _TIE, _GREEDY)
    faults = 0.0
    for q in range(features):
        found = 0.0
        for i in range(q):
            entry = rounded(system[q, i])
            found += if_greater(entry * entry * report.floor[i], report.floor[q] * slack, 1.0, 0.0)
            found += if_greater(report.penalty[q], 0.0, 0.0, report.penalty[i])
        faults += if_greater(report.inverse[q], 0.0, 0.0, found)
    return if_greater(faults, 0.0, 0.0, 1.0)


@helper
def _inverse_column(system: Grid, report: Report, features: int, j: int, out: Grid) -> None:
    """The slopes' part of column ``j`` of inv(A), where -1 is the intercept's."""
    for i in range(features):
        out[i] = 0.0
    for q in range(j if j > 0 else 0, features):
        entry = as_precise_as(system, 0.0 - report.whitened_centre[q]) if j < 0 else system[q, j]
        factor = entry * report.inverse[q]
        for i in range(q + 1):
            out[i] += factor * system[q, i]


@kernel
def add_sandwich(products: Grid, system: Grid, rows: Grid, model: Model, out: Grid) -> int:
    """Replace the variances in the report ``rows``, put the trace of ``inv(A) @ B`` in ``out``,
    and return 0. It is called by its address, so that only fading windows compile it.

    A row's age says how much it matters, and not how noisy it is. With A the products under the
    faded weights and B those under the squared fading, the covariance is
    ``sigma**2 * inv(A) @ B @ inv(A)``. B lies below A in ``products``, and has the same shift.
    """
    report = as_report(rows)
    features = model.features
    one = model.columns  # the place of the column of ones
    meat = below(products, one + 2)
    scratch = zeros(system, 2, features + 1)
    column = below(scratch, 0)
    centre = below(scratch, 1)  # less the shift
    per_weight = 1.0 / as_precise_as(system, products[one, one])
    for i in range(features):
        centre[i] = products[one, i] * per_weight
        if not model.intercept:
            centre[i] = 0.0 - report.shift[i]

    trace = rounded(meat[one, one] * per_weight) * (1.0 if model.intercept else 0.0)
    for j in range(-1 if model.intercept else 0, features):
        _inverse_column(system, report, features, j, column)
        constant = per_weight * (1.0 if j < 0 else 0.0)
        for i in range(features):
            constant -= column[i] * centre[i]
        with_ones = constant * meat[one, one]
        for i in range(features):
            with_ones += column[i] * meat[one, i]

        variance = constant * with_ones
        size = rounded(constant * constant * meat[one, one])
        for i in range(features):
            entry = constant * meat[one, i]
            for k in range(features):
                entry += column[k] * meat[i if i > k else k, k if i > k else i]
            variance += column[i] * entry
            size += rounded(column[i] * column[i] * meat[i, i])
            if i == j:
                trace += rounded(entry - centre[i] * with_ones)
        least = size * (model.roundoff / _MOST_ERROR)
        trusted = if_greater(rounded(variance), least, rounded(variance), _NAN)
        if j < 0:
            report.intercept_variance[0] = trusted
        else:
            report.variance[j] = trusted
    out[0] = trace
    release((scratch,))
    return 0


@helper
def _remainder(products: Grid, report: Report, features: int, columns: int, t: int) -> Number:
    """What the intercept lacks for the rounded slopes to pass exactly through the means.

    That is ``mean(y) - intercept - slopes @ mean(x)``, where a mean is a shift plus an offset.
    Only the shifts are large enough to need double-doubles.
    """
    extended = zero_vector(True)
    at_shift = as_precise_as(extended, report.shift[features + t]) - report.theta[t, 0]
    offsets = products[columns, features + t]
    for j in range(features):
        slope = report.theta[t, j + 1]
        at_shift -= as_precise_as(extended, report.shift[j]) * slope
        offsets -= products[columns, j] * slope
    return rounded(at_shift + offsets / products[columns, columns])


@helper
def _scatter(values: Grid, column: Grid, slots: Array, first: int, filled: int) -> None:
    """Copy the lanes of ``values[0]`` to the rows of ``column`` that ``slots[first:]`` names."""
    for lane in range(filled):
        column[slots[first + lane], 0] = scalars(values)[lane]


@helper
def describe_columns(products: Grid, model: Model, report: Report) -> None:
    """Fill in the part of the report that is given."""
    columns = model.columns
    given = as_by_column(scalars(model.by_column))
    for j in range(columns):
        shift = rounded(products[columns + 1, j])
        squares = rounded(products[j, j])
        unshifted = squares + shift * shift * rounded(products[columns, columns])
        report.shift[j] = shift
        report.scale[j] = given.scale[j]
        report.noise[j] = squares * model.roundoff + unshifted * given.term_roundoff[j]


@helper
def _write_null_vectors(batch: Batch, job: Job, first: int, filled: int) -> None:
    """Mix each fit's dependencies, each in units of its own rounding, as a single fit does."""
    features = job.model.features
    system = batch.system
    report = as_report(batch.report)
    null = batch.spare  # the intercept's entry, and then the features'
    for j in range(features + 1):
        null[j] = 0.0
    for q in range(features):
        rounding = sqrt(weighted_squares(system, q, report.floor) / report.weight[0])
        share = if_greater(report.inverse[q], 0.0, 0.0, math.sin((q + 1.0) ** 2) / rounding)
        null[0] -= share * report.whitened_centre[q]
        for i in range(q + 1):
            null[i + 1] += share * rounded(system[q, i])
    skipped = 0 if job.model.intercept else 1
    for j in range(skipped, features + 1):
        column = beside(scalars(job.out.null_vectors), j - skipped)
        _scatter(beside(null, j), column, job.slots, first, filled)


@kernel
def solve_batch(batch: Batch, job: Job, first: int, filled: int, extended: bool | None) -> int:
    """Solve the job's fits from ``first`` on, which fill so many lanes. Return 0.

    Other kernels call it by its address, so it is compiled once for each kind of batch.
    """
    model = job.model
    features = model.features
    columns = model.columns
    products = reshaped(batch.cells, height_for(columns))
    system = batch.system
    report = as_report(batch.report)
    describe_columns(products, model, report)
    l2 = as_by_column(scalars(model.by_column)).l2
    build_system(products, l2, columns, model.intercept, model.standardize, system, report)
    eliminate(system, report, 0, features, columns)
    if extended is not None:
        resolve_redundancy(system, report, features, columns, model.shortest)
    ambiguous = report.verdict[0]  # the only verdict so far
    judge(system, report, features, columns)
    if extended is not None:  # in its best order, a single fit would accept this solution too
        report.verdict[0] -= ambiguous * is_well_ordered(system, report, features)
        if sum_lanes(float(features) - report.rank[0]) > 0:  # float64 resolves no redundancy
            _write_null_vectors(batch, job, first, filled)
    if job.sandwich:
        call_at(job.sandwich, (products, system, batch.report, model, batch.spare))
        for lane in range(filled):
            job.out.freedom[job.slots[first + lane]] = scalars(batch.spare)[lane]
    write_results(batch, job, first, filled)
    return 0


@helper
def write_results(batch: Batch, job: Job, first: int, filled: int) -> None:
    """With ``sigma = sqrt(residual / freedom)``, a standard error is ``sigma * sqrt(variance)``."""
    model = job.model
    out = job.out
    slots = job.slots
    features = model.features
    targets = model.columns - features
    products = reshaped(batch.cells, height_for(model.columns))
    report = as_report(batch.report)
    spare = batch.spare
    for lane in range(filled):
        slot = slots[first + lane]
        deficiency = features - int(scalars(report.rank)[lane])
        is_redone = out.verdicts[slot] >= 0
        if deficiency or is_redone:  # they start as zeros, whose pages cost nothing until touched
            out.deficiencies[slot] = deficiency
        out.verdicts[slot] = int(scalars(report.verdict)[lane])
    count = batch.counts[0]
    if model.has_counts:
        scale = as_by_column(scalars(model.by_column)).scale
        count = rounded(products[model.columns, model.columns]) / scale[model.columns]
    freedom = count - report.rank[0] - (1.0 if model.intercept else 0.0)
    if model.fades:
        freedom = if_greater(freedom, 0.0, 1.0, 0.0)
    for t in range(targets):
        spread = report.spread[features + t]
        spare[0] = if_greater(spread, 0.0, 1.0 - report.residual[t] / spread, _NAN)
        _scatter(spare, beside(scalars(out.r2), t), slots, first, filled)

        sigma = sqrt(if_greater(freedom, 0.0, report.residual[t] / freedom, _NAN))
        spare[0] = sigma
        _scatter(spare, beside(scalars(out.sigma), t), slots, first, filled)

        spare[0] = 0.0
        if model.intercept:
            spare[0] = _remainder(products, report, features, model.columns, t)
        _scatter(spare, beside(scalars(out.remainder), t), slots, first, filled)

        place = t  # in a row of the table's parameters
        for j in range(0 if model.intercept else 1, features + 1):
            variance = report.intercept_variance[0]
            tied = report.intercept_tied[0]
            if j > 0:
                variance = if_greater(report.inverse[j - 1], 0.0, report.variance[j - 1], _NAN)
                tied = report.tied[j - 1]
            if model.shortest:
                variance = if_greater(tied, 0.0, _NAN, variance)
            spare[0] = sigma * sqrt(variance) if model.has_errors else _NAN
            _scatter(spare, beside(scalars(out.stderr), place), slots, first, filled)
            theta = beside(below(report.theta, t), j)
            _scatter(theta, beside(scalars(out.theta), place), slots, first, filled)
            place += targets

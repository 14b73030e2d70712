"""Solve a batch, and write each lane's results to its slot of the table."""

from ..._types import Array
from ..compiler import helper, kernel
from ..redundancy import resolve_redundancy
from ..report import Report, as_report
from ..simd.grids import Grid, below, beside, reshaped, scalars
from ..simd.numbers import Number, as_precise_as, if_greater, rounded, sqrt, zero_vector
from ..solve import build_system, eliminate, judge
from .lanes import Batch, Job, Model, height_for
from .order import is_well_ordered

_NAN = float("nan")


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
    for j in range(columns):
        shift = rounded(products[columns + 1, j])
        squares = rounded(products[j, j])
        unshifted = squares + shift * shift * rounded(products[columns, columns])
        report.shift[j] = shift
        report.scale[j] = scalars(model.scale)[j]
        report.noise[j] = squares * model.roundoff + unshifted * scalars(model.term_roundoff)[j]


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
    l2 = scalars(model.l2)
    build_system(products, l2, columns, model.intercept, model.standardize, system, report)
    eliminate(system, report, 0, features, columns)
    if extended is not None:
        resolve_redundancy(system, report, features, columns, model.shortest)
    ambiguous = report.verdict[0]  # the only verdict so far
    judge(system, report, features, columns)
    if extended is not None:  # in its best order, a single fit would accept this solution too
        report.verdict[0] -= ambiguous * is_well_ordered(system, report, features)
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
        count = (
            rounded(products[model.columns, model.columns]) / scalars(model.scale)[model.columns]
        )
    freedom = count - report.rank[0] - (1.0 if model.intercept else 0.0)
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

"""Solve a batch under ``l1``, ``bounds`` and ``sum_to``.

The systems are built side by side, but each takes its own steps, so the active-set method runs on
one lane at a time. A view of one lane has that lane's entry ``j`` at ``j * LANES``.
"""

import math
from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.penalised.state import NUMBER_ROWS, STATE_ROWS, State, as_numbers, as_state
from ..._kernels.simd.grids import Grid, below, beside, release, reshaped, scalars, zeros
from ..._kernels.simd.memory import call_at
from ..._kernels.simd.named import naming
from ..._kernels.simd.numbers import LANES, Number, is_extended
from ..._kernels.solve import Report, as_report, build_system, range_verdict
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, Verdict
from ..._types import Array
from .batch import Batch, Job, Model, as_by_column, height_for
from .solve import describe_columns, write_results

_EXTREME = int(Verdict.EXTREME)
_INEXACT = int(Verdict.INEXACT)
_NO_BUDGET = 2**62  # the blocks of fits are short enough for Ctrl-C
_FAR = 1e6  # times the target's sum of squares: a start that predicts more is no help


class Constraints(NamedTuple):
    """The rows of ``Job.constraints``: an entry for each feature, in the user's units."""

    low: Array
    high: Array
    l1: Array
    total: Array  # the same in each, and NaN for no fixed sum


as_constraints = naming(Constraints._fields)


class Scratch(NamedTuple):
    """The grids that `minimise` works in."""

    gram: Grid
    factor: Grid
    state: Grid
    numbers: Grid


@helper
def _load_system(scratch: Scratch, system: Grid, report: Report, model: Model) -> bool:
    """Copy one lane's system, and return whether it is finite."""
    state = as_state(scratch.state)
    roundoff = EXTENDED_ROUNDOFF if is_extended(system) else FLOAT_ROUNDOFF
    finite = True
    for i in range(model.columns):
        for j in range(i + 1):
            scratch.gram[i, j] = system[i, j * LANES]
            scratch.gram[j, i] = system[i, j * LANES]
        state.ridge[i] = as_by_column(scalars(model.by_column)).l2[i] * report.unit[i * LANES]
        state.spread[i] = report.spread[i * LANES]
        state.error[i] = report.error[i * LANES] + state.ridge[i] * (roundoff / 4)
        state.floor[i] = report.floor[i * LANES]
        finite &= state.floor[i] + state.error[i] < math.inf
    return finite


@helper
def _is_extreme(state: State, columns: int) -> bool:
    extreme = False
    for j in range(columns):
        extreme |= range_verdict(state.spread[j], state.floor[j]) > 0
    return extreme


@helper
def _load_constraints(scratch: Scratch, report: Report, job: Job, t: int, weight: Number) -> None:
    """A slope here is the user's times ``target_scale / feature_scale``."""
    model = job.model
    constraints = as_constraints(scalars(job.constraints))
    state = as_state(scratch.state)
    numbers = as_numbers(scratch.numbers)
    scale = as_by_column(scalars(model.by_column)).scale
    target_scale = scale[model.features + t]
    state.total[0] = constraints.total[0] * target_scale
    for j in range(model.features):
        state.low[j] = constraints.low[j] * target_scale / scale[j]
        state.high[j] = constraints.high[j] * target_scale / scale[j]
        state.sum_weight[j] = scale[j]
        unit = math.sqrt(report.unit[j * LANES]) if model.standardize else scale[j]
        numbers.l1[j] = weight * (constraints.l1[j] * target_scale * unit)


@helper
def _load_start(scratch: Scratch, earlier: Grid, features: int, t: int) -> None:
    """Start from the ``earlier`` fit's parameters.

    A fit with several minimisers ends up in double-double. That starts from zero, as a single fit
    does, so that other fits' rows have no say in which it finds. So does a constant's slope.
    """
    state = as_state(scratch.state)
    numbers = as_numbers(scratch.numbers)
    size = 0.0
    for j in range(features):
        slope = earlier[(j + 1) * LANES]
        size += slope * slope * state.spread[j]
    # The way back from far larger slopes would leave their rounding in the answer.
    warm = size < _FAR * state.spread[features + t] and not is_extended(numbers)
    for j in range(features):
        numbers.theta[j] = earlier[(j + 1) * LANES] if warm and state.spread[j] > 0 else 0.0


@helper
def _read_off(scratch: Scratch, centre: Grid, report: Report, features: int, t: int) -> None:
    theta = as_numbers(scratch.numbers).theta
    intercept = centre[(features + t) * LANES]
    for j in range(features):
        intercept -= centre[j * LANES] * theta[j]
        report.theta[t, (j + 1) * LANES] = theta[j]
    report.theta[t, 0] = intercept
    report.residual[t * LANES] = as_state(scratch.state).residual[0]


@helper
def _count_used(report: Report, features: int, targets: int) -> float:
    """The features that have a slope other than 0, for any target."""
    count = 0.0
    for j in range(features):
        used = False
        for t in range(targets):
            used |= report.theta[t, (j + 1) * LANES] != 0
        count += used
    return count


@helper
def _solve_lane(batch: Batch, job: Job, scratch: Scratch, lane: int) -> int:
    """Fill in the lane's part of the report, and return its verdict."""
    model = job.model
    features = model.features
    columns = model.columns
    targets = columns - features
    system = beside(scalars(batch.system), lane)
    report = as_report(beside(scalars(batch.report), lane))
    if not _load_system(scratch, system, report, model):
        for t in range(targets):
            report.theta[t, 0] = math.nan
        return _EXTREME | _INEXACT

    weight = scalars(batch.cells)[columns * height_for(columns) + columns, lane]
    # The last lane still holds the last fit of the batch before, or zeros.
    earlier = as_report(beside(scalars(batch.report), (lane - 1) % LANES))
    grids = scratch.gram, scratch.factor, scratch.state, scratch.numbers
    verdict = _EXTREME if _is_extreme(as_state(scratch.state), columns) else 0
    for t in range(targets):
        _load_constraints(scratch, report, job, t, weight)
        _load_start(scratch, below(earlier.theta, t), features, t)
        verdict |= call_at(job.minimiser, (*grids, features, features + t, False, _NO_BUDGET))
        _read_off(scratch, below(system, columns), report, features, t)
    report.rank[0] = _count_used(report, features, targets)
    return verdict


@kernel
def solve_constrained(
    batch: Batch, job: Job, first: int, filled: int, extended: bool | None
) -> int:
    """It takes the place of `solve_batch`, for batches of one vector."""
    model = job.model
    columns = model.columns
    products = reshaped(batch.cells, height_for(columns))
    report = as_report(batch.report)
    no_penalty = zeros(0.0, 1, columns)
    describe_columns(products, model, report)
    build_system(
        products, no_penalty, columns, model.intercept, model.standardize, batch.system, report
    )

    precise = scalars(batch.system)
    scratch = Scratch(
        zeros(precise, columns, columns),
        zeros(precise, model.features + 1, model.features + 1),
        zeros(0.0, STATE_ROWS, columns + 1),
        zeros(precise, NUMBER_ROWS, columns + 1),
    )
    for lane in range(filled):
        scalars(report.verdict)[lane] = float(_solve_lane(batch, job, scratch, lane))
    write_results(batch, job, first, filled)
    release(scratch)
    release((no_penalty,))
    return 0

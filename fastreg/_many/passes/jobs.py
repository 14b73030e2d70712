"""Describe a model, and the table that it fills, to the kernels."""

from functools import cache

import numba
import numpy as np

from ..._kernels.compiler import address_of
from ..._kernels.simd.grids import Grid
from ..._kernels.simd.numbers import LANES
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from ..._passes.compiled.minimiser import minimiser
from ..._problem.options import Options
from ..._source.source import Source
from ..._types import Array
from ..estimates import Estimates
from ..kernels.batch import Batch, ByColumn, Job, Model, Outputs, layers_for
from ..kernels.constrained import Constraints, solve_constrained
from ..kernels.solve import solve_batch, solve_faded

# Each step of a small solve waits for the one before, so further registers of fits are all but
# free. With more columns, or with double-doubles, they would only crowd the cache.
LARGE_BATCH = 16
_FEW_COLUMNS = 20

_NO_SLOTS = np.zeros(0, np.int64)
_NO_CONSTRAINTS = np.zeros((0, 0))


@cache
def _solver(batch_size: int, extended: bool, limited: bool, layers: int) -> int:
    """Compile or load the solver of batches, and return its address."""
    row = np.zeros(0)
    rows = np.zeros((0, 0))
    model = Model(0, 0, False, False, False, False, False, False, 0.0, rows)
    verdicts = np.zeros(0, np.int8)
    out = Outputs(rows, rows, rows, rows, rows, verdicts, np.zeros(0, np.int32), rows, row)
    job = numba.typeof(Job(model, out, _NO_SLOTS, 0, 0, _NO_CONSTRAINTS, 0))
    plain = Grid(batch_size, 1)
    precise = Grid(batch_size, 2 if extended else 1)
    grids = Batch(cells=precise, counts=plain, system=precise, report=plain, spare=plain)
    batch = numba.types.BaseTuple.from_types(tuple(grids), Batch)
    count = numba.int64
    solver = solve_constrained if limited else solve_faded if layers > 1 else solve_batch
    return address_of(solver, batch, job, count, count, numba.typeof(extended or None))


def _constraints(options: Options, features: int) -> Array:
    low, high = options.limits(features)
    total = np.full(features, np.nan if options.sum_to is None else options.sum_to)
    return np.array(Constraints(low, high, options.pulls(features), total))


def limits_cost(source: Source, options: Options, targets: int) -> float:
    """Roughly the nanoseconds that the active-set method adds to a fit in float64."""
    n = source.features
    return targets * (500 + 20 * n**2 + n**3 / 2) if options.limited else 0.0


def new_job(
    source: Source, options: Options, scale: Array, out: Estimates, extended: bool,
    fades: bool = False,
) -> Job:  # fmt: skip
    """A job with no slots yet. ``scale`` is for each feature and target, and then the weights."""
    columns = len(scale) - 1
    limited = options.limited
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    term_roundoff = np.zeros(columns + 1)
    term_roundoff[source.layout.products] = roundoff / 16
    l2 = np.append(options.scaled_penalties(scale, source.features), 0.0)
    model = Model(
        features=source.features,
        columns=columns,
        intercept=options.intercept,
        standardize=options.standardize,
        has_errors=not (options.ridge or limited),
        has_counts=source.has_counts,
        fades=fades,
        shortest=extended and options.collinear != "drop",
        roundoff=roundoff,
        by_column=np.array(ByColumn(l2, scale, term_roundoff)),
    )
    count = len(out.status)
    outputs = Outputs(
        theta=out.theta.reshape(count, -1),
        stderr=out.stderr.reshape(count, -1),
        r2=out.r2,
        sigma=out.sigma,
        remainder=out.remainder,
        verdicts=out.status,
        deficiencies=out.deficiency,
        null_vectors=out.null_vectors,
        freedom=out.freedom,
    )
    batch_size = LANES if extended or limited or columns > _FEW_COLUMNS else LARGE_BATCH
    return Job(
        model=model,
        out=outputs,
        slots=_NO_SLOTS,
        batch_size=batch_size,
        solver=_solver(batch_size, extended, limited, layers_for(model)),
        constraints=_constraints(options, source.features) if limited else _NO_CONSTRAINTS,
        minimiser=minimiser(extended) if limited else 0,
    )


def as_indices(values: Array) -> Array:
    """Integers in the one form that the kernels are compiled for."""
    return np.require(values, np.int64, ["C", "W"])

"""A batch: the cross-products of several small fits, one in each lane, waiting to be solved.

A kernel that sums one fit at a time first *stages* each in a row of its own, and then transposes.
"""

from typing import NamedTuple

from ..._kernels.compiler import helper
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import Grid, high_parts, zeros
from ..._kernels.simd.named import naming
from ..._kernels.simd.numbers import LANES
from ..._kernels.solve import FIXED_ROWS
from ..._types import Array


class ByColumn(NamedTuple):
    """The rows of ``Model.by_column``. A job is copied for each batch, so it holds few arrays."""

    l2: Array
    scale: Array  # with a last entry for the weights
    term_roundoff: Array  # the error that comes of rounding a product before it is shifted


as_by_column = naming(ByColumn._fields)


class Model(NamedTuple):
    features: int
    columns: int  # features and targets
    intercept: bool
    standardize: bool
    has_errors: bool  # standard errors, which no penalty or constraint allows
    has_counts: bool  # whether the weights count observations
    fades: bool  # whether the weights fade, which leaves the degrees of freedom to the caller
    shortest: bool  # whether redundant features share a slope, which takes double-doubles
    roundoff: float  # the relative error of the sums
    by_column: Array


class Outputs(NamedTuple):
    """A table's arrays, with a row for each slot and the other axes flattened."""

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    remainder: Array
    verdicts: Array
    deficiencies: Array
    null_vectors: Array
    freedom: Array


class Job(NamedTuple):
    """What is the same for all the fits of a kernel's call."""

    model: Model
    out: Outputs
    slots: Array  # where each fit's results go
    batch_size: int  # a power of two, and whole vectors
    solver: int  # the address of `solve_batch` for that size, or of one that takes its place
    sandwich: int  # the address of `add_sandwich`, or 0 if there is no second layer
    # Only `solve_constrained` reads these.
    constraints: Array
    minimiser: int  # the address of `minimise`


class Batch(NamedTuple):
    """The solver views each grid a whole batch at a time, and other kernels by plain vectors."""

    # Row ``i * height_for(columns) + j`` has the products of columns i and j <= i of
    # ``[features, targets, 1]``. After those comes the shift, as if it were one more column.
    # Any second layer has the same again, with the fading squared.
    cells: Grid
    counts: Grid  # of each fit's rows
    # The solver's scratch.
    system: Grid
    report: Grid
    spare: Grid


@helper
def height_for(columns: int) -> int:
    """The numbers in a row of products, with the column of ones and padded to whole vectors."""
    return length_of(columns + 1) * LANES


@helper
def layers_for(model: Model) -> int:
    """The sets of products that a fit needs. Standard errors under fading take a second."""
    return 2 if model.fades and model.has_errors else 1


@helper
def new_batch(tile: Grid, job: Job) -> Batch:
    """A batch with the precision of ``tile``."""
    columns = job.model.columns
    targets = columns - job.model.features
    cell = job.batch_size // LANES  # vectors
    plain = high_parts(tile)
    return Batch(
        zeros(tile, layers_for(job.model) * (columns + 2) * height_for(columns), cell),
        zeros(plain, 1, cell),
        zeros(tile, columns + 1, columns * cell),
        zeros(plain, FIXED_ROWS + targets, (columns + 1) * cell),
        zeros(plain, 1, (columns + 1) * cell),
    )

"""A batch: the cross-products of ``FITS`` small fits, one in each lane, waiting to be solved.

A kernel that sums one fit at a time first *stages* each in a row of its own, and flips them.
"""

from typing import NamedTuple

from numba.extending import intrinsic

from ..._types import Array
from ..compiler import helper
from ..reader import length_of
from ..report import FIXED_ROWS
from ..simd.grids import Grid, high_parts, reshaped, transpose, zeros
from ..simd.llvm import Definition, Kind, Typing
from ..simd.numbers import LANES

# Each step of a small solve waits for the one before, so a second register is all but free.
FITS = 2 * LANES


class Model(NamedTuple):
    features: int
    columns: int  # features and targets
    intercept: bool
    standardize: bool
    ridge: bool
    shortest: bool  # whether redundant features share a slope, which takes double-doubles
    roundoff: float  # the relative error of the sums
    # For each column.
    l2: Array
    scale: Array
    term_roundoff: Array  # the error that comes of rounding a product before it is shifted


class Outputs(NamedTuple):
    """A table's arrays, with a row for each slot and the other axes flattened."""

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    remainder: Array
    verdicts: Array


class Job(NamedTuple):
    """What is the same for all the fits of a kernel's call."""

    model: Model
    out: Outputs
    slots: Array  # where each fit's results go
    solver: int  # the address of `solve_batch`


class Batch(NamedTuple):
    cells: Grid  # see `products_of`
    counts: Grid  # of each fit's rows
    # The solver's scratch.
    system: Grid
    report: Grid
    spare: Grid


@intrinsic
def by_batch(typing: Typing, grid: Kind) -> Definition:
    """View a grid ``FITS`` numbers at a time."""
    return Grid(FITS, grid.parts)(grid), lambda context, builder, signature, args: args[0]


@helper
def height_for(columns: int) -> int:
    """The numbers in a row of products, with the column of ones and padded to whole vectors."""
    return length_of(columns + 1) * LANES


@helper
def new_batch(tile: Grid, features: int, columns: int) -> Batch:
    """A batch with the precision of ``tile``."""
    precise = by_batch(tile)
    plain = high_parts(precise)
    return Batch(
        zeros(precise, (columns + 2) * height_for(columns), 1),
        zeros(plain, 1, 1),
        zeros(precise, columns + 1, columns),
        zeros(plain, FIXED_ROWS + columns - features, columns + 1),
        zeros(plain, 1, 1),
    )


@helper
def products_of(batch: Batch, columns: int) -> Grid:
    """The lower triangle of the products of ``[features, targets, 1]``, and under it the shift."""
    return reshaped(batch.cells, height_for(columns))


@helper
def new_stage(tile: Grid, columns: int) -> Grid:
    """A row for each fit of a batch, to hold what `products_of` does, row after row."""
    return zeros(tile, FITS, (columns + 2) * length_of(columns + 1))


@helper
def flip(stage: Grid, batch: Batch, columns: int) -> None:
    """Move each staged fit to its lane."""
    height = height_for(columns)
    for i in range(columns + 2):
        used = i + 1 if i <= columns else columns
        for cell in range(i * height, i * height + used, LANES):
            for fit in range(0, FITS, LANES):
                transpose(stage, fit, cell, batch.cells, cell, fit)

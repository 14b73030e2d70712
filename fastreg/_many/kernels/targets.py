"""Fit many targets on one X, a target in each lane, each on the rows where it is not NaN.

Y is read once, a strip of targets and a tile of rows at a time. Every sum is then a product of
two matrices: terms of X on the left, and on the right the targets or the marks of their rows.
No row is subtracted from a sum, so a row that a target lacks cannot disturb its fit.
"""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import block_at, length_of
from ..._kernels.reduce import FOLD_ROWS
from ..._kernels.simd.grids import Grid, below, beside, release, scalars, transpose, vectors, zeros
from ..._kernels.simd.memory import Block, call_at, prefetch, read_floats, read_scalar
from ..._kernels.simd.numbers import (
    LANES,
    Number,
    as_precise_as,
    if_equal,
    is_extended,
    rounded,
    sum_lanes,
    zero_vector,
)
from ..._types import Array
from .batch import Batch, Job, height_for, new_batch
from .blocks import BLOCK_HEIGHT, BLOCK_WIDTH, EXTENDED_BLOCK_WIDTH, add_block

TILE_ROWS = 64
_ROWS_AHEAD = 8


@helper
def _read_floats(block: Block, address: int, count: int) -> Number:
    if block.itemsize == 8:
        return read_floats(block, address, count, None)
    return read_floats(block, address, count, True)


@helper
def load_targets(
    block: Block, start: int, rows: int, first: int, targets: int, tile: Grid, square: Grid
) -> None:
    """Copy some rows of a block of floats, from its column ``first`` on."""
    down = block.row_step
    across = block.column_step
    corner = block.address + start * down + first * across
    if across == block.itemsize:
        for r in range(rows):
            for t in range(0, targets, LANES):
                address = corner + r * down + t * across
                prefetch(address + _ROWS_AHEAD * down)
                tile[r, t // LANES] = _read_floats(block, address, targets - t)
    elif down == block.itemsize:
        for t in range(0, targets, LANES):
            for r in range(0, rows, LANES):
                for lane in range(LANES):
                    column = t + lane if t + lane < targets else t
                    address = corner + r * down + column * across
                    prefetch(address + TILE_ROWS * down)
                    square[lane, 0] = _read_floats(block, address, rows - r)
                transpose(square, 0, 0, tile, r, t)
    else:
        for r in range(rows):
            for t in range(targets):
                scalars(tile)[r, t] = read_scalar(block, corner + r * down + t * across)


@helper
def shift_targets(
    tile: Grid, weights: Grid, rows: int, length: int, shifts: Grid, marks: Grid, squares: Grid,
    counts: Grid,
) -> bool:  # fmt: skip
    """Shift ``length`` vectors of targets, zero their NaN, and tally their squares and rows.

    A shift that is NaN becomes the target's first value. Return whether any value is NaN.
    """
    missing = 0.0
    for v in range(length):
        shift = shifts[v]
        total = 0.0
        present = 0.0
        kept = 0.0
        for r in range(rows):
            weight = weights[r]
            if weight == 0:
                tile[r, v] = 0.0
                marks[r, v] = 0.0
                continue
            value = rounded(tile[r, v])
            mark = if_equal(value, value, 1.0, 0.0)
            shift = if_equal(shift, shift, shift, value)
            shifted = if_equal(value, value, as_precise_as(tile, value) - shift, 0.0)
            tile[r, v] = shifted
            marks[r, v] = mark
            total += shifted * weight * shifted
            present += mark
            kept += 1.0
        shifts[v] = shift
        squares[v] += total
        counts[v] += present
        missing += sum_lanes(kept - present)
    return missing > 0


class Features(NamedTuple):
    rows: Array  # a panel of X less the shift, and then a column of ones
    weights: Array
    shift: Array


class Sums(NamedTuple):
    """Views of one grid, which has a column for each vector of targets. Here ``x`` ends with 1."""

    xx: Grid  # row ``i * height + j`` is for ``x[i] * x[j]``
    xy: Grid
    yy: Grid
    counts: Grid


@helper
def _name_sums(grid: Grid, features: int) -> Sums:
    height = height_for(features)
    xy = below(grid, (features + 1) * height)
    return Sums(grid, xy, below(xy, height), below(xy, height + 1))


@helper
def _multiply(total: Grid, left: Grid, columns: int, right: Grid, length: int, rows: int) -> None:
    """Add ``left.T @ right`` to ``total``, for so many columns and vectors of the two."""
    widest = EXTENDED_BLOCK_WIDTH if is_extended(left) else BLOCK_WIDTH
    for v in range(0, length, widest):
        width = widest if v + widest < length else length - v
        for j in range(0, columns, BLOCK_HEIGHT):
            corner = beside(below(total, j), v)
            add_block(corner, beside(scalars(left), j), beside(right, v), rows, columns - j, width)


@helper
def _add_tile(
    sums: Sums, X: Grid, weights: Grid, features: int, rows: int, tile: Grid, marks: Grid,
    length: int, has_gaps: bool, terms: Grid,
) -> None:  # fmt: skip
    """Add a tile's products with X. Without gaps, all the targets share X's own products."""
    shared = below(terms, TILE_ROWS)
    for i in range(features + 1):
        for u in range(i // LANES + 1):
            total = 0.0
            for r in range(rows):
                terms[r, u] = X[r, u] * (scalars(X)[r, i] * weights[r])
                total += terms[r, u]
            shared[u] = total
        xx = below(sums.xx, i * height_for(features))
        if has_gaps:
            _multiply(xx, terms, i + 1, marks, length, rows)
        else:
            for j in range(i + 1):
                for v in range(length):
                    xx[j, v] += scalars(shared)[j]
    # The last terms were those of the column of ones: the weighted X itself.
    _multiply(sums.xy, terms, features + 1, tile, length, rows)


@helper
def _move(totals: Grid, sums: Grid, rows: int, length: int, afresh: bool) -> None:
    for i in range(rows):
        for v in range(length):
            totals[i, v] = sums[i, v] if afresh else totals[i, v] + sums[i, v]
            sums[i, v] = 0.0


@helper
def _fold(totals: Sums, sums: Sums, features: int, length: int, afresh: bool) -> None:
    """Move the sums into double-double totals, so that the error does not grow with the rows."""
    for i in range(features + 1):
        first = i * height_for(features)
        _move(below(totals.xx, first), below(sums.xx, first), i + 1, length, afresh)
    _move(totals.xy, sums.xy, features + 1, length, afresh)
    _move(totals.yy, sums.yy, 1, length, afresh)
    _move(totals.counts, sums.counts, 1, length, afresh)


@helper
def _fill_lanes(
    batch: Batch, lane: int, totals: Sums, v: int, features: int, shift: Grid, shifts: Grid
) -> None:
    """Copy vector ``v`` of the totals to a batch, whose order is ``[features, y, 1]``."""
    height = height_for(features)
    y = features
    one = features + 1
    below_one = features + 2  # where the shift goes
    cells = beside(batch.cells, lane // LANES)
    step = height_for(features + 1)
    for i in range(features):
        for j in range(i + 1):
            cells[i * step + j, 0] = totals.xx[i * height + j, v]
        cells[y * step + i, 0] = totals.xy[i, v]
        cells[one * step + i, 0] = totals.xx[features * height + i, v]
        cells[below_one * step + i, 0] = shift[i]
    cells[y * step + y, 0] = totals.yy[v]
    cells[one * step + y, 0] = totals.xy[features, v]
    cells[one * step + one, 0] = totals.xx[features * height + features, v]
    cells[below_one * step + y, 0] = shifts[v]
    batch.counts[lane // LANES] = totals.counts[v]


@kernel
def fit_targets(
    X: Features, Y: Array, shifts: Array, job: Job, counts: Array, extended: bool | None
) -> None:
    """Fit each column of the one block in the table ``Y``, and put its count of rows in its slot.

    ``shifts`` has an entry for each target, and is padded to whole vectors.
    """
    features = job.model.features
    block = block_at(Y, 0, 0)
    all_rows = len(X.weights)
    # Wide strips read long runs of a row. Columns are read best a few at a time.
    most = 48 if block.column_step == block.itemsize and features < 16 else BLOCK_WIDTH
    odd = most | 1  # which spreads a tile's rows over the cache's sets
    tile = zeros(zero_vector(extended), TILE_ROWS, odd)
    marks = zeros(tile, TILE_ROWS, odd)
    square = zeros(tile, LANES, 1)
    terms = zeros(tile, TILE_ROWS + 1, length_of(features + 1))
    cells = (features + 2) * height_for(features) + 2
    sums = _name_sums(zeros(tile, cells, most), features)
    totals = _name_sums(zeros(zero_vector(True), cells, most), features)
    batch = new_batch(tile, job)
    for first in range(0, block.columns, most * LANES):
        targets = most * LANES if first + most * LANES < block.columns else block.columns - first
        length = length_of(targets)
        origins = beside(vectors(shifts), first // LANES)
        for start in range(0, all_rows, TILE_ROWS):
            stop = start + TILE_ROWS if start + TILE_ROWS < all_rows else all_rows
            rows = stop - start
            weights = beside(scalars(X.weights), start)
            load_targets(block, start, rows, first, targets, tile, square)
            gaps = shift_targets(tile, weights, rows, length, origins, marks, sums.yy, sums.counts)
            part = below(vectors(X.rows), start)
            _add_tile(sums, part, weights, features, rows, tile, marks, length, gaps, terms)
            if stop == all_rows or stop % FOLD_ROWS == 0:
                _fold(totals, sums, features, length, start < FOLD_ROWS)
        for v in range(length):
            target = first + v * LANES
            lane = target % job.batch_size
            _fill_lanes(batch, lane, totals, v, features, scalars(X.shift), origins)
            if lane + LANES == job.batch_size or target + LANES >= block.columns:
                done = target - lane
                filled = lane + LANES if target + LANES < block.columns else block.columns - done
                for place in range(filled):
                    counts[job.slots[done + place]] = int(scalars(batch.counts)[place])
                call_at(job.solver, (batch, job, done, filled, extended))
    release((tile, marks, square, terms, sums.xx, totals.xx))
    release(batch)

"""Reduce rows to their cross-products, in float64 or double-double, and merge the results.

``products`` is the double-double lower triangle of the weighted sum of ``z z'``, for the shifted
rows ``z = [features, targets, 1]``.
"""

import numpy as np

from .._types import Array
from .compiler import kernel
from .reader import Reader, load_tile, new_tile
from .simd.grids import Grid, beside, release, scalars, zeros
from .simd.memory import call_at
from .simd.numbers import LANES, as_precise_as
from .simd.products import BREADTH
from .tiles import (
    add_means,
    add_products,
    fill_queue,
    fold_products,
    new_queue,
    sum_log_weights,
    weigh,
)

FOLD_ROWS = 2048
SAMPLE_RUN = 16  # adjacent rows in a sample, which share their cache lines
NO_RUNS = np.zeros(0, np.int64)


@kernel
def weigh_tile(tile: Grid, columns: int, rows: int, log_weight: Grid) -> int:
    """The stage of `reduce_rows` that only weighted rows need. Return ``rows``."""
    log_weight[0] += sum_log_weights(tile, columns, rows)
    weigh(tile, columns, rows)
    return rows


@kernel
def reduce_rows(
    reader: Reader, start: int, stop: int, products: Array, extended: bool | None,
    seek_shift: bool, weigh_at: int, runs: Array,
) -> tuple[int, float]:  # fmt: skip
    """Add the rows' cross-products to ``products``. Return the count kept and their log-weight.

    ``extended`` is None for float64. Either way the sum of each ``FOLD_ROWS`` rows joins a
    double-double total, so the error does not grow with the rows. With ``seek_shift``, the mean
    of the first tile that keeps a row becomes the reader's shift. ``weigh_at`` is the address of
    `weigh_tile`, or 0. Any ``runs`` are the first rows of a sample's runs, and ``start`` and
    ``stop`` then count the sample's rows.
    """
    columns = reader.columns
    size = reader.tile_rows
    is_sample = len(runs) > 0
    run = SAMPLE_RUN if is_sample else size
    total = scalars(products)
    tile, scratch = new_tile(reader, extended)
    partial = zeros(scalars(tile), columns + 1, columns // BREADTH * BREADTH + BREADTH)
    log_weights = zeros(0.0, 1, 1)
    queue = new_queue(size, reader.raw_columns)
    kept = 0
    pending = 0
    while start < stop:
        rows = size if start + size < stop else stop - start
        count = 0
        for at in range(0, rows, run):
            first = runs[(start + at) // SAMPLE_RUN] if is_sample else start
            place = beside(tile, at // LANES)
            count += load_tile(reader, first, run if is_sample else rows, place, scratch)
        if seek_shift and count:
            add_means(scalars(reader.shift), tile, columns, rows)
            seek_shift = False
            continue
        if weigh_at:
            call_at(weigh_at, (tile, columns, rows, log_weights))
        start += rows
        kept += count
        pending += rows
        # Two tiles on hides more than one.
        ahead = 0 if is_sample else fill_queue(queue, reader, start + size, size)
        add_products(partial, tile, columns, rows, queue, ahead)
        if pending >= FOLD_ROWS or start == stop:
            pending = 0
            fold_products(total, partial, columns)
    log_weight = log_weights[0]
    release((tile, scratch, partial, log_weights, queue.memory))
    return kept, log_weight


@kernel
def add_triangles(total: Array, part: Array) -> None:
    """Merge products that share a shift. ``part`` may be float64, and of the first columns only."""
    for i in range(part.shape[-1]):
        for j in range(i + 1):
            scalars(total)[i, j] += scalars(part)[i, j]


@kernel
def add_shifted(total: Array, shift: Array, part: Array, origin: Array) -> None:
    """Add the products ``part``, which are about ``origin``, to ``total``, about ``shift``."""
    sums = scalars(total)
    cells = scalars(part)
    last = len(shift) - 1
    gaps = zeros(sums, 1, last + 1)
    for i in range(last + 1):
        gaps[i] = as_precise_as(sums, origin[i]) - shift[i]
        moved = cells[last, i] + cells[last, last] * gaps[i]
        for j in range(i + 1):
            sums[i, j] += cells[i, j] + gaps[i] * cells[last, j] + moved * gaps[j]
    release((gaps,))

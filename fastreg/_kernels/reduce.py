"""Reduce rows to their cross-products, in float64 or double-double, and merge the results.

``products`` is the double-double lower triangle of the weighted sum of ``z z'``, for the shifted
rows ``z = [features, targets, 1]``.
"""

from .._moments.promise import LARGEST
from .._types import Array
from .compiler import kernel
from .reader import Reader, load_tile, new_tile
from .simd.grids import beside, release, scalars, zeros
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


@kernel
def reduce_rows(
    reader: Reader, start: int, stop: int, products: Array, extended: bool | None, seek_shift: bool
) -> tuple[int, float]:
    """Add the rows' cross-products to ``products``. Return the count kept and their log-weight.

    ``extended`` is None for float64. Either way the sum of each ``FOLD_ROWS`` rows joins a
    double-double total, so the error does not grow with the rows. With ``seek_shift``, the mean
    of the first tile that keeps a row becomes the reader's shift.
    """
    columns = reader.columns
    size = reader.tile_rows
    total = scalars(products)
    tile, scratch = new_tile(reader, extended)
    partial = zeros(scalars(tile), columns + 1, columns // BREADTH * BREADTH + BREADTH)
    queue = new_queue(size, reader.raw_columns)
    kept = 0
    pending = 0
    log_weight = 0.0
    while start < stop:
        rows = size if start + size < stop else stop - start
        count = load_tile(reader, start, rows, tile, scratch)
        if seek_shift and count:
            add_means(scalars(reader.shift), tile, columns, rows)
            seek_shift = False
            continue
        if reader.weighted:
            log_weight += sum_log_weights(tile, columns, rows)
            weigh(tile, columns, rows)
        start += rows
        kept += count
        pending += rows
        ahead = fill_queue(queue, reader, start + size, size)  # two tiles on hides more than one
        add_products(partial, tile, columns, rows, queue, ahead)
        if pending >= FOLD_ROWS or start == stop:
            pending = 0
            fold_products(total, partial, columns)
    release((tile, scratch, partial, queue.memory))
    return kept, log_weight


@kernel
def reduce_sample(reader: Reader, starts: Array, products: Array) -> int:
    """Move the reader's shift to the means of some runs of rows, and sum their products about it.

    Return the count kept, or 0 if any value is not finite.
    """
    columns = reader.columns
    rows = len(starts) * SAMPLE_RUN
    _, scratch = spare = new_tile(reader, None)
    tile = zeros(spare[0], columns + 1, rows // LANES + 2)
    kept = 0
    for run in range(len(starts)):
        place = beside(tile, run * SAMPLE_RUN // LANES)
        kept += load_tile(reader, starts[run], SAMPLE_RUN, place, scratch)
    add_means(scalars(reader.shift), tile, columns, rows)
    for j in range(columns):
        for v in range(rows // LANES):
            tile[j, v] -= reader.shift[j]
    weigh(tile, columns, rows)
    sums = zeros(0.0, columns + 1, columns + BREADTH)
    queue = new_queue(0, 0)
    add_products(sums, tile, columns, rows, queue, 0)
    for i in range(columns + 1):
        kept = kept if sums[i, i] < LARGEST else 0
        for j in range(i + 1):
            products[0, i, j] = sums[i, j]
    release(spare)
    release((tile, sums, queue.memory))
    return kept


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

"""Matrix products of rows too long for one tile's products to stay in cache.

Both factors have a row for each column of the data, padded with zeros to whole vectors. The one on
the right has room for a multiple of ``BREADTH`` rows, and the total for as many columns.
"""

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import Reader, block_at, length_of, load_tile, new_tile
from ..._kernels.simd.grids import LINE, Grid, below, beside, release, scalars, vectors
from ..._kernels.simd.numbers import LANES, sum_lanes
from ..._kernels.simd.products import BREADTH, HEIGHT, PACE_BITS, add_rectangle
from ..._kernels.tiles import Queue, fill_queue, new_queue, sum_log_weights, weigh
from ..._types import Array

RUN = 64  # vectors in one running sum. A few such rows on the left stay in the first cache
STRIP = 96  # rows on the right, whose runs stay in the second


@helper
def _add_strip(
    total: Grid, left: Grid, height: int, right: Grid, width: int, length: int, diagonal: int,
    queue: Queue, ahead: int,
) -> None:  # fmt: skip
    """Entry (i, j) may be left out if ``j > i + diagonal``."""
    blocks = (height + HEIGHT - 1) // HEIGHT * ((width + BREADTH - 1) // BREADTH)
    pace = int((ahead << PACE_BITS) / (blocks * length))
    cursor = 0
    for i in range(0, height, HEIGHT):
        rows = HEIGHT if i + HEIGHT < height else height - i
        reach = i + rows + diagonal
        for j in range(0, reach if reach < width else width, BREADTH):
            sums = beside(below(total, i), j)
            add_rectangle(
                sums, below(left, i), below(right, j), rows, length, queue.addresses, cursor, pace
            )
            cursor += pace * length


@helper
def _queue_rows(queue: Queue, count: int, corner: int, step: int, rows: int, size: int) -> int:
    """Add ``size`` bytes of each row to a queue of ``count`` addresses, and return its length."""
    for r in range(rows):
        for offset in range(0, size, 2 * LINE):
            if count < queue.capacity:
                queue.addresses[count] = corner + r * step + offset
                count += 1
    return count


@helper
def _queue_far_rows(queue: Queue, count: int, reader: Reader, start: int, rows: int) -> int:
    """Add what `fill_queue` passes over: a few of the columns of a wide array."""
    for place in range(len(reader.table)):
        block = block_at(reader.table, place, reader.first_row)
        size = block.columns * block.itemsize
        is_far = rows * block.row_step > queue.capacity * 2 * LINE
        if is_far and block.column_step == block.itemsize:
            corner = block.address + start * block.row_step
            count = _queue_rows(queue, count, corner, block.row_step, rows, size)
    return count


@helper
def _add_margins(margins: Grid, tile: Grid, columns: int, length: int) -> None:
    roots = below(tile, columns)
    for j in range(columns + 1):
        total = 0.0
        squares = 0.0
        for v in range(length):
            total += tile[j, v] * roots[v]
            squares += tile[j, v] * tile[j, v]
        margins[0, j] += sum_lanes(total)
        margins[1, j] += sum_lanes(squares)


@kernel
def multiply_strip(
    total: Array, left: Array, right: Array, top: int, bottom: int, first: int, last: int,
    count: int, lower: bool,
) -> None:  # fmt: skip
    """Add ``left[top:bottom, :count] @ right[first:last, :count].T`` to its place in ``total``."""
    queue = new_queue(RUN * LANES, HEIGHT)
    length = length_of(count)
    width = last - first
    for v in range(0, length, RUN):
        rights = beside(below(vectors(right), first), v)
        run = RUN if v + RUN < length else length - v
        for i in range(top, bottom, HEIGHT):
            # The next rows on the left, and their totals, arrive while these are multiplied.
            then = i + HEIGHT
            of_total = total.ctypes.data + then * total.strides[0] + 8 * first
            of_left = left.ctypes.data + then * left.strides[0] + 8 * LANES * v
            ahead = _queue_rows(queue, 0, of_left, left.strides[0], HEIGHT, 8 * LANES * run)
            ahead = _queue_rows(queue, ahead, of_total, total.strides[0], HEIGHT, 8 * width)
            corner = beside(below(scalars(total), i), first)
            lefts = beside(below(vectors(left), i), v)
            height = min(HEIGHT, bottom - i)
            diagonal = i - first if lower else last
            _add_strip(corner, lefts, height, rights, width, run, diagonal, queue, ahead)
    release((queue.memory,))


@kernel
def add_margins(margins: Array, panel: Array, start: int, stop: int) -> None:
    """Add each weighed column's sum and its sum of squares, over some of a panel's rows."""
    columns = margins.shape[-1] - 1
    end = length_of(stop)
    for v in range(length_of(start), end, RUN):
        run = RUN if v + RUN < end else end - v
        _add_margins(scalars(margins), beside(vectors(panel), v), columns, run)


@kernel
def reduce_beside_few(
    reader: Reader, start: int, stop: int, features: int, total: Array, margins: Array
) -> tuple[int, float]:
    """Add every column's products with a few features, a tile at a time, and its margins.

    Return the count of rows kept, and their log-weight.
    """
    columns = reader.columns
    size = reader.tile_rows
    tile, scratch = new_tile(reader, None)
    queue = new_queue(size, reader.raw_columns)
    kept = 0
    log_weight = 0.0
    for first in range(start, stop, size):
        rows = size if first + size < stop else stop - first
        kept += load_tile(reader, first, rows, tile, scratch)
        if reader.weighted:
            log_weight += sum_log_weights(tile, columns, rows)
            weigh(tile, columns, rows)
        ahead = fill_queue(queue, reader, first + size, size)
        ahead = _queue_far_rows(queue, ahead, reader, first + size, size)
        length = length_of(rows)
        _add_strip(scalars(total), tile, columns, tile, features, length, 0, queue, ahead)
        _add_margins(scalars(margins), tile, columns, length)
    release((tile, scratch, queue.memory))
    return kept, log_weight


@kernel
def fold_lower(total: Array, part: Array) -> None:
    """Move what is on and under the diagonal of a running sum into a double-double total."""
    height, width = total.shape[1:]
    for i in range(height):
        for j in range(i + 1 if i < width else width):
            scalars(total)[i, j] += scalars(part)[i, j]
            scalars(part)[i, j] = 0.0


@kernel
def add_into(total: Array, part: Array) -> None:
    """Add one matrix of double-doubles to another. A low part need not be small."""
    height, width = total.shape[1:]
    for i in range(height):
        for j in range(width):
            scalars(total)[i, j] = scalars(total)[i, j] + part[0, i, j] + part[1, i, j]

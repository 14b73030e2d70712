"""What is done to a loaded tile: weigh it, average it, and sum its cross-products."""

import math
from typing import NamedTuple

from numba import types

from .compiler import helper
from .reader import Reader, block_at, length_of
from .simd.grids import LINE, Grid, below, beside, high_parts, integers, scalars, zeros
from .simd.numbers import LANES, if_equal, is_extended, lane, sqrt, sum_lanes
from .simd.products import BREADTH, EXTENDED_HEIGHT, HEIGHT, PACE_BITS, add_rectangle, add_triangle


class Queue(NamedTuple):
    """Addresses to prefetch, each the start of two cache lines."""

    memory: Grid
    addresses: types.CPointer
    capacity: int


@helper
def new_queue(rows: int, columns: int) -> Queue:
    capacity = (columns + 1) * (rows * 8 // LINE + 1)
    memory = zeros(0.0, 1, capacity + 1)
    return Queue(memory, integers(memory), capacity)


@helper
def fill_queue(queue: Queue, reader: Reader, start: int, rows: int) -> int:
    """List the memory of some rows, and return the length of the list."""
    count = 0
    for place in range(len(reader.table)):
        block = block_at(reader.table, place, reader.first_row)
        by_columns = block.column_step > block.row_step
        pieces = block.columns if by_columns else 1
        pairs = (rows * block.row_step + 2 * LINE - 1) // (2 * LINE)
        if pairs > 0 and count + pieces * pairs <= queue.capacity:  # else the rows lie far apart
            for c in range(pieces):
                first = block.address + start * block.row_step + c * block.column_step
                for pair in range(pairs):
                    queue.addresses[count + pair] = first + pair * 2 * LINE
                count += pairs
    return count


@helper
def add_products(
    total: Grid, tile: Grid, columns: int, rows: int, queue: Queue, ahead: int
) -> None:
    """Add the lower triangle of ``tile @ tile.T`` to ``total``, a grid of scalars.

    Its rows need room for a multiple of ``BREADTH``. The first ``ahead`` of ``queue`` are fetched.
    """
    size = columns + 1
    length = length_of(rows)
    most = EXTENDED_HEIGHT if is_extended(tile) else HEIGHT
    blocks = 0
    for j in range(0, size, BREADTH):
        blocks += 1 + (size - j - BREADTH + most - 1) // most if size - j > BREADTH else 1
    pace = int((ahead << PACE_BITS) / (blocks * length))
    cursor = 0
    for j in range(0, size, BREADTH):
        right = below(tile, j)
        sums = beside(total, j)
        height = BREADTH if j + BREADTH < size else size - j
        add_triangle(below(sums, j), right, right, height, length, queue.addresses, cursor, pace)
        cursor += pace * length
        for i in range(j + BREADTH, size, most):
            left = below(tile, i)
            height = most if i + most < size else size - i
            add_rectangle(
                below(sums, i), left, right, height, length, queue.addresses, cursor, pace
            )
            cursor += pace * length


@helper
def fold_products(total: Grid, partial: Grid, columns: int) -> None:
    """Move a running sum of products into the total."""
    for i in range(columns + 1):
        for j in range(i + 1):
            total[i, j] += partial[i, j]
            partial[i, j] = 0.0


@helper
def weigh(tile: Grid, columns: int, rows: int) -> None:
    """Multiply by the roots of the weights, so that plain products are weighted."""
    weights = below(tile, columns)
    length = length_of(rows)
    for v in range(length):
        weights[v] = if_equal(weights[v], 0.0, 0.0, sqrt(weights[v]))
    for j in range(columns):
        for v in range(length):
            tile[j, v] *= weights[v]


@helper
def sum_log_weights(tile: Grid, columns: int, rows: int) -> float:
    """The sum of the kept weights' logarithms, for the likelihood, with few calls of ``log``."""
    weights = below(high_parts(tile), columns)
    products = 1.0
    for v in range(length_of(rows)):
        products *= if_equal(weights[v], 0.0, 1.0, weights[v])
    total = 0.0
    for first in range(LANES):
        if 1e-250 < lane(products, first) < 1e250:
            total += math.log(lane(products, first))
        else:
            for r in range(first, rows, LANES):
                if scalars(weights)[r] > 0:
                    total += math.log(scalars(weights)[r])
    return total


@helper
def add_means(shift: Grid, tile: Grid, columns: int, rows: int) -> None:
    """Move ``shift`` by the weighted means of an unweighed tile: exactly, for a constant column."""
    values = high_parts(tile)
    weights = below(values, columns)
    heaviest = 0
    weight = 0.0
    for r in range(rows):
        weight += scalars(weights)[r]
        if scalars(weights)[r] > scalars(weights)[heaviest]:
            heaviest = r
    share = 1.0 / weight
    for j in range(columns):
        origin = scalars(values)[j, heaviest]
        offsets = 0.0
        for v in range(length_of(rows)):
            offsets += (values[j, v] - origin) * (weights[v] * share)
        mean = origin + sum_lanes(offsets)
        if mean - mean == 0:  # a shift that is not finite would make every row look missing
            shift[j] += mean

"""Each column's sum, sum of squares, minimum and maximum, in one pass."""

import math
from typing import NamedTuple

from .._types import Array
from .compiler import kernel
from .reader import Reader, length_of, load_tile, new_tile
from .simd.grids import LINE, below, release, vectors
from .simd.memory import prefetch
from .simd.numbers import if_equal, if_greater, sum_lanes
from .tiles import fill_queue, new_queue


class LaneSums(NamedTuple):
    """Each part has a vector for each column, whose lanes are still to be combined."""

    total: Array  # weighted, about the centre
    squares: Array
    low: Array
    high: Array


@kernel
def measure_columns(
    reader: Reader, start: int, stop: int, centre: Array, sums: LaneSums
) -> tuple[int, float]:
    """Update ``sums``. Return the count kept, and their weight."""
    tile, scratch = new_tile(reader, None)
    queue = new_queue(reader.tile_rows, reader.raw_columns)
    weights = below(tile, reader.columns)
    kept = 0
    weight = 0.0
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        kept += load_tile(reader, first, rows, tile, scratch)
        ahead = fill_queue(queue, reader, first + rows, rows)
        fetched = 0
        for j in range(reader.columns):
            total = 0.0
            squares = 0.0
            low = vectors(sums.low)[j, 0]
            high = vectors(sums.high)[j, 0]
            middle = centre[j]
            for v in range(length_of(rows)):
                if fetched < 2 * ahead:
                    prefetch(queue.addresses[fetched // 2] + fetched % 2 * LINE)
                    fetched += 1
                value = tile[j, v]
                weighted_gap = (value - middle) * weights[v]
                total += weighted_gap
                squares += weighted_gap * (value - middle)
                lowest = if_equal(weights[v], 0.0, math.inf, value)
                highest = if_equal(weights[v], 0.0, -math.inf, value)
                low = if_greater(lowest, low, low, lowest)
                high = if_greater(high, highest, high, highest)
            vectors(sums.total)[j, 0] += total
            vectors(sums.squares)[j, 0] += squares
            vectors(sums.low)[j, 0] = low
            vectors(sums.high)[j, 0] = high
        tile_weight = 0.0
        for v in range(length_of(rows)):
            tile_weight += weights[v]
        weight += sum_lanes(tile_weight)
    release((tile, scratch, queue.memory))
    return kept, weight

"""Each column's sum, sum of squares, minimum and maximum, in one pass."""

from typing import Any

from .compiler import kernel
from .grids import release, scalars, vectors, zeros
from .memory import prefetch
from .numbers import LANES, if_greater
from .tiles import load_tile, new_stage

SUM, SQUARES, WEIGHT, LOW, HIGH = range(5)


@kernel
def measure_columns(
    table: Any, terms: Any, screen: Any, affine: Any, ones: int, start: int, stop: int,
    centre: Any, extents: Any,
) -> int:  # fmt: skip
    """Update ``extents`` with weighted sums about ``centre``, and return the count kept."""
    out, width, kept = vectors(extents), ones // LANES + 1, 0
    size = 32 if ones < 1024 else LANES
    tile = zeros(out, size, width)
    stage = new_stage(table, terms, ones, tile)
    for first in range(start, stop, size):
        rows = min(size, stop - first)
        kept += load_tile(table, terms, screen, vectors(affine), ones, first, rows, tile, stage)
        for v in range(width):
            total, squares, low, high = 0.0, 0.0, out[LOW, v], out[HIGH, v]
            ahead = table[0, 0] + (first + size) * table[0, 1] + v * LANES * table[0, 2]
            for r in range(rows):
                prefetch(ahead + r * table[0, 1])
                weight, x = scalars(tile)[r, ones], tile[r, v]
                if weight != 0:
                    gap = x - vectors(centre)[v]
                    total += gap * weight
                    squares += gap * weight * gap
                    low, high = if_greater(x, low, low, x), if_greater(high, x, high, x)
            out[SUM, v] += total
            out[SQUARES, v] += squares
            out[LOW, v], out[HIGH, v] = low, high
        weight = 0.0
        for r in range(rows):
            weight += scalars(tile)[r, ones]
        out[WEIGHT, 0] += weight
    release((tile, stage))
    return kept

"""Cross-products of rows too wide for a tile.

Rows are packed into *strips* of ``STRIP`` columns and ``size`` rows, one after another, so that
the inner loop reads memory in order.
"""

from typing import Any

from .compiler import kernel
from .grids import below, beside, release, vectors, zeros
from .numbers import LANES
from .products import add_block
from .reduce import sum_log_weights
from .tiles import TILE_ROWS, load_tile, new_stage, weigh

STRIP = 3 * LANES
PACK_ROWS = 64


@kernel
def pack_rows(
    table: Any, terms: Any, screen: Any, affine: Any, ones: int, start: int, stop: int,
    strips: Any, size: int, at: int,
) -> tuple[int, float]:  # fmt: skip
    """Pack weighed rows from row ``at`` of the strips. Return the count kept and log-weight."""
    packed, width, kept, log_weight = vectors(strips), ones // LANES + 1, 0, 0.0
    tile = zeros(packed, PACK_ROWS, width | 1)  # an even stride would crowd a few cache sets
    stage = new_stage(table, terms, ones, tile)
    for first in range(start, stop, PACK_ROWS):
        rows = min(PACK_ROWS, stop - first)
        kept += load_tile(table, terms, screen, vectors(affine), ones, first, rows, tile, stage)
        if screen is not None:
            log_weight += sum_log_weights(tile, ones, rows)
            weigh(tile, ones, rows)
        for v in range(0, width, 3):
            strip = below(packed, v // 3 * size + at + first - start)
            for r in range(rows):
                for b in range(min(3, width - v)):
                    strip[r, b] = tile[r, v + b]
    release((tile, stage))
    return kept, log_weight


@kernel
def add_strips(
    products: Any, strips: Any, size: int, rows: int, ones: int, start: int, stop: int
) -> None:
    """Add the columns of the products that strips ``start`` to ``stop`` give."""
    total, packed, width = vectors(products), vectors(strips), ones // LANES + 1
    runs, partial = zeros(0.0, 1, 1), zeros(packed, LANES, 3)
    for s in range(start, stop):
        right = below(packed, s * size)
        for i in range(3 * s, width):
            left, wide = beside(below(packed, i // 3 * size), i % 3), min(i - 3 * s + 1, 3)
            for r in range(0, rows, TILE_ROWS):  # a longer running sum would round more
                count = min(TILE_ROWS, rows - r)
                add_block(partial, below(left, r), below(right, r), runs, count, 0, 0, LANES, wide)
            for a in range(LANES):
                for b in range(wide):
                    total[i * LANES + a, 3 * s + b] += partial[a, b]
                    partial[a, b] = 0.0
    release((runs, partial))

"""Cross-products of ranges of a panel's rows, which may fade with age.

A panel holds a tile's rows, unshifted, with weights under the ones. ``clock`` is each row's
integer time and the half-lives in one tick, if any. No range is ever found by subtracting rows,
so a row outside it cannot disturb it.

The *tree* holds the products of aligned runs of ``TILE_ROWS``, twice that, and so on, each about
its own mean and as of its last row. Any long range is a few of them and some loose rows. It is
a tuple of the stacked products, the means, and the number of leaves.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, release, scalars, vectors, zeros
from .numbers import LANES, as_precise_as, rounded
from .reduce import add_shifted, add_tile
from .tiles import TILE_ROWS, mean_row, weigh

LONG_RANGE = 4 * TILE_ROWS  # shorter ranges do without the tree


@helper
def fading(clock: Any, row: int, now: int) -> float:
    """The weight left to ``row`` at the time of row ``now``."""
    ticks, rate = clock
    return 2.0 ** ((ticks[row] - ticks[now]) * rate) if rate else 1.0


@helper
def copy_rows(
    panel: Any, clock: Any, now: int, ones: int, start: int, stop: int, shift: Any, tile: Any,
    weighted: bool,
) -> None:  # fmt: skip
    """Shift up to ``TILE_ROWS`` rows into ``tile``, and weigh them if ``weighted``."""
    for v in range(ones // LANES + 1):
        centre = shift[v]
        for r in range(stop - start):
            tile[r, v] = as_precise_as(tile, panel[start + r, v]) - centre
    if clock[1]:
        for r in range(stop - start):
            scalars(tile)[r, ones] *= fading(clock, start + r, now)
    if weighted:
        weigh(tile, ones, stop - start)


@helper
def find_mean(
    panel: Any, clock: Any, ones: int, start: int, stop: int, mean: Any, tile: Any
) -> None:
    for v in range(ones // LANES + 1):
        mean[v] = 0.0
    copy_rows(panel, clock, stop - 1, ones, start, stop, mean, tile, False)
    mean_row(tile, ones, stop - start, mean)


@helper
def _add_rows(
    panel: Any, clock: Any, now: int, ones: int, start: int, stop: int, shift: Any, tile: Any,
    weighted: bool, total: Any,
) -> None:  # fmt: skip
    for first in range(start, stop, TILE_ROWS):
        last = min(first + TILE_ROWS, stop)
        copy_rows(panel, clock, now, ones, first, last, shift, tile, weighted)
        add_tile(total, tile, ones, last - first, scalars(shift), 0)


@kernel
def build_tree(panel: Any, tree: Any, clock: Any, weighted: bool, ones: int) -> None:
    """Fill the tree, level after level from the leaves."""
    rows, products, means = vectors(panel), vectors(tree[0]), vectors(tree[1])
    width, count = ones // LANES + 1, tree[2]
    tile, height = zeros(products, TILE_ROWS, width), width * LANES
    for leaf in range(count):
        start, stop, mean = leaf * TILE_ROWS, (leaf + 1) * TILE_ROWS, below(means, leaf)
        find_mean(rows, clock, ones, start, stop, mean, tile)
        node = below(products, leaf * height)
        _add_rows(rows, clock, stop - 1, ones, start, stop, mean, tile, weighted, node)
    level, span = 0, TILE_ROWS
    while count > 1:
        for pair in range(count // 2):
            old, new, parent = level + 2 * pair, level + 2 * pair + 1, level + count + pair
            factor = fading(clock, (2 * pair + 1) * span - 1, (2 * pair + 2) * span - 1)
            heavy, light = new, old
            share = rounded(scalars(products)[old * height + ones, ones]) * factor
            share /= share + rounded(scalars(products)[new * height + ones, ones])
            if share > 0.5:
                heavy, light, share = old, new, 1 - share
            for v in range(width):
                means[parent, v] = means[heavy, v] + (means[light, v] - means[heavy, v]) * share
            node, mean = below(products, parent * height), below(means, parent)
            add_shifted(node, mean, below(products, old * height), below(means, old), factor, ones)
            add_shifted(node, mean, below(products, new * height), below(means, new), 1.0, ones)
        level, count, span = level + count, count // 2, 2 * span
    release((tile,))


@helper
def add_range(
    rows: Any, tree: Any, clock: Any, weighted: bool, ones: int, start: int, stop: int,
    shift: Any, tile: Any, total: Any,
) -> None:  # fmt: skip
    """Add the products of a range, about ``shift`` and as of its last row, to ``total``."""
    now = stop - 1
    if stop - start >= LONG_RANGE:
        products, means, height = vectors(tree[0]), vectors(tree[1]), (ones // LANES + 1) * LANES
        low, high = (start + TILE_ROWS - 1) // TILE_ROWS, stop // TILE_ROWS
        _add_rows(rows, clock, now, ones, start, low * TILE_ROWS, shift, tile, weighted, total)
        start = high * TILE_ROWS
        level, count, span = 0, tree[2], TILE_ROWS
        while low < high:
            if low % 2 or high % 2:
                if low % 2:
                    node, low = low, low + 1
                else:
                    node, high = high - 1, high - 1
                part, origin = below(products, (level + node) * height), below(means, level + node)
                factor = fading(clock, (node + 1) * span - 1, now)
                add_shifted(total, shift, part, origin, factor, ones)
            else:
                low, high = low // 2, high // 2
                level, count, span = level + count, count // 2, 2 * span
    _add_rows(rows, clock, now, ones, start, stop, shift, tile, weighted, total)

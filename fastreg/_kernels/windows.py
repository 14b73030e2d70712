"""Fit many ranges of a panel's rows, one in each lane of a vector.

Neighbouring ranges that overlap form a *run*. The rows that they all hold are summed once, and
give the shift. Running sums then extend that core backwards and forwards, so a window costs
two rows' work whatever its length.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, release, reshaped, scalars, vectors, zeros
from .lanes import new_lanes, solve_lanes, write_lanes
from .numbers import LANES, rounded, zero_vector
from .ranges import add_range, copy_rows, fading, find_mean
from .tiles import TILE_ROWS


@helper
def _extend(sums: Any, tile: Any, ones: int, rows: int, backwards: bool) -> None:
    """Make row ``s`` of ``sums`` its row 0 plus the products of ``s`` rows of the tile."""
    cells, width = scalars(tile), ones // LANES + 1
    for s in range(rows):
        r = rows - 1 - s if backwards else s
        for v in range(width):
            right = tile[r, v]
            for i in range(v * LANES, ones + 1):
                sums[s + 1, i * width + v] = sums[s, i * width + v] + cells[r, i] * right


@kernel
def fit_ranges(
    panel: Any, tree: Any, clock: Any, weighted: bool, starts: Any, stops: Any, factors: Any,
    slots: Any, settings: Any, shortest: Any, results: Any,
) -> int:  # fmt: skip
    """Fit non-empty ranges whose starts and stops do not decrease, into ``slots`` of ``results``.

    ``factors`` is how far each range has faded since its last row. Return the verdicts' union.
    """
    features, ones = settings[1], settings[2]
    rows, width = vectors(panel), ones // LANES + 1
    size = (width * LANES + 1) * width
    reach = max(4, min(TILE_ROWS // 2, 4096 // size))  # keeps the running sums in cache
    tile = zeros(zero_vector(shortest), TILE_ROWS, width)
    before, after = zeros(tile, reach + 1, size), zeros(tile, reach + 1, size)
    shift, work = zeros(rounded(tile[0]), 1, width), new_lanes(tile, features, ones)
    staged, counts, core = work[0], work[1], reshaped(after, width)
    first = lane = found = 0
    while first < starts.shape[0]:
        last, now = first, stops[first] - 1
        while (
            last + 1 < starts.shape[0]
            and starts[last + 1] <= min(now, starts[first] + reach)
            and stops[last + 1] <= stops[first] + reach
            and fading(clock, now, stops[last + 1] - 1) > 1e-9
        ):
            last += 1
        low, high = starts[last], stops[first]
        find_mean(rows, clock, ones, max(low, high - 4), high, shift, tile)
        for i in range(size):
            after[i] = 0.0
        add_range(rows, tree, clock, weighted, ones, low, high, shift, tile, core)
        if last > first:
            copy_rows(rows, clock, now, ones, starts[first], low, shift, tile, weighted)
            _extend(before, tile, ones, low - starts[first], True)
            copy_rows(rows, clock, now, ones, high, stops[last], shift, tile, weighted)
            _extend(after, tile, ones, stops[last] - high, False)
        for w in range(first, last + 1):
            factor = fading(clock, now, stops[w] - 1)
            if clock[1]:
                factor *= factors[w]
            early, late = below(before, low - starts[w]), below(after, stops[w] - high)
            for v in range(width):
                for i in range(v * LANES * width + v, (ones + 1) * width, width):
                    staged[lane, i] = (early[i] + late[i]) * factor
                staged[lane, (ones + 1) * width + v] = shift[v]
            scalars(counts)[lane] = float(stops[w] - starts[w])
            lane += 1
            if lane == LANES or w == starts.shape[0] - 1:
                solve_lanes(work, settings, shortest)
                found |= write_lanes(work, settings, shortest, slots, w + 1 - lane, lane, results)
                lane = 0
        first = last + 1
    release((tile, before, after, shift))
    release(work)
    return found

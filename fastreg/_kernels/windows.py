"""Fit many ranges of a panel's rows, one in each lane of a vector.

Neighbouring ranges that overlap form a *run*. The rows that they all hold are summed once, and
give the shift. Running sums then extend that core backwards and forwards, so a window costs
two rows' work whatever its length.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, release, reshaped, scalars, vectors, zeros
from .lanes import new_lanes, solve_lanes, write_lanes
from .numbers import LANES, is_extended, rounded, zero_vector
from .ranges import add_range, copy_rows, fading, find_mean
from .tiles import TILE_ROWS

_MOVES = 4  # of the shift, each of which brings it some thirty digits nearer to the mean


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


@helper
def _outweighs(panel: Any, ones: int, start: int, stop: int, row: int) -> bool:
    """Whether one of some rows is so much heavier than ``row`` that it sets the mean alone."""
    cells, found = scalars(panel), False
    for r in range(start, stop):
        found |= rounded(cells[r, ones]) > rounded(cells[row, ones]) * 1e8
    return found


@helper
def _move_to_mean(products: Any, ones: int, shift: Any) -> bool:
    """Make the mean the shift, if it is so far away that centring would cancel eight digits."""
    cells, far = scalars(products), False
    weight = cells[ones, ones]
    for j in range(ones):
        offset = cells[ones, j] / weight
        moved = rounded(offset + scalars(shift)[j]) != scalars(shift)[j]
        far |= moved and rounded(offset * cells[ones, j]) > rounded(cells[j, j]) * (1 - 1e-8)
    for j in range(ones if far else 0):
        scalars(shift)[j] = cells[ones, j] / weight + scalars(shift)[j]
    return far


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
    # Uneven weights can put the mean far from the last rows. Float64 flags that, for a retry.
    careful = weighted and is_extended(tile)
    while first < starts.shape[0]:
        last, now = first, stops[first] - 1
        while (
            last + 1 < starts.shape[0]
            and starts[last + 1] <= min(now, starts[first] + reach)
            and stops[last + 1] <= stops[first] + reach
            and fading(clock, now, stops[last + 1] - 1) > 1e-9
        ):
            if careful and (
                _outweighs(rows, ones, starts[last], starts[last + 1], now)
                or _outweighs(rows, ones, stops[last], stops[last + 1], now)
            ):
                break
            last += 1
        low, high = starts[last], stops[first]
        find_mean(rows, clock, ones, max(low, high - 4), high, shift, tile)
        for attempt in range(_MOVES + 1):
            for i in range(size):
                after[i] = 0.0
            add_range(rows, tree, clock, weighted, ones, low, high, shift, tile, core)
            if not (careful and attempt < _MOVES and _move_to_mean(core, ones, shift)):
                break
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

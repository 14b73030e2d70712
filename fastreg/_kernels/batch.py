"""Fit many ranges of a panel's rows, one in each lane of a vector.

Neighbouring ranges that overlap form a *run*. The rows that they all hold are summed once, and
give the shift. Running sums then extend that core backwards and forwards, so a window costs
two rows' work whatever its length. A group is a run of one.
"""

from typing import Any

from numba import uint64

from .compiler import helper, kernel
from .grids import below, release, reshaped, scalars, transpose, vectors, zeros
from .numbers import LANES, if_greater, rounded, sqrt, zero_vector
from .ranges import add_range, copy_rows, fading, find_mean
from .solve import (
    INVERSE,
    RANK,
    RESIDUAL,
    SPREAD,
    THETA,
    TIED,
    VARIANCE,
    VERDICT,
    centre,
    conclude,
    eliminate,
    resolve_redundancy,
)
from .tiles import NOISE, SCALE, SHIFT, TILE_ROWS

# The rows of ``model``, each with an entry for every column.
L2, ROUNDOFF, PRODUCT_ROUNDOFF = 0, 1, 2
_NAN = float("nan")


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
def _solve_lanes(
    work: Any, model: Any, features: int, ones: int, intercept: bool, standardize: bool,
    shortest: Any,
) -> None:  # fmt: skip
    staged, flipped, columns, system, report = work
    height = (ones // LANES + 1) * LANES
    for i in range(ones + 2):
        for j in range(0, min(i + 1, height), LANES):
            transpose(staged, 0, i * height + j, flipped, i * height + j, 0)
    products = reshaped(flipped, height)
    for j in range(ones):
        shift, squares = rounded(products[ones + 1, j]), rounded(products[j, j])
        size = squares + shift * shift * rounded(products[ones, ones])
        columns[SHIFT, j], columns[SCALE, j] = shift, 1.0
        columns[NOISE, j] = squares * model[ROUNDOFF, j] + size * model[PRODUCT_ROUNDOFF, j]
    centre(products, columns, model, ones, intercept, standardize, system, report)
    eliminate(system, report, features, ones)
    if shortest is not None:
        resolve_redundancy(system, report, columns, features, ones, shortest)
    conclude(system, report, features, ones)


@helper
def _write_lanes(
    report: Any, counts: Any, features: int, ones: int, intercept: bool, ridge: bool,
    shortest: bool, slots: Any, first: int, filled: int, results: Any,
) -> None:  # fmt: skip
    theta, stderr, r2, sigma, verdicts = results
    cells, skip = scalars(report), 0 if intercept else 1
    freedom = counts[0] - report[RANK, 0] - (1.0 - skip)
    for t in range(ones - features):
        residual, spread = report[RESIDUAL, features + t], report[SPREAD, features + t]
        variance = if_greater(freedom, 0.0, residual / freedom, _NAN)
        counts[1], counts[2] = (
            sqrt(variance),
            if_greater(spread, 0.0, 1.0 - residual / spread, _NAN),
        )
        for lane in range(filled):
            slot = uint64(slots[first + lane])
            sigma[slot, t], r2[slot, t] = (
                scalars(counts)[LANES + lane],
                scalars(counts)[2 * LANES + lane],
            )
            verdicts[slot] = cells[VERDICT, lane]
        for j in range(skip, features + 1):
            column = j - 1 if j else ones
            error = _NAN if ridge else sqrt(report[VARIANCE, column] * variance)
            if shortest:
                error = if_greater(report[TIED, column], 0.0, _NAN, error)
            counts[1] = if_greater(report[INVERSE, column], 0.0, error, _NAN) if j else error
            for lane in range(filled):
                slot = uint64(slots[first + lane])
                theta[slot, uint64(j - skip), t] = cells[THETA + t, j * LANES + lane]
                stderr[slot, uint64(j - skip), t] = scalars(counts)[LANES + lane]


@kernel
def fit_ranges(
    panel: Any, length: int, tree: Any, clock: Any, weighted: bool, starts: Any, stops: Any, factors: Any,
    slots: Any, model: Any, features: int, ones: int, intercept: bool, standardize: bool,
    ridge: bool, shortest: Any, results: Any,
) -> int:  # fmt: skip
    """Fit non-empty ranges whose starts and stops do not decrease, into ``slots`` of ``results``.

    ``factors`` is how far each range has faded since its last row. ``shortest`` is
    ``None`` for float64. Otherwise the sums are double-double and redundancy is resolved.
    Return the union of the verdicts.
    """
    rows, width = vectors(panel), ones // LANES + 1
    size = (width * LANES + 1) * width
    reach = max(4, min(TILE_ROWS // 2, 4096 // size))  # keeps the running sums in cache
    tile = zeros(zero_vector(shortest), TILE_ROWS, width)
    before, after = zeros(tile, reach + 1, size), zeros(tile, reach + 1, size)
    shift, counts = zeros(rounded(tile[0]), 1, width), zeros(rounded(tile[0]), 1, 3)
    staged, report = zeros(tile, LANES, size), zeros(shift, THETA + ones - features, ones + 1)
    work = (
        staged,
        zeros(tile, size * LANES, 1),
        zeros(shift, 3, ones),
        zeros(tile, ones + 1, ones),
        report,
    )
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
        add_range(
            panel,
            length,
            tree,
            clock,
            weighted,
            ones,
            low,
            high,
            shift,
            tile,
            reshaped(after, width),
        )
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
                _solve_lanes(work, scalars(model), features, ones, intercept, standardize, shortest)
                minimal = False
                if shortest is not None:
                    minimal = shortest
                _write_lanes(
                    report, counts, features, ones, intercept, ridge, minimal, slots, w + 1 - lane,
                    lane, results,
                )  # fmt: skip
                for filled in range(lane):
                    found |= int(scalars(report)[VERDICT, filled])
                lane = 0
        first = last + 1
    release((tile, before, after, shift, counts))
    release(work)
    return found

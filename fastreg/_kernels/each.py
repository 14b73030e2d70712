"""Fit many targets on one X, a target in each lane, each on the rows where it is not NaN.

Y is read once, a block of targets and a tile of rows at a time. Every sum is then a product of
two matrices: terms of X on the left, and on the right the targets or the marks of their rows.
No row is subtracted from a sum, so a row that a target lacks cannot disturb its fit.

``sums`` has a column for each vector of targets. With ``height`` the padded width of X's rows,
its row ``i * height + j`` holds the product of columns ``i`` and ``j`` of ``[features, 1, y]``.
The two rows after those hold y's squares and the count of its rows.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, beside, release, scalars, transpose, vectors, zeros
from .lanes import new_lanes, products_by_lane, solve_by_lane, write_lanes
from .memory import prefetch, read_scalar, read_vector
from .numbers import LANES, as_precise_as, if_greater, is_extended, rounded, sum_lanes, zero_vector
from .products import add_block
from .reduce import FOLD_ROWS

_TILE_ROWS = 64
_ROWS_AHEAD = 8


@helper
def _load_targets(block: Any, start: int, rows: int, tile: Any, square: Any) -> None:
    """Copy some rows of a block: its address, row step, column step, columns and item size."""
    address, step, across, targets, itemsize = block
    address += start * step
    if across == itemsize:
        for r in range(rows):
            for t in range(0, targets, LANES):
                place = address + r * step + t * itemsize
                prefetch(place + _ROWS_AHEAD * step)
                tile[r, t // LANES] = read_vector(place, itemsize, targets - t)
    elif step == itemsize:
        for t in range(0, targets, LANES):
            for r in range(0, rows, LANES):
                for lane in range(LANES):
                    place = address + min(t + lane, targets - 1) * across + r * step
                    prefetch(place + _TILE_ROWS * step)
                    square[lane, 0] = read_vector(place, itemsize, rows - r)
                transpose(square, 0, 0, tile, r, t)
    else:
        for r in range(rows):
            for t in range(targets):
                scalars(tile)[r, t] = read_scalar(address + r * step + t * across, itemsize)


@helper
def _shift_targets(
    weights: Any, rows: int, count: int, origins: Any, tile: Any, marks: Any, tallies: Any
) -> bool:
    """Shift the targets, zero their NaN, and tally squares and rows. Return whether any is NaN.

    An origin that is NaN becomes the target's first value.
    """
    lacking = 0.0
    for v in range(count):
        origin, squares, seen, kept = origins[v], 0.0, 0.0, 0.0
        for r in range(rows):
            weight = weights[r]
            if weight == 0:
                tile[r, v] = marks[r, v] = 0.0
                continue
            value = rounded(tile[r, v])
            mark = if_greater(value * value, -1.0, 1.0, 0.0)
            origin = if_greater(origin * origin, -1.0, origin, value)
            shifted = if_greater(mark, 0.0, as_precise_as(tile, value) - origin, 0.0)
            tile[r, v], marks[r, v] = shifted, mark
            squares += shifted * weight * shifted
            seen += mark
            kept += 1.0
        origins[v] = origin
        tallies[0, v] += squares
        tallies[1, v] += seen
        lacking += sum_lanes(kept - seen)
    return lacking > 0


@helper
def _multiply(
    sums: Any, left: Any, columns: int, right: Any, count: int, rows: int, runs: Any
) -> None:
    """Add ``left.T @ right`` to ``sums``, for ``columns`` of the one and ``count`` of the other."""
    widest = 1 if is_extended(left) else 3
    for v in range(0, count, widest):
        for j in range(0, columns, LANES):
            corner, wide = beside(below(sums, j), v), min(widest, count - v)
            terms = beside(left, j // LANES)
            add_block(corner, terms, beside(right, v), runs, rows, 0, 0, columns - j, wide)


@helper
def _add_tile(
    sums: Any, X: Any, weights: Any, features: int, rows: int, tile: Any, marks: Any, count: int,
    gaps: bool, terms: Any, runs: Any,
) -> None:  # fmt: skip
    """Add a tile to ``sums``. Without ``gaps``, all the targets share the products of X."""
    cells, height = scalars(X), (features // LANES + 1) * LANES
    for i in range(features + 1):
        for u in range(i // LANES + 1):
            total = 0.0
            for r in range(rows):
                terms[r, u] = X[r, u] * (cells[r, i] * weights[r])
                total += terms[r, u]
            terms[_TILE_ROWS, u] = total
        if gaps:
            _multiply(below(sums, i * height), terms, i + 1, marks, count, rows, runs)
        for j in range(0 if gaps else i + 1):
            for v in range(count):
                sums[i * height + j, v] += scalars(terms)[_TILE_ROWS, j]
    _multiply(below(sums, (features + 1) * height), terms, features + 1, tile, count, rows, runs)


@helper
def _fold(totals: Any, sums: Any, features: int, count: int, first: bool) -> None:
    """Move the sums into double-double totals, so that the error does not grow with the rows."""
    height = (features // LANES + 1) * LANES
    for i in range(features + 3):
        used = 2 if i > features + 1 else min(i, features) + 1
        for row in range(i * height, i * height + used):
            for v in range(count):
                totals[row, v] = sums[row, v] if first else totals[row, v] + sums[row, v]
                sums[row, v] = 0.0


@helper
def _stage(work: Any, totals: Any, features: int, shift: Any, origin: Any) -> None:
    """Put one vector's totals in the solver's order, which is ``[features, y, 1]``."""
    height, y, ones = (features // LANES + 1) * LANES, features, features + 1
    products = products_by_lane(work, ones)
    for i in range(features):
        for j in range(i + 1):
            products[i, j] = totals[i * height + j, 0]
        products[y, i] = totals[(features + 1) * height + i, 0]
        products[ones, i] = totals[features * height + i, 0]
        products[ones + 1, i] = shift[i]
    products[y, y] = totals[(features + 2) * height, 0]
    products[ones, y] = totals[(features + 1) * height + features, 0]
    products[ones, ones] = totals[features * height + features, 0]
    products[ones + 1, y] = origin
    work[1][0] = totals[(features + 2) * height + 1, 0]


@kernel
def fit_targets(
    panel: Any, row_weights: Any, shift: Any, block: Any, origins: Any, slots: Any, settings: Any,
    shortest: Any, results: Any, counts: Any,
) -> None:  # fmt: skip
    """Fit a block of targets into ``slots`` of ``results``, and of ``counts`` their rows.

    ``panel`` holds X less ``shift``, and then ones. ``origins`` is the targets' shifts, padded
    to whole vectors.
    """
    features, length = settings[1], row_weights.shape[0]
    address, step, across, targets, itemsize = block
    width, model = features // LANES + 1, zero_vector(shortest)
    height = width * LANES
    # Wide blocks read long runs of a row. Columns are read best a few at a time.
    most = 48 if across == itemsize and features < 16 else 3
    tile, marks = zeros(model, _TILE_ROWS, most | 1), zeros(model, _TILE_ROWS, most | 1)
    square, terms = zeros(model, LANES, 1), zeros(model, _TILE_ROWS + 1, width)
    sums = zeros(model, (features + 3) * height, most)
    totals = zeros(zero_vector(True), (features + 3) * height, most)
    work, runs = new_lanes(tile, features, features + 1), zeros(0.0, 1, 1)
    runs[0] = float(address)  # nothing to prefetch, but a bad address would stall
    for first in range(0, targets, most * LANES):
        some = min(most * LANES, targets - first)
        count, starts = (some + LANES - 1) // LANES, beside(vectors(origins), first // LANES)
        part = (address + first * across, step, across, some, itemsize)
        for start in range(0, length, _TILE_ROWS):
            rows, X = min(_TILE_ROWS, length - start), below(vectors(panel), start)
            _load_targets(part, start, rows, tile, square)
            weights, tallies = (
                beside(scalars(row_weights), start),
                below(sums, (features + 2) * height),
            )
            gaps = _shift_targets(weights, rows, count, starts, tile, marks, tallies)
            _add_tile(sums, X, weights, features, rows, tile, marks, count, gaps, terms, runs)
            if start + rows == length or (start + rows) % FOLD_ROWS == 0:
                _fold(totals, sums, features, count, start < FOLD_ROWS)
        for v in range(count):
            _stage(work, beside(totals, v), features, scalars(shift), starts[v])
            place, filled = first + v * LANES, min(LANES, some - v * LANES)
            for lane in range(filled):
                counts[slots[place + lane]] = int(scalars(work[1])[lane])
            solve_by_lane(work, settings, shortest)
            write_lanes(work, settings, shortest, slots, place, filled, results)
    release((tile, marks, square, terms, sums, totals, runs))
    release(work)

"""Reduce rows to their cross-products, in float64 or double-double, and merge the results.

``products`` is the lower triangle of the weighted sum of ``z z'``, where ``z`` is a tile's row.
"""

import math
from typing import Any

from .compiler import helper, kernel
from .grids import below, beside, release, scalars, vectors, zeros
from .numbers import LANES, as_precise_as, is_extended, rounded, zero_vector
from .products import PACE_BITS, ROWS_PER_RUN, add_block
from .tiles import TILE_ROWS, list_runs, load_tile, mean_row, new_stage, weigh

FOLD_ROWS = 16 * TILE_ROWS


@helper
def add_tile(total: Any, tile: Any, ones: int, rows: int, runs: Any, ahead: int) -> None:
    """Add a weighed tile's cross-products to ``total``, and prefetch ``ahead`` runs meanwhile."""
    width, turns = ones // LANES + 1, (rows + ROWS_PER_RUN - 1) // ROWS_PER_RUN
    widest = 1 if is_extended(tile) else 3  # as many vectors as the registers hold
    pace = int((ahead << PACE_BITS) / (turns * width * (width + 1) / 2))
    cursor = 0
    for v in range(0, width, widest):
        for i in range(v, width):
            wide, first = min(i - v + 1, widest), i * LANES
            corner, left, right = beside(below(total, first), v), beside(tile, i), beside(tile, v)
            add_block(corner, left, right, runs, rows, cursor, pace * wide, ones + 1 - first, wide)
            cursor += pace * wide * turns


@helper
def sum_log_weights(tile: Any, ones: int, rows: int) -> float:
    """The sum of the weights' logarithms, for the likelihood, with few calls of ``log``."""
    total, product = 0.0, 1.0
    for r in range(rows):
        weight = rounded(scalars(tile)[r, ones])
        if 1e-200 < product * weight < 1e200:
            product *= weight
        elif weight > 0:
            total, product = total + math.log(product), weight
    return total + math.log(product)


@kernel
def reduce_rows(
    table: Any, terms: Any, screen: Any, affine: Any, ones: int, start: int, stop: int,
    products: Any, extended: Any, seek_shift: bool,
) -> tuple[int, float]:  # fmt: skip
    """Add the rows' cross-products to ``products``. Return the count kept and their log-weight.

    ``extended`` is ``None`` for float64. Either way the sum of each ``FOLD_ROWS`` rows joins a
    double-double total, so the error does not grow with the rows. With ``seek_shift``, the mean
    of the first tile that keeps a row becomes the shift in ``affine``.
    """
    total, by_vector, width = vectors(products), vectors(affine), ones // LANES + 1
    # Half a tile, where that is what stays in the first-level cache. Columns need longer reads.
    tile_rows = TILE_ROWS // 2 if 24 < ones < 64 and table[0, 1] > table[0, 2] else TILE_ROWS
    tile = zeros(zero_vector(extended), tile_rows, width)
    partial = zeros(tile, width * LANES, width)
    stage = new_stage(table, terms, ones, tile)
    runs = zeros(0.0, 1, ones + 4)
    kept, pending, log_weight = 0, 0, 0.0
    while start < stop:
        rows = min(tile_rows, stop - start)
        count = load_tile(table, terms, screen, by_vector, ones, start, rows, tile, stage)
        if seek_shift and count:
            mean_row(tile, ones, rows, by_vector)
            seek_shift = False
            continue
        if screen is not None:
            log_weight += sum_log_weights(tile, ones, rows)
            weigh(tile, ones, rows)
        start, kept, pending = start + rows, kept + count, pending + rows
        later = start + tile_rows  # two tiles ahead hides more of the wait than one
        ahead = list_runs(table, later, min(tile_rows, stop - later), runs, ones + 3)
        add_tile(partial, tile, ones, rows, runs, ahead)
        if pending == FOLD_ROWS or start == stop:
            pending = 0
            for i in range(ones + 1):
                for v in range(i // LANES + 1):
                    total[i, v] += partial[i, v]
                    partial[i, v] = 0.0
    release((tile, partial, stage, runs))
    return kept, log_weight


@helper
def add_shifted(total: Any, shift: Any, part: Any, origin: Any, factor: float, ones: int) -> None:
    """Add ``factor`` times ``part``, about ``origin``, to ``total``, about ``shift``."""
    cells = scalars(part)
    for i in range(ones + 1):
        gap = as_precise_as(total, scalars(origin)[i]) - scalars(shift)[i]
        moved = cells[ones, i] + cells[ones, ones] * gap
        for v in range(i // LANES + 1):
            gaps = as_precise_as(total, origin[v]) - shift[v]
            total[i, v] += (part[i, v] + gap * part[ones, v] + moved * gaps) * factor


@kernel
def merge_products(total: Any, shift: Any, part: Any, origin: Any, ones: int) -> None:
    add_shifted(vectors(total), vectors(shift), vectors(part), vectors(origin), 1.0, ones)


@kernel
def add_products(total: Any, part: Any, ones: int) -> None:
    """Merge products that share a shift."""
    into, other = vectors(total), vectors(part)
    for i in range(ones + 1):
        for v in range(i // LANES + 1):
            into[i, v] += other[i, v]


@kernel
def sum_squared_errors(products: Any, coef: Any, ones: int) -> float:
    """The sum over ``coef``'s rows ``c`` of ``c' products c``, which cancels, in double-double."""
    cells, total = scalars(products), 0.0
    for t in range(coef.shape[0]):
        for i in range(ones + 1):
            row = cells[i, i] * coef[t, i] * 0.5
            for j in range(i):
                row += cells[i, j] * coef[t, j]
            total += row * (2 * coef[t, i])
    return rounded(total)

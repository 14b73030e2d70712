"""Sums over rows from which their levels' effects are subtracted."""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import Reader, length_of, load_tile, new_tile
from ..._kernels.reduce import FOLD_ROWS
from ..._kernels.simd.grids import (
    LINE_NUMBERS,
    Grid,
    below,
    beside,
    high_parts,
    lines,
    release,
    scalars,
    transpose,
    zeros,
)
from ..._kernels.simd.numbers import LANES, if_equal, sum_lanes
from ..._kernels.simd.products import BREADTH
from ..._kernels.tiles import add_products, fill_queue, fold_products, new_queue, weigh
from ..._types import Array


class LevelTable(NamedTuple):
    """In set ``s``, row ``r`` of the data has the table's row ``firsts[s] + codes[s, r]``."""

    codes: Array
    firsts: Array
    table: Array  # whole cache lines wide
    loadings: Array  # by which the last sets' entries are multiplied in each row


@helper
def _subtract_effects(
    tile: Grid, columns: int, start: int, rows: int, effects: LevelTable, by_row: Grid, square: Grid
) -> None:
    """``by_row`` and ``square`` are scratch: a line for each row, and a vector for each lane."""
    weights = below(high_parts(tile), columns)
    plain = len(effects.codes) - effects.loadings.shape[-2]
    for left in range(0, columns if len(effects.codes) else 0, LINE_NUMBERS):
        for s in range(len(effects.codes)):
            table = beside(below(lines(effects.table), effects.firsts[s]), left // LINE_NUMBERS)
            codes = effects.codes[s, start:]
            if s < plain:
                for r in range(rows):
                    by_row[r] = by_row[r] + table[codes[r], 0] if s else table[codes[r], 0]
            else:
                loadings = beside(below(scalars(effects.loadings), s - plain), start)
                for r in range(rows):
                    by_row[r] += table[codes[r], 0] * loadings[r]
        for first in range(left, min(left + LINE_NUMBERS, columns), LANES):
            for u in range(length_of(rows)):
                transpose(by_row, u * LANES, first - left, square, 0, 0)
                for j in range(first, min(first + LANES, columns)):
                    tile[j, u] = if_equal(weights[u], 0.0, 0.0, tile[j, u] - square[j - first])


@helper
def _weigh_by_residuals(tile: Grid, columns: int, rows: int, combination: Array) -> float:
    """Multiply the weights by ``combination @ row``, and return its weighted sum of squares."""
    squares = 0.0
    for u in range(length_of(rows)):
        residuals = 0.0
        for j in range(columns):
            residuals += high_parts(tile)[j, u] * combination[j]
        tile[columns, u] *= residuals
        squares += high_parts(tile)[columns, u] * residuals
    return sum_lanes(squares)


@helper
def _multiply_by_weights(tile: Grid, columns: int, rows: int) -> None:
    for j in range(columns):
        for u in range(length_of(rows)):
            tile[j, u] *= tile[columns, u]


@kernel
def add_by_level(
    reader: Reader, start: int, stop: int, effects: LevelTable, combination: Array,
    sums: LevelTable, extended: bool | None,
) -> float:  # fmt: skip
    """Add ``w * [row - effects, 1]`` to the ``sums`` of each of the row's levels.

    With a ``combination`` of the columns, which gives residuals, ``w`` is the weight times the
    residual. It then returns the residual sum of squares.
    """
    columns = reader.columns
    tile, scratch = new_tile(reader, extended)
    by_row = zeros(lines(tile), reader.tile_rows, 1)
    square = zeros(tile, LANES, 1)
    plain = len(sums.codes) - sums.loadings.shape[-2]
    squares = 0.0
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        load_tile(reader, first, rows, tile, scratch)
        _subtract_effects(tile, columns, first, rows, effects, by_row, square)
        if len(combination):
            squares += _weigh_by_residuals(tile, columns, rows, combination)
        if reader.weighted or len(combination):
            _multiply_by_weights(tile, columns, rows)
        for left in range(0, columns + 1, LINE_NUMBERS):
            for r in range(rows if left + LINE_NUMBERS - LANES > columns else 0):
                by_row[r] = 0.0  # the tile ends a vector short of this line
            for j in range(left, min(left + LINE_NUMBERS, columns + 1), LANES):
                for r in range(0, rows, LANES):
                    transpose(tile, j, r, by_row, r, j - left)
            for s in range(len(sums.codes)):
                totals = beside(below(lines(sums.table), sums.firsts[s]), left // LINE_NUMBERS)
                codes = sums.codes[s, first:]
                if s < plain:
                    for r in range(rows):
                        totals[codes[r], 0] += by_row[r]
                else:
                    loadings = beside(below(scalars(sums.loadings), s - plain), first)
                    for r in range(rows):
                        totals[codes[r], 0] += by_row[r] * loadings[r]
    release((tile, scratch, by_row, square))
    return squares


@kernel
def add_within_products(
    reader: Reader, start: int, stop: int, effects: LevelTable, combination: Array,
    products: Array, extended: bool | None,
) -> None:  # fmt: skip
    """As `reduce_rows`, of the rows less their effects or, with a ``combination``, of scores."""
    columns = reader.columns
    size = reader.tile_rows
    tile, scratch = new_tile(reader, extended)
    by_row = zeros(lines(tile), size, 1)
    square = zeros(tile, LANES, 1)
    partial = zeros(scalars(tile), columns + 1, columns // BREADTH * BREADTH + BREADTH)
    queue = new_queue(size, reader.raw_columns)
    for first in range(start, stop, size):
        rows = min(size, stop - first)
        load_tile(reader, first, rows, tile, scratch)
        _subtract_effects(tile, columns, first, rows, effects, by_row, square)
        if len(combination):
            _weigh_by_residuals(tile, columns, rows, combination)
            _multiply_by_weights(tile, columns, rows)
        elif reader.weighted:
            weigh(tile, columns, rows)
        ahead = fill_queue(queue, reader, first + 2 * size, size)
        add_products(partial, tile, columns, rows, queue, ahead)
        if (first + size - start) % FOLD_ROWS == 0 or first + size >= stop:
            fold_products(scalars(products), partial, columns)
    release((tile, scratch, by_row, square, partial, queue.memory))

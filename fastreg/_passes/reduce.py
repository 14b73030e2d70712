"""Reduce a source to moments in one pass."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._errors import check_memory
from .._inputs.source import Source, aligned_empty
from .._inputs.sparse import split_lines
from .._kernels.numbers import padded
from .._kernels.reduce import FOLD_ROWS, add_products, reduce_rows
from .._kernels.solve import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, LARGEST, SMALLEST
from .._kernels.sparse import reduce_lines
from .._kernels.strips import PACK_ROWS, STRIP, add_strips, pack_rows
from .._kernels.tiles import NOISE, SCALE, SHIFT, TILE_ROWS
from .._threads import run_blocks, split
from .._types import Array
from .extents import first_mean, measure
from .moments import Moments

WIDE = 512  # columns past which a tile and its products outgrow the cache
_PANEL_ROWS = 1024
_MOST_SHIFTS = 8  # each finds about 15 more digits of the means
SMALL = 10_000  # products under which extended precision is all but free

_Sums = tuple[Array, int, float]  # products, rows kept and the sum of their log-weights


def moments_size(columns: int) -> int:
    """The bytes that the moments and their solver need."""
    return 32 * columns**2


def is_small(source: Source) -> bool:
    return source.rows * (source.ones + 1) ** 2 <= SMALL


def row_cost(width: int) -> float:
    """About the nanoseconds that a row takes in float64."""
    return width + width * width / 30


def is_sparse(source: Source) -> bool:
    """Whether visiting the entries is faster than loading the rows into tiles."""
    return source.sparse is not None and source.sparse.nnz < source.rows * source.features / 12


def _reduce_tiles(source: Source, affine: Array, extended: bool, seek: bool) -> _Sums:
    ones, width, terms, precision = source.ones, source.width, source.terms, extended or None

    def task(start: int, stop: int, seek: bool = False) -> _Sums:
        products, count, log_weight = np.zeros((2, width, width)), 0, 0.0
        for table, screen, first, last, _arrays in source.slabs(start, stop):
            kept, logs = reduce_rows(
                table,
                terms,
                screen,
                affine,
                ones,
                first,
                last,
                products,
                precision,
                seek and not count,
            )
            count, log_weight = count + kept, log_weight + logs
        return products, count, log_weight

    def fold(total: _Sums, part: _Sums) -> _Sums:
        add_products(total[0], part[0], ones)
        return total[0], total[1] + part[1], total[2] + part[2]

    cost = row_cost(width) * (10 if extended else 1)
    edges = split(source.rows, cost, FOLD_ROWS if ones < WIDE else 4 * TILE_ROWS)
    if len(edges) == 2:
        return task(0, source.rows, seek)
    start, stop = 0, TILE_ROWS
    while seek and start < source.rows and not task(start, min(stop, source.rows), True)[1]:
        start, stop = stop, 2 * stop
    return run_blocks(task, edges, fold)


def _reduce_wide(source: Source, affine: Array, seek: bool) -> _Sums:
    """Threads share out the products, which are too large for each to have a copy."""
    if seek:
        affine[SHIFT] = first_mean(source, affine)
    ones, size = source.ones, min(padded(source.rows), _PANEL_ROWS)
    count = -(-source.width // STRIP)
    products, strips = np.zeros((2, source.width, source.width)), aligned_empty(count * size, STRIP)

    def pack(panel: int, start: int, stop: int) -> Array:
        sums = np.zeros(2)
        for table, screen, first, last, _arrays in source.slabs(panel + start, panel + stop):
            data = table, source.terms, screen, affine
            sums += pack_rows(*data, ones, first, last, strips, size, first - panel)
        return sums

    sums = np.zeros(2)
    for panel in range(0, source.rows, size):
        rows = min(size, source.rows - panel)
        sums += run_blocks(partial(pack, panel), split(rows, source.width, PACK_ROWS), np.add)
        multiply = partial(add_strips, products, strips, size, rows, ones)
        run_blocks(multiply, split(count, rows * source.width / 4, 1))
    return products, int(sums[0]), sums[1]


def _reduce_sparse(source: Source) -> _Sums:
    """Double-double throughout, since a shift would fill the zeros in."""
    matrix, weights = source.sparse.tocsr(), source.weight_values()
    dense = np.column_stack([source.target_values(), np.ones(source.rows)])

    def task(start: int, stop: int) -> Array:
        products = np.zeros((2, source.width, source.width))
        arrays = matrix.data, matrix.indices, matrix.indptr
        reduce_lines(*arrays, start, stop, dense, weights, source.features, products)
        return products

    def fold(total: Array, part: Array) -> Array:
        add_products(total, part, source.ones)
        return total

    edges = split_lines(matrix)
    if matrix.nnz**2 / source.rows < 16 * len(edges) * source.width**2:
        edges = [0, source.rows]  # a copy of the products for each block would cost more
    kept = weights[weights != 0]
    with np.errstate(all="ignore"):
        products, log_weight = run_blocks(task, edges, fold), np.log(kept).sum()
    return products if kept.min(initial=0) >= 0 else products * np.nan, len(kept), log_weight


def sum_products(source: Source, affine: Array, extended: bool, seek: bool) -> _Sums:
    """With ``seek``, the mean of the first rows becomes the shift in ``affine``."""
    if source.ones > WIDE and not extended:
        return _reduce_wide(source, affine, seek)
    return _reduce_tiles(source, affine, extended, seek)


def _reduce(
    source: Source, affine: Array, extended: bool, sparse: bool, seek: bool = True
) -> Moments:
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    if sparse:
        sums, roundoff = _reduce_sparse(source), EXTENDED_ROUNDOFF * (1 + source.rows**0.5 / 32)
    else:
        sums = sum_products(source, affine, extended, seek)
    return Moments(sums[0], affine, source.features, source.ones, sums[1], sums[2], roundoff)


def _in_range(moments: Moments, squares: Array) -> bool:
    """Whether no sum is NaN or near overflow, and none that is tiny can hide an underflow."""
    sizes = squares[: moments.ones + 1].tolist()
    if not sum(sizes) < LARGEST:
        return False
    if min(sizes) > SMALLEST:
        return True
    shifts = np.abs(moments.affine[SHIFT, : moments.ones + 1][np.array(sizes) <= SMALLEST])
    return bool(((shifts > 1e-30) & (shifts < 1e40)).all())  # constant columns


def _shift_is_far(moments: Moments) -> bool:
    """Whether centring would cancel digits, because the first rows were unlike the rest."""
    ones = moments.ones
    sums = moments.products[0, ones, :ones].tolist()
    squares = moments.products[0].diagonal().tolist()
    weight = squares[ones]
    columns = zip(sums, squares, strict=False)
    return any(total * total > 0.999 * square * weight for total, square in columns)


def reduce(source: Source, extended: bool = False) -> Any:
    """The moments of the rows that count, or None if there are none."""
    if source.ones > WIDE:
        check_memory(
            moments_size(source.ones),
            f"The normal equation for {source.features:,} features",
            'Use fr.fit, or gradient_descent(method="conjugate"), which need no n-by-n matrix.',
        )
    sparse = is_sparse(source)
    moments = _reduce(source, source.identity(), extended, sparse)
    if not moments.count:
        return None
    squares = moments.products[0].diagonal()
    if not _in_range(moments, squares):
        affine = source.identity()
        affine[SCALE] = measure(source).scale
        if (affine[SCALE] != 1).any():
            moments, sparse = _reduce(source, affine, extended, False), False
            moments.log_weight -= moments.count * math.log(affine[SCALE, source.ones])
            squares = moments.products[0].diagonal()
    for _ in range(0 if sparse else _MOST_SHIFTS):
        if not _shift_is_far(moments) or (moments.means == moments.affine[SHIFT]).all():
            break
        affine, log_weight = moments.affine, moments.log_weight
        affine[SHIFT] = moments.means
        moments = _reduce(source, affine, extended, False, seek=False)
        moments.log_weight = log_weight
        squares = moments.products[0].diagonal()
    noise = np.multiply(squares, moments.roundoff, out=moments.affine[NOISE])
    if source.terms is not None:
        rounded = source.layout.products
        noise[rounded] += (
            moments.affine[SHIFT, rounded] ** 2 * moments.weight * moments.roundoff / 16
        )
    return moments.about(moments.means) if sparse else moments

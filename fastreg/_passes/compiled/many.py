"""The passes over many targets, as matrix products with blocks of rows.

Those of a fit take SciPy's BLAS, as ``blas.py`` does, and for the same reason.
"""

import math

import numpy as np
from scipy.linalg.blas import dgemm, dsyrk

from ..._data.columns import Part
from ..._double_double import DoubleDouble
from ..._kernels.simd.numbers import padded
from ..._moments.many import ManyMoments
from ..._moments.promise import BLAS_ROUNDOFF
from ..._moments.sums import Plane, ResidualSums
from ..._source.source import Coordinates, Source
from ..._source.subsets import targets_in_chunks
from ..._types import Array
from .blas import LONGEST_SUM, copy_weighed, product
from .slabs import Slabs, load_panel

_TILE_CELLS = 2**16, 2**20  # of the targets: in cache beside few features, and worth BLAS's while
_BLOCK_CELLS = 2**20
_LONGEST_BLOCK = 2048  # rows
_SLICE_BITS = 21  # so that a block's products of two slices add up within float64's 53 bits


def _even_size(count: int, most: int) -> int:
    return math.ceil(count / math.ceil(count / most))


def _lies_by_rows(y: Part) -> bool:
    return y.shape[1] > 1 and not (isinstance(y, np.ndarray) and y.strides[0] < y.strides[1])


def _tile_shape(source: Source) -> tuple[int, int]:
    """Rows and targets, with the long side the way that y lies in memory."""
    cells = int(np.clip(2048 * source.features, *_TILE_CELLS))
    by_rows = _lies_by_rows(source.outputs[0])
    rows = max(cells // source.targets, 64, min(2 * source.features, 512)) if by_rows else cells
    rows = padded(_even_size(source.rows, min(rows, _LONGEST_BLOCK)))
    return rows, _even_size(source.targets, cells // rows)


def _copy_targets(chunk: Source, start: int, stop: int, shift: Array, out: Array) -> None:
    first = 0
    for part in chunk.outputs:
        last = first + part.shape[1]
        np.subtract(part[start:stop], shift[first:last], out=out[: stop - start, first:last])
        first = last
    out[stop - start :] = 0.0


class _Sums:
    """Float64 sums over some rows, of ``x = [features, 1]`` and the targets."""

    def __init__(self, features: int, targets: int) -> None:
        self.xx = np.zeros((features + 1, features + 1), order="F")
        self.yx = np.zeros((targets, features + 1))
        self.yy = np.zeros(targets)

    def add_features(self, x: Array) -> None:
        self.xx = dsyrk(1.0, x.T, 1.0, self.xx, trans=True, overwrite_c=True)

    def add_targets(self, x: Array, y: Array, some: slice) -> None:
        by_rows = y.flags.c_contiguous
        right = y.T if by_rows else y
        dgemm(1.0, x.T, right, 1.0, self.yx[some].T, True, by_rows, overwrite_c=True)
        self.yy[some] += np.einsum("it,it->t", y, y)

    def stacked(self) -> tuple[Array, Array]:
        """The products and the squares of a `ManyMoments`."""
        lower = self.xx.T
        products = np.concatenate([lower[:-1], self.yx, lower[-1:]])
        products[: len(lower) - 1, -1] = lower[-1, :-1]
        return products, np.concatenate([lower.diagonal()[:-1], self.yy, lower[-1, -1:]])


def sum_products(source: Source, coordinates: Coordinates) -> ManyMoments:
    """The ``coordinates`` have no scale."""
    n = source.features
    size, width = _tile_shape(source)
    chunks = targets_in_chunks(source, width)
    features = chunks[0].replace(source.inputs, [], chunks[0].weights)
    shift = coordinates.shift
    slabs = Slabs(features, Coordinates(np.append(shift[:n], 0.0), np.ones(n + 1)))
    x = np.empty((n + 1, size))
    memory = np.empty(size * width)
    by_rows = _lies_by_rows(source.outputs[0])

    totals: list[DoubleDouble] = []
    kept = 0
    log_weight = 0.0
    longest = LONGEST_SUM // size * size
    for first in range(0, source.rows, longest):
        sums = _Sums(n, source.targets)
        for start in range(first, min(first + longest, source.rows), size):
            stop = min(start + size, source.rows)
            count, logs = copy_weighed(slabs, start, stop, x)
            kept += count
            log_weight += logs
            sums.add_features(x)
            for place, chunk in enumerate(chunks):
                some = slice(place * width, place * width + chunk.targets)
                tile = memory[: size * chunk.targets]
                tile = tile.reshape(size, -1) if by_rows else tile.reshape(-1, size).T
                _copy_targets(chunk, start, stop, shift[n:][some], tile)
                if features.screened:
                    tile *= x[-1, :, None]
                    tile[x[-1] == 0] = 0.0
                sums.add_targets(x, tile, some)
        parts = sums.stacked()
        if totals:
            totals = [total + part for total, part in zip(totals, parts, strict=True)]
        else:
            totals = [DoubleDouble.of(part) for part in parts]
    products, squares = (total.high for total in totals)
    numbers = n, kept, log_weight, BLAS_ROUNDOFF
    noise = squares * BLAS_ROUNDOFF
    return ManyMoments(products[None], coordinates, noise, *numbers, own_squares=squares)


def _leading_bits(values: Array) -> Array:
    """Each column, rounded to multiples of ``2**-_SLICE_BITS`` of its largest value."""
    largest = np.maximum(values.max(axis=0), -values.min(axis=0))
    rounder = np.ldexp(1.5, np.frexp(largest)[1] + 52 - _SLICE_BITS)
    leading = values + rounder
    leading -= rounder
    return leading


def sweep(source: Source, coordinates: Coordinates, plane: Plane, split: bool) -> ResidualSums:
    """With ``split``, the float64 residuals' products with X get six more digits.

    That is Ozaki's method: the leading bits of the two have exact products, and the rest is small.
    """
    n = source.features
    k = len(plane.slopes)
    size = _even_size(source.rows, min(max(512, _BLOCK_CELLS // source.columns), _LONGEST_BLOCK))
    size = min(size, max(64, 8 * _BLOCK_CELLS // source.columns))
    theta = np.column_stack([plane.slopes, plane.levels])
    x = np.ones((size, n + 1))
    high, low = np.zeros((2, k, n + 1))
    squares = np.zeros(k)
    for start in range(0, source.rows, size):
        rows = min(size, source.rows - start)
        panel = load_panel(source, start, start + rows, coordinates, split).rows
        values = (panel[0] if split else panel)[:rows]
        weights = values[:, source.columns, None]
        x = x[:rows]
        x[:, :n] = values[:, :n]
        residuals = product(x, theta.T)
        if plane.target_share:
            y = values[:, n : n + k]
            residuals -= y if plane.target_share == 1 else plane.target_share * y
        weighted = residuals * weights if source.screened or weights[0] != 1 else residuals
        squares += np.einsum("it,it->t", weighted, residuals)
        if not split:
            product(weighted.T, x, add_to=high)
            continue
        leading_x = _leading_bits(x)
        leading = _leading_bits(weighted)
        exact = product(leading.T, leading_x)
        # Whatever this addition loses goes to the low part.
        total = high + exact
        taken = total - high
        low += (high - (total - taken)) + (exact - taken)
        high = total
        rest_of_x = x - leading_x
        rest_of_x[:, :n] += panel[1, :rows, :n]
        product(weighted.T, rest_of_x, add_to=low)
        product((weighted - leading).T, leading_x, add_to=low)
    sums = high + low
    return ResidualSums(sums[:, :n], sums[:, n], squares)

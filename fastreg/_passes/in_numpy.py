"""Every pass over a source, in plain NumPy. ``compiled/`` does the same things, faster.

A pass loads one block of rows after another into the same memory, which stays in the cache.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from .._moments.sums import ColumnSums, Plane, ProductSums, ResidualSums
from .._problem.losses import SQUARED
from .._source.source import Coordinates, Loaded, Source, load
from .._types import Array, Matrix
from . import levels
from .sliced import Sliced, slice_bits

__all__ = [
    "load",
    "measure_about",
    "move_products",
    "precise_product",
    "predict",
    "sum_mixed",
    "sum_products",
    "sweep",
]

_BLOCK = 2**16  # numbers
_PRECISE_BLOCK = 2**15  # smaller, since double-doubles make many temporary arrays
_RUN = 128  # products in one float64 running sum
_RUNS_ADDED = 16  # in float64, before they join a double-double
_NARROW = 44  # columns up to which BLAS's general product outruns its symmetric one
_EXACT_RUN = 2048
_SLICE_BITS = 21  # so that a run of products of slices fits float64's 53 bits

# The last pass's block is kept for the next, since fresh pages cost as much as a pass over them.
_SPARE = 2 * _BLOCK
_spare: list[Array] = []


def mean_of(rows: Loaded) -> Array:
    """Each column's weighted mean, which is exact for a constant, or 0 if it is not finite."""
    origin = rows.values[:, rows.weights.argmax()]
    with np.errstate(all="ignore"):
        shares = rows.weights / rows.weights.sum()
        mean = origin + np.einsum("ji,i", rows.values - origin[:, None], shares)
    mean[~np.isfinite(mean)] = 0.0
    return mean


def _first_rows_mean(source: Source, coordinates: Coordinates) -> Array:
    start = 0
    size = min(_RUN, 1 + 2 * _BLOCK // source.columns)
    while start < source.rows:
        rows = load(source, start, min(start + size, source.rows), coordinates)
        if not source.screened or rows.weights.any():
            return mean_of(rows)
        start += size
        size = max(size, _BLOCK // source.columns)
    return np.zeros(source.columns)


def first_mean(source: Source, coordinates: Coordinates) -> Array:
    """The mean of the first few rows that count."""
    if source.sparse is not None:  # reading by rows could convert all of it
        return np.zeros(source.columns)
    return _first_rows_mean(source, coordinates)


def _block_rows(source: Source, numbers: int = _BLOCK, fewest: int = _RUN) -> int:
    """Whole runs, or else all the rows."""
    if source.layout.terms is not None:  # each step of their program is a call of its own
        fewest = max(fewest, min(16 * _RUN, 4 * numbers // source.columns))
    rows = max(fewest, numbers // (source.columns + 1))
    return max(1, min(source.rows, rows // _RUN * _RUN or rows))


def _scratch(numbers: int) -> Array:
    """Memory that starts on a cache line, with the spare's if that serves."""
    if numbers <= _SPARE:
        with suppress(IndexError):  # another pass has it
            return _spare.pop()
    memory = np.empty(max(numbers, _SPARE) + 8)
    return memory[-memory.ctypes.data % 64 // 8 :]


def _blocks(
    source: Source, coordinates: Coordinates, size: int, precise: bool = False
) -> Iterator[tuple[Array, Loaded]]:
    """Each block of up to ``size`` rows, as ``z`` and as it was loaded. The next overwrites it.

    ``z`` is the values and a row of ones. Past the block's own rows it holds anything.
    """
    height = source.columns + 1
    width = size + 8  # rows a power of two apart would compete for the same places in the cache
    memory = _scratch(height * width)
    z = memory[: height * width].reshape(height, width)[:, :size]
    for start in range(0, source.rows, size):
        count = min(size, source.rows - start)
        z[-1, :count] = 1.0
        yield z, load(source, start, start + count, coordinates, precise, z[:-1, :count])
    if height * width <= _SPARE:
        _spare[:] = [memory]


def _precise(z: Array, rows: Loaded) -> DoubleDouble:
    """A block that was loaded precisely, without its padding."""
    count = len(rows.weights)
    low = np.zeros((len(z), count))
    low[:-1] = rows.rounding
    return DoubleDouble(z[:, :count], low)


class _Tally:
    """Counts the rows that have weight, and sums their weights' logarithms."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.kept = 0
        self.log_weight = 0.0

    def add(self, weights: Array) -> None:
        if self._source.screened and not weights.all():
            weights = weights[weights != 0]
        self.kept += len(weights)
        if self._source.weights is not None:
            self.log_weight += np.log(weights).sum()


def _run_products(z: Array, weights: Array) -> Array:
    """Terms whose sum has the lower triangle of ``z z'``: one for each run of rows."""
    height = len(z)
    z[:, len(weights) : len(weights) + -len(weights) % _RUN] = 0.0
    runs = z.reshape(height, -1, _RUN).swapaxes(0, 1)[: -(-len(weights) // _RUN)]
    if height > _NARROW:
        return _cross(runs, runs)
    # NumPy takes the symmetric product whenever both sides are the same array.
    products = np.zeros((len(runs), height, height))
    np.matmul(runs, runs[:, :-1].swapaxes(1, 2), out=products[:, :, :-1])
    products[0, -1, -1] = weights.sum()
    return products


def _add_up(terms: Array) -> Array:
    """Over the first axis, in pairs. It overwrites them."""
    while (count := len(terms)) > 1:
        terms[: count // 2] += terms[count - count // 2 :]
        terms = terms[: count - count // 2]
    return terms[0]


def _move_shift(values: Array, coordinates: Coordinates) -> None:
    """To the mean of the first of some loaded rows, which is exact for a constant."""
    origin = values[:, :1]
    gaps = values[:, :_RUN] - origin
    mean = origin + np.add.reduce(gaps, axis=1, keepdims=True) / gaps.shape[1]
    values -= mean
    coordinates.shift[:-1] = mean[:, 0]


def _float_products(source: Source, coordinates: Coordinates, tally: _Tally, seek: bool) -> Array:
    size = _block_rows(source)
    size += -size % _RUN if size > _RUN else 0
    last = (source.rows - 1) // size
    total = np.zeros((2, source.columns + 1, source.columns + 1))
    for block, (z, rows) in enumerate(_blocks(source, coordinates, size)):
        count = len(rows.weights)
        tally.add(rows.weights)
        if seek and not block:
            _move_shift(rows.values, coordinates)
        if source.screened:
            z[:, :count] *= np.sqrt(rows.weights)
        if source.rows <= _RUN:
            total[0] = z[:, :count] @ z[:, :count].T
            continue
        products = _run_products(z, rows.weights)
        if block % _RUNS_ADDED == 0:
            sums = products
        else:
            sums[: len(products)] += products
        if block == last < _RUNS_ADDED:
            total[0] = _add_up(sums)
        elif block == last or (block + 1) % _RUNS_ADDED == 0:
            DoubleDouble(*total)[...] = DoubleDouble(*total) + _add_up(sums)
    return total


def _precise_products(source: Source, coordinates: Coordinates, tally: _Tally) -> Array:
    total = DoubleDouble.of(np.zeros((source.columns + 1, source.columns + 1)))
    size = min(_block_rows(source, _PRECISE_BLOCK, 4 * _RUN), _EXACT_RUN)
    for z, rows in _blocks(source, coordinates, size, precise=True):
        tally.add(rows.weights)
        precise = _precise(z, rows)
        if source.screened:
            precise = precise * DoubleDouble.of(rows.weights).sqrt()
        total = total + precise_gram(precise)
    return np.array([total.high, total.low])


def sum_products(
    source: Source, coordinates: Coordinates, extended: bool, seek_shift: bool, mix: bool = False
) -> ProductSums:
    """The weighted sum of ``z z'``. With ``seek_shift``, the first rows' means become the shift."""
    if source.layout.levels and source.layout.summed_by_level:
        sum_numbers = partial(sum_products, extended=extended, seek_shift=seek_shift)
        return levels.sum_products(source, coordinates, extended, sum_numbers)
    if seek_shift and (extended or source.screened or source.layout.terms is not None):
        coordinates.shift[:-1] = _first_rows_mean(source, coordinates)
        seek_shift = False  # which plain rows do as they are loaded
    tally = _Tally(source)
    with np.errstate(all="ignore"):
        if extended:
            products = _precise_products(source, coordinates, tally)
        else:
            products = _float_products(source, coordinates, tally, seek_shift)
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    return ProductSums(products, tally.kept, tally.log_weight, roundoff)


def sum_mixed(source: Source, moments: Moments) -> None:
    """Only the kernels sum in another basis: it saves time, and small work has little to save."""


def move_products(total: Array, shift: Array, part: Array, origin: Array) -> None:
    """Add the products ``part``, which are about ``origin``, to ``total``, about ``shift``."""
    products = DoubleDouble(*part)
    sums = products[-1]
    with np.errstate(all="ignore"):
        gaps = DoubleDouble.of(origin) - shift
        moved_sums = sums + gaps * sums[-1]
        moved = products + gaps[:, None] * sums + moved_sums[:, None] * gaps
        DoubleDouble(*total)[...] = moved + DoubleDouble(*total)


def measure_about(source: Source, scale: Array, centre: Array) -> ColumnSums:
    kept = 0
    weight = 0.0
    total, squares = np.zeros((2, source.columns))
    low = np.full(source.columns, np.inf)
    high = -low
    unshifted = Coordinates(np.zeros_like(scale), scale)
    for _, (values, weights, _) in _blocks(source, unshifted, _block_rows(source, fewest=16)):
        if not weights.all():
            values = values[:, weights != 0]
            weights = weights[weights != 0]
        kept += len(weights)
        weight += weights.sum()
        low = np.minimum(low, values.min(axis=1, initial=np.inf))
        high = np.maximum(high, values.max(axis=1, initial=-np.inf))
        values -= centre[:, None]
        weighted = values if (weights == 1).all() else values * weights
        total += weighted.sum(axis=1)
        squares += np.multiply(weighted, values, out=values).sum(axis=1)
    return ColumnSums(kept, np.float64(weight), total, squares, low, high)


def predict(source: Source, coordinates: Coordinates, plane: Plane) -> tuple[Array, bool]:
    """The hypothesis, of shape (m, k), and whether all of it is finite."""
    predictions = np.empty((source.rows, len(plane.slopes)))
    finite = True
    size = _block_rows(source, fewest=16)
    blocks = _blocks(source, coordinates, size)
    with np.errstate(all="ignore"):
        for start, (_, rows) in zip(range(0, source.rows, size), blocks, strict=True):
            out = predictions[start : start + size]
            if len(plane.slopes) < 8:  # too few to be worth waking BLAS's threads
                out[:] = np.einsum("kj,ji->ki", plane.slopes, rows.values).T
            else:
                np.matmul(rows.values.T, plane.slopes.T, out=out)
            out += plane.levels
            finite = finite and bool(np.isfinite(out).all())
    return predictions, finite


def sweep(source: Source, coordinates: Coordinates, plane: Plane, extended: bool) -> ResidualSums:
    """The sums that make the cost and the gradient."""
    with np.errstate(all="ignore"):
        return (_sweep_precisely if extended else _sweep)(source, coordinates, plane)


def _sweep(source: Source, coordinates: Coordinates, plane: Plane) -> ResidualSums:
    k, n = plane.slopes.shape
    gradient, total, squares = np.zeros((k, n)), np.zeros(k), np.zeros(k)
    for _, (values, weights, _) in _blocks(source, coordinates, _block_rows(source, fewest=16)):
        x = values[:n]
        h = plane.levels[:, None] + plane.slopes @ x
        y = plane.target_share * values[n:] if plane.target_share else np.zeros(1)
        scores = SQUARED.score(h, y) * weights
        gradient += scores @ x.T
        total += scores.sum(axis=1)
        squares += (SQUARED.deviance(h, y) * weights).sum(axis=1)
    return ResidualSums(gradient, total, squares)


def _sweep_precisely(source: Source, coordinates: Coordinates, plane: Plane) -> ResidualSums:
    k, n = plane.slopes.shape
    # Each target's residual is this combination of the rows of z.
    combination = np.hstack([plane.slopes, -plane.target_share * np.eye(k), plane.levels[:, None]])
    sums = DoubleDouble.of(np.zeros((k, source.columns + 1)))
    squares = np.zeros(k)
    size = min(_block_rows(source, _PRECISE_BLOCK, 16), 2 * _EXACT_RUN)
    bits = slice_bits(max(size, source.columns + 1))
    for z, rows in _blocks(source, coordinates, size, precise=True):
        precise = _precise(z, rows)
        weights = rows.weights
        if source.screened:  # slices are cut from the largest values, so weigh them first
            roots = np.ldexp(1.0, np.frexp(weights)[1] // 2)
            weights = weights / roots / roots
            roots[weights == 0] = 0.0
            precise = DoubleDouble(precise.high * roots, precise.low * roots)
        sliced = Sliced.of(precise, bits)
        residuals = Sliced.of(DoubleDouble.of(combination), bits, sliced.unit.T).times(sliced)
        weighted = residuals if (weights == 1).all() else residuals * weights
        sums = sums + Sliced.of(weighted, bits).times(sliced.T)
        squares += (weighted.high * residuals.high).sum(axis=1)
    rounded = sums.rounded()
    return ResidualSums(rounded[:, :n], rounded[:, -1], squares)


def precise_product(matrix: Matrix, values: DoubleDouble) -> DoubleDouble:
    """``matrix.T @ values``, for ``values`` of shape (rows, k)."""
    rows, columns = matrix.shape
    product = DoubleDouble.of(np.zeros((columns, values.high.shape[1])))
    size = max(1, _BLOCK // max(rows, 1))
    for start in range(0, columns, size):
        some = matrix[:, start : start + size]
        dense = some if isinstance(some, np.ndarray) else some.toarray()
        for t in range(values.high.shape[1]):
            product[start : start + size, t] = (values[:, t, None] * dense).sum()
    return product


def _in_runs(z: Array, longest: int) -> Array:
    """Cut the rows into runs, padded with zeros: (runs, rows, length)."""
    height, width = z.shape
    if width <= longest:
        return z[None]
    padded = np.zeros((height, -(-width // longest) * longest))
    padded[:, :width] = z
    return padded.reshape(height, -1, longest).swapaxes(0, 1)


def _cross(left: Array, right: Array) -> Array:
    return left @ right.swapaxes(1, 2)


def gram(z: Array) -> DoubleDouble:
    runs = _in_runs(z, _RUN)
    sums = _cross(runs, runs)
    if len(sums) <= _RUNS_ADDED:  # few enough for plain addition
        return DoubleDouble.of(sums.sum(axis=0))
    groups = np.add.reduceat(sums, np.arange(0, len(sums), _RUNS_ADDED))
    return DoubleDouble.of(groups).sum()


def precise_gram(z: DoubleDouble) -> DoubleDouble:
    """To about 32 digits, by Ozaki's method: slices of few bits have exact products."""
    rest = _in_runs(z.high, _EXACT_RUN)
    unit = np.ldexp(1.0, np.frexp(np.abs(rest).max(axis=2, keepdims=True))[1])
    slices = []
    for _ in range(3):
        unit = unit / 2**_SLICE_BITS
        rounder = 1.5 * 2**52 * unit  # adding it rounds to a multiple of the unit
        slices.append((rest + rounder) - rounder)
        rest = rest - slices[-1]
    first, second, third = slices
    rest = rest + _in_runs(z.low, _EXACT_RUN)
    # These are 2**-63 of the whole, so their own rounding does not show.
    small = _cross(first + second + third, rest) + _cross(second + third / 2, third)
    # The product is this half plus its transpose.
    half = DoubleDouble.of(small) + _cross(first, third) + _cross(second, second) / 2
    half = (half + _cross(first, second) + _cross(first, first) / 2).sum()
    return half + half.T

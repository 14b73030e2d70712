"""The passes over many targets, as matrix products with blocks of rows."""

import operator

import numpy as np

from ..._kernels.simd.numbers import padded
from ..._moments.many import ManyMoments
from ..._moments.promise import FLOAT_ROUNDOFF
from ..._moments.sums import Plane, ResidualSums
from ..._source.source import Coordinates, Source
from ..._source.subsets import targets_in_chunks
from ..._threads import one_thread, run_blocks, split
from ..._types import Array
from ..kernels.matmul import STRIP, add_into, fold_lower, reduce_beside_few
from ..kernels.predict import predict_targets
from .panels import Tally, add_precisely, multiply, new_factor, sum_by_panels
from .slabs import Slabs, load_panel

_TILE_COLUMNS = 256  # which stay in cache
_LONGEST_SUM = 8192  # rows that are added in float64
_BLOCK_ROWS = 512
_BLOCK_CELLS = 2**21
_PREDICTED_CELLS = 2**17
_PREDICTED_ROWS = 384  # at least, among which reading all the slopes is shared
_LONG_ROWS = 160  # features, from which the kernel's sums along a row are the quicker
_SLICE_BITS = 21  # so that a block's products of two slices add up within float64's 53 bits

_Sums = tuple[Array, Tally]


def _add(first: _Sums, second: _Sums) -> _Sums:
    return add_precisely(first[0], second[0]), first[1].plus(second[1])


def _by_tiles(source: Source, coordinates: Coordinates, fewest_rows: int) -> _Sums:
    n = source.features
    height = source.columns + 1
    slabs = Slabs(source, coordinates)

    def task(start: int, stop: int) -> _Sums:
        products = np.zeros((2, height, n + 1))
        running = np.zeros((height, padded(n + 1)))
        margins = np.zeros((2, 2, height))
        kept = 0
        log_weight = 0.0
        for first in range(start, stop, _LONGEST_SUM):
            for slab in slabs.between(first, min(first + _LONGEST_SUM, stop)):
                rows = slab.reader, slab.start, slab.stop
                count, logs = reduce_beside_few(*rows, n, running, margins)
                kept += count
                log_weight += logs
            fold_lower(products, running)
        return products, Tally(kept, log_weight, margins)

    return run_blocks(task, split(source.rows, height * (0.5 + n / 40), fewest_rows), _add)


def _in_chunks(source: Source, coordinates: Coordinates, products: Array) -> Tally:
    """Beside few features, repeating their own products costs less than sharing them would."""
    n = source.features
    size = -(-source.targets // -(-source.targets // (_TILE_COLUMNS - n)))
    chunks = targets_in_chunks(source, size)
    margins = np.zeros((2, 2, source.columns + 1))
    fewest_rows = min(256 * len(chunks), _LONGEST_SUM)  # many chunks keep the threads busy

    def task(place: int, _: int) -> Tally:
        first = n + place * size
        places = np.concatenate([np.arange(n), first + np.arange(chunks[place].targets), [-1]])
        own = Coordinates(coordinates.shift[places], coordinates.scale[places])
        some, tally = _by_tiles(chunks[place], own, fewest_rows)
        # Only the first chunk writes what they all share.
        kept = slice(None) if place == 0 else slice(n, -1)
        products[0, places[kept]] = some[0, kept]
        margins[0, :, places[kept]] = tally.margins[0, :, kept].T
        return tally

    return run_blocks(task, range(len(chunks) + 1))._replace(margins=margins)


def sum_products(source: Source, coordinates: Coordinates) -> ManyMoments:
    n = source.features
    products = np.zeros((2, source.columns + 1, n + 1))
    tally = (_in_chunks if n <= STRIP else sum_by_panels)(source, coordinates, products)
    products[0, :, n], squares = tally.margins[0]
    products[0, -1, :n] = products[0, :n, n]
    numbers = n, tally.kept, tally.log_weight, FLOAT_ROUNDOFF
    noise = squares * FLOAT_ROUNDOFF
    return ManyMoments(products[:1].copy(), coordinates, noise, *numbers, own_squares=squares)


def _leading_bits(values: Array, out: Array) -> None:
    """Round each row to multiples of ``2**-_SLICE_BITS`` of its largest value."""
    largest = np.maximum(values.max(axis=1), -values.min(axis=1))
    rounder = np.ldexp(1.5, np.frexp(largest)[1] + 52 - _SLICE_BITS)[:, None]
    np.add(values, rounder, out=out)
    out -= rounder


def _as_factor(plane: Plane) -> Array:
    """Each target's slopes, and then its level."""
    k, n = plane.slopes.shape
    theta = new_factor(k, n + 1)
    theta[:k, :n] = plane.slopes
    theta[:k, n] = plane.levels
    return theta


class _Sweep:
    """One thread's sums and working space. Here x ends with a 1, and has the rows across."""

    def __init__(self, source: Source, theta: Array, size: int, sliced: bool) -> None:
        self.source = source
        self.theta = theta
        self.sliced = sliced
        n, k = source.features, len(theta)
        self.rows_of_x = new_factor(size, n + 1)
        self.x, self.leading_x = new_factor(n + 1, size), new_factor(n + 1, size)
        self.residuals, self.leading = new_factor(k, size)[:k], new_factor(k, size)[:k]
        self.gradient = np.zeros((2, k, len(self.x)))  # a high part and a low one
        self.squares = np.zeros(k)

    def add(self, panel: Array, rows: int, target_share: float) -> None:
        n, k = self.source.features, len(self.theta)
        values = (panel[0] if self.sliced else panel)[:rows]
        self.rows_of_x[:rows, :n] = values[:, :n]
        self.rows_of_x[:rows, n] = 1.0
        self.rows_of_x[rows:] = 0.0
        self.x[: n + 1, :rows] = self.rows_of_x[:rows, : n + 1].T
        self.x[:, rows:] = self.residuals[:, rows:] = 0.0
        residuals = self.residuals[:, :rows]
        if target_share:
            np.multiply(values[:, n : n + k].T, -target_share, out=residuals)
        else:
            residuals[:] = 0.0
        multiply(self.residuals, self.theta, self.rows_of_x, rows, n + 1)
        weights = values[:, self.source.columns]
        if (weights == 1).all():
            self.squares += np.einsum("ti,ti->t", residuals, residuals)
        else:
            self.squares += np.einsum("ti,ti,i->t", residuals, residuals, weights.copy())
            residuals *= weights
        if self.sliced:
            self._add_slices(panel[1, :rows, :n].T, rows)
        else:
            multiply(self.gradient[0], self.residuals, self.x, n + 1, rows)

    def _add_slices(self, rounding_of_x: Array, rows: int) -> None:
        """Ozaki's method: the leading bits of the two have exact products. The rest is small."""
        width = len(rounding_of_x) + 1
        _leading_bits(self.x, self.leading_x)
        _leading_bits(self.residuals, self.leading)
        part = np.zeros(self.gradient.shape)
        multiply(part[0], self.leading, self.leading_x, width, rows)
        self.x -= self.leading_x
        self.x[: width - 1, :rows] += rounding_of_x
        multiply(part[1], self.residuals, self.x, width, rows)
        self.residuals -= self.leading
        multiply(part[1], self.residuals, self.leading_x, width, rows)
        add_into(self.gradient, part)


def sweep(source: Source, coordinates: Coordinates, plane: Plane, sliced: bool) -> ResidualSums:
    """With ``sliced``, the float64 residuals' products with X get six more digits."""
    n = source.features
    k = len(plane.slopes)
    size = min(source.rows, _BLOCK_ROWS, padded(max(64, _BLOCK_CELLS // source.columns)))
    theta = _as_factor(plane)[:k]

    def task(start: int, stop: int) -> Array:
        sums = _Sweep(source, theta, size, sliced)
        with one_thread(), np.errstate(all="ignore"):
            for first in range(start, stop, size):
                last = min(first + size, stop)
                panel = load_panel(source, first, last, coordinates, sliced).rows
                sums.add(panel, last - first, plane.target_share)
        return np.dstack([sums.gradient[:, :, : n + 1], [sums.squares, np.zeros(k)]])

    # Each block has sums of its own, as large as a block of rows.
    edges = split(source.rows, k * (n + 8) / 20, 4 * size)
    sums = run_blocks(task, edges, add_precisely).sum(axis=0)
    return ResidualSums(sums[:, :n], sums[:, n], sums[:, n + 1])


def _predict_short_rows(source: Source, coordinates: Coordinates, plane: Plane, out: Array) -> bool:
    slabs = Slabs(source, coordinates)
    n, k = source.features, out.shape[1]
    theta = new_factor(n + 1, k)
    theta[:n, :k] = plane.slopes.T
    theta[n, :k] = plane.levels

    def task(start: int, stop: int) -> float:
        parts = slabs.between(start, stop)
        return sum(
            predict_targets(slab.reader, slab.start, slab.stop, theta, out) for slab in parts
        )

    return run_blocks(task, split(source.rows, n + k * (1 + n / 40), 32), operator.add) == 0


def _predict_long_rows(source: Source, coordinates: Coordinates, plane: Plane, out: Array) -> bool:
    theta = _as_factor(plane)
    n = source.features
    k = out.shape[1]
    size = padded(max(_PREDICTED_ROWS, _PREDICTED_CELLS // (n + k)))
    X = source.inputs[0]
    is_plain = source.layout.terms is None and len(source.inputs) == 1
    by_rows = is_plain and isinstance(X, np.ndarray) and X.strides[1] == X.itemsize

    def task(start: int, stop: int) -> None:
        x = new_factor(min(size, stop - start), n + 1)
        x[:, n] = 1.0
        with one_thread(), np.errstate(all="ignore"):
            for first in range(start, stop, size):
                last = min(first + size, stop)
                if by_rows:  # the loader would transpose them twice
                    np.subtract(X[first:last], coordinates.shift[:n], out=x[: last - first, :n])
                else:
                    x = load_panel(source, first, last, coordinates).rows
                sums = np.zeros((last - first, len(theta)))
                multiply(sums, x[: last - first], theta, k, n + 1)
                out[first:last] = sums[:, :k]

    run_blocks(task, split(source.rows, n * (1 + k / 40), 96))
    return bool(np.isfinite(out[:, 0]).all())  # a feature that is not spoils every target


def predict(source: Source, coordinates: Coordinates, plane: Plane) -> tuple[Array, bool]:
    out = np.empty((source.rows, len(plane.slopes)))
    fill = _predict_short_rows if source.features < _LONG_ROWS else _predict_long_rows
    return out, fill(source, coordinates, plane, out)

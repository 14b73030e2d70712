"""Every pass over a source, in plain NumPy. ``compiled/`` does the same things, faster."""

from functools import partial

import numpy as np

from .._double_double import DoubleDouble
from .._losses.loss import SQUARED
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF
from .._moments.sums import ColumnSums, Plane, ProductSums, ResidualSums
from .._source.source import Coordinates, Loaded, Source, load
from .._types import Array, Matrix
from . import levels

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


def mean_of(rows: Loaded) -> Array:
    """Each column's weighted mean, which is exact for a constant, or 0 if it is not finite."""
    origin = rows.values[:, rows.weights.argmax()]
    with np.errstate(all="ignore"):
        shares = rows.weights / rows.weights.sum()
        mean = origin + np.einsum("ji,i", rows.values - origin[:, None], shares)
    return np.where(np.isfinite(mean), mean, 0.0)


def first_mean(source: Source, coordinates: Coordinates) -> Array:
    """The mean of the first few rows that count."""
    for start, stop in source.chunks(min(128 * (source.columns + 1), 2**17)):
        if source.sparse is not None:  # reading by rows could convert all of it
            break
        rows = load(source, start, stop, coordinates)
        if rows.weights.any():
            return mean_of(rows)
    return np.zeros(source.columns)


def _precise(rows: Loaded) -> DoubleDouble:
    assert rows.rounding is not None
    return DoubleDouble(rows.values, rows.rounding)


def sum_products(
    source: Source, coordinates: Coordinates, extended: bool, seek_shift: bool, mix: bool = False
) -> ProductSums:
    """The weighted sum of ``z z'``. With ``seek_shift``, the means become the shift."""
    if source.layout.levels and source.layout.summed_by_level:
        sum_numbers = partial(sum_products, extended=extended, seek_shift=seek_shift)
        return levels.sum_products(source, coordinates, extended, sum_numbers)
    if seek_shift:
        coordinates.shift[:-1] += mean_of(load(source, 0, source.rows, coordinates))
    rows = load(source, 0, source.rows, coordinates, precise=extended)
    weighted = source.screened
    with np.errstate(all="ignore"):
        z = np.vstack([rows.values, np.ones(source.rows)])
        if extended:
            precise = DoubleDouble.of(z)
            precise[:-1] = _precise(rows)
            roots = DoubleDouble.of(rows.weights).sqrt()
            products = precise_gram(precise * roots if weighted else precise)
        else:
            products = gram(z * np.sqrt(rows.weights) if weighted else z)
        kept = rows.weights[rows.weights != 0]
        log_weight = np.log(kept).sum() if source.weights is not None else 0.0
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    return ProductSums(np.array([products.high, products.low]), len(kept), log_weight, roundoff)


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
    values, weights, _ = load(source, 0, source.rows, Coordinates(np.zeros_like(scale), scale))
    kept = weights != 0
    gaps = values - centre[:, None]
    weighted_gaps = gaps * weights
    return ColumnSums(
        int(kept.sum()),
        weights.sum(),
        weighted_gaps.sum(axis=1),
        (weighted_gaps * gaps).sum(axis=1),
        values.min(axis=1, where=kept, initial=np.inf),
        values.max(axis=1, where=kept, initial=-np.inf),
    )


def predict(source: Source, coordinates: Coordinates, plane: Plane) -> tuple[Array, bool]:
    """The hypothesis, of shape (m, k), and whether all of it is finite."""
    x = load(source, 0, source.rows, coordinates).values
    with np.errstate(all="ignore"):
        if len(plane.slopes) < 8:  # too few to be worth waking BLAS's threads
            predictions = np.einsum("ji,kj->ik", x, plane.slopes, order="C")
        else:
            predictions = x.T @ plane.slopes.T
        predictions += plane.levels
    return predictions, bool(np.isfinite(predictions).all())


def sweep(source: Source, coordinates: Coordinates, plane: Plane, extended: bool) -> ResidualSums:
    """The sums that make the cost and the gradient."""
    rows = load(source, 0, source.rows, coordinates, precise=extended)
    with np.errstate(all="ignore"):
        if extended:
            return _sweep_precisely(_precise(rows), rows.weights, plane)
        x, y = np.split(rows.values, [source.features])
        h = plane.levels[:, None] + plane.slopes @ x
        y = plane.target_share * y
        scores = SQUARED.score(h, y) * rows.weights
        deviances = SQUARED.deviance(h, y) * rows.weights
        return ResidualSums(scores @ x.T, scores.sum(axis=1), deviances.sum(axis=1))


def _sweep_precisely(values: DoubleDouble, weights: Array, plane: Plane) -> ResidualSums:
    k, n = plane.slopes.shape
    x = values[:n]
    sums = ResidualSums(np.empty((k, n)), np.empty(k), np.empty(k))
    for t in range(k):
        fitted = (x * plane.slopes[t, :, None]).sum() + plane.levels[t]
        residuals = fitted - values[n + t] * plane.target_share
        weighted = residuals * weights
        sums.gradient[t] = (x * weighted).T.sum().rounded()
        sums.total[t] = weighted.sum().rounded()
        sums.squares[t] = (weighted.high * residuals.high).sum()
    return sums


def precise_product(matrix: Matrix, values: DoubleDouble) -> DoubleDouble:
    """``matrix.T @ values``, for ``values`` of shape (rows, k)."""
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    product = DoubleDouble.of(np.zeros((dense.shape[1], values.high.shape[1])))
    for t in range(values.high.shape[1]):
        product[:, t] = (values[:, t, None] * dense).sum()
    return product


_RUN = 128  # products in one float64 running sum
_EXACT_RUN = 2048
_SLICE_BITS = 21  # so that a run of products of slices fits float64's 53 bits


def _in_runs(z: Array, longest: int) -> Array:
    """Cut the rows into runs, padded with zeros: (runs, rows, length)."""
    height, width = z.shape
    length = min(width, longest)
    padded = np.zeros((height, -(-width // length) * length))
    padded[:, :width] = z
    return padded.reshape(height, -1, length).swapaxes(0, 1)


def _cross(left: Array, right: Array) -> Array:
    return left @ right.swapaxes(1, 2)


def gram(z: Array) -> DoubleDouble:
    runs = _in_runs(z, _RUN)
    sums = _cross(runs, runs)
    if len(sums) <= 16:  # few enough for plain addition
        return DoubleDouble.of(sums.sum(axis=0))
    groups = np.add.reduceat(sums, np.arange(0, len(sums), 16))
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

"""Sweep a source with given coefficients, for its residual sums, its predictions or its rows."""

from collections.abc import Iterator

import numpy as np

from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.sums import Plane, ResidualSums
from .._route import Route, choose_route
from .._source.faults import raise_on_non_finite
from .._source.source import Coordinates, Loaded, Source
from .._threads import run_blocks, split
from .._types import Array
from .engine import engine_for, engine_of

MANY_TARGETS = 8  # that repay a matrix product
_MANY_SLOPES = 2048  # in all, from which matrix products outrun a sweep for each target


def takes_products(source: Source, targets: int) -> bool:
    """Whether so many targets repay `sweep_sliced`."""
    many = targets >= MANY_TARGETS and targets * source.features >= _MANY_SLOPES
    return many and source.sparse is None and not source.route.in_numpy()


def sweep_sliced(source: Source, coordinates: Coordinates, plane: Plane) -> ResidualSums:
    """By matrix products, which give the gradient of the float64 residuals six more digits."""
    from .compiled import many  # which imports Numba

    return many.sweep(source, coordinates, plane, sliced=True)


def sweep(
    source: Source, coordinates: Coordinates, plane: Plane, extended: bool = False
) -> ResidualSums:
    """With ``extended``, the sums are formed in double-double and then rounded."""
    targets = len(plane.slopes)
    work = targets * source.features / source.columns  # for each number
    if extended:
        engine = engine_of(
            source, 15 + (40 + source.features / 2) * targets / source.columns, calls=5
        )
    else:
        engine = engine_of(source, 0.5 + work / 4 + 3 * targets / source.columns)
    return engine.sweep(source, coordinates, plane, extended)


def sweep_moments(
    moments: Moments, shift: Array, plane: Plane, route: Route | None
) -> ResidualSums:
    """The sums of an extended `sweep` about ``shift``, from the rows' double-double moments."""
    k, n = plane.slopes.shape
    gaps = DoubleDouble.of(moments.coordinates.shift) - shift
    levels = (gaps[:n] * plane.slopes).T.sum() - gaps[n:-1] + plane.levels
    # Each target's residual is this combination of the moments' columns.
    combination = DoubleDouble.of(np.vstack([plane.slopes.T, -np.eye(k), np.zeros(k)]))
    combination[-1] = levels
    matrix = moments.precise_matrix()
    cells = matrix.high.size
    engine = engine_for(route or choose_route(cells), cells, 40 * k)
    sums = engine.precise_product(matrix.high, combination)
    sums = sums + np.einsum("ij,jk", matrix.low, combination.high)
    gradient = sums[:n] + gaps[:n, None] * sums[-1]
    squares = (sums * combination).sum()
    return ResidualSums(gradient.rounded().T, sums[-1].rounded(), squares.rounded())


def _about(source: Source, centre: Array | float) -> Coordinates:
    coordinates = source.identity()
    coordinates.shift[: source.features] = centre
    return coordinates


def predict(
    source: Source,
    centre: Array | float,
    slopes: Array,
    level: Array | float,
    allow_nan: bool | None,
) -> Array:
    """``level + (x - centre) @ slopes.T`` for each row of a source with no y, of shape (m, k).

    Values that are not finite raise, except NaN if ``allow_nan``, or any if that is None.
    """
    if not source.rows:
        return np.empty((0, len(slopes)))
    plane = Plane(slopes, np.zeros(len(slopes)) + level, target_share=0.0)
    engine = engine_of(source, 1 + min(len(slopes), 8 + len(slopes) / 20))
    predictions, finite = engine.predict(source, _about(source, centre), plane)
    if not finite and allow_nan is not None:
        checked = source.replace(source.inputs, [], None, drop=True) if allow_nan else source
        raise_on_non_finite(checked, droppable=False)
    return predictions


def in_chunks(
    source: Source, centre: Array | float = 0.0, cells: int = 2**18
) -> Iterator[tuple[slice, Loaded]]:
    """Each chunk's place among the rows, and its values with the features less ``centre``."""
    engine = engine_of(source, 2)
    coordinates = _about(source, centre)
    for start, stop in source.chunks(cells):
        yield slice(start, stop), engine.load(source, start, stop, coordinates)


def scaled_features(
    source: Source, centre: Array | float = 0.0, scale: Array | float = 1.0
) -> Array:
    """A new array of ``(x - centre) / scale``."""
    engine = engine_of(source, 4)
    coordinates = _about(source, centre)
    out = np.empty((source.rows, source.features))
    size = max(8, 2**16 // source.columns)

    def fill(start: int, stop: int) -> bool:
        finite = True
        for first in range(start, stop, size):
            last = min(first + size, stop)
            values = engine.load(source, first, last, coordinates).values
            scaled = np.divide(values.T, scale, out=out[first:last])
            finite = finite and bool(np.isfinite(scaled).all())
        return finite

    if not run_blocks(fill, split(source.rows, 3 * source.columns), min):
        raise_on_non_finite(source, droppable=False)
    return out

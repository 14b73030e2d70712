"""Predict many targets by a matrix product. It is NumPy's, as the caller's next one will be."""

import numpy as np

from .._moments.sums import Plane
from .._source.source import Coordinates, Source
from .._types import Array
from .engine import engine_of

_BLOCK_CELLS = 2**18  # of X or of the predictions, which stay in cache
_LEAST_ROWS = 1024  # that repay BLAS's own copy of the slopes
_SAMPLE_ROWS = 32
_NEAR_CENTRE = 16  # typical deviations from 0, within which leaving it in costs about a digit


def _plain_matrix(source: Source) -> Array | None:
    X = source.inputs[0]
    is_plain = source.layout.terms is None and len(source.inputs) == 1
    return X if is_plain and isinstance(X, np.ndarray) else None


def _needs_no_centring(X: Array, centre: Array) -> bool:
    deviations = np.abs(X[:: 1 + len(X) // _SAMPLE_ROWS] - centre)
    typical = np.sort(deviations, axis=0)[(len(deviations) - 1) // 2]
    return bool((np.abs(centre) <= _NEAR_CENTRE * typical).all())


def _in_place(X: Array, centre: Array, plane: Plane, out: Array, size: int) -> None:
    levels = plane.levels - plane.slopes @ centre
    for start in range(0, len(X), size):
        block = np.matmul(X[start : start + size], plane.slopes.T, out=out[start : start + size])
        block += levels


def _through_copies(
    source: Source, coordinates: Coordinates, plane: Plane, out: Array, size: int
) -> None:
    X = _plain_matrix(source)
    theta = np.column_stack([plane.slopes, plane.levels]).T
    by_columns = X is None or X.strides[0] < X.strides[1]
    shape = min(size, source.rows), source.features + 1
    buffer = np.ones(shape, order="F" if by_columns else "C")
    for start in range(0, source.rows, size):
        stop = min(start + size, source.rows)
        x = buffer[: stop - start]
        if X is None:
            x[:, :-1] = engine_of(source, 0).load(source, start, stop, coordinates).values.T
        else:
            np.subtract(X[start:stop], coordinates.shift[:-1], out=x[:, :-1])
        np.matmul(x, theta, out=out[start:stop])


def predict(source: Source, coordinates: Coordinates, plane: Plane) -> tuple[Array, bool]:
    """The hypothesis, of shape (m, k), and whether the features seem finite."""
    k, n = plane.slopes.shape
    out = np.empty((source.rows, k))
    X = _plain_matrix(source)
    centre = coordinates.shift[:-1]
    # The cheaper of two passes: over X to centre it, or over the predictions to add the levels.
    is_readable = X is not None and X.dtype == np.float64 and X.flags.forc and k < 2 * n
    with np.errstate(all="ignore"):
        if X is not None and is_readable and _needs_no_centring(X, centre):
            _in_place(X, centre, plane, out, max(_LEAST_ROWS, _BLOCK_CELLS // k))
        else:
            _through_copies(source, coordinates, plane, out, max(_LEAST_ROWS, _BLOCK_CELLS // n))
    return out, bool(np.isfinite(out[:, 0]).all())  # a feature that is not spoils every target

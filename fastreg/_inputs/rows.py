"""Read a source's rows in NumPy: expanded, screened and shifted, as the kernels' loader does."""

from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._types import Array
from .source import Coordinates, Source
from .steps import run_program


class Loaded(NamedTuple):
    """Rows that do not count are all zeros. A weight that is not valid is not finite."""

    values: Array  # (features + targets, rows)
    weights: Array
    rounding: Array | None = None  # what float64 lost from the values, if that was asked for


def _read_raw(source: Source, start: int, stop: int) -> tuple[Array, Array]:
    """X's and y's own columns, as rows of one array, and the weights."""
    raw = np.empty((source.layout.width + source.targets, stop - start))
    first = 0
    for part in source.inputs + source.outputs:
        raw[first : first + part.shape[1]] = part[start:stop].T
        first += part.shape[1]
    weights = np.ones(stop - start)
    if source.weights is not None:
        weights[:] = source.weights[start:stop][:, 0]
    if source.drop:
        weights[np.isnan(weights) | np.isnan(raw).any(axis=0)] = 0.0
    weights[weights < 0] = np.inf
    return raw, weights


def load(
    source: Source,
    start: int,
    stop: int,
    coordinates: Coordinates | None = None,
    precise: bool = False,
) -> Loaded:
    shift, scale = coordinates or source.identity()
    with np.errstate(all="ignore"):
        values, weights = _read_raw(source, start, stop)
        rounding = None
        program = source.layout.program(source.targets)
        if program is not None:
            terms = run_program(program, values)
            values = terms.high
            rounding = terms.low * scale[:-1, None]
        if (scale != 1).any():
            values *= scale[:-1, None]
            weights *= scale[-1]
        if precise:
            exact = DoubleDouble.of(values) - shift[:-1, None]
            exact = exact if rounding is None else exact + rounding
            values = exact.high
            rounding = exact.low
        else:
            values -= shift[:-1, None]
            values = values if rounding is None else values + rounding
            rounding = None
    if source.screened:
        for array in (values,) if rounding is None else (values, rounding):
            array[:, weights == 0] = 0.0
    return Loaded(values, weights, rounding)


def all_features(source: Source) -> Array:
    """A new array of shape (rows, features), whatever they hold."""
    features = np.empty((source.rows, source.features))
    for start, stop in source.chunks(2**16):
        features[start:stop] = load(source, start, stop).values.T
    return features


def kept_rows(source: Source) -> Array:
    """Mark the rows that count."""
    weights = source.weight_values()
    kept = weights != 0
    if not source.drop:
        return kept
    kept &= ~np.isnan(weights)
    for part in source.inputs + source.outputs:
        if isinstance(part, np.ndarray) and part.dtype.kind != "f":
            continue
        size = max(1, 2**18 // part.shape[1])
        for start in range(0, source.rows, size):
            absent = np.isnan(part[start : start + size])
            if absent.any():  # far quicker than looking along each short row
                kept[start + np.flatnonzero(absent) // part.shape[1]] = False
    return kept


def observations(source: Source) -> int:
    """What the kept rows of a source with counts stand for."""
    return int(source.weight_values().sum(where=kept_rows(source)))


def repeated_rows(source: Source) -> Array | None:
    """Mark the rows that stand for several observations, if the source has counts."""
    return source.weight_values() > 1 if source.has_counts else None

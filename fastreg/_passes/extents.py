"""Each column's mean, spread and range, and the scales that keep its squares within float64."""

from typing import NamedTuple

import numpy as np

from .._moments.promise import RANK_CUT
from .._source.faults import heavy_weights, no_rows, raise_on_non_finite
from .._source.source import Source
from .._types import Array
from .engine import engine_of
from .in_numpy import first_mean

_SAFE = 1e40  # values and weights within this factor of 1 need no scaling


class Extents(NamedTuple):
    """Statistics of the features and then the targets, each multiplied by its ``scale``."""

    kept: int
    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array
    scale: Array  # with a last entry for the weights

    @property
    def deviation(self) -> Array:
        """The standard deviation, and 0 for a column that is constant but for rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > RANK_CUT * np.abs(self.mean), deviation, 0.0)


def _measure(source: Source, scale: Array) -> Extents:
    engine = engine_of(source, 2, calls=2)
    centre = first_mean(source, source.identity()._replace(scale=scale))
    with np.errstate(all="ignore"):
        for _ in range(2):
            sums = engine.measure_about(source, scale, centre)
            offset = sums.total / sums.weight
            variance = sums.squares / sums.weight - offset**2
            centre = centre + offset
            if not (offset**2 > 100 * variance).any():  # else the first rows were far from the rest
                break
    return Extents(sums.kept, sums.weight, centre, variance.clip(0), sums.low, sums.high, scale)


def measure(source: Source, droppable: bool = True) -> Extents:
    """Measure the columns, scaling by powers of two any that are too large or small."""
    extents = _measure(source, source.identity().scale)
    if not extents.kept:
        raise no_rows(source)
    if not (np.isfinite(extents.weight) and np.isfinite(extents.variance).all()):
        raise_on_non_finite(source, droppable)
    if not np.isfinite(extents.weight):
        raise heavy_weights()
    sizes = np.append(np.maximum(-extents.low, extents.high), extents.weight)
    extreme = (sizes > _SAFE) | ((sizes < 1 / _SAFE) & (sizes > 0))
    if not extreme.any():
        return extents
    exponents = np.frexp(sizes)[1].clip(-1000, 1000) // 2 * 2
    return _measure(source, np.where(extreme, np.ldexp(1.0, -exponents), 1.0))

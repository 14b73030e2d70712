"""What a default grid needs to know of the data, from its moments or from its rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import RANK_CUT
from .._moments.sums import Plane
from .._passes.extents import Extents
from .._passes.sweep import sweep
from .._problem.options import Options
from .._source.source import Coordinates, Source
from .._types import Array


class Profile(NamedTuple):
    """All in the user's units."""

    source: Source
    weight: float
    sizes: Array  # each feature's root mean square about the centre, and 0 for a constant
    units: Array  # what the penalties multiply each slope by
    # From slopes (k, n) to the mean of each feature times y less the prediction, also (k, n).
    downhill: Callable[[Array], Array]


def _sizes_and_units(mean: Array, deviation: Array, options: Options) -> tuple[Array, Array]:
    sizes = deviation if options.intercept else np.hypot(deviation, mean)
    if not options.standardize:
        return sizes, np.ones(len(sizes))
    # A constant has no deviation to penalise, but where its slope must be 0, 1 does it.
    return sizes, np.where(deviation > 0, deviation, sizes == 0)


def profile_of_moments(source: Source, moments: Moments, options: Options) -> Profile:
    n = moments.features
    scale = moments.coordinates.scale
    feature_scale = scale[:n]
    target_scale = scale[n:-1, None]
    mean = moments.means[:n]
    deviation = np.sqrt(moments.variances[:n])
    rounding = RANK_CUT * np.abs(mean) + np.sqrt(moments.noise[:n] / moments.weight)
    deviation[deviation <= rounding] = 0.0

    def downhill(slopes: Array) -> Array:
        products = moments.centred(options.intercept)[:, :n] / moments.weight
        scaled = slopes * target_scale / feature_scale
        left: Array = products[n:] - scaled @ products[:n]
        return left / feature_scale / target_scale

    sizes, units = _sizes_and_units(mean / feature_scale, deviation / feature_scale, options)
    return Profile(source, moments.weight / scale[-1], sizes, units, downhill)


def profile_of_rows(source: Source, extents: Extents, options: Options) -> Profile:
    n = source.features
    scale = extents.scale
    feature_scale = scale[:n]
    target_scale = scale[n:-1, None]
    coordinates = Coordinates(np.append(extents.mean * options.intercept, 0.0), scale)

    def downhill(slopes: Array) -> Array:
        plane = Plane(slopes * target_scale / feature_scale, np.zeros(len(slopes)))
        gradient = sweep(source, coordinates, plane).gradient
        return -gradient / extents.weight / feature_scale / target_scale

    mean = extents.mean[:n] / feature_scale
    sizes, units = _sizes_and_units(mean, extents.deviation[:n] / feature_scale, options)
    return Profile(source, extents.weight / scale[-1], sizes, units, downhill)

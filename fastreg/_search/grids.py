"""The candidates of a search, and those that it tries when it is given none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import RANK_CUT
from .._moments.sums import Plane
from .._passes.extents import Extents
from .._passes.sweep import sweep
from .._problem.options import NO_CONSTRAINTS, Bounds, Options
from .._solvers.choice import solve_directly
from .._source.source import Coordinates, Source
from .._types import Array
from .result import Penalty

_L1_STEPS = 100
_L1_RANGE = 1e-3
_PAST_ROUNDING = 1 + 1e-12  # so that the first candidate leaves true zeros

_L2_STEPS_A_DECADE = 6
_MOST_L2_STEPS = 200
_WEAKEST_L2 = 1e-4  # of an average row's square in the smallest feature
_STRONGEST_L2 = 1e3  # of all the features' sums of squares, which leaves 0.1% of each slope


@dataclass(frozen=True)
class Grid:
    options: Options  # all but the penalties
    penalty: Penalty
    values: Array
    l1_ratio: float = 1.0

    def candidates(self, weight: float) -> list[Options]:
        """For rows of so much weight, which an elastic net's ``l2`` grows with."""
        if self.l1_ratio == 1:
            return self._with_one_penalty
        ridge = float(weight) * (1 - self.l1_ratio) / self.l1_ratio
        return [each._replace(l2=ridge * each.constraints.l1) for each in self._with_one_penalty]

    @cached_property
    def _with_one_penalty(self) -> list[Options]:
        options = self.options
        if self.penalty == "l2":
            return [options._replace(l2=l2) for l2 in self.values.tolist()]
        lassos = (options.constraints._replace(l1=l1) for l1 in self.values.tolist())
        return [options.with_constraints(constraints) for constraints in lassos]


class Progress:
    """Counts the fits of a search on a tqdm bar, if that is ``shown``."""

    def __init__(self, shown: bool = False, fits: int = 0) -> None:
        self._bar = None
        if shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=fits, unit="fit")

    def expect(self, fits: int) -> None:
        if self._bar is not None:
            self._bar.total += fits

    def advance(self, fits: int) -> None:
        if self._bar is not None:
            self._bar.update(fits)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class DataScales(NamedTuple):
    """What a default grid needs to know of the data, in the user's units."""

    source: Source
    weight: float
    sizes: Array  # each feature's root mean square about the centre, and 0 for a constant
    units: Array  # what the penalties multiply each slope by
    # From slopes (k, n) to the gradient of half the mean squared error, also (k, n).
    gradient: Callable[[Array], Array]


def _sizes_and_units(mean: Array, deviation: Array, options: Options) -> tuple[Array, Array]:
    sizes = deviation if options.intercept else np.hypot(deviation, mean)
    if not options.standardize:
        return sizes, np.ones(len(sizes))
    # A constant has no deviation to penalise, but where its slope must be 0, 1 does it.
    return sizes, np.where(deviation > 0, deviation, sizes == 0)


def scales_of_moments(source: Source, moments: Moments, options: Options) -> DataScales:
    n = moments.features
    scale = moments.coordinates.scale
    feature_scale = scale[:n]
    target_scale = scale[n:-1, None]
    mean = moments.means[:n]
    deviation = np.sqrt(moments.variances[:n])
    rounding = RANK_CUT * np.abs(mean) + np.sqrt(moments.noise[:n] / moments.weight)
    deviation[deviation <= rounding] = 0.0

    def gradient(slopes: Array) -> Array:
        products = moments.centred(options.intercept)[:, :n] / moments.weight
        scaled = slopes * target_scale / feature_scale
        scaled_gradient: Array = scaled @ products[:n] - products[n:]
        return scaled_gradient / feature_scale / target_scale

    sizes, units = _sizes_and_units(mean / feature_scale, deviation / feature_scale, options)
    return DataScales(source, moments.weight / scale[-1], sizes, units, gradient)


def scales_of_rows(source: Source, extents: Extents, options: Options) -> DataScales:
    n = source.features
    scale = extents.scale
    feature_scale = scale[:n]
    target_scale = scale[n:-1, None]
    coordinates = Coordinates(np.append(extents.mean * options.intercept, 0.0), scale)

    def gradient(slopes: Array) -> Array:
        plane = Plane(slopes * target_scale / feature_scale, np.zeros(len(slopes)))
        sums = sweep(source, coordinates, plane)
        return sums.gradient / extents.weight / feature_scale / target_scale

    mean = extents.mean[:n] / feature_scale
    sizes, units = _sizes_and_units(mean, extents.deviation[:n] / feature_scale, options)
    return DataScales(source, extents.weight / scale[-1], sizes, units, gradient)


def _check_range(name: str, least: float, most: float) -> None:
    if not (least > 0 and most < math.inf):
        raise ValueError(
            f"The default {name} for numbers of this size are beyond float64. Divide X and y by "
            f"their sizes, or pass {name}."
        )


def default_l2s(scales: DataScales) -> Array:
    """A slope is halved by an l2 equal to its feature's sum of squares."""
    shrunk = (scales.sizes > 0) & (scales.units > 0)
    with np.errstate(all="ignore"):
        sizes = scales.sizes[shrunk] / scales.units[shrunk] if shrunk.any() else np.ones(1)
        squares = scales.weight * sizes * sizes
        least = _WEAKEST_L2 * squares.min() / scales.source.rows
        most = _STRONGEST_L2 * squares.sum()
    _check_range("l2s", least, most)
    steps = math.ceil(_L2_STEPS_A_DECADE * (math.log10(most) - math.log10(least)))
    return np.geomspace(least, most, min(steps, _MOST_L2_STEPS))


def _limiting_slopes(scales: DataScales, options: Options, inactive: Array) -> Array:
    """The slopes, of shape (k, n), as l1 grows without limit.

    They are ``inactive``, but for those that l1 does not touch, and for the sum's shortfall.
    """
    source = scales.source
    n = source.features
    low, high = options.constraints.bounds_for(n)
    free = scales.units == 0
    total = options.constraints.sum_to
    shortfall = 0.0 if total is None else math.fsum([total, *-inactive])
    if not shortfall and not free.any():
        return np.tile(inactive, (source.targets, 1))
    bounds = Bounds(
        np.where(free | (shortfall < 0), low, inactive),
        np.where(free | (shortfall > 0), high, inactive),
    )
    bounded = options.with_constraints(options.constraints._replace(bounds=bounds))
    return solve_directly(source, bounded).theta[-n:].T


def _greatest_pair_ratio(rising: Array, falling: Array, units: Array) -> float:
    """The greatest ``(rising[i] + falling[j]) / (units[i] + units[j])``, or 0.

    Each round takes the pair that gains most at the ratio so far, which raises the ratio.
    """
    ratio = 0.0
    while True:
        i = (rising - ratio * units).argmax()
        j = (falling - ratio * units).argmax()
        better = (rising[i] + falling[j]) / (units[i] + units[j])
        if not ratio < better < math.inf:
            return ratio
        ratio = float(better)


def _l1_max(scales: DataScales, options: Options, l1_ratio: float) -> float:
    """The least l1 at which no slope gains by moving further from 0."""
    low, high = options.constraints.bounds_for(scales.source.features)
    inactive = np.clip(0.0, low, high)  # 0, or the bound nearest to it
    slopes = _limiting_slopes(scales, options, inactive)
    gradient = np.where(scales.sizes > 0, scales.gradient(slopes), 0.0)
    rising = np.where((slopes >= 0) & (slopes < high), -gradient, -np.inf)
    falling = np.where((slopes <= 0) & (slopes > low), gradient, -np.inf)
    units = scales.units
    if options.constraints.sum_to is not None:  # one slope rises only as another falls
        return max(
            _greatest_pair_ratio(*sides, units) for sides in zip(rising, falling, strict=True)
        )
    # A slope that a bound keeps from 0 feels an elastic net's ridge too.
    l1_weights = units * (1 + np.abs(inactive) * units * (1 - l1_ratio) / l1_ratio)
    needed = np.maximum(rising, falling) / l1_weights
    return float(needed[:, units > 0].max(initial=0.0))


def default_l1s(chunks: Sequence[DataScales], options: Options, l1_ratio: float) -> Array:
    """From the least l1 that zeroes every slope, as far as the constraints allow, downwards.

    There are scales for each chunk of the targets.
    """
    with np.errstate(all="ignore"):
        most = max(_l1_max(scales, options, l1_ratio) for scales in chunks)
        if not most:  # the constraints leave l1 nothing to do, but an elastic net's ridge may have
            unconstrained = options.with_constraints(NO_CONSTRAINTS)
            most = max(_l1_max(each, unconstrained, l1_ratio) for each in chunks)
    most = (most or 1.0) * _PAST_ROUNDING
    _check_range("l1s", most * _L1_RANGE, most)
    return np.geomspace(most, most * _L1_RANGE, _L1_STEPS)

"""The candidates that a search tries when it is given none."""

import math
from collections.abc import Sequence

import numpy as np

from .._problem.constraints import Bounds
from .._problem.options import Options
from .._solvers.direct.solve import solve_directly
from .._source.source import Source
from .._types import Array
from .profile import Profile

_L1_STEPS = 100
_L1_RANGE = 1e-3
_PAST_ROUNDING = 1 + 1e-12  # so that the first candidate leaves true zeros

_L2_STEPS_A_DECADE = 6
_MOST_L2_STEPS = 200
_WEAKEST_L2 = 1e-4  # of an average row's square in the smallest feature
_STRONGEST_L2 = 1e3  # of all the features' sums of squares, which leaves 0.1% of each slope


def _check_range(name: str, least: float, most: float) -> None:
    if not (least > 0 and most < math.inf):
        raise ValueError(
            f"The default {name} for numbers of this size are beyond float64. Divide X and y by "
            f"their sizes, or pass {name}."
        )


def default_l2s(source: Source, profile: Profile) -> Array:
    """A slope is halved by an l2 equal to its feature's sum of squares."""
    shrunk = (profile.sizes > 0) & (profile.units > 0)
    with np.errstate(all="ignore"):
        sizes = profile.sizes[shrunk] / profile.units[shrunk] if shrunk.any() else np.ones(1)
        squares = profile.weight * sizes * sizes
        least = _WEAKEST_L2 * squares.min() / source.rows
        most = _STRONGEST_L2 * squares.sum()
    _check_range("l2s", least, most)
    steps = math.ceil(_L2_STEPS_A_DECADE * (math.log10(most) - math.log10(least)))
    return np.geomspace(least, most, min(steps, _MOST_L2_STEPS))


def _strongest_slopes(profile: Profile, options: Options, rest: Array) -> Array:
    """The slopes, of shape (k, n), under an overwhelming l1.

    They are at ``rest``, but for those that it does not touch, and for what the sum lacks.
    """
    source = profile.source
    n = source.features
    low, high = options.limits(n)
    free = profile.units == 0
    lacking = 0.0 if options.sum_to is None else math.fsum([options.sum_to, *-rest])
    if not lacking and not free.any():
        return np.tile(rest, (source.targets, 1))
    bounds = Bounds(
        np.where(free | (lacking < 0), low, rest), np.where(free | (lacking > 0), high, rest)
    )
    return solve_directly(source, options._replace(bounds=bounds)).details.theta[-n:].T


def _steepest_trade(rising: Array, falling: Array, units: Array) -> float:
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


def _least_overwhelming_l1(profile: Profile, options: Options, l1_ratio: float) -> float:
    """The least l1 at which no slope gains by moving further from 0."""
    low, high = options.limits(profile.source.features)
    rest = np.clip(0.0, low, high)
    slopes = _strongest_slopes(profile, options, rest)
    downhill = np.where(profile.sizes > 0, profile.downhill(slopes), 0.0)
    rising = np.where((slopes >= 0) & (slopes < high), downhill, -np.inf)
    falling = np.where((slopes <= 0) & (slopes > low), -downhill, -np.inf)
    units = profile.units
    if options.sum_to is not None:  # one slope rises only as another falls
        return max(_steepest_trade(*sides, units) for sides in zip(rising, falling, strict=True))
    # A slope that a bound keeps from 0 feels an elastic net's ridge too.
    resistance = units * (1 + np.abs(rest) * units * (1 - l1_ratio) / l1_ratio)
    needed = np.maximum(rising, falling) / resistance
    return float(needed[:, units > 0].max(initial=0.0))


def default_l1s(profiles: Sequence[Profile], options: Options, l1_ratio: float) -> Array:
    """From the least l1 that zeroes every slope, as far as the limits allow, downwards."""
    with np.errstate(all="ignore"):
        most = max(_least_overwhelming_l1(profile, options, l1_ratio) for profile in profiles)
        if not most:  # the limits leave l1 nothing to do, but an elastic net's ridge may have
            unlimited = options._replace(bounds=None, sum_to=None)
            most = max(_least_overwhelming_l1(each, unlimited, l1_ratio) for each in profiles)
    most = (most or 1.0) * _PAST_ROUNDING
    _check_range("l1s", most * _L1_RANGE, most)
    return np.geomspace(most, most * _L1_RANGE, _L1_STEPS)

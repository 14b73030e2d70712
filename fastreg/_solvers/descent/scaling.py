"""The columns' sizes, and the scaled coordinates of the textbook, which only shape the steps."""

from typing import NamedTuple

import numpy as np

from ..._moments.promise import RANK_CUT
from ..._problem.options import Options
from ..._types import Array
from .summary import Summary


class Sizes(NamedTuple):
    """Of each feature and then each target. One that has no size gets 1 in the user's units."""

    varies: Array  # by more than rounding
    deviation: Array
    spread: Array  # the mean square about the mean or, without an intercept, about zero
    standard: Array  # its root


def sizes_of(summary: Summary, features: int, intercept: bool) -> Sizes:
    one = summary.scale[:-1]
    squared_mean = summary.mean * summary.mean
    varies = summary.variance > RANK_CUT**2 * squared_mean
    deviation = np.where(varies, np.sqrt(summary.variance), one)
    if intercept:
        spread = summary.variance * varies
        standard = deviation.copy()
    else:
        spread = summary.variance + squared_mean
        standard = np.where(spread > 0, np.sqrt(spread), one)
    if 0 in spread[features:].tolist():  # a constant target is judged by its value
        constant = features + np.flatnonzero(spread[features:] == 0)
        standard[constant] = np.maximum(np.abs(summary.mean[constant]), 1e-300)
    return Sizes(varies, deviation, spread, standard)


def penalties_of(summary: Summary, sizes: Sizes, features: int, options: Options) -> Array:
    """Each feature's ``l2``, after any standardising."""
    l2 = options.scaled_penalties(summary.scale, features)
    if options.standardize:
        # A constant that stands in for the intercept goes free. Any other must get the slope 0.
        l2 *= sizes.deviation**2 * (sizes.varies | (sizes.spread == 0))
    return l2[:features]


def for_parameters(level: float, slopes: Array) -> Array:
    """An array with an entry for the level, and then one for each slope."""
    joined = np.empty(len(slopes) + 1)
    joined[0] = level
    joined[1:] = slopes
    return joined


class Scaling(NamedTuple):
    """A shifted feature ``x`` is scaled to ``(x + offset) / unit``. The ones come first."""

    offset: Array
    unit: Array

    def to_scaled(self, gradient: Array) -> Array:
        """Gradients, of shape (k, p), with respect to the scaled features' parameters."""
        return (gradient + gradient[:, :1] * self.offset) / self.unit

    def from_scaled(self, step: Array) -> Array:
        """Steps of the scaled features' parameters, as steps of the shifted features'."""
        change = step / self.unit
        change[:, 0] += np.einsum("kj,j", change, self.offset)
        return change

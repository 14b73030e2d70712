"""Pose a Newton step as least squares, and read the answer. Nothing here sees a row.

A point is the hypothesis at a fixed centre, less any offset, and then the slopes.
"""

from typing import NamedTuple

import numpy as np

from ..._moments.parts import PointEstimates
from ..._moments.promise import RANK_CUT
from ..._problem.options import Options
from ..._types import Array


class Steps(NamedTuple):
    options: Options  # whose penalties are in the user's units
    centre: Array  # near the features' means, or zeros without an intercept
    weight: float  # the sum of the user's weights

    def standardised(self, mean: Array, deviation: Array) -> "Steps":
        """Penalise by the user's rows' deviations, since those of the working rows would drift."""
        options = self.options
        n = len(self.centre)
        varies = deviation > RANK_CUT * np.abs(mean)
        units = np.where(varies, deviation, options.intercept | (mean == 0))
        constraints = options.constraints._replace(l1=options.constraints.l1_for(n) * units)
        l2 = options.penalties(n) * units * units
        options = options._replace(l2=l2, standardize=False, constraints=constraints)
        return self._replace(options=options)

    def for_weight(self, working_weight: float) -> Options:
        """A solver multiplies ``l1`` by the weight of the rows that it is given."""
        constraints = self.options.constraints
        if not constraints:
            return self.options
        l1 = constraints.l1 * (self.weight / working_weight)
        return self.options.with_constraints(constraints._replace(l1=l1))

    def resting(self, level: float) -> Array:
        """The point with every slope at 0, or at the bound nearest to it."""
        bounds = self.options.constraints.bounds_for(len(self.centre))
        return np.append(level, np.clip(0.0, *bounds))

    def paid(self, point: Array) -> float:
        """The penalties, in the deviance's units. Infinite outside the bounds."""
        slopes = point[1:]
        n = len(slopes)
        constraints = self.options.constraints
        paid = (self.options.penalties(n) * slopes * slopes).sum() if self.options.ridge else 0.0
        if not constraints:
            return float(paid)
        low, high = constraints.bounds_for(n)
        rounding = 1e-12 * np.abs(slopes)  # of a point between two others
        if ((slopes + rounding < low) | (slopes - rounding > high)).any():
            return np.inf
        return float(paid + 2 * self.weight * (constraints.l1_for(n) * np.abs(slopes)).sum())

    def point_of(self, estimates: PointEstimates) -> Array:
        slopes = estimates.slopes[:, 0]
        level = estimates.level[0] + ((self.centre - estimates.centre) * slopes).sum()
        return np.append(level if self.options.intercept else 0.0, slopes)

    def theta_of(self, point: Array) -> Array:
        """Of shape (p, 1)."""
        intercept = point[0] - (self.centre * point[1:]).sum()
        return np.append([intercept] * self.options.intercept, point[1:])[:, None]

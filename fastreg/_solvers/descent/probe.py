"""Bound the Hessian's least eigenvalue from below, by descending from a random start.

Conjugate gradients on ``x' H x`` leave ``p(H) x``, for a polynomial with p(0) = 1 and positive
roots. It is over 1/2 up to ``1 / (2 |p'(0)|)``, so the start keeps half of its part along any
eigenvector with a smaller eigenvalue. If next to nothing is left, there is no such eigenvector,
unless the start happened to have next to no part along it. Unlike a Lanczos estimate, this also
speaks of the eigenvalues that the iteration never met.
"""

from typing import NamedTuple

import numpy as np

from ..._moments.promise import RANK_CUT
from ..._types import Array
from .conjugate import is_hopeless
from .objective import Objective, dot
from .scaling import Scaling, for_parameters
from .schedule import Schedule

_GONE = 1e-6  # the length that counts as nothing, and about the chance of missing an eigenvalue
_USELESS = 1e7  # a |p'(0)| at which no float64 gradient is small enough to keep the promise
_REDUCTIONS = (1e-12, 1e-6)  # of the gradient: first, and again once it is recomputed
_LEAST_SHARE = 1e-9  # of a null vector's largest entry, for a feature to be part of it
_SEED = 0x9E3779B9  # any that users' own random data is unlikely to share


class Probed(NamedTuple):
    least: float  # a bound on the scaled eigenvalues outside the null space, or 0 for none
    tied: Array  # marks the features that the null space involves


class _Probe:
    """``point`` is in the scaled coordinates."""

    def __init__(self, objective: Objective, scaling: Scaling, schedule: Schedule) -> None:
        self.objective = objective
        self.scaling = scaling
        self.schedule = schedule
        start = np.random.default_rng(_SEED).standard_normal(objective.source.features)
        self.point = for_parameters(0.0, start) * np.isfinite(scaling.unit)
        self.derivative = 0.0  # |p'(0)|
        self.epochs = 0

    @property
    def is_gone(self) -> bool:
        return bool(dot(self.point, self.point) < _GONE**2)

    def along(self, direction: Array) -> tuple[Array, float]:
        """``H d`` and ``d' H d``."""
        change, half = self.objective.along(self.scaling.from_scaled(direction[None]))
        return self.scaling.to_scaled(change)[0], 2 * float(half[0])

    def descend(self, reduction: float) -> bool:
        """Until the point is gone or the gradient is so reduced. False if it gives up."""
        gradient, _ = self.along(self.point)
        direction = -gradient
        steepness = first = float(dot(gradient, gradient))
        at_zero = 1.0  # the direction's polynomial at the eigenvalue 0
        done = 0
        while steepness > reduction**2 * first and not self.is_gone:
            change, curvature = self.along(direction)
            if not curvature > 0:
                return False
            length = steepness / curvature
            self.point += length * direction
            self.derivative += length * at_zero
            gradient += length * change
            previous, steepness = steepness, float(dot(gradient, gradient))
            direction = direction * (steepness / previous) - gradient
            at_zero = at_zero * (steepness / previous) + 1
            self.epochs += 1
            done += 1
            if self.epochs >= self.schedule.epochs or not self.derivative < _USELESS:
                return False
            goal = reduction**2 * first
            if self.schedule.hurried and is_hopeless(
                first, steepness, goal, done, self.schedule.epochs
            ):
                return False
        return True

    def is_null(self) -> bool:
        """Whether the point is a redundancy, by the direct solver's rule."""
        summary = self.objective.summary
        slopes = self.scaling.from_scaled(self.point[None])[0, 1:]
        squares = (summary.variance + summary.mean**2)[: len(slopes)]
        return bool(self.along(self.point)[1] <= RANK_CUT**2 * dot(slopes**2, squares))


def probe(objective: Objective, scaling: Scaling, schedule: Schedule) -> Probed:
    """Features of an infinite ``unit`` take no part."""
    walk = _Probe(objective, scaling, schedule)
    none = np.zeros(objective.source.features, bool)
    for reduction in _REDUCTIONS:
        if not walk.descend(reduction):
            return Probed(0.0, none)
        if walk.is_gone:
            return Probed(1 / max(2 * walk.derivative, 1.0), none)
    sizes = np.abs(walk.point[1:])
    tied = sizes > _LEAST_SHARE * sizes.max()
    if not walk.is_null() or objective.l2[1:][tied].any():
        return Probed(0.0, none)
    return Probed(1 / (2 * walk.derivative), tied)

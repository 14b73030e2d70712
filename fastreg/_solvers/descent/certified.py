"""Conjugate gradients that go on until a bound on the slopes' error keeps the accuracy promise.

The error is ``inverse(H) g``, for the Hessian H and the gradient g, so a bound needs a diagonal
matrix ``D <= H``. Then ``|s e|**2 <= max(s**2 / D) * sum(g**2 / D)``. The ridge penalties are one
such matrix, and a `probe` finds another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._moments.promise import PROMISE
from ..._problem.options import Options
from ..._source.source import Source
from ..._types import Array
from .conjugate import conjugate_gradients
from .descended import Descended
from .iterative import result_of
from .objective import Objective, dot
from .probe import probe
from .scaling import Scaling, for_parameters
from .schedule import Ending, Schedule
from .summary import summarise_rows

_EPS = 2.0**-53
_WITHIN_REACH = 1e5  # the most that a bound may magnify the gradient, which rounding spoils


class Certified(NamedTuple):
    descended: Descended  # which is ``converged`` if it keeps the promise
    error: float  # a bound, as the promise measures it
    tied: Array  # the redundant features


class _Bound:
    """The error as the promise measures it, given the diagonal ``floor`` under the Hessian."""

    def __init__(self, objective: Objective, floor: Array) -> None:
        source = objective.source
        n = source.features
        self.spread = objective.sizes.spread[:n]
        self.target_size = objective.target_size
        varies = self.spread > 0
        self.magnification = (self.spread / floor).max(where=varies, initial=0.0)
        weights = np.where(varies, np.sqrt(self.magnification / floor), 0.0)
        self.weights = for_parameters(1.0, weights)
        # The rows' own rounding, which a small gradient cannot show. Only plain dense columns
        # are centred before they are rounded.
        centred = source.sparse is None and source.layout.terms is None
        squares = self.spread + objective.summary.mean[:n] ** 2 * (not centred)
        self.rounding = _EPS * float(np.sqrt(dot(weights**2, squares) / objective.summary.kept))

    def __call__(self, gradient: Array, theta: Array) -> Array:
        weighted = gradient * self.weights
        size = np.maximum(np.sqrt(dot(theta[:, 1:] ** 2, self.spread)), self.target_size)
        return np.sqrt(dot(weighted, weighted)) / size


class _Attempt(NamedTuple):
    bound: _Bound
    scaling: Scaling
    tied: Array  # marks the features in dependencies
    sound: bool = True  # or else the bound only says how far to go


def _evened(scaling: Scaling, tied: Array, scale: Array) -> Scaling:
    """Steps from 0 keep the scaled slopes smallest, so the ``tied`` get one of the user's units."""
    units = scaling.unit[1:]
    common = np.median((units / scale)[tied]) * scale
    return scaling._replace(unit=for_parameters(1.0, np.where(tied, common, units)))


def _attempts(objective: Objective, scaling: Scaling, schedule: Schedule) -> Iterator[_Attempt]:
    """The penalties' bound comes first, if it is within reach, since it costs nothing."""
    n = objective.source.features
    none = np.zeros(n, bool)
    penalties = objective.l2[1:] / objective.weight
    by_ridge = _Bound(objective, penalties)
    if by_ridge.magnification <= _WITHIN_REACH:
        yield _Attempt(by_ridge, scaling, none)
    least, tied = probe(objective, scaling, schedule)
    squared_units = scaling.unit[1:] ** 2
    if least:
        floor = np.maximum(least * squared_units, penalties) / 2  # under their mean
        if tied.any():
            scaling = _evened(scaling, tied, objective.coordinates.scale[:n])
        yield _Attempt(_Bound(objective, floor), scaling, tied)
    elif not schedule.hurried:
        if np.isfinite(by_ridge.magnification):
            yield _Attempt(by_ridge, scaling, none)
        else:
            yield _Attempt(_Bound(objective, squared_units / _WITHIN_REACH), scaling, none, False)


def _continued(earlier: Ending | None, later: Ending) -> Ending:
    if earlier is None:
        return later
    return later._replace(costs=np.concatenate([earlier.costs[:-1], later.costs]))


def iterate_to_promise(
    source: Source, options: Options, schedule: Schedule, resolve: bool
) -> Certified | None:
    """None if a ``hurried`` schedule falls short, or on redundancy without ``resolve``."""
    n = source.features
    objective = Objective(source, options, summarise_rows(source, options))
    scaling = objective.scaling("std", automatic_rate=True)
    constant = objective.sizes.spread[:n] == 0
    redundant = constant & (options.penalties(n) == 0)
    if redundant.any() and not resolve:
        return None
    # An infinite unit holds a constant's slope at 0.
    moving = scaling._replace(unit=np.where(np.append(False, constant), np.inf, scaling.unit))
    theta = np.zeros((source.targets, n + 1))
    ending = None
    error = np.inf
    with np.errstate(all="ignore"):  # a bound that is not finite is not met
        for bound, steps, tied, sound in _attempts(objective, moving, schedule):
            if tied.any() and not resolve:
                return None
            redundant |= tied
            goal = schedule._replace(tol=PROMISE / 2)
            later = conjugate_gradients(objective, steps, goal, measure=bound, theta=theta)
            ending = _continued(ending, later)
            theta = ending.theta
            error = ending.reached + bound.rounding if sound else np.inf
            if error <= PROMISE or ending.too_slow:
                break
    if ending is None or (schedule.hurried and not error <= PROMISE):
        return None
    ending = ending._replace(converged=bool(error <= PROMISE))
    descended = result_of(objective, scaling, schedule, ending)
    return Certified(descended, float(error), np.flatnonzero(redundant))

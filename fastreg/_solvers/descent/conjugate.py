"""Conjugate gradients, preconditioned by the scaling. An epoch is one sweep.

With the scaled gradient g and the Hessian H, each epoch takes

    d = -g + d * (g'g) / (the previous g'g),    theta += d * (g'g) / (d' H d).

`iterate_to_promise` goes on until a bound on the slopes' error keeps the accuracy promise.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._moments.promise import PROMISE, RANK_CUT
from ..._types import Array
from .descended import Advance, Descended, Ending, Schedule, result_of
from .objective import Evaluation, Objective, Scaling, dot, for_parameters
from .preconditioners import Whitening, in_row_space, whitening

_TRIAL = 12  # epochs before the pace is judged
_ROUNDING = 1e-15  # steps below this gradient follow noise, and can wander along redundancies
_GONE = 1e-6  # the length that counts as nothing, and about the chance of missing an eigenvalue
_USELESS = 1e7  # a |p'(0)| at which no float64 gradient is small enough to keep the promise
_REDUCTIONS = (1e-12, 1e-6)  # of the gradient: first, and again once it is recomputed
_LEAST_ENTRY = 1e-9  # of a null vector's largest entry, for a feature to be part of it
_SEED = 0x9E3779B9  # any that users' own random data is unlikely to share
_CANCELLED = 1e-12  # of the cost at zero, below which a difference from it is mostly rounding
_EPS = 2.0**-53
WITHIN_REACH = 1e5  # the most that a bound may magnify the gradient, which rounding spoils

Values: TypeAlias = Array | float
Measure: TypeAlias = Callable[[Array, Array], Array]  # from the gradient and theta, for each target


def _is_hopeless(first: Values, now: Values, goal: Values, done: int, epochs: int) -> Array:
    """Whether, at the pace so far, even twice the epochs would not reach the goal."""
    on_pace = first * (goal / (first + goal)) ** (done / epochs / 2)
    return np.logical_and(done >= _TRIAL, now > on_pace)


def _ratio(above: Array, below: Array, wanted: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=wanted & (below > 0))


class _Search:
    """The targets step together, and those that are not ``active`` stand still."""

    def __init__(
        self,
        objective: Objective,
        scaling: Scaling | Whitening,
        schedule: Schedule,
        advance: Advance,
        measure: Measure | None,
    ) -> None:
        self.objective = objective
        self.scaling = scaling
        self.schedule = schedule
        self.advance = advance
        self.measure = measure
        self.theta = objective.start(schedule.start)
        self.epochs_left = schedule.epochs

    def size_of(self, gradient: Array) -> Array:
        """What ``tol`` bounds."""
        if self.measure is not None:
            return self.measure(gradient, self.theta)
        standardised = gradient * self.objective.standardiser
        return np.sqrt(dot(standardised, standardised)) / self.objective.target_size

    def run_round(self, gradient: Array, active: Array) -> list[Array]:
        """Step until the recurrence's gradient is small. Return each epoch's fall in cost."""
        first_size = self.size_of(gradient)
        goal = np.maximum(self.schedule.tol, _ROUNDING * np.maximum(first_size, 1))
        direction = np.zeros_like(self.theta)
        previous_steepness = np.zeros(len(self.theta))
        gains = []
        while self.epochs_left and active.any():
            scaled = self.scaling.to_scaled(gradient)
            steepness = dot(scaled, scaled)
            direction *= _ratio(steepness, previous_steepness, active)[:, None]
            direction -= self.scaling.from_scaled(scaled)
            previous_steepness = steepness

            change, half_curvature = self.objective.along(direction)
            length = _ratio(steepness, 2 * half_curvature, active)
            self.theta += length[:, None] * direction
            gradient = gradient + length[:, None] * change
            gains.append(length * steepness / 2)

            size = self.size_of(gradient)
            active = active & (size > goal) & (length > 0)
            self.epochs_left -= 1
            self.advance(1)
            if self.schedule.may_give_up:
                hopeless = _is_hopeless(first_size, size, goal, len(gains), self.schedule.epochs)
                if hopeless[active].any():
                    self.epochs_left = 0
        return gains


def conjugate_gradients(
    objective: Objective,
    scaling: Scaling | Whitening,
    schedule: Schedule,
    advance: Advance = lambda epochs: None,
    measure: Measure | None = None,
    theta: Array | None = None,
) -> Ending:
    """``measure`` replaces the gradient's norm as what ``tol`` bounds, and ``theta`` the start."""
    search = _Search(objective, scaling, schedule, advance, measure)
    if theta is not None:
        search.theta = theta.copy()
    gradient, cost = objective.evaluate(search.theta)
    costs = [cost]
    size = search.size_of(gradient)
    active = (size > schedule.tol) & (size < np.inf)
    # The recurrence drifts from the true gradient, so each round ends with a sweep of the rows.
    while search.epochs_left and active.any():
        gains = search.run_round(gradient, active)
        gradient, cost = objective.evaluate(search.theta)
        # Adding the gains back from the end never cancels, as subtracting them would.
        backwards = np.cumsum([cost, *reversed(gains[1:])], axis=0)
        costs.extend(backwards[::-1])
        size_before = size
        size = search.size_of(gradient)
        active = (size > schedule.tol) & (size < size_before / 2)
    if not schedule.tol:
        costs += [cost] * search.epochs_left
    reached = float(size.max())
    converged = reached <= schedule.tol
    too_slow = not search.epochs_left
    return Ending(search.theta, np.array(costs), converged, reached=reached, too_slow=too_slow)


class _Probed(NamedTuple):
    least: float  # a bound on the scaled eigenvalues outside the null space, or 0 for none
    tied: Array  # marks the features that the null space involves


class _Probe:
    """Bound the Hessian's least eigenvalue from below, by descending from a random start.

    Conjugate gradients on ``x' H x`` leave ``p(H) x``, for a polynomial with p(0) = 1 and positive
    roots. It is over 1/2 up to ``1 / (2 |p'(0)|)``, so the start keeps half of its part along any
    eigenvector with a smaller eigenvalue. If next to nothing is left, there is no such eigenvector,
    unless the start happened to have next to no part along it. Unlike a Lanczos estimate, this also
    speaks of the eigenvalues that the iteration never met.
    """

    def __init__(self, objective: Objective, scaling: Scaling, schedule: Schedule) -> None:
        self.objective = objective
        self.scaling = scaling
        self.schedule = schedule
        start = np.random.default_rng(_SEED).standard_normal(objective.source.features)
        self.point = for_parameters(0.0, start) * np.isfinite(scaling.unit)  # scaled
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
            if self.schedule.may_give_up and _is_hopeless(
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


def probe(objective: Objective, scaling: Scaling, schedule: Schedule) -> _Probed:
    """Features of an infinite ``unit`` take no part."""
    walk = _Probe(objective, scaling, schedule)
    none = np.zeros(objective.source.features, bool)
    for reduction in _REDUCTIONS:
        if not walk.descend(reduction):
            return _Probed(0.0, none)
        if walk.is_gone:
            return _Probed(1 / max(2 * walk.derivative, 1.0), none)
    sizes = np.abs(walk.point[1:])
    tied = sizes > _LEAST_ENTRY * sizes.max()
    if not walk.is_null() or objective.l2[1:][tied].any():
        return _Probed(0.0, none)
    return _Probed(1 / (2 * walk.derivative), tied)


class Bounded(NamedTuple):
    descended: Descended  # which is ``converged`` if it keeps the promise
    error: float  # a bound, as the promise measures it
    tied: Array  # the redundant features


class _Bound:
    """The error as the promise measures it, given the diagonal ``floor`` under the Hessian.

    The error is ``inverse(H) g``, for the Hessian H and the gradient g. With a diagonal ``D <= H``,
    ``|s e|**2 <= max(s**2 / D) * sum(g**2 / D)``. The ridge penalties are one such matrix, and a
    `_Probe` finds another.
    """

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
    scaling: Scaling | Whitening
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
    within_reach = by_ridge.magnification <= WITHIN_REACH
    if schedule.whitened:
        if within_reach and (whitened := whitening(objective, scaling)):
            yield _Attempt(by_ridge, whitened, none)
        return
    if within_reach:
        yield _Attempt(by_ridge, in_row_space(objective, scaling), none)
    least, tied = probe(objective, scaling, schedule)
    squared_units = scaling.unit[1:] ** 2
    if least:
        floor = np.maximum(least * squared_units, penalties) / 2  # under their mean
        if tied.any():
            scaling = _evened(scaling, tied, objective.coordinates.scale[:n])
        yield _Attempt(_Bound(objective, floor), scaling, tied)
    elif not schedule.may_give_up:
        if np.isfinite(by_ridge.magnification):
            yield _Attempt(by_ridge, scaling, none)
        else:
            yield _Attempt(_Bound(objective, squared_units / WITHIN_REACH), scaling, none, False)


def _continued(earlier: Ending | None, later: Ending) -> Ending:
    if earlier is None:
        return later
    return later._replace(costs=np.concatenate([earlier.costs[:-1], later.costs]))


def _holding_constants(objective: Objective, scaling: Scaling) -> Scaling:
    """An infinite unit holds a constant's slope at 0."""
    constant = objective.sizes.spread[: objective.source.features] == 0
    return scaling._replace(unit=np.where(np.append(False, constant), np.inf, scaling.unit))


def _start(objective: Objective, schedule: Schedule) -> Array:
    """Any level is at its best where it fits the means, which is 0 in these coordinates."""
    theta = objective.start(schedule.start)
    theta[:, 0] = 0.0
    return theta


def iterate_for_predictions(
    objective: Objective, schedule: Schedule, at_zero: Evaluation
) -> Descended:
    """Until the fitted values' error is under ``tol`` of the root of twice the cost.

    For the error e and the penalties' diagonal D, that error's square is under ``e' H e``, which
    is under ``sum(g**2 / D)``. This asks far less of the gradient than the promise does.
    ``at_zero`` is the objective at zero, which is the same for every penalty.
    """
    n = objective.source.features
    scaling = objective.scaling("std", automatic_rate=True)
    theta = _start(objective, schedule)
    with np.errstate(all="ignore"):  # a bound that is not finite is not met
        varies = objective.sizes.spread[:n] > 0
        inverses = for_parameters(1.0, np.where(varies, objective.weight / objective.l2[1:], 0.0))
        least = _CANCELLED * objective.target_size**2

        def bound(gradient: Array, theta: Array) -> Array:
            twice_cost = 2 * at_zero.cost + dot(theta, gradient + at_zero.gradient)
            return np.sqrt(dot(gradient * inverses, gradient) / np.maximum(twice_cost, least))

        steps = _holding_constants(objective, scaling)
        ending = conjugate_gradients(objective, steps, schedule, measure=bound, theta=theta)
    return result_of(objective, scaling, schedule, ending)


def iterate_to_promise(objective: Objective, schedule: Schedule, resolve: bool) -> Bounded | None:
    """None if a schedule that ``may_give_up`` falls short, or on redundancy without ``resolve``."""
    n = objective.source.features
    scaling = objective.scaling("std", automatic_rate=True)
    constant = objective.sizes.spread[:n] == 0
    redundant = constant & (objective.options.penalties(n) == 0)
    if redundant.any() and not resolve:
        return None
    moving = _holding_constants(objective, scaling)
    theta = _start(objective, schedule)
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
    if ending is None or (schedule.may_give_up and not error <= PROMISE):
        return None
    ending = ending._replace(converged=bool(error <= PROMISE))
    descended = result_of(objective, scaling, schedule, ending)
    return Bounded(descended, float(error), np.flatnonzero(redundant))

"""Conjugate gradients, preconditioned by the scaling. An epoch is one sweep.

With the scaled gradient g and the Hessian H, each epoch takes

    d = -g + d * (g'g) / (the previous g'g),    theta += d * (g'g) / (d' H d).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._types import Array
from .descended import Advance, Ending, Schedule
from .objective import Objective, Scaling, dot

_TRIAL = 12  # epochs before the pace is judged
_ROUNDING = 1e-15  # steps below this gradient follow noise, and can wander along redundancies

Sizes: TypeAlias = Array | float
Measure: TypeAlias = Callable[[Array, Array], Array]  # from the gradient and theta, for each target


def _is_hopeless(first: Sizes, now: Sizes, goal: Sizes, done: int, epochs: int) -> Array:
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
        scaling: Scaling,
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
    scaling: Scaling,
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

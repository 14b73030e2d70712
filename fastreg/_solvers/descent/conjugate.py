"""Conjugate gradients, preconditioned by the scaling. An epoch is one sweep.

With the scaled gradient g and the Hessian H, each epoch takes

    d = -g + d * (g'g) / (the previous g'g),    theta += d * (g'g) / (d' H d).
"""

import numpy as np

from ..._types import Array
from .objective import Objective, dot
from .scaling import Scaling
from .schedule import Advance, Ending, Schedule

_TRIAL = 12  # epochs before the pace is judged
_ROUNDING = 1e-15  # steps below this gradient follow noise, and can wander along redundancies


def _ratio(above: Array, below: Array, wanted: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=wanted & (below > 0))


class _Search:
    """The targets step together, and those that are not ``active`` stand still."""

    def __init__(
        self, objective: Objective, scaling: Scaling, schedule: Schedule, advance: Advance
    ) -> None:
        self.objective = objective
        self.scaling = scaling
        self.schedule = schedule
        self.advance = advance
        self.theta = objective.start(schedule.start)
        self.epochs_left = schedule.epochs

    def size_of(self, gradient: Array) -> Array:
        """What ``tol`` bounds."""
        standardised = gradient * self.objective.standardiser
        return np.sqrt(dot(standardised, standardised)) / self.objective.target_size

    def _is_hopeless(self, first: Array, now: Array, goal: Array, done: int) -> Array:
        """Whether, at the pace so far, even twice the epochs would not reach the goal."""
        share = done / self.schedule.epochs / 2
        return now > first * (goal / (first + goal)) ** share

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
            on_trial = self.schedule.hurried and len(gains) >= _TRIAL
            if on_trial and self._is_hopeless(first_size, size, goal, len(gains))[active].any():
                self.epochs_left = 0
        return gains


def conjugate_gradients(
    objective: Objective, scaling: Scaling, schedule: Schedule, advance: Advance
) -> Ending:
    search = _Search(objective, scaling, schedule, advance)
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
    return Ending(search.theta, np.array(costs), reached <= schedule.tol, reached=reached)

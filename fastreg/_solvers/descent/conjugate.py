"""Conjugate gradients, preconditioned by the scaling. An epoch is one sweep."""

from collections.abc import Callable

import numpy as np

from .._types import Array
from .objective import Objective

_TRIAL = 12  # epochs before the pace is judged
_ROUNDING = 1e-15  # steps below this gradient follow noise, and can wander along redundancies


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("kj,kj->k", a, b)


def _ratio(above: Array, below: Array, wanted: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=wanted & (below > 0))


def conjugate_gradients(
    objective: Objective,
    coef: Array,
    epochs: int,
    tol: float,
    advance: Callable[[int], object],
    hurried: bool,
) -> tuple[Array, float]:
    """Update ``coef`` in place. Return the costs, and the least ``tol`` that the result meets.

    If ``hurried``, give up once the pace so far shows that the epochs will be far too few.
    """

    def size_of(gradient: Array) -> Array:
        standard = gradient * objective.norm
        return np.sqrt(_dot(standard, standard)) / objective.standard[objective.n :]

    gradient, cost = objective.gradient(coef)
    history, size, before = [cost], size_of(gradient), np.full(len(coef), np.inf)
    # The recurrence drifts from the true gradient, so each round ends with a sweep of the rows.
    while len(history) <= epochs and (active := (size > tol) & (size < before / 2)).any():
        goal, before = np.maximum(tol, _ROUNDING * np.maximum(size, 1)), size
        direction, previous = np.zeros_like(coef), np.zeros(len(coef))
        gains: list[Array] = []
        while len(history) + len(gains) <= epochs and active.any():
            scaled = objective.to_scaled(gradient)
            slope = _dot(scaled, scaled)
            direction *= _ratio(slope, previous, active)[:, None]
            direction -= objective.from_scaled(scaled)
            change, half_curvature = objective.gradient(direction)
            step, previous = _ratio(slope, 2 * half_curvature, active), slope
            coef += step[:, None] * direction
            gradient += step[:, None] * change
            gains.append(step * slope / 2)
            now, done = size_of(gradient), len(gains)
            active &= (now > goal) & (step > 0)
            advance(1)
            if (
                hurried
                and done >= _TRIAL
                and (now > size * (goal / (size + goal)) ** (done / epochs / 2))[active].any()
            ):
                epochs = done
        gradient, cost = objective.gradient(coef)
        size = size_of(gradient)
        # Adding the gains back from the end never cancels, as subtracting them would.
        history += list(np.cumsum([cost, *gains[:0:-1]], axis=0)[::-1])
    if not tol:
        history += history[-1:] * (epochs + 1 - len(history))
    return np.array(history), float(size.max())

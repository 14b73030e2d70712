"""Preconditioned conjugate gradients, for several right-hand sides at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._types import Array

Operator: TypeAlias = Callable[[Array], Array]
GiveUp: TypeAlias = Callable[[int, float], bool]  # from the steps taken, and those still to go

MOST_STEPS = 3000
_NEAR = 1e4  # within this factor of its goal, a column that stops improving has met rounding
_RECENT = 3  # steps over which the rate of progress is judged, at the least


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("lj,lj->j", left, right)


def _steps_to_go(excesses: list[float]) -> float:
    """At the recent rate. An excess is the logarithm of the worst residual over its goal."""
    recent = max(_RECENT, len(excesses) // 3)
    gain = excesses[-1 - recent] - excesses[-1]
    return excesses[-1] * recent / gain if gain > 0 else np.inf


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    x: Array,
    residual: Array,
    goals: Array,
    give_up: GiveUp | None,
) -> tuple[Array, bool]:
    """Improve ``x`` and its ``residual`` in place, until ``r' M r`` is under each column's goal.

    It returns the last ``r' M r``, and whether every column is done.
    """
    direction = precondition(residual)
    sizes = _dots(residual, direction)
    active = sizes > goals
    excesses: list[float] = []
    for taken in range(MOST_STEPS):
        if not active.any():
            break
        excesses.append(np.log(sizes[active] / goals[active]).max())
        if give_up and taken > _RECENT and give_up(taken, _steps_to_go(excesses)):
            break
        product = multiply(direction)
        curvatures = _dots(direction, product)
        active &= curvatures > 0
        steps = np.divide(sizes, curvatures, out=np.zeros_like(sizes), where=active)
        product *= steps
        residual -= product
        preconditioned = precondition(residual)
        new_sizes = _dots(residual, preconditioned)

        # The equations are singular, so steps that chase their rounding would soon diverge.
        stalled = active & (new_sizes >= sizes) & (sizes < _NEAR * goals)
        if stalled.any():
            residual += product * stalled
            active &= ~stalled
        x += np.multiply(direction, steps * active, out=product)
        direction *= np.divide(new_sizes, sizes, out=np.zeros_like(sizes), where=active)
        direction += preconditioned
        sizes = np.where(active, new_sizes, sizes)
        active &= sizes > goals
    return sizes, not active.any()

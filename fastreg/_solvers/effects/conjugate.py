"""Preconditioned conjugate gradients, for several right-hand sides at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..._types import Array

Operator: TypeAlias = Callable[[Array], Array]

MOST_STEPS = 3000
_NEAR = 1e4  # within this factor of its goal, a column that stops improving has met rounding
_RECENT = 3  # steps over which the rate of progress is judged


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("lj,lj->j", left, right)


def _is_hopeless(excesses: list[float], patience: int) -> bool:
    """Whether the recent rate would take too many steps. An excess is a logarithm over the goal."""
    if len(excesses) <= _RECENT + 1:
        return False
    rate = (excesses[-1 - _RECENT] - excesses[-1]) / _RECENT
    return rate * (patience - len(excesses)) < excesses[-1]


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    x: Array,
    residual: Array,
    goals: Array,
    patience: int | None,
) -> tuple[Array, bool]:
    """Improve ``x`` and its ``residual`` in place, until ``r' M r`` is under each column's goal.

    With ``patience``, it stops as soon as that looks to need more steps. It returns the last
    ``r' M r``, and whether every column is done.
    """
    direction = precondition(residual)
    sizes = _dots(residual, direction)
    active = sizes > goals
    excesses: list[float] = []
    for _ in range(MOST_STEPS):
        if not active.any():
            break
        excesses.append(np.log(sizes[active] / goals[active]).max())
        if patience is not None and _is_hopeless(excesses, patience):
            break
        product = multiply(direction)
        curvatures = _dots(direction, product)
        active &= curvatures > 0
        steps = np.divide(sizes, curvatures, out=np.zeros_like(sizes), where=active)
        residual -= product * steps
        preconditioned = precondition(residual)
        new_sizes = _dots(residual, preconditioned)

        # The equations are singular, so steps that chase their rounding would soon diverge.
        stalled = active & (new_sizes >= sizes) & (sizes < _NEAR * goals)
        if stalled.any():
            residual += product * (steps * stalled)
            active &= ~stalled
        x += direction * (steps * active)
        direction *= np.divide(new_sizes, sizes, out=np.zeros_like(sizes), where=active)
        direction += preconditioned
        sizes = np.where(active, new_sizes, sizes)
        active &= sizes > goals
    return sizes, not active.any()

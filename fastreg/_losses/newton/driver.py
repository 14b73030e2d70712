"""Newton's method with a safeguarded step, for any rows that can evaluate and solve.

For the logistic and Poisson losses, a row's working weight changes by at most the factor ``exp(d)``
when its hypothesis moves by ``d``. So a step that moves no row by more than 1 is sure to lower the
cost, and one that moves none by more than ``d`` leaves an error of about ``d**2``. The driver
judges by that *movement*, which has no units, and never by small differences between costs.
"""

import math
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..._types import Array

FAR = 32.0  # a hypothesis past which movement is measured in proportion to it
SETTLED = 1e-4  # which leaves the weights 8 digits, and the step after it all 16
_SAFE = 1.0
_NOISY = 1e-2  # the most that rounding may keep the rows moving by
_MOST_DOUBLINGS = 12
_FLAT = 1e-13  # the relative rounding of a cost


class Evaluation(Protocol):
    @property
    def cost(self) -> float:
        """Any fixed multiple of J, with the penalties. Infinite or NaN if it overflows."""

    @property
    def movement(self) -> float:
        """The largest `movement` of a row that counts."""


Found = TypeVar("Found", bound=Evaluation)
Solved = TypeVar("Solved")
Solved_co = TypeVar("Solved_co", covariant=True)


class Likelihood(Protocol[Found, Solved_co]):
    """A *point* is a vector of parameters, in which the hypothesis is linear."""

    def evaluate(self, point: Array, origin: Array) -> Found:
        """One pass: the cost at ``point``, the movement from ``origin``, and what `step` needs."""

    def step(self, evaluation: Found, final: bool) -> tuple[Array, Solved_co]:
        """The least-squares point of the working rows. It must keep the promise if ``final``."""


@dataclass(frozen=True)
class Progress(Generic[Found, Solved]):
    """Once ``converged``, ``solved`` is the minimiser, and ``point`` lies one tiny step from it."""

    point: Array
    evaluation: Found
    solved: Solved  # by the last step
    converged: bool


def movement(h: Array, before: Array) -> float:
    """The largest change of the hypothesis. Where that is large, so is its rounding."""
    sizes = np.maximum(np.minimum(np.abs(h), np.abs(before)), FAR)
    return FAR * float((np.abs(h - before) / sizes).max(initial=0.0))


def _shorten(
    rows: Likelihood[Found, Solved], point: Array, step: Array, cost: float, full: float
) -> tuple[Array, Found]:
    """Back off from half the step towards the share that is sure to serve."""
    safe = math.log1p(full) / full if full < math.inf else 1e-300
    share = 0.5
    while True:
        shorter = point + share * step
        there = rows.evaluate(shorter, point)
        if there.cost < cost or not there.movement > _SAFE:
            return shorter, there
        share = min(share / 2, math.sqrt(share) * math.sqrt(safe))


def _lengthen(
    rows: Likelihood[Found, Solved], point: Array, target: Array, there: Found
) -> tuple[Array, Found]:
    """Double the step while that does no harm. In an exponential tail, Newton's moves only by 1."""
    for _ in range(_MOST_DOUBLINGS):
        longer = 2 * target - point
        further = rows.evaluate(longer, point)
        if not further.cost <= there.cost + _FLAT * abs(there.cost):
            break
        target, there = longer, further
    return target, there


def minimise(
    rows: Likelihood[Found, Solved],
    point: Array,
    steps: int,
    here: Found | None = None,
    *,
    is_finite: bool = False,
    settled: float = SETTLED,
    most_steady: float = math.inf,
) -> Progress[Found, Solved]:
    """Take up to so many steps from a point of finite cost, whose evaluation may be ``here``.

    Steps are lengthened only if the minimiser ``is_finite``: separated rows would run away.
    Those keep the steps' length steady, and ``most_steady`` such steps in a row end the attempt.
    """
    if here is None:
        here = rows.evaluate(point, point)
    moved = math.inf  # by the last full step
    steady = 0
    final = False
    while True:
        target, solved = rows.step(here, final)
        if final or steps <= 0 or steady >= most_steady:
            return Progress(point, here, solved, final)
        steps -= 1
        there = rows.evaluate(target, point)
        before, moved = moved, there.movement
        has_fallen = there.cost < here.cost - _FLAT * abs(here.cost)
        steady = steady + 1 if moved > 0.9 * before else 0
        is_slow = moved > before / 2
        final = moved <= settled or (is_slow and moved <= _NOISY and not has_fallen)
        if not moved <= _SAFE and not there.cost <= here.cost + _FLAT * abs(here.cost):
            target, there = _shorten(rows, point, target - point, here.cost, moved)
        elif is_finite and is_slow and moved > _NOISY:
            target, there = _lengthen(rows, point, target, there)
        point, here = target, there

"""Run a stretch of batch descent's epochs: on the rows, or on the moments by either route.

An epoch is ``theta -= rate * gradient``, in the scaled coordinates. NumPy's time goes on calls and
not on arithmetic, so it first finds a stretch of iterates and then judges them all at once.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from ..._moments.descent import COST_ROUNDING, Plan, Quadratic, Stretch, Walk
from ..._types import Array
from ..costs import sweep_cost
from .objective import Evaluation, Objective, dot

_LONGEST_IN_NUMPY = 256  # iterates in a stretch. Those after convergence are wasted
_NUMBERS_AT_A_TIME = 2**16
_SWEEPING_AT_A_TIME = 400_000  # nanoseconds
_PRODUCTS_AT_A_TIME = 2**25  # some tens of milliseconds of the kernel, so that Ctrl-C is answered


def _numpy_nanoseconds(iterates: int, targets: int, p: int) -> float:
    return 80_000 + iterates * (600 + targets * (60 + 15 * p + 0.5 * p * p))


class Epochs:
    """Moves a `Walk` on."""

    def __init__(self, objective: Objective, plan: Plan, walk: Walk) -> None:
        self.objective = objective
        self.plan = plan
        self.walk = walk

    def run(self, most: int) -> Stretch:
        """Judge at least one more iterate, and at most so many."""
        route = self.objective.source.route
        route.reconsider()
        quadratic = self.objective.summary.quadratic
        k, p = self.walk.theta.shape
        count = min(most, _LONGEST_IN_NUMPY, 1 + _NUMBERS_AT_A_TIME // (k * p))
        if quadratic is None:
            affordable = 1 + int(_SWEEPING_AT_A_TIME / sweep_cost(self.objective.source))
            return self._on_rows(min(count, affordable))
        if route.in_numpy(_numpy_nanoseconds(count, k, p)):
            return self._on_moments(count)
        return self._by_kernel(quadratic, min(most, 1 + _PRODUCTS_AT_A_TIME // (k * (p * p + 256))))

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.plan.offset.any())

    def _step(self, gradient: Array) -> Array:
        """``-rate * gradient`` in the scaled coordinates, as a change of ``theta``."""
        if not self._has_offset:  # the usual case, in a fifth of the calls
            return gradient * -self.plan.rates
        offset = self.plan.offset
        step = (gradient + gradient[:, :1] * offset) * -self.plan.rates
        step[:, 0] += dot(step, offset)
        return step

    def _on_rows(self, count: int) -> Stretch:
        iterates = np.empty((count, *self.walk.theta.shape))
        gradients = np.empty_like(iterates)
        costs = np.empty(iterates.shape[:2])
        iterates[0] = self.walk.theta + self.walk.step
        for i in range(count):
            if i:
                iterates[i] = iterates[i - 1] + self._step(gradients[i - 1])
            gradients[i], costs[i] = self.objective.evaluate(iterates[i])
        return self._judge(iterates, Evaluation(gradients, costs))

    @cached_property
    def _transition(self) -> Array:
        """The gradient is linear in ``theta``, so each step is the one before times this."""
        identity = np.eye(len(self.plan.rates))
        return identity + self._step(self.objective.along(identity).gradient)

    def _on_moments(self, count: int) -> Stretch:
        moves = np.empty((count, *self.walk.theta.shape))
        moves[0] = self.walk.theta + self.walk.step
        # A stretch starts from the true gradient, so the recurrence's rounding does not build up.
        moves[1:2] = self._step(self.objective.evaluate(moves[0]).gradient)
        transition = self._transition
        for step, following in pairwise(moves[1:]):
            step.dot(transition, following)
        iterates = moves.cumsum(axis=0)
        return self._judge(iterates, self.objective.evaluate(iterates))

    def _judge(self, iterates: Array, evaluation: Evaluation) -> Stretch:
        """Move the walk to the first iterate that ends the descent, or else to the last."""
        plan = self.plan
        walk = self.walk
        gradients, costs = evaluation
        standardised = gradients * plan.standardiser
        converged = np.logical_and.reduce(dot(standardised, standardised) <= plan.enough, axis=1)
        allowed = costs * (1 + COST_ROUNDING) + plan.slack
        ceilings = np.minimum.accumulate(np.concatenate([walk.ceiling[None], allowed]))
        diverged = ~np.logical_and.reduce(costs <= ceilings[:-1], axis=1)
        ends = diverged | (converged & plan.stop_early)
        ends[-1] = True
        last = ends.argmax()
        walk.theta[:] = iterates[last]
        walk.step[:] = self._step(gradients[last])
        walk.ceiling[:] = ceilings[last + 1]
        return Stretch(costs[: last + 1], bool(converged[last]), bool(diverged[last]))

    def _by_kernel(self, quadratic: Quadratic, count: int) -> Stretch:
        from ..._kernels.descend import run_epochs  # this imports Numba

        costs = np.empty((count, len(self.walk.theta)))
        filled, converged, diverged = run_epochs(quadratic, self.plan, self.walk, costs)
        return Stretch(costs[:filled], converged, diverged)

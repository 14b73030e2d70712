"""Batch gradient descent: its learning rate, and its epochs on the rows or on the moments.

An epoch is ``theta -= rate * gradient``, in the scaled coordinates. NumPy's time goes on calls and
not on arithmetic, so it first finds a stretch of iterates and then judges them all at once.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._errors import DivergenceError
from ..._moments.descent import COST_ROUNDING, Plan, Quadratic, Stretch, Walk
from ..._moments.solution import generic
from ..._types import Array
from ..costs import sweep_cost
from .descended import Advance, Ending, Schedule
from .objective import Evaluation, Objective, Scaling, dot, for_parameters

_LANCZOS_STEPS = 24
_LONGEST_IN_NUMPY = 256  # iterates in a stretch. Those after convergence are wasted
_NUMBERS_AT_A_TIME = 2**16
_SWEEPING_AT_A_TIME = 400_000  # nanoseconds
_PRODUCTS_AT_A_TIME = 2**25  # some tens of milliseconds of the kernel, so that Ctrl-C is answered


class _Curvatures(NamedTuple):
    least: float
    greatest: float


def _curvatures(objective: Objective, scaling: Scaling) -> _Curvatures:
    """The extreme eigenvalues of the scaled Hessian H, by Lanczos' iteration.

    In an orthonormal basis of v, H v, H H v, ..., H is tridiagonal and has nearly the same ones.
    """
    n = objective.source.features
    intercept = objective.options.intercept
    numbers = generic(objective.source.columns + 1) + 0.25
    vector = for_parameters(numbers[-1] * intercept, numbers[:n])
    length = np.sqrt(dot(vector, vector))
    most = min(_LANCZOS_STEPS, n + intercept)
    basis = np.empty((most, n + 1))
    tridiagonal = np.zeros((most + 1, most))  # only the lower triangle is filled
    largest = 0.0
    for i in range(most):
        basis[i] = vector / length
        known = basis[: i + 1]
        direction = scaling.from_scaled(known[-1:])
        vector = scaling.to_scaled(objective.along(direction).gradient)[0]
        tridiagonal[i, i] = dot(vector, basis[i])
        largest = max(largest, tridiagonal[i, i])
        for _ in range(2):  # once leaves too much of the basis behind
            vector -= np.einsum("ij,i", known, np.einsum("ij,j", known, vector))
        length = np.sqrt(dot(vector, vector))
        if not length > 1e-7 * largest:
            break
        tridiagonal[i + 1, i] = length
    if not np.isfinite(length):
        return _Curvatures(0.0, np.inf)
    values = np.linalg.eigvalsh(tridiagonal[: len(known), : len(known)])
    return _Curvatures(max(float(values[0]), 0.0), float(values[-1]))


def _automatic_rate(objective: Objective, scaling: Scaling) -> float:
    """The fastest fixed rate, less a margin for the estimate of the greatest curvature."""
    least, greatest = _curvatures(objective, scaling)
    if greatest == np.inf:
        raise ValueError('X is too large for descent without scaling. Pass scaling="std".')
    if greatest <= 0:
        return 1.0
    return min(1.8 / greatest, 2 / (least + greatest))


def _numpy_nanoseconds(iterates: int, targets: int, p: int) -> float:
    return 80_000 + iterates * (600 + targets * (60 + 15 * p + 0.5 * p * p))


class _Epochs:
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


def _plan(objective: Objective, scaling: Scaling, start: Array, rate: float, tol: float) -> Plan:
    rates = rate / scaling.unit / scaling.unit
    if not objective.options.intercept:
        rates[0] = 0.0
    return Plan(
        weight=objective.weight,
        l2=objective.l2,
        rates=rates,
        offset=scaling.offset,
        standardiser=objective.standardiser,
        enough=(tol * objective.target_size) ** 2,
        slack=1e-10 * objective.size_of_terms(start),
        stop_early=tol > 0,
    )


def _divergence(
    objective: Objective, scaling: Scaling, schedule: Schedule, costs: Array, rate: float
) -> DivergenceError:
    limit = 2 / _curvatures(objective, scaling).greatest
    costs = objective.in_users_units(costs)
    y = objective.source.origin.y
    cure = "" if schedule.scaling else ', or scaling="std"'
    return DivergenceError(
        f"Gradient descent diverged: the cost rose at epoch {len(costs) - 1}. learning_rate is "
        f"{rate:g}, and the largest stable rate is about {limit:.3g}. Pass a smaller rate, or "
        f'learning_rate="auto"{cure}.',
        costs[:, 0] if y is not None and y.ndim == 1 else costs,
        limit,
    )


def descend(objective: Objective, scaling: Scaling, schedule: Schedule, advance: Advance) -> Ending:
    rate = schedule.rate or _automatic_rate(objective, scaling)
    theta = objective.start(schedule.start)
    plan = _plan(objective, scaling, theta, rate, schedule.tol)
    # The first step is of no length, so that the start is judged like any other iterate.
    walk = Walk(theta, step=np.zeros(theta.shape), ceiling=np.full(len(theta), np.inf))
    epochs = _Epochs(objective, plan, walk)
    costs = []
    done = -1
    while True:
        stretch = epochs.run(schedule.epochs - done)
        costs.append(stretch.costs)
        advance(len(stretch.costs) - (done < 0))
        done += len(stretch.costs)
        if stretch.diverged:
            raise _divergence(objective, scaling, schedule, np.concatenate(costs), rate)
        if done == schedule.epochs or (stretch.converged and plan.stop_early):
            return Ending(walk.theta, np.concatenate(costs), stretch.converged, rate)

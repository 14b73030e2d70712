"""L-BFGS for ridge fits of many dense features, where a Hessian costs tens of gradients.

Such a fit has no standard errors, and its penalty bounds the error by the gradient alone. So it
takes a Hessian only as a preconditioner, once the passes that it would save outweigh it.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ..._errors import MEMORY_LIMIT
from ..._moments.parts import Covariance, DirectParts, PointEstimates
from ..._passes.extents import measure
from ..._solvers.costs import direct_cost, direct_size, sweep_cost
from ..._solvers.descent.objective import dot
from ..._types import Array
from .driver import Progress
from .rows import Evaluated, Rows, Solved

_MANY_FEATURES = 200
_MEMORY = 30  # steps
_PROVEN = 2e-11  # a fifth of the promise, whose deviations are those of the working rows
_ROUNDING = 1e-16  # a step that changes nothing
_NOISY = 1e-12  # one so short that rounding, and not the preconditioner, is what slows it
_FLAT = 1e-12  # the relative rounding of a cost
_WINDOW = 6  # passes over which progress is judged
_AFTER_HESSIAN = 10  # passes that it still takes
_MOST_HESSIANS = 4
_CONFIRMED = 1e-7  # the movement of an exact step, which leaves its square


class _Here(NamedTuple):
    point: Array
    cost: float
    deviance: float
    gradient: Array  # of half the cost
    weight: float  # of the working rows


class _Preconditioner(NamedTuple):
    """An inverse Hessian. About the features' means, the level is apart from the slopes."""

    level: float  # 0 without an intercept
    means: Array  # less the points' centre
    root: Array  # a whitener, or only its diagonal

    def times(self, gradient: Array) -> Array:
        slopes = gradient[1:] - self.means * gradient[0]
        if self.root.ndim == 1:
            slopes *= self.root * self.root
        else:
            slopes = dot(self.root.T, dot(self.root, slopes))
        return np.append(self.level * gradient[0] - dot(self.means, slopes), slopes)


def _direction(gradient: Array, pairs: deque[tuple[Array, Array]], first: _Preconditioner) -> Array:
    """The two-loop recursion, over pairs of a step and the gradient's change along it."""
    rest = -gradient
    shares = []
    for step, change in reversed(pairs):
        shares.append(dot(step, rest) / dot(step, change))
        rest = rest - shares[-1] * change
    direction = first.times(rest)
    if pairs:
        step, change = pairs[-1]
        direction *= dot(step, change) / dot(change, first.times(change))
    for step, change in pairs:
        direction += (shares.pop() - dot(change, direction) / dot(step, change)) * step
    return direction


def _norm(values: Array) -> float:
    return math.sqrt(dot(values, values))


class _Search:
    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        n = rows.source.features
        self.intercept = rows.steps.options.intercept
        self.l2 = rows.steps.options.penalties(n)
        extents = measure(rows.source)
        scale = extents.scale[:n]
        mean, deviation = extents.mean[:n] / scale, np.sqrt(extents.variance[:n]) / scale
        self.means = mean if self.intercept else np.zeros(n)
        self.sizes = deviation if self.intercept else np.hypot(mean, deviation)

    def evaluate(self, point: Array) -> _Here:
        steps = self.rows.steps
        deviance, gradient, weight = self.rows.passes.gradient_at(steps.centre, point)
        gradient[0] *= self.intercept
        gradient[1:] += self.l2 * point[1:]
        return _Here(point, deviance + steps.paid(point), deviance, gradient, weight)

    def preconditioner(self, weight: float, means: Array, root: Array) -> _Preconditioner:
        means = (means - self.rows.steps.centre) * self.intercept
        return _Preconditioner(np.divide(self.intercept, weight), means, root)

    def error(self, here: _Here) -> float:
        """A bound on the slopes' relative error, since the Hessian is at least the penalty."""
        reach = self.sizes / np.sqrt(self.l2)
        pull = _norm(here.gradient[1:] / np.sqrt(self.l2)) + abs(here.gradient[0]) * _norm(reach)
        return float(reach.max() * pull / max(_norm(self.sizes * here.point[1:]), 1.0))

    def length(self, step: Array, here: _Here) -> float:
        """Relative, so that the level and heavily penalised slopes get their digits too."""
        slopes = np.divide(_norm(self.sizes * step[1:]), _norm(self.sizes * here.point[1:]))
        return float(np.maximum(slopes, abs(step[0]) / max(abs(here.point[0]), 1.0)))

    def run(self, here: _Here) -> tuple[_Here, bool]:
        """The best point, and whether it is proven to be the minimiser."""
        source = self.rows.source
        worth = direct_cost(source) / sweep_cost(source) + _AFTER_HESSIAN
        diagonal = (here.weight * self.sizes**2 + self.l2) ** -0.5
        first = self.preconditioner(here.weight, self.means, diagonal)
        for hessians in range(_MOST_HESSIANS + 1):
            if hessians:
                factored = self.rows.factor_hessian(here.point)
                if factored is None:
                    break
                first = self.preconditioner(*factored)
            here, is_proven = self.descend(here, first, worth)
            if is_proven is not None:
                return here, is_proven
        return here, False

    def descend(
        self, here: _Here, first: _Preconditioner, worth: float
    ) -> tuple[_Here, bool | None]:
        """The same, or None once it looks like taking over ``worth`` more passes."""
        pairs: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
        least: list[float] = []  # the smallest error so far, after each pass
        share = 1.0
        while True:
            step = _direction(here.gradient, pairs, first)
            error, length = self.error(here), self.length(step, here)
            if error <= _PROVEN and length <= _PROVEN:
                return here, True
            if not (length > _ROUNDING and error < np.inf):
                return here, False
            least.append(min([error, *least[-1:]]))
            if len(least) > _WINDOW:
                rate = np.log(least[-1 - _WINDOW] / least[-1]) / _WINDOW
                if not rate * worth > max(np.log(least[-1] / _PROVEN), 1.0):
                    return here, False if length < _NOISY else None
            there = self.evaluate(here.point + share * step)
            if not there.cost <= here.cost * (1 + _FLAT):
                share /= 4
                continue
            pair = there.point - here.point, there.gradient - here.gradient
            if dot(*pair) > 0:
                pairs.append(pair)
            here, share = there, 1.0


def _concluded(rows: Rows, here: _Here) -> Progress[Evaluated, Solved]:
    steps, point = rows.steps, here.point
    theta = steps.theta_of(point)
    unused = np.full(1, np.nan)  # a likelihood has its own cost, score and scale
    estimates = PointEstimates(theta, steps.centre, point[:1], unused, unused)
    covariance = Covariance(
        rank=min(rows.targets.count, len(theta)),
        regularised=True,
        weight=here.weight,
        log_weight=0.0,
        residual_norm=np.sqrt([here.deviance]),
        target_norm=np.sqrt([here.deviance]),
        identified=np.zeros(len(theta), bool),
        whitener=np.zeros((0, len(steps.centre))),
        whitened_centre=np.zeros(0),
    )
    evaluated = Evaluated(point, here.cost, here.deviance, 0.0, None, None)
    return Progress(point, evaluated, Solved(point, DirectParts(estimates, covariance)), True)


def minimise_by_gradients(rows: Rows, level: float) -> Progress[Evaluated, Solved] | None:
    """None if the fit is of another kind. Unless it has converged, Newton's method must go on."""
    source, options = rows.source, rows.steps.options
    is_dense = source.sparse is None and not source.layout.levels
    is_broad = _MANY_FEATURES <= source.features < source.rows
    is_ridge = options.ridge and np.all(options.l2) and not options.needs_direct_solver
    is_finite = 0 < rows.targets.mean < rows.loss.highest
    if not (is_dense and is_broad and is_ridge and is_finite) or direct_size(source) > MEMORY_LIMIT:
        return None
    search = _Search(rows)
    start = search.evaluate(rows.steps.resting(level))
    if not start.cost < np.inf:
        return None
    here, is_proven = search.run(start)
    if is_proven:
        return _concluded(rows, here)
    # The penalty is too weak to prove it, so an exact step must.
    evaluated = rows.evaluate(here.point, here.point)
    target, solved = rows.step(evaluated, final=True)
    there = rows.evaluate(target, here.point)
    if there.movement <= _CONFIRMED:
        return Progress(here.point, there, solved, True)
    return Progress(here.point, evaluated, solved, False)

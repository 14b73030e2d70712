"""Newton's method on the slopes and all the effects at once.

A step is least squares on the working rows, with the effects absorbed. The early steps are *rough*:
their effects are solved loosely, and they only bring the point near. The answer always comes from
an *exact* step, which keeps the promise, and it is accepted only if that step hardly moved any row.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._effects.absorb import Reweighted
from ..._effects.equations import Guess, LevelEquations
from ..._effects.least_squares import solve_within
from ..._effects.passes.engine import engine_on
from ..._moments.moments import Moments
from ..._moments.parts import DirectParts
from ..._moments.promise import PROMISE
from ..._moments.solution import Solution
from ..._problem.options import Options
from ..._problem.problem import Problem
from ..._solvers.direct.precision import solve_moments
from ..._source.source import Source
from ..._types import Array
from .rows import PanelRows, Point

# These are movements: the largest change of a row's hypothesis in a full step.
_SAFE = 1.0  # which is sure to lower the cost
_UNBALANCED = 0.3  # from which the effects' own updates are worth their passes
_NEAR = 4e-4  # which leaves about its square
_SETTLED = 5e-8  # the errors then have seven digits or more, and the slopes all
_NOISY = 1e-3  # the most that rounding may keep the rows moving by

_MOST_ROUGH = 25
_MOST_STEPS = 150
_MOST_STALLS = 10
_MOST_STARTS = 10
_LOOSEST = 1e-3  # reduction of the effects' squared residual
_TIGHTENING = 0.1  # of that, at each step: a small residual can hide a large error
_FAR_RESIDUAL = 4.0  # Newton would take a row with a tiny mean and a larger y much too far
_DAMPING = 1e-9  # of a feature's sum of squares, which hides what loose effects leave of it


class Exact(NamedTuple):
    """The least squares of some working rows."""

    within: Reweighted
    solution: Solution
    parts: DirectParts


class Step(NamedTuple):
    """A full step, whether or not all of it is taken."""

    origin: Point
    target: Point
    moved: float
    exact: Exact | None
    converged: bool


def _about_slopes(within: Reweighted, slopes: Array) -> Moments:
    """Damped moments of a step, with the present ``slopes``' part added to the target."""
    moments = within.moments
    n = moments.features
    scale = moments.coordinates.scale
    matrix = moments.matrix()
    places = np.flatnonzero(moments.squares[:n])  # an absorbed feature stays so
    matrix[places, places] += _DAMPING * within.total.variances[places] * moments.weight
    own = slopes * scale[n] / scale[:n]
    matrix[n] += own @ matrix[:n]
    matrix[:, n] += matrix[:, :n] @ own
    products = np.array([matrix, np.zeros_like(matrix)])
    return replace(moments, products=products, noise=moments.roundoff * np.abs(matrix.diagonal()))


class Newton:
    """It carries the effects of each feature, and the equations, from one step to the next."""

    def __init__(self, problem: Problem, rows: PanelRows) -> None:
        assert problem.panel is not None
        self._rows = rows
        self._panel = problem.panel
        self._options = problem.options._replace(intercept=True)  # the effects span one
        self.engine = engine_on(problem.source.route)
        self._equations: LevelEquations | None = None
        self._table = np.zeros((sum(rows.levels.sizes), rows.source.features))

    def penalty(self, slopes: Array) -> float:
        """In the deviance's units."""
        options = self._options
        l1 = options.constraints.l1_for(len(slopes)) @ np.abs(slopes)
        return float(options.penalties(len(slopes)) * slopes @ slopes + 2 * self._rows.weight * l1)

    def _cost(self, point: Point) -> float:
        return self._rows.deviance(point.h, self._rows.weights) + self.penalty(point.slopes)

    def _options_for(self, total: Moments) -> Options:
        """``l1`` goes with the mean of the loss, and the working rows have another weight."""
        constraints = self._options.constraints
        if not constraints:
            return self._options
        share = self._rows.weight / total.weight * total.coordinates.scale[-1]
        return self._options.with_constraints(constraints._replace(l1=constraints.l1 * share))

    def _absorb(self, working: Source, of_target: Array, reduction: float) -> Reweighted:
        guess = Guess(np.column_stack([self._table, of_target]), reduction)
        within = Reweighted(self.engine, working, self._panel, self._equations, guess)
        self._equations = within.equations
        self._table = within.effects()[:, :-1]
        return within

    def _rough(self, point: Point, error: float, reduction: float) -> Point:
        """It solves for the change, so that its error shrinks with the step."""
        working = self._rows.working(point.h, whole=False, largest=_FAR_RESIDUAL / error)
        within = self._absorb(working, np.zeros(len(point.effects)), reduction)
        total = within.total
        moments = _about_slopes(within, point.slopes)
        slopes = solve_moments(moments, self._options_for(total), extended=False).theta[1:, 0]
        change = slopes - point.slopes
        effects = np.einsum("lj,j->l", within.effects(), np.append(-change, 1.0))
        means = total.means / total.coordinates.scale[:-1]
        h = self._rows.hypothesis(means[:-1], means[-1], change, effects, point.h)
        return Point(slopes, point.effects + effects, h)

    def _exact(self, point: Point) -> tuple[Point, Exact]:
        rows = self._rows
        guess = point.effects + np.einsum("lj,j->l", self._table, point.slopes)
        within = self._absorb(rows.working(point.h, whole=True), guess, 0.0)
        if self._options.precision == "extended":
            within.refine()
        options = self._options_for(within.total)
        solution, parts = solve_within(within.moments, within.total, options, within.refine)
        estimates = parts.estimates
        slopes = estimates.slopes[:, 0]
        effects = np.einsum("lj,j->l", within.effects(), np.append(-slopes, 1.0))
        h = rows.hypothesis(estimates.centre, estimates.level[0], slopes, effects, rows.offset)
        return Point(slopes, effects, h), Exact(within, solution, parts)

    def _start(self, centre: Array) -> Point:
        rows = self._rows
        slopes = np.clip(0.0, *self._options.constraints.bounds_for(len(centre)))
        effects = np.zeros(len(self._table))
        h = np.zeros(len(rows.y)) if rows.offset is None else rows.offset.copy()
        if slopes.any():
            h = rows.hypothesis(centre, 0.0, slopes, effects, h)
        point = Point(slopes, effects, h)
        for _ in range(_MOST_STARTS):
            if rows.balance(point) < 30:  # past which some level's means may have been rounded off
                break
        return point

    def _advance(self, point: Point, target: Point, moved: float, is_slow: bool) -> Point:
        """As much of the step as lowers the cost."""
        if moved <= _SAFE:
            if moved > _UNBALANCED:
                self._rows.balance(target, is_slow)
            return target
        cost = self._cost(point)
        safe = math.log1p(moved) / moved
        share = 1.0
        while True:
            trial = point.towards(target, share)
            self._rows.balance(trial, is_slow)
            if share * moved <= _SAFE or self._cost(trial) <= cost:
                return trial
            share = min(share / 2, math.sqrt(share * safe))

    def steps(self, total: Moments) -> Iterator[Step]:
        """Each step before it is taken. The last is exact, and nearly always has converged."""
        n = total.features
        scale = total.coordinates.scale[:n]
        deviations = np.sqrt(total.variances[:n]) / scale
        point = self._start(total.means[:n] / scale)
        stalls = 0
        moved = math.inf
        reduction = _LOOSEST / _TIGHTENING
        is_rough = True
        for taken in range(1, _MOST_STEPS + 1):
            before = moved
            if is_rough:
                error = min(before, 1.0) ** 2  # what the last step left
                reduction = min(reduction * _TIGHTENING, error**2)
                target, exact = self._rough(point, error, reduction), None
            else:
                target, exact = self._exact(point)
            moved = self._rows.movement(target.h, point.h)
            is_stalled = before / 2 < moved <= _NOISY
            converged = exact is not None and moved <= _SETTLED
            if exact is not None and is_stalled and not converged:
                # Rounding may keep the lightest rows moving, but must not move the slopes.
                stalls += 1
                change = np.linalg.norm(deviations * (target.slopes - point.slopes))
                size = float(np.linalg.norm(deviations * target.slopes))
                converged = bool(change <= PROMISE / 10 * max(size, 1.0))
            yield Step(point, target, moved, exact, converged)
            if (
                converged
                or stalls == _MOST_STALLS
                or (exact is not None and not math.isfinite(moved))
            ):
                return
            if math.isfinite(moved):
                point = self._advance(point, target, moved, is_slow=taken > 2)
            if is_rough and (not _NEAR < moved < math.inf or is_stalled or taken == _MOST_ROUGH):
                is_rough = False
                moved = math.inf  # a rough step's says nothing of rounding

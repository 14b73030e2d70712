"""Fit the logistic or Poisson loss to rows that lie apart, and can be read again.

A pass gives each part's deviance and the moments of its working rows, and those merge.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._losses.newton.driver import Progress, minimise
from .._losses.newton.passes import Passes, Weighed, passes_for
from .._losses.newton.rows import Evaluated, Solved
from .._losses.newton.solve import (
    MOST_STEADY,
    MOST_STEPS,
    PATIENCE,
    loss_fit,
    proves_maximum,
    warn_of_no_convergence,
)
from .._losses.newton.start import overflow
from .._losses.newton.steps import Steps
from .._losses.newton.targets import Targets
from .._losses.result import LossFit
from .._losses.separation.limit import (
    checked_separation,
    conclude,
    constant_target,
    warn_of_redundancy,
    without,
    without_redundancy,
)
from .._losses.separation.search import Direction, Found, Scan
from .._moments.moments import Moments
from .._moments.promise import LARGEST, SMALLEST, Verdict
from .._passes.reduce import merge, reduce
from .._problem.losses import Likelihood
from .._problem.options import Options
from .._solvers.direct.outcome import Outcome, outcome_of, warn_of_outcome
from .._solvers.direct.precision import solve_accurately, solve_moments
from .._source.design import Design
from .._source.source import Source, kept_rows
from .._types import Array

_NULL_SETTLED = 1e-8  # a step of the intercept alone, which changes the deviance by its square


def _passes(loss: Likelihood, mean: float, source: Source) -> Passes:
    targets = Targets(source)
    targets.mean = mean  # of all the parts, since this one may have no event
    return passes_for(loss, targets)


def _moments(source: Source, found: Weighed, extended: bool) -> Moments | None:
    """None if the point overflows."""
    if found.working is None or not found.deviance < np.inf:
        return found.moments
    targets, weights = found.working
    rows = source.replace(source.inputs, [targets[:, None]], weights[:, None])
    rows.offset, rows.has_counts = None, False
    return reduce(rows, extended)


def _merged(first: Moments | None, second: Moments | None) -> Moments | None:
    with np.errstate(all="ignore"):
        return first and second and merge(first, second)


class _Survey(NamedTuple):
    """What a first pass finds."""

    sums: Array  # the observations, the weight, and the weighted y, offset and saturated likelihood
    largest_offset: float
    guess: Moments | None  # of the working rows at means halfway from each y to that of all

    def merge(self, other: "_Survey") -> "_Survey":
        largest = max(self.largest_offset, other.largest_offset)
        return _Survey(self.sums + other.sums, largest, _merged(self.guess, other.guess))


def _survey(loss: Likelihood, mean: float, source: Source) -> _Survey:
    passes = _passes(loss, mean, source)
    rows = passes.targets
    offset = np.broadcast_to(rows.offset, source.rows)
    count = rows.weight if source.has_counts else rows.count
    sums = [count, rows.weight, rows.total(rows.y), rows.total(offset), passes.saturated]
    h = rows.cleared(loss.link(rows.y / 2 + mean / 2) - offset)
    guess = _moments(source, passes.at_hypothesis(h, h), extended=False)
    return _Survey(np.array(sums), offset.max(where=kept_rows(source), initial=-np.inf), guess)


class _Request(NamedTuple):
    loss: Likelihood
    mean: float
    centre: Array
    point: Array
    origin: Array
    null_level: float | None  # at which to evaluate the fit with no slopes too
    extended: bool


class _Sums(NamedTuple):
    deviance: float
    movement: float
    moments: Moments | None
    null: Array  # the deviance, score and curvature with no slopes

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.deviance + other.deviance,
            float(np.maximum(self.movement, other.movement)),
            _merged(self.moments, other.moments),
            self.null + other.null,
        )


def _null_sums(loss: Likelihood, rows: Targets, level: float) -> Array:
    h = rows.cleared(np.asarray(level + rows.offset))
    curvature = np.broadcast_to(loss.curvature(h), len(rows.y))
    terms = loss.deviance(h, rows.y), loss.score(h, rows.y), curvature
    return np.array([rows.total(each) for each in terms])


def _weigh(request: _Request, source: Source) -> _Sums:
    loss, mean, centre, point, origin, level, extended = request
    passes = _passes(loss, mean, source)
    found = passes.at_point(centre, point, origin, None if extended else centre)
    fused = found.moments
    if fused is not None and not (fused.diagonal.sum() < LARGEST and fused.weight > SMALLEST):
        found = passes.at_point(centre, point, origin, None)
    null = np.zeros(3) if level is None else _null_sums(loss, passes.targets, level)
    return _Sums(found.deviance, found.movement, _moments(source, found, extended), null)


class _Parts:
    """All the rows, as the driver sees them. The fit with no slopes rides on the same passes."""

    def __init__(self, scan: Scan, loss: Likelihood, steps: Steps, mean: float) -> None:
        self.scan = scan
        self.loss = loss
        self.steps = steps
        sums, largest, self._guess = scan(partial(_survey, loss, mean), _Survey.merge)
        count, weight, total, offset, self.saturated = sums.tolist()
        self.count = round(count)
        self._mean = mean
        self._extended = steps.options.precision == "extended"
        self._level = 0.0
        if steps.options.intercept:
            if not 0 < total / weight < loss.highest:
                raise constant_target(total / weight)
            # For Poisson it is too low, from where one step is exact.
            usual_offset = offset / weight if loss.highest == 1 else largest
            self._level = float(loss.link(np.array(total / weight))) - usual_offset
        self._null_deviance = math.inf
        self._has_null = False

    def _advance_null(self, deviance: float, score: float, curvature: float) -> None:
        step = -score / curvature if self.steps.options.intercept else 0.0
        self._null_deviance = deviance
        self._has_null = not _NULL_SETTLED < abs(step) < math.inf
        if not self._has_null:
            self._level += math.copysign(math.log1p(abs(step)), step)  # which is sure to serve

    def evaluate(self, point: Array, origin: Array) -> Evaluated:
        level = None if self._has_null else self._level
        centre = self.steps.centre
        request = _Request(self.loss, self._mean, centre, point, origin, level, self._extended)
        deviance, movement, moments, null = self.scan(partial(_weigh, request), _Sums.merge)
        if level is not None:
            self._advance_null(*null)
        cost = deviance + self.steps.paid(point)
        return Evaluated(point, cost, deviance, movement, None, moments)

    def null_deviance(self, point: Array) -> float:
        for _ in range(MOST_STEPS):
            if self._has_null:
                break
            self.evaluate(point, point)
        return self._null_deviance

    def _solve(self, moments: Moments | None, point: Array) -> Solved:
        if moments is None:
            raise overflow()
        options = self.steps.for_weight(moments.weight / moments.coordinates.scale[-1])
        if moments.extended:
            solution = solve_accurately(moments, options, start=point[None, 1:])
        else:
            solution = solve_moments(moments, options, False, point[None, 1:], by_lapack=True)
        solution.verdict &= ~Verdict.CANCELLED  # the working rows' residuals are of no use
        parts = solution.parts()
        return Solved(self.steps.point_of(parts.estimates), parts, outcome_of([solution]))

    def step(self, evaluation: Evaluated, final: bool) -> tuple[Array, Solved]:
        point = evaluation.point
        solved = self._solve(evaluation.moments, point)
        if solved.outcome and solved.outcome.verdict and not self._extended:
            self._extended = True
            solved = self._solve(self.evaluate(point, point).moments, point)
        return solved.point, solved

    def start(self) -> Progress[Evaluated, Solved]:
        """The first steps: from y itself, unless no slopes at all fit better."""
        resting = self.steps.resting(self._level)
        guess = self._solve(self._guess, resting).point
        here = self.evaluate(guess, guess)
        if not here.cost <= self._null_deviance:
            resting = self.steps.resting(self._level)
            rested = self.evaluate(resting, resting)
            here = here if here.cost < rested.cost else rested
        return minimise(self, here.point, PATIENCE, here, most_steady=MOST_STEADY)

    def finish(
        self, progress: Progress[Evaluated, Solved], asked: Options
    ) -> tuple[LossFit, Outcome | None]:
        """Go on to a minimiser that is known to be finite."""
        point, here = progress.point, progress.evaluation
        if not progress.converged:
            progress = minimise(self, point, MOST_STEPS, here, is_finite=True)
        if not progress.converged:
            warn_of_no_convergence()
        _, parts, outcome = progress.solved
        assert parts is not None
        figures = progress.evaluation, self.null_deviance(progress.point), self.saturated
        return loss_fit(asked, parts, self.steps, self.count, *figures), outcome


def _on_others(
    direction: Direction, task: Callable[[Source], Found], source: Source
) -> Found | None:
    others = without(source, direction.marks(source))
    return task(others) if kept_rows(others).any() else None


def _others(scan: Scan, direction: Direction) -> Scan:
    """The rows that are not separated."""
    return lambda task, merge: scan(partial(_on_others, direction, task), merge)  # type: ignore[arg-type,return-value]


def fit_likelihood(
    scan: Scan, design: Design, loss: Likelihood, options: Options, plain: Moments
) -> LossFit:
    """``plain`` are the moments of the features and y. The ``scan`` passes over a task's None."""
    scale = plain.coordinates.scale
    means = plain.means / scale[:-1]
    steps = Steps(options, means[:-1] * options.intercept, plain.weight / scale[-1])
    if options.standardize:
        steps = steps.standardised(means[:-1], (np.sqrt(plain.variances) / scale[:-1])[:-1])
    mean = float(means[-1]) if 0 < means[-1] < loss.highest else 0.5  # which only guides the start
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        parts = _Parts(scan, loss, steps, mean)
        progress = parts.start()
        is_finite = proves_maximum(progress)
        separation = None if is_finite else checked_separation(scan, design, loss, options)
        if separation is not None:
            parts = _Parts(_others(scan, separation.direction), loss, steps, mean)
            progress = parts.start()
        fit, outcome = parts.finish(progress, options)
        if separation is not None:
            warn_of_redundancy(design, options, outcome_of([solve_accurately(plain, options)]))
            fit, outcome = conclude(scan, design, separation, fit), without_redundancy(outcome)
    assert outcome is not None
    warn_of_outcome(design, options, outcome)
    return fit

"""A source as the driver sees it. Its working rows go to whichever solver least squares takes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._moments.moments import Moments
from ..._moments.parts import DirectParts
from ..._moments.promise import LARGEST, SMALLEST, Verdict
from ..._moments.solution import Solution
from ..._problem.losses import Likelihood
from ..._problem.options import Options
from ..._solvers.choice import iterate_if_better, schedule_if_better, solve_directly
from ..._solvers.costs import direct_cost, sweep_cost
from ..._solvers.descent.conjugate import conjugate_gradients
from ..._solvers.descent.descended import Schedule, covariance_of, result_of
from ..._solvers.descent.objective import Objective, dot, summarise_rows
from ..._solvers.direct.outcome import Outcome, outcome_of
from ..._solvers.direct.precision import moments_of, solve_moments, solve_rows
from ..._solvers.penalised.working_set import WorkingSet, wants_working_set
from ..._source.design import Design
from ..._source.source import Source
from ..._types import Array
from .passes import passes_for
from .steps import Steps
from .targets import Targets
from .working import Working

_ALWAYS_DIRECT = 1000  # features or rows
_FEW_COLUMNS = 128  # with more, LAPACK's threads would spin against those of the next pass
_MANY_FEATURES = 512
_WORTH_DESCENDING = 20  # sweeps that a direct step costs
_NEAR = 1e-4  # an estimated error that the next step removes, since the estimate is cautious
_NEAR_WITH_RIDGE = 0.1  # in directions that hardly change the hypothesis
_RIDGE = 1e-9  # of each feature's sum of squares
_ROUGH = (1e-4, 0.05)  # the shares of its gradient that a step by conjugate gradients may leave


class Evaluated(NamedTuple):
    point: Array
    cost: float
    deviance: float  # the rest are as in `Weighed`
    movement: float
    working: Working | None
    moments: Moments | None


class Solved(NamedTuple):
    point: Array
    parts: DirectParts | None = None  # these two may be missing until the final step
    outcome: Outcome | None = None  # of a direct solver, which has yet to give its warnings


def _is_near(solution: Solution, error: float) -> bool:
    verdict = solution.verdict & ~Verdict.CANCELLED
    return not verdict or (verdict == Verdict.INEXACT and solution.error < error)


class Rows:
    """It holds a few numbers for each row at most, and reads the features where they lie."""

    def __init__(
        self, design: Design, source: Source, loss: Likelihood, targets: Targets, steps: Steps
    ) -> None:
        self.design = design
        self.source = source
        self.loss = loss
        self.targets = targets
        self.steps = steps
        self.passes = passes_for(loss, targets)
        self.may_be_rough = True  # whether steps before the final one may stop short
        self.may_add_ridge = True  # which is one way to
        self.was_rough = False
        self.is_only_start = False  # whether the final step may be rough too
        # Until conjugate gradients prove slower than a direct step.
        self._may_descend = source.features > _MANY_FEATURES and not source.layout.levels
        # Near the working rows' means, for as long as float64 moments from one pass serve.
        self._shift = steps.centre if steps.options.precision == "auto" else None

    def evaluate(self, point: Array, origin: Array) -> Evaluated:
        found = self.passes.at_point(self.steps.centre, point, origin, self._shift)
        return Evaluated(point, found.deviance + self.steps.paid(point), *found)

    def guess(self, resting: Array) -> Array:
        """A first point from y itself: each mean is halfway from the row's y to that of all."""
        targets = self.targets
        h = targets.cleared(self.loss.link(targets.y / 2 + targets.mean / 2) - targets.offset)
        here = Evaluated(resting, np.inf, *self.passes.at_hypothesis(h, h))
        return self.step(here, final=False)[0]

    def _source_of(self, working: Working) -> Source:
        source = self.source
        rows = source.replace(source.inputs, [working.targets[:, None]], working.weights[:, None])
        rows.offset = None
        rows.has_counts = False
        return rows

    def _solved(self, outcome: Outcome) -> Solved:
        parts = outcome.parts()
        return Solved(self.steps.point_of(parts.estimates), parts, outcome)

    def factor_hessian(self, point: Array) -> tuple[float, Array, Array] | None:
        """The working rows' weight, means and penalised whitener. None if float64 loses rank."""
        working = self.passes.at_point(self.steps.centre, point, point, None).working
        assert working is not None
        moments = moments_of(self._source_of(working), extended=False)
        solution = solve_moments(moments, self.steps.options, extended=False)
        if solution.verdict & Verdict.EXTREME or not solution.factor.inverses.all():
            return None
        scale = solution.moments.coordinates.scale
        units = scale[: moments.features]
        whitener = solution.factor.whitener()[0] * (units * scale[-1] ** 0.5)
        return working.weights.sum(), solution.centre / units, whitener

    def _descend(
        self, rows: Source, options: Options, here: Evaluated, epochs: int
    ) -> tuple[Solved, bool]:
        """Conjugate gradients, for the digits that Newton's method can use, and if they came."""
        self.was_rough = True
        objective = Objective(rows, options, summarise_rows(rows, options))
        scaling = objective.scaling("std", automatic_rate=True)
        start = self.steps.theta_of(here.point)
        sizes: list[Array] = []

        def left(gradient: Array, theta: Array) -> Array:
            scaled = scaling.to_scaled(gradient)
            sizes.append(np.sqrt(dot(scaled, scaled)))
            return sizes[-1] / sizes[0]

        share = float(np.clip(here.movement / 10 or 1.0, *_ROUGH))
        schedule = Schedule(epochs=epochs, tol=share, start=start)
        ending = conjugate_gradients(objective, scaling, schedule, measure=left)
        estimates, _ = result_of(objective, scaling, schedule, ending).parts()
        return Solved(self.steps.point_of(estimates)), ending.converged

    def _iterate(
        self, rows: Source, options: Options, here: Evaluated, rough: bool
    ) -> Solved | None:
        """None if the direct solver is the better one, or the only one with standard errors."""
        schedule = schedule_if_better(rows, options)
        if schedule is None or (schedule.may_give_up and not np.all(options.l2)):
            return None
        if rough:
            return self._descend(rows, options, here, schedule.epochs)[0]
        descended = iterate_if_better(self.design, rows, options, self.steps.theta_of(here.point))
        if descended is None:
            return None
        estimates, _ = descended.parts()
        parts = DirectParts(estimates, covariance_of(rows, descended))
        return Solved(self.steps.point_of(estimates), parts)

    def _solve(self, here: Evaluated, working: Working, rough: bool) -> Solved:
        rows = self._source_of(working)
        options = self.steps.for_weight(float(working.weights.sum()))
        start = here.point[None, 1:]
        if options.constraints and wants_working_set(rows, options):
            self.was_rough |= rough
            solver = WorkingSet(rows, options, solve_rows)
            solver.resume(start)
            return self._solved(solver.solve(options, exact=not rough))
        is_large = min(rows.rows, rows.features) > _ALWAYS_DIRECT
        if is_large and not options.needs_direct_solver:
            solved = self._iterate(rows, options, here, rough)
            if solved is not None:
                return solved
        if options.constraints:
            return self._solved(outcome_of([solve_rows(rows, options, start)]))
        sweeps = int(direct_cost(rows) / sweep_cost(rows))
        if rough and self._may_descend and sweeps > _WORTH_DESCENDING:
            solved, self._may_descend = self._descend(rows, options, here, sweeps)
            if self._may_descend:
                return solved
        return self._solved(solve_directly(rows, options))

    def solve_moments(self, here: Evaluated, moments: Moments, final: bool) -> Solved | None:
        """None if the step needs the care that least squares gives to rows."""
        if not (moments.diagonal.sum() < LARGEST and moments.weight > SMALLEST):
            return None
        options = self.steps.for_weight(moments.weight)
        by_lapack = moments.columns < _FEW_COLUMNS  # which compiles nothing
        solve = partial(
            solve_moments, moments, extended=False, start=here.point[None, 1:], by_lapack=by_lapack
        )
        solution = solve(options)
        solution.verdict &= ~Verdict.CANCELLED  # the working rows' residuals are of no use
        if solution.verdict and final:
            return None
        if not _is_near(solution, _NEAR):
            if solution.verdict & Verdict.EXTREME or not self.may_add_ridge:
                return None
            # Features are redundant, or nearly. Only the final step need find out which.
            spreads = moments.spreads(options.intercept)[: moments.features]
            l2 = options.penalties(moments.features) + np.where(spreads > 0, _RIDGE * spreads, 1.0)
            solution = solve(options._replace(l2=l2))
            if not _is_near(solution, _NEAR_WITH_RIDGE):
                return None
            self.was_rough = True
        self._shift = moments.means[:-1]
        if final:
            return self._solved(outcome_of([solution]))
        plane = solution.plane_about(np.append(self.steps.centre, [0.0, 0.0]))  # nothing is scaled
        return Solved(np.append(plane.levels, plane.slopes))

    def step(self, evaluation: Evaluated, final: bool) -> tuple[Array, Solved]:
        here = evaluation
        final = final and not self.is_only_start
        solved = None if here.moments is None else self.solve_moments(here, here.moments, final)
        if solved is None:
            if here.working is None:
                self._shift = None
                here = self.evaluate(here.point, here.point)
            assert here.working is not None
            solved = self._solve(here, here.working, self.may_be_rough and not final)
        return solved.point, solved

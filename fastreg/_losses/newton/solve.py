"""Fit the logistic or Poisson loss without effects: start, iterate, and put the result together."""

from dataclasses import replace

import numpy as np

from ..._errors import ConvergenceWarning, warn
from ..._moments.parts import DirectParts, FittedConstraints
from ..._moments.promise import Verdict
from ..._passes.extents import measure
from ..._problem.losses import Likelihood
from ..._problem.options import Options
from ..._problem.problem import Problem
from ..._solvers.direct.outcome import Outcome, warn_of_outcome
from ..._source.design import Design
from ..._source.source import all_features
from ..._types import Array
from ..result import LossFit, Minimum
from ..separation.limit import conclude_problem, separation_of, without, without_redundancy
from .driver import SETTLED, Progress, minimise
from .quasi import minimise_by_gradients
from .rows import Evaluated, Rows, Solved
from .start import find_start, fit_null
from .steps import Steps
from .targets import Targets

PATIENCE = 12  # steps, after which a fit that has not converged may be separated
MOST_STEADY = 3
_UNSEEN = 1e20  # a standard error times the root of the weight, over its slope
MOST_STEPS = 200
_MANY_ROWS = 100_000  # from which a pass is too dear for more digits of the standard errors:
_SETTLED_IF_MANY = 1e-3  # this leaves them over six, and the slopes twelve
_EVEN = 1e-9  # of the mean working weight, over which a row is far from vanishing in a solver
_CENTRE_ROWS = 31
_CONFIRMED = 1e-5  # the movement of an exact step that vouches for the rough ones before it


def _centre_of(targets: Targets) -> Array:
    """The median of a few rows, which no outlier drags away."""
    source = targets.source
    places = np.arange(0, targets.count, 1 + targets.count // _CENTRE_ROWS)
    if targets.kept is not None:
        places = np.flatnonzero(targets.kept)[places]
    few = all_features(source.replace(source.inputs, [], None).take(places))
    return np.sort(few, axis=0)[len(few) // 2]


def _rows_of(problem: Problem) -> Rows:
    source, options = problem.source, problem.options
    assert isinstance(problem.loss, Likelihood)
    n = source.features
    targets = Targets(source)
    if not np.isfinite(targets.mean) or (targets.weights is not None and targets.weights.min() < 0):
        measure(source)  # which names the fault
    is_centred = options.intercept and source.sparse is None
    steps = Steps(options, _centre_of(targets) if is_centred else np.zeros(n), targets.weight)
    if options.standardize:
        extents = measure(source)
        scale = extents.scale[:n]
        steps = steps.standardised(extents.mean[:n] / scale, np.sqrt(extents.variance[:n]) / scale)
    return Rows(problem.design, source, problem.loss, targets, steps)


def warn_of_no_convergence() -> None:
    warn(
        f"Newton's method did not converge in {MOST_STEPS} steps. Look for extreme values in X, "
        "y or the offset, or add l2=.",
        ConvergenceWarning,
    )


def _iterate(
    rows: Rows, here: Evaluated, steps: int, is_finite: bool = False
) -> Progress[Evaluated, Solved]:
    """Rough steps can stall, so after them only a short exact step shows convergence."""
    settled = SETTLED if rows.targets.count < _MANY_ROWS else _SETTLED_IF_MANY
    most_steady = np.inf if is_finite else MOST_STEADY
    progress = minimise(
        rows, here.point, steps, here, is_finite=is_finite, settled=settled, most_steady=most_steady
    )
    if not (progress.converged and rows.was_rough):
        return progress
    there = rows.evaluate(progress.solved.point, progress.point)
    if there.movement <= _CONFIRMED:
        return replace(progress, evaluation=there)
    rows.may_be_rough = rows.was_rough = False
    return replace(progress, converged=False)


def _is_only_redundant(rows: Rows, progress: Progress[Evaluated, Solved]) -> bool:
    """Whether it converged, and no tiny weights are to blame for the rank that it lacks."""
    outcome, working = progress.solved.outcome, progress.evaluation.working
    verdict = outcome.verdict if progress.converged and outcome is not None else None
    if verdict != Verdict.REDUNDANT or working is None:
        return False
    kept = rows.targets.kept
    weights = working.weights if kept is None else working.weights[kept]
    return bool(weights.min() > _EVEN * weights.mean())


def _finish(rows: Rows, progress: Progress[Evaluated, Solved]) -> Progress[Evaluated, Solved]:
    """Go on to a minimiser that is known to be finite."""
    rows.may_add_ridge = False  # which may be what held it back
    for _ in range(2):
        if not progress.converged:
            progress = _iterate(rows, progress.evaluation, MOST_STEPS // 2, is_finite=True)
    if progress.converged:
        return progress
    warn_of_no_convergence()
    return replace(progress, solved=rows.step(progress.evaluation, final=True)[1])


def loss_fit(
    options: Options,
    parts: DirectParts,
    steps: Steps,
    kept: int,
    evaluated: Evaluated,
    null_deviance: float,
    saturated: float,
) -> LossFit:
    """From the last step's ``parts``, whose cost and fit are those of the working rows."""
    deviance = evaluated.deviance

    def for_target(value: float) -> Array:
        return np.array([value])

    estimates = replace(
        parts.estimates,
        cost=for_target((evaluated.cost / 2 - saturated) / steps.weight),
        r2=for_target(1 - deviance / null_deviance if null_deviance > 0 else np.nan),
    )
    values = deviance, null_deviance, saturated - deviance / 2, 1.0, 1.0
    minimum = Minimum(*(np.array([value]) for value in values))  # type: ignore[arg-type]
    asked = options.constraints
    constraints = FittedConstraints.of(asked, len(steps.centre)) if asked else None
    return LossFit("newton", kept, estimates, minimum, parts.covariance, constraints)


def proves_maximum(progress: Progress[Evaluated, Solved]) -> bool:
    """An exact step that moves no row far does, unless a slope rests on weights that underflow."""
    _, parts, outcome = progress.solved
    if not progress.converged or parts is None or outcome is None or outcome.verdict:
        return False
    covariance = parts.covariance
    errors = np.abs(covariance.whitener) * covariance.weight**0.5
    return bool((errors <= _UNSEEN * np.abs(parts.estimates.slopes.T)).all())


def _fit(problem: Problem, rows: Rows, is_finite: bool = False) -> tuple[LossFit, Outcome | None]:
    targets = rows.targets
    level, null_deviance = fit_null(rows.passes, problem.options.intercept)
    progress = minimise_by_gradients(rows, level)
    if progress is None:
        progress = _iterate(rows, find_start(rows, level, null_deviance), PATIENCE)
    else:
        is_finite = True  # since every slope is penalised
    is_finite = is_finite or proves_maximum(progress) or _is_only_redundant(rows, progress)
    if not is_finite and (separation := separation_of(problem)):
        outcome = progress.solved.outcome
        if outcome is None and rows.was_rough:  # to tell of any redundancy
            outcome = rows.step(progress.evaluation, final=True)[1].outcome
        source = without(problem.source, separation.direction.marks(problem.source))
        others = Rows(rows.design, source, rows.loss, Targets(source), rows.steps)
        fit, own = _fit(problem, others, is_finite=True)
        return conclude_problem(problem, separation, fit, outcome), without_redundancy(own)
    progress = _finish(rows, progress)
    parts = progress.solved.parts
    assert parts is not None
    kept = int(targets.weight) if problem.source.has_counts else targets.count
    saturated = rows.passes.saturated
    fit = loss_fit(
        problem.options, parts, rows.steps, kept, progress.evaluation, null_deviance, saturated
    )
    return fit, progress.solved.outcome


def solve_likelihood(problem: Problem) -> tuple[Design, LossFit]:
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        fit, outcome = _fit(problem, _rows_of(problem))
    if outcome is not None:
        warn_of_outcome(problem.design, problem.options, outcome)
    return problem.design, fit

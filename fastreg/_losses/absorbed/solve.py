"""Set the levels with infinite effects aside, fit the other rows, and put the result together."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from ..._effects.absorb import check_size, only_rows, only_singletons, structure_of
from ..._effects.counting import without_singletons
from ..._effects.least_squares import standardised, warn_of_within
from ..._effects.limits import find_limits
from ..._effects.passes.engine import engine_on
from ..._effects.reading import PanelData, keep_rows
from ..._effects.result import Absorbed, Explained, with_effects
from ..._errors import AccuracyWarning, listing, warn
from ..._moments.moments import Moments
from ..._moments.parts import DirectParts, FittedConstraints
from ..._problem.losses import Likelihood
from ..._problem.problem import Problem
from ..._solvers.direct.precision import moments_of
from ..._source.design import Design
from ..._source.source import Source, kept_rows, repeated_rows
from ..._types import Array
from ..result import LossFit, Minimum
from ..separation.absorbed import PanelDirection, Watch, at_limit, with_lost_levels
from ..separation.limit import no_slope_determined
from .rows import PanelRows
from .steps import Newton, Step


def _observations(source: Source, rows: Array) -> int:
    """What the marked rows stand for."""
    return int(source.weight_values()[rows].sum() if source.has_counts else np.count_nonzero(rows))


def _counted_rows(data: PanelData) -> Array | None:
    """Mark the kept rows that are no singletons. None if there are no singletons."""
    _, source, panel, engine = data
    repeated = repeated_rows(source)
    counted = without_singletons(engine, panel.levels, panel.counts, panel.kept, repeated)
    if counted is not None and not counted.any():
        raise only_singletons(panel.sets)
    return counted


def _minimum(rows: PanelRows, h: Array, counted: Array | None) -> Minimum:
    weights = rows.weights
    if counted is not None:
        weights = counted * (1.0 if weights is None else weights)
    deviance = rows.deviance(h, weights)
    log_likelihood = rows.loss.saturated(rows.y, weights) - deviance / 2
    figures = np.array([[deviance], [rows.null_deviance(weights)], [log_likelihood]])
    return Minimum(figures[0], figures[1], figures[2], scale=np.ones(1), sigma=np.ones(1))


def _as_fit(
    data: PanelData, rows: PanelRows, last: Step, counted: Array | None, count: int, penalty: float
) -> LossFit:
    """From the last step's least squares, whose working rows give the covariance."""
    assert last.exact is not None
    within, _, parts = last.exact
    h = last.target.h
    minimum = _minimum(rows, h, counted)
    structure = structure_of(data, within, counted, wide_weights=True)
    explained = Explained(within.effects(), np.ones(1), 0.0)
    theta = parts.theta.copy()
    theta[0] -= rows.offset_centre
    level = parts.estimates.level - rows.offset_centre
    parts = replace(parts, estimates=replace(parts.estimates, theta=theta, level=level))
    absorbed = with_effects(parts, count, structure, explained, data.design.intercept)
    with np.errstate(all="ignore"):
        estimates = replace(
            absorbed.direct.estimates,
            cost=(penalty / 2 - minimum.log_likelihood) / rows.weight,
            r2=1 - minimum.deviance / minimum.null_deviance,
        )
    # Within what the effects leave, it would take another fit to know.
    effects = replace(absorbed.effects, r2_within=np.full(1, np.nan))
    covariance = absorbed.direct.covariance
    return LossFit("newton", absorbed.kept, estimates, minimum, covariance, effects=effects)


def _solve_finite(problem: Problem, total: Moments, warns: bool = True) -> tuple[Design, LossFit]:
    """No level has all its y at one end. ``total`` has about the features' means."""
    design, source, options, panel, _ = problem
    assert panel is not None
    data = PanelData.of(design, source, panel)
    counted = _counted_rows(data)
    rows = PanelRows(problem)
    newton = Newton(problem, rows)
    watch = Watch(problem)
    for last in newton.steps(total):
        is_suspect = last.converged and bool(last.exact and last.exact.solution.verdict)
        if direction := watch.separation(last.origin.h, last.target.h, last.moved, is_suspect):
            return design, _solve_separated(problem, total, direction, warns)
    assert last.exact is not None
    count = round(rows.weight) if source.has_counts else int(panel.counts[0].sum())
    fit = _as_fit(data, rows, last, counted, count, newton.penalty(last.target.slopes))
    if not last.converged:
        warn(
            f"The fit's last step still moved a hypothesis by {last.moved:.1g}, so the slopes may "
            "have under ten digits. The rows' weights or fitted means differ too widely, or some "
            "are predicted all but perfectly. Add l2=, or absorb less.",
            AccuracyWarning,
        )
    if warns:
        assert fit.covariance is not None and fit.effects is not None
        result = Absorbed(DirectParts(fit.estimates, fit.covariance), fit.effects, fit.kept)
        warn_of_within(design, options, [last.exact.solution], result)
    return design, fit


def _ends(problem: Problem) -> Array:
    assert isinstance(problem.loss, Likelihood)
    y = problem.source.target_values()[:, 0]
    return (y == problem.loss.highest).view(np.int8) - (y == 0).view(np.int8)


def _without_limits(problem: Problem, kept: Array) -> Problem:
    """With only the ``kept`` rows, and the same penalties on the sum of their losses."""
    design, source, options, panel, loss = problem
    assert panel is not None
    if not kept.any():
        raise ValueError(
            f"The effects of {listing([keys.name for keys in panel.sets])} predict every row "
            "perfectly, since y does not vary within their levels. Nothing remains to find the "
            "slopes from. Absorb coarser keys, or use expand=fr.OneHot(...) with l2=."
        )
    panel = keep_rows(panel._replace(levels=deepcopy(panel.levels)), kept)
    weight = source.weight_values().sum(where=kept_rows(source))
    source = only_rows(source, kept)
    if constraints := options.constraints:
        share = weight / source.weight_values().sum()
        options = options.with_constraints(constraints._replace(l1=constraints.l1 * share))
    return Problem(design._replace(absorbed=panel.sets), source, options, panel, loss)


def _solve_with_limits(problem: Problem, total: Moments, warns: bool = True) -> LossFit:
    source, panel = problem.source, problem.panel
    assert panel is not None
    found = find_limits(engine_on(source.route), panel, _ends(problem))
    if found is None:
        return _solve_finite(problem, total, warns)[1]
    limits, kept = found
    _, fit = _solve_finite(_without_limits(problem, kept), total, warns)
    assert fit.effects is not None
    separated = _observations(source, ~kept if panel.kept is None else panel.kept & ~kept)
    minimum = replace(fit.minimum, separated=fit.minimum.separated + separated)
    return replace(fit, minimum=minimum, effects=fit.effects.with_limits(limits))


def _solve_separated(
    problem: Problem, total: Moments, direction: PanelDirection, warns: bool
) -> LossFit:
    """Fit the other rows, in which the separating features are redundant or absorbed."""
    kept = kept_rows(problem.source) & ~direction.rows
    rows = _observations(problem.source, direction.rows)
    if not kept.any():
        raise no_slope_determined(problem.design, np.flatnonzero(direction.slopes), rows, 0)
    warns = warns and not direction.slopes.any()
    fit = _solve_with_limits(_without_limits(problem, kept), total, warns)
    assert fit.effects is not None and problem.panel is not None
    effects = with_lost_levels(fit.effects, problem.panel, direction.rows)
    return at_limit(problem, direction, replace(fit, effects=effects), rows)


def solve_absorbed_likelihood(problem: Problem) -> tuple[Design, LossFit]:
    design, source, options, panel, _ = problem
    assert panel is not None
    check_size(PanelData.of(design, source, panel))
    total = moments_of(source, extended=False)  # which also finds any value that is not finite
    if options.standardize:  # by the rows' own weights, and not the working ones
        problem = problem._replace(options=standardised(options, total))
    fit = _solve_with_limits(problem, total)
    if options.constraints:  # as they were asked for
        fit = replace(fit, constraints=FittedConstraints.of(options.constraints, source.features))
    return design, fit

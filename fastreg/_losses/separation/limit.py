"""Turn the fit of the rows that are not separated into the limit that the likelihood tends to.

The slopes that those rows leave open are moved along the separating direction, until each
separated row lies `BEYOND` every other. Predictions then need to know nothing of separation.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._errors import SeparationWarning, listing, warn
from ..._moments.parts import PointEstimates
from ..._moments.promise import Verdict
from ..._passes.sweep import predict
from ..._problem.losses import Likelihood
from ..._problem.options import Options
from ..._problem.problem import Problem
from ..._solvers.choice import solve_directly
from ..._solvers.direct.outcome import Outcome, warn_of_outcome
from ..._source.design import Design
from ..._source.source import Source, kept_rows
from ..._types import Array
from ..result import LossFit
from .search import Direction, Scan, Separation, find_separation, scan_of, sides_of

BEYOND = 40.0  # in the hypothesis, which rounds a probability to 1


def without(source: Source, rows: Array) -> Source:
    """With the weight 0 for the marked rows."""
    weights = np.where(rows, 0.0, source.weight_values())
    return source.replace(source.inputs, source.outputs, weights[:, None])


def linear(source: Source, centre: Array, slopes: Array, level: float = 0.0) -> Array:
    """``level + (x - centre) @ slopes`` for each row."""
    features = source.replace(source.inputs, [], None)
    return predict(features, centre, slopes[None].copy(), level, allow_nan=None)[:, 0]


def hypothesis(source: Source, estimates: PointEstimates) -> Array:
    """With any offset, but without effects."""
    h = linear(source, estimates.centre, estimates.slopes[:, 0], estimates.level[0])
    return h if source.offset is None else h + source.offset[0 : source.rows][:, 0]


def gaps(sides: Array, h: Array, change: Array, separated: Array) -> Array:
    """What `distance` needs of the rows with sides. Those of several sources merge by maxima."""
    leads = sides * h
    furthest = leads.max(where=~separated & (sides != 0), initial=0.0)
    separated = separated & (sides != 0)
    behind = (-leads).max(where=separated, initial=-np.inf)
    return np.array([furthest, behind, (-sides * change).max(where=separated, initial=-np.inf)])


def distance(gaps: Array) -> float:
    """The multiple of the direction that takes the separated rows beyond the others."""
    furthest, behind, slowest = gaps
    return float(max(furthest + behind + BEYOND, 0.0) / -slowest)


def _gaps_along(direction: Direction, estimates: PointEstimates, source: Source) -> Array:
    change = linear(source, estimates.centre, direction.slopes(source.features))
    h = hypothesis(source, estimates)
    sides = sides_of(direction.loss, source.target_values()[:, 0]) * kept_rows(source)
    return gaps(sides, h, change, direction.marks(source))


def with_undetermined(fit: LossFit, undetermined: Array, separated: int) -> LossFit:
    """``undetermined`` marks parameters."""
    covariance = fit.covariance
    if covariance is not None:
        covariance = replace(covariance, identified=covariance.identified & ~undetermined)
    return replace(fit, covariance=covariance, minimum=replace(fit.minimum, separated=separated))


def at_limit(scan: Scan, direction: Direction, fit: LossFit, separated: int) -> LossFit:
    """From the ``fit`` of the other rows, at whose centre the direction changes nothing."""
    estimates = fit.estimates
    n = len(estimates.centre)
    slopes = direction.slopes(n)
    step = slopes * distance(scan(partial(_gaps_along, direction, estimates), np.maximum))
    moved = np.append(-estimates.centre @ step if direction.moves_intercept else 0.0, step)
    undetermined = np.append(direction.moves_intercept, np.isin(range(n), direction.undetermined))
    own = slice(-len(estimates.theta), None)
    theta = estimates.theta + moved[own, None]
    fit = replace(fit, estimates=replace(estimates, theta=theta))
    if fit.covariance is not None and fit.covariance.null_vector is None:
        null_vector = slopes / direction.tolerance  # which warns of predictions along it
        fit = replace(fit, covariance=replace(fit.covariance, null_vector=null_vector))
    return with_undetermined(fit, undetermined[own], separated)


def _found(design: Design, features: Array, rows: str) -> str:
    names = listing([design.layout.names[j] for j in features])
    sets = listing([keys.name for keys in design.absorbed])
    if not len(features):
        subject = f"the effects of {sets} together predict"
    elif sets:
        subject = f"{names} and the effects of {sets} predict"
    else:
        subject = f"{names} predicts" if len(features) == 1 else f"{names} together predict"
    return f"Separation: {subject} {rows} perfectly, so the likelihood has no maximum."


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def no_slope_determined(design: Design, features: Array, rows: int, others: int) -> ValueError:
    """``features`` are those that separate so many ``rows``."""
    found = _found(design, features, _rows(rows) if others else "every row")
    return ValueError(
        f"{found} No slope is determined. Add l2= for every such feature, which keeps its slope "
        "finite, or remove those that give y away."
    )


def constant_target(value: float) -> ValueError:
    return ValueError(
        f"Separation: y is {value:g} in every row that counts, so the intercept alone predicts it "
        "perfectly, and not even l2= gives the likelihood a maximum. Fit rows in which y varies."
    )


def warn_of_separation(design: Design, features: Array, undetermined: Array, rows: int) -> None:
    """``features`` separate so many ``rows``, and the others leave the ``undetermined`` open."""
    done = "Those rows count in neither N nor K, and the slopes are exact."
    if len(undetermined):
        names = listing([design.layout.names[j] for j in undetermined])
        done = (
            f"Those rows count in neither N nor K. The others do not determine the slopes of "
            f"{names}, which mean nothing and have NaN errors. The other slopes are exact. To keep "
            "every slope finite, add l2=."
        )
    warn(f"{_found(design, features, _rows(rows))} {done}", SeparationWarning)


def checked_separation(
    scan: Scan, design: Design, loss: Likelihood, options: Options
) -> Separation | None:
    """Any separation, unless the other rows would determine no slope."""
    found = find_separation(scan, loss, options, design.layout.features)
    if found is None:
        return None
    direction, rows, others, sides = found
    if len(sides) == 1 and options.intercept:
        raise constant_target(float(sides[0] > 0))
    if not others or len(direction.undetermined) == design.layout.features:
        raise no_slope_determined(design, direction.separating, rows, others)
    return found


def separation_of(problem: Problem) -> Separation | None:
    assert isinstance(problem.loss, Likelihood)
    scan = scan_of(problem.source)
    return checked_separation(scan, problem.design, problem.loss, problem.options)


def without_redundancy(outcome: Outcome | None) -> Outcome | None:
    """That of the other rows, in which the separating features are always redundant."""
    return outcome and outcome._replace(verdict=outcome.verdict & ~Verdict.REDUNDANT)


def warn_of_redundancy(design: Design, options: Options, plain: Outcome) -> None:
    """From least squares on all the rows, whose weights hide no feature."""
    warn_of_outcome(design, options, plain._replace(verdict=plain.verdict & Verdict.REDUNDANT))


def conclude(scan: Scan, design: Design, separation: Separation, fit: LossFit) -> LossFit:
    """Warn, and give the limit of the other rows' ``fit``."""
    direction, rows = separation[:2]
    warn_of_separation(design, direction.separating, direction.undetermined, rows)
    return at_limit(scan, direction, fit, rows)


def conclude_problem(
    problem: Problem, separation: Separation, fit: LossFit, first: Outcome | None
) -> LossFit:
    """``first`` is of a step on all the rows."""
    design, source, options = problem[:3]
    if first is not None and first.verdict & Verdict.REDUNDANT:
        warn_of_redundancy(design, options, solve_directly(source, options))
    return conclude(scan_of(source), design, separation, fit)

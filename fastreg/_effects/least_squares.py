"""Least squares with absorbed effects: the direct solver's ladder, on the within moments."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import Verdict
from .._moments.solution import Solution
from .._moments.within import absorbed_features, without_blur
from .._problem.options import Options
from .._results.fit import Fit
from .._results.record import Recorded
from .._solvers.direct.ladder import climb
from .._solvers.direct.messages import tell_and_fit
from .._solvers.direct.outcome import outcome_of, side_by_side
from .._source.design import Design
from .._types import Array, Record
from .absorb import Absorption
from .messages import INEXACT_CURE, extreme_units, tell_absorbed
from .reading import PanelData
from .swamping import fit_unswamped


def _climb(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None,
) -> Solution:
    solution = climb(within, options, reduce_precisely)
    moments = solution.moments
    dependent = (solution.tied & ~absorbed_features(moments)).any()
    if solution.verdict & Verdict.INEXACT and moments.extended and not dependent:
        return climb(without_blur(moments, total.rescaled(moments.coordinates.scale)), options)
    return solution


def _standardised(options: Options, total: Moments) -> Options:
    """Penalties are standardised before anything is absorbed."""
    n = total.features
    deviations = np.sqrt(total.variances[:n]) / total.coordinates.scale[:n]
    given = options.penalties(n)
    with np.errstate(over="ignore"):
        l2 = given * deviations * deviations
    vanished = (l2 < np.finfo(float).tiny) & (given > 0) & (deviations > 0)
    if np.isinf(l2).any() or (vanished & (total.coordinates.scale[:n] > 1)).any():
        raise extreme_units()
    return options._replace(standardize=False, l2=l2, l1=options.pulls(n) * deviations)


def _with_scale(moments: Moments, scale: Array) -> Moments:
    """The same numbers, taken to be in other units."""
    return replace(moments, coordinates=moments.coordinates._replace(scale=scale))


def _climb_standardised(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None,
) -> Solution:
    if options.limited:  # bounds and sums are in the user's units
        return _climb(within, total, _standardised(options, total), reduce_precisely)

    # Ridge is solved in the moments' own units, in which the features' variances cannot overflow.
    scale = total.coordinates.scale
    own = np.append(np.ones(total.features), scale[total.features :])
    total = _with_scale(total, own)
    precisely = reduce_precisely and (lambda: _with_scale(reduce_precisely(), own))
    solution = _climb(_with_scale(within, own), total, _standardised(options, total), precisely)
    solution.moments = _with_scale(solution.moments, scale)
    return solution


def solve_within(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None = None,
) -> tuple[Solution, Record]:
    """The solution, and its record without the effects."""
    solve = _climb_standardised if options.standardize else _climb
    centred = options._replace(intercept=True)  # the effects span one
    solution = solve(within, total, centred, reduce_precisely)
    absorbed = absorbed_features(solution.moments)
    # The intercept is the level with an absorbed feature's slope at 0, so it stays identified.
    solution.tied = solution.tied & ~absorbed
    solution.intercept_tied &= bool(solution.tied.any())
    record = solution.record()
    record["identified"][1:] &= ~absorbed
    if options.limited:
        record |= options.limits_record(total.features)
    return solution, record


def fit_of(
    design: Design,
    options: Options,
    solutions: Sequence[Solution],
    records: Sequence[Record],
    cure: str = "",
) -> Fit:
    """Give the messages and the `Fit`, from each chunk of the targets."""
    record = side_by_side(records)
    outcome = outcome_of(solutions)
    absorbed = np.flatnonzero(absorbed_features(solutions[0].moments))
    tell_absorbed(design, options, absorbed)
    verdict = outcome.verdict
    if not len(outcome.tied):
        verdict &= ~Verdict.REDUNDANT
    outcome = outcome._replace(
        details=Recorded(record),
        kept=outcome.kept - int(record["singletons"]),
        verdict=verdict,
        dropped=np.setdiff1d(outcome.dropped, absorbed),
    )
    if verdict & Verdict.INEXACT:
        cure = cure or INEXACT_CURE
    return tell_and_fit(design, options, outcome, cure)


def _fit(data: PanelData, options: Options) -> Fit:
    absorption = Absorption(data)
    solutions = []
    records = []
    for within in absorption.chunks():
        if options.precision == "extended":
            within.refine()
        solution, record = solve_within(within.moments, within.total, options, within.refine)
        solutions.append(solution)
        records.append(absorption.record(within, record))
    return fit_of(data.design, options, solutions, records)


def fit_absorbed(data: PanelData, options: Options) -> Fit:
    return fit_unswamped(_fit, data, options)

"""Least squares with absorbed effects: the direct solver's ladder, on the within moments."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._inputs.design import Design
from ..._inputs.options import Options
from ..._moments.moments import Moments
from ..._moments.solution import Solution
from ..._moments.verdict import Verdict
from ..._moments.within import absorbed_features
from ..._results.fit import Fit
from ..._results.record import Recorded
from ..._types import Record
from ..direct.ladder import climb
from ..direct.messages import tell_and_fit
from ..direct.outcome import outcome_of, side_by_side
from .absorb import Absorption
from .messages import INEXACT_CURE, tell_absorbed
from .reading import PanelData


def _for_within(options: Options, total: Moments) -> Options:
    """The effects span an intercept. And penalties are standardised before anything is absorbed."""
    options = options._replace(intercept=True)
    if not options.standardize:
        return options
    n = total.features
    deviations = np.sqrt(total.variances[:n]) / total.coordinates.scale[:n]
    l2 = options.penalties(n) * deviations * deviations
    return options._replace(standardize=False, l2=l2, l1=options.pulls(n) * deviations)


def solve_within(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None = None,
) -> tuple[Solution, Record]:
    """The solution, and its record without the effects."""
    solution = climb(within, _for_within(options, total), reduce_precisely)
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


def fit_absorbed(data: PanelData, options: Options) -> Fit:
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

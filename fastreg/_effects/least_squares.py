"""Least squares with absorbed effects: the direct solver, on the within moments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._frozen import side_by_side
from .._moments.moments import Moments
from .._moments.parts import DirectParts, FittedConstraints
from .._moments.promise import Verdict
from .._moments.solution import Solution
from .._moments.within import absorbed_features, without_data_rounding
from .._problem.options import Options
from .._route import Route, solves_by_lapack
from .._solvers.direct.outcome import Outcome, outcome_of, warn_of_outcome
from .._solvers.direct.precision import raise_precision, solve_accurately
from .._source.design import Design
from .._types import Array
from .absorb import absorb, warn_of_absorbed
from .reading import PanelData
from .result import Absorbed

_INEXACT_CURE = "Remove those that the effects and the other features nearly explain."


def _solve(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None,
) -> Solution:
    def levels() -> Iterator[Solution]:
        solution = solve_accurately(within, options, reduce_precisely)
        yield solution
        moments = solution.moments
        dependent = (solution.tied & ~absorbed_features(moments)).any()
        if solution.verdict & Verdict.INEXACT and moments.extended and not dependent:
            sharper = without_data_rounding(moments, total.rescaled(moments.coordinates.scale))
            yield solve_accurately(sharper, options)

    return raise_precision(levels())


def standardised(options: Options, total: Moments) -> Options:
    """Penalties are standardised before anything is absorbed."""
    n = total.features
    deviations = np.sqrt(total.variances[:n]) / total.coordinates.scale[:n]
    given = options.penalties(n)
    with np.errstate(over="ignore"):
        l2 = given * deviations * deviations
    vanished = (l2 < np.finfo(float).tiny) & (given > 0) & (deviations > 0)
    if np.isinf(l2).any() or (vanished & (total.coordinates.scale[:n] > 1)).any():
        raise ValueError(
            "A feature's units are too extreme to standardise l2 by, with absorb= and also l1, "
            "bounds or sum_to. Rescale it to between 1e-100 and 1e100."
        )
    constraints = options.constraints._replace(l1=options.constraints.l1_for(n) * deviations)
    return options._replace(standardize=False, l2=l2).with_constraints(constraints)


def _with_scale(moments: Moments, scale: Array) -> Moments:
    """The same numbers, taken to be in other units."""
    return replace(moments, coordinates=moments.coordinates._replace(scale=scale))


def _solve_standardised(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None,
) -> Solution:
    if options.constraints:  # bounds and sums are in the user's units
        return _solve(within, total, standardised(options, total), reduce_precisely)

    # Ridge is solved in the moments' own units, in which the features' variances cannot overflow.
    scale = total.coordinates.scale
    own = np.append(np.ones(total.features), scale[total.features :])
    total = _with_scale(total, own)
    precisely = reduce_precisely and (lambda: _with_scale(reduce_precisely(), own))
    solution = _solve(_with_scale(within, own), total, standardised(options, total), precisely)
    solution.moments = _with_scale(solution.moments, scale)
    return solution


def solve_within(
    within: Moments,
    total: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None = None,
) -> tuple[Solution, DirectParts]:
    """The solution, and its parts without the effects."""
    solve = _solve_standardised if options.standardize else _solve
    centred = options._replace(intercept=True)  # the effects span one
    solution = solve(within, total, centred, reduce_precisely)
    absorbed = absorbed_features(solution.moments)
    # The intercept is the level with an absorbed feature's slope at 0, so it stays identified.
    solution.tied = solution.tied & ~absorbed
    solution.intercept_tied &= bool(solution.tied.any())
    parts = solution.parts()
    parts.covariance.identified[1:] &= ~absorbed
    if options.constraints:  # as they were asked for, before any standardising
        parts = replace(
            parts, constraints=FittedConstraints.of(options.constraints, total.features)
        )
    return solution, parts


def warn_of_within(
    design: Design,
    options: Options,
    solutions: Sequence[Solution],
    result: Absorbed,
    cure: str = "",
) -> None:
    """From the solution for each chunk of the targets."""
    outcome = outcome_of(solutions)
    absorbed = np.flatnonzero(absorbed_features(solutions[0].moments))
    warn_of_absorbed(design, options, absorbed)
    verdict = outcome.verdict
    if not len(outcome.tied):
        verdict &= ~Verdict.REDUNDANT
    if verdict & Verdict.INEXACT:
        cure = cure or _INEXACT_CURE
    dropped = np.setdiff1d(outcome.dropped, absorbed)
    outcome = Outcome(result.direct, result.kept, verdict, outcome.tied, dropped)
    warn_of_outcome(design, options, outcome, cure)


def solve_absorbed(data: PanelData, options: Options) -> tuple[Design, Absorbed]:
    if solves_by_lapack(data.source.rows, data.source.columns) and not options.constraints:
        # In either precision, as long as that takes little beside the passes.
        options = options._replace(route=Route(allowance=data.source.numbers))
    design, solutions, chunks = absorb(
        data,
        options,
        lambda within, _: solve_within(within.moments, within.total, options, within.refine),
    )
    result = side_by_side(chunks)
    warn_of_within(design, options, solutions, result)
    return design, result

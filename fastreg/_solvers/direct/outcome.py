"""What a direct solver found, and the warnings or errors that its verdict calls for."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ..._errors import AccuracyWarning, CollinearityError, CollinearityWarning, listing, warn
from ..._frozen import side_by_side
from ..._moments.moments import Moments
from ..._moments.parts import DirectParts
from ..._moments.promise import Verdict
from ..._moments.solution import Solution
from ..._problem.options import Options
from ..._source.design import Design
from ..._types import Array
from .small import Packed

_NONE = np.zeros(0, int)


class SideBySide(NamedTuple):
    """The solutions for several chunks of the targets."""

    solutions: Sequence[Solution]

    @property
    def solver(self) -> str:
        return self.solutions[0].solver

    @property
    def theta(self) -> Array:
        return np.hstack([solution.theta for solution in self.solutions])

    def parts(self) -> DirectParts:
        return side_by_side([solution.parts() for solution in self.solutions])


class Outcome(NamedTuple):
    """Its ``theta`` is cheap. Its `parts` may be worked out only when they are asked for."""

    solved: Solution | SideBySide | DirectParts
    kept: int  # rows
    verdict: Verdict
    tied: Array = _NONE  # the features in dependencies
    dropped: Array = _NONE

    @property
    def solver(self) -> str:
        return self.solved.solver

    @property
    def theta(self) -> Array:
        return self.solved.theta

    def parts(self) -> DirectParts:
        return self.solved.parts()


def join(outcomes: Sequence[Outcome]) -> Outcome:
    """From an outcome for each chunk of the targets."""
    parts = side_by_side([outcome.parts() for outcome in outcomes])
    verdict = reduce(or_, (outcome.verdict for outcome in outcomes))
    tied = reduce(np.union1d, (outcome.tied for outcome in outcomes))
    return outcomes[0]._replace(solved=parts, verdict=verdict, tied=tied)


def outcome_of(solutions: Sequence[Solution]) -> Outcome:
    """From a solution for each chunk of the targets."""
    first = solutions[0]
    solved: Solution | SideBySide = first
    verdict = first.verdict
    for solution in solutions[1:]:
        solved = SideBySide(solutions)
        verdict |= solution.verdict
    if not verdict or not verdict & Verdict.REDUNDANT:
        return Outcome(solved, first.moments.count, verdict)
    tied = np.flatnonzero(np.any([solution.tied for solution in solutions], axis=0))
    dropped = np.flatnonzero(first.factor.redundant)
    return Outcome(solved, first.moments.count, verdict, tied, dropped)


def _solutions(result: object) -> Sequence[Solution]:
    solved = result.solved if isinstance(result, Outcome) else None
    if isinstance(solved, SideBySide):
        return solved.solutions
    return [solved] if isinstance(solved, Solution) else []


def moments_behind(result: object) -> tuple[Moments, ...]:
    """Those of each chunk of the targets, or none if a solver's ``result`` holds none."""
    if isinstance(result, Packed):
        return (result.moments,)
    return tuple(solution.moments for solution in _solutions(result))


def was_refined(result: object) -> bool:
    """Whether the moments alone were not enough for some chunk of the targets."""
    return any(solution.refined for solution in _solutions(result))


_LEAST_MULTIPLE = 1e-6  # of a redundant feature, for another to be named with it


def _with_partners(options: Options, outcome: Outcome) -> Array:
    """The active set marks only the features that it leaves out. Add those that replace them."""
    tied = outcome.tied
    behind = moments_behind(outcome)
    if not behind:
        return tied
    n = behind[0].features
    products = behind[0].centred(options.intercept)[:n, :n]
    is_flat = products.diagonal() <= behind[0].noise[:n]
    others = np.setdiff1d(np.flatnonzero(~is_flat), tied)
    sizes = np.sqrt(np.where(is_flat, np.inf, products.diagonal()))
    cosines = products / sizes / sizes[:, None]
    multiples = np.linalg.lstsq(cosines[others][:, others], cosines[others][:, tied], rcond=None)[0]
    return np.union1d(tied, others[(np.abs(multiples) > _LEAST_MULTIPLE).any(axis=1)])


def _redundancy_under_constraints(design: Design, options: Options, outcome: Outcome) -> str:
    names = [design.layout.names[j] for j in _with_partners(options, outcome)]
    if len(names) == 1:
        return f"The feature {names[0]!r} is redundant, and no penalty or bound settles its slope"
    return (
        f"The features {listing(names)} are redundant, and no penalty or bound settles their slopes"
    )


def describe_redundancy(design: Design, tied: Array) -> str:
    names = listing([design.layout.names[j] for j in tied])
    if len(tied) != 1:
        return f"The features {names} are redundant: they are linearly dependent"
    return f"The feature {names} is redundant: it is {'constant' if design.intercept else 'zero'}"


def _warn_of_redundancy(design: Design, options: Options, outcome: Outcome) -> None:
    names = design.layout.names
    if options.constraints:
        found = _redundancy_under_constraints(design, options, outcome)
    else:
        found = describe_redundancy(design, outcome.tied)
        if outcome.kept < len(design.names):
            found += f", with only {outcome.kept:,} rows for {len(design.names):,} parameters"
    if options.collinear == "raise":
        raise CollinearityError(f'{found}. Remove some, add l2=, or pass collinear="min_norm".')
    done = 'The slopes are the smallest that fit. Remove some, add l2=, or pass collinear="drop".'
    if options.collinear == "drop":
        done = f"Dropped, with slope 0: {listing([names[j] for j in outcome.dropped])}."
    if options.constraints:
        done = "The slopes are one of many choices that fit. Remove some, or add l2=."
    warn(f"{found}. {done}", CollinearityWarning)


def _warn_of_inaccuracy(verdict: Verdict, cure: str) -> None:
    if verdict & Verdict.INEXACT:
        problem = "The features are so nearly redundant that the slopes may have under ten digits."
        cure = cure or "Centre or remove the nearly redundant features, or add l2=."
        warn(f"{problem} {cure}", AccuracyWarning)
    elif cure and verdict & Verdict.UNCONFIRMED:
        warn(f"Float64 sums cannot tell redundant from nearly redundant. {cure}", AccuracyWarning)
    elif cure and verdict & Verdict.CANCELLED:
        warn(f"The fit is so close that sigma and stderr have lost digits. {cure}", AccuracyWarning)


def warn_of_outcome(design: Design, options: Options, outcome: Outcome, cure: str = "") -> None:
    """``cure`` says how to gain precision, if any is to be had."""
    if outcome.verdict:
        if outcome.verdict & Verdict.REDUNDANT:
            _warn_of_redundancy(design, options, outcome)
        _warn_of_inaccuracy(outcome.verdict, cure)

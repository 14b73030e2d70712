"""What a direct solver found, before anything is said about it."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ..._moments.moments import Moments
from ..._moments.promise import Verdict
from ..._moments.solution import Solution
from ..._results.record import Details, Recorded
from ..._types import Array, Record

_NONE = np.zeros(0, int)
_PER_TARGET = {
    *("theta", "level", "cost", "r2", "residual", "spread"),
    *("effects", "overall", "r2_within"),  # with absorbed effects
    *("sargan", "explained"),  # with instruments
}


class Outcome(NamedTuple):
    details: Details
    kept: int  # rows
    verdict: Verdict
    tied: Array = _NONE  # the features in dependencies
    dropped: Array = _NONE


def side_by_side(records: Sequence[Record]) -> Record:
    """The record of all the targets, from those of their chunks."""
    if len(records) == 1:
        return records[0]
    names = _PER_TARGET & records[0].keys()
    joined = {name: np.hstack([record[name] for record in records]) for name in names}
    return records[0] | joined


def join(outcomes: Sequence[Outcome]) -> Outcome:
    """From an outcome for each chunk of the targets."""
    record = side_by_side([outcome.details.record() for outcome in outcomes])
    verdict = reduce(or_, (outcome.verdict for outcome in outcomes))
    tied = reduce(np.union1d, (outcome.tied for outcome in outcomes))
    return outcomes[0]._replace(details=Recorded(record), verdict=verdict, tied=tied)


class SideBySide(NamedTuple):
    """The solutions for several chunks of the targets."""

    solutions: Sequence[Solution]

    @property
    def theta(self) -> Array:
        return np.hstack([solution.theta for solution in self.solutions])

    def record(self) -> Record:
        return side_by_side([solution.record() for solution in self.solutions])


def outcome_of(solutions: Sequence[Solution]) -> Outcome:
    """From a solution for each chunk of the targets."""
    first = solutions[0]
    details: Details = first
    verdict = first.verdict
    for solution in solutions[1:]:
        details = SideBySide(solutions)
        verdict |= solution.verdict
    if not verdict or not verdict & Verdict.REDUNDANT:
        return Outcome(details, first.moments.count, verdict)
    tied = np.flatnonzero(np.any([solution.tied for solution in solutions], axis=0))
    dropped = np.flatnonzero(first.factor.redundant)
    return Outcome(details, first.moments.count, verdict, tied, dropped)


def moments_behind(details: Details) -> tuple[Moments, ...]:
    """The moments of each chunk of the targets, or none if the solver formed none."""
    if isinstance(details, SideBySide):
        return tuple(solution.moments for solution in details.solutions)
    moments = getattr(details, "moments", None)
    return () if moments is None else (moments,)


def was_refined(details: Details) -> bool:
    """Whether the moments alone were not enough for some chunk of the targets."""
    solutions = details.solutions if isinstance(details, SideBySide) else [details]
    return any(isinstance(each, Solution) and each.refined for each in solutions)

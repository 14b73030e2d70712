"""What a direct solver found, before anything is said about it."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ..._frozen import side_by_side
from ..._moments.moments import Moments
from ..._moments.parts import DirectParts
from ..._moments.promise import Verdict
from ..._moments.solution import Solution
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

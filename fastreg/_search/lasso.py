"""The lasso for a grid of penalties, from the strongest down, each starting from the last answer.

Bounds and sums take the same path, as the same active-set method solves them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .._moments.moments import Moments
from .._moments.solution import Solution
from .._problem.options import Options
from .._solvers.direct.outcome import Outcome, join
from .._solvers.direct.precision import (
    extended_would_mend_slopes,
    moments_of,
    solve_accurately,
    starts_extended,
)
from .._solvers.penalised.on_moments import solve_path
from .._solvers.penalised.working_set import WorkingSet
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array


def _strongest_first(grid: Sequence[Options], places: Array) -> list[int]:
    return sorted(places.tolist(), key=lambda i: -grid[i].constraints.l1)


def lasso_on_moments(
    moments: Moments, grid: Sequence[Options], places: Array, came_free: bool
) -> dict[int, Solution]:
    """A solution for each of the ``places`` in the grid, but for those that need more precision.

    Double-double moments that ``came_free`` are tried in float64 first where NumPy solves them.
    """
    order = _strongest_first(grid, places)
    found: dict[int, Solution] = {}
    levels = [moments.extended]
    route = grid[0].route
    if came_free and grid[0].precision == "auto" and route and route.in_numpy():
        levels = [False, True]
    for extended in levels:
        if left := [place for place in order if place not in found]:
            solutions = solve_path(moments, [grid[place] for place in left], extended)
            for place, solution in zip(left, solutions, strict=True):
                if not extended_would_mend_slopes(solution):
                    found[place] = solution
    return found


class _WarmWorkingSet:
    """A working set that keeps its features' moments until those features change."""

    def __init__(self, source: Source, options: Options) -> None:
        self.working_set = WorkingSet(source, options, self._solve_chosen)
        self.chosen = np.zeros(0, int)
        self.extended = starts_extended(source, options)
        self.moments: Moments | None = None

    def _solve_chosen(self, source: Source, options: Options, start: Array) -> Solution:
        def sum_precisely() -> Moments:
            # A weaker penalty is seldom easier, so the rest of the path keeps this precision.
            self.extended = True
            self.moments = moments_of(source, extended=True)
            return self.moments

        chosen = self.working_set.chosen
        if self.moments is None or not np.array_equal(chosen, self.chosen):
            self.moments = moments_of(source, self.extended)
            self.chosen = chosen
        return solve_accurately(self.moments, options, sum_precisely, start=start)


def lasso_on_rows(
    source: Source, grid: Sequence[Options], places: Array
) -> Iterator[tuple[int, Outcome]]:
    """Each of the ``places`` and a fit that is near enough to score, without all the moments."""
    order = _strongest_first(grid, places)
    chunks = [_WarmWorkingSet(chunk, grid[order[0]]) for chunk in split_targets(source)]
    for place in order:
        yield place, join([chunk.working_set.solve(grid[place], exact=False) for chunk in chunks])

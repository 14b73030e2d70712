"""Follow a lasso path over many features, with the moments of only those that it needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import Verdict
from .._moments.solution import Solution
from .._problem.options import Options
from .._solvers.direct.outcome import Outcome, join
from .._solvers.direct.solve import moments_of
from .._solvers.penalised.working_set import WorkingSet
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array


class _Follower:
    """A working set whose solves start from the last answer, and from the last moments."""

    def __init__(self, source: Source, options: Options) -> None:
        self.working_set = WorkingSet(source, options, self._solve_chosen)
        self.chosen = np.zeros(0, int)
        self.extended = options.precision == "extended"
        self.moments: Moments | None = None

    def _solve_chosen(self, source: Source, options: Options, start: Array) -> Solution:
        from .._solvers.penalised.on_moments import solve_path  # which imports Numba

        chosen = self.working_set.chosen
        if self.moments is None or not np.array_equal(chosen, self.chosen):
            self.moments = moments_of(source, self.extended)
            self.chosen = chosen
        solution = solve_path(self.moments, [options], self.extended, start)[0]
        if self.extended or not solution.verdict & Verdict.DOUBTS:
            return solution
        # A weaker penalty is seldom easier, so the rest of the path stays on the top rung.
        self.extended = True
        self.moments = None
        return self._solve_chosen(source, options, start)


def follow_lassos(source: Source, grid: Sequence[Options]) -> Iterator[tuple[int, Outcome]]:
    """Each place in the grid that has an l1 penalty or limits, strongest first, and its fit."""
    places = [i for i, options in enumerate(grid) if options.limited]
    if not places:
        return
    places.sort(key=lambda i: -grid[i].l1)
    followers = [_Follower(chunk, grid[places[0]]) for chunk in split_targets(source)]
    for i in places:
        yield i, join([follower.working_set.solve(grid[i]) for follower in followers])

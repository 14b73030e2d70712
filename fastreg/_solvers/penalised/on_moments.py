"""The exact minimiser under ``l1``, ``bounds`` and ``sum_to``, from the moments alone."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..._moments.moments import Moments
from ..._moments.path import Path, Region
from ..._moments.promise import Verdict
from ..._moments.solution import InverseFactor, Solution
from ..._problem.options import Options
from ..._route import choose_route, is_small
from ..._types import Array
from . import in_numpy

_MOST_IN_NUMPY = 128  # features
# Nanoseconds of solving that a large call's pass hides, for each number that it reads.
_HIDDEN = 0.25
_HIDDEN_IF_EXTENDED = 2.0


class Minimiser(Protocol):
    """The active-set method of either route, set up from some moments."""

    centre: Array  # these three are as in the kernels' `Report`
    spread: Array
    unit: Array

    def follow(self, path: Path, region: Region, target: int, start: Array | None) -> Array:
        """Fill in the path, and return which slopes nothing determines at its end."""


def _time_in_numpy(n: int, grid: Sequence[Options], extended: bool) -> float:
    """About the nanoseconds for one target."""
    moves = len(grid) + n / 4
    factors = len(grid) if grid[0].ridge else 1
    if extended:
        return moves * (1e6 + 500 * n * n) + factors * 250 * n**3
    return moves * (1.3e5 + 10 * n * n) + factors * (1e5 + 40 * n * n)


def _takes_numpy(moments: Moments, grid: Sequence[Options], extended: bool) -> bool:
    n = moments.features
    if n > _MOST_IN_NUMPY:
        return False
    nanoseconds = _time_in_numpy(n, grid, extended) * (moments.columns - n)
    numbers = moments.count * moments.columns
    if is_small(numbers):
        # The work counts less than other kinds, as each precision would add seconds of compiling.
        counted = nanoseconds / (4 if extended else 2)
        return (grid[0].route or choose_route(numbers)).in_numpy(counted)
    is_hidden = nanoseconds < numbers * (_HIDDEN_IF_EXTENDED if extended else _HIDDEN)
    return is_hidden and choose_route(0).in_numpy(nanoseconds)


def _minimiser(moments: Moments, grid: Sequence[Options], extended: bool) -> Minimiser:
    if _takes_numpy(moments, grid, extended):
        return in_numpy.Minimiser(moments, grid[0], extended)
    from ..._passes.compiled import minimiser  # which imports Numba

    return minimiser.Minimiser(moments, grid[0], extended)


def _follow(
    minimiser: Minimiser, moments: Moments, grid: Sequence[Options], t: int, start: Array | None
) -> tuple[Path, Array]:
    """One target's path, and the slopes that nothing determines."""
    n = moments.features
    options = grid[0]
    scale = moments.coordinates.scale
    feature_scale = scale[:n]
    target_scale = scale[n + t]
    low, high = options.constraints.bounds_for(n)
    total = options.constraints.sum_to
    with np.errstate(over="ignore"):
        region = Region(
            low * target_scale / feature_scale,
            high * target_scale / feature_scale,
            feature_scale,
            np.nan if total is None else total * target_scale,
        )
    if start is not None:
        start = start[t] * target_scale / feature_scale
    l1 = np.array([step.constraints.l1_for(n) for step in grid]) * target_scale
    l2 = np.array([step.scaled_penalties(scale, n)[:n] for step in grid])
    if not options.standardize:
        l1 *= feature_scale
    path = Path(l1, l2, np.empty((len(grid), n + 1)), *np.empty((5, len(grid))))
    return path, minimiser.follow(path, region, n + t, start)


def solve_path(
    moments: Moments, grid: Sequence[Options], extended: bool, start: Array | None = None
) -> list[Solution]:
    """A solution for each of some options that differ only in ``l1`` and ``l2``.

    Each starts from the one before, and the first from any ``start``: slopes of shape (k, n) in
    the user's units. So a long grid is best taken from its strongest penalty down.
    """
    n = moments.features
    for options in (grid[0], grid[-1]):
        moments = moments.rescaled(options.scale_for_penalties(moments.coordinates.scale, n))
    minimiser = _minimiser(moments, grid, extended)
    paths = []
    tied = np.zeros(n, bool)
    for t in range(moments.columns - n):
        path, undetermined = _follow(minimiser, moments, grid, t, start)
        paths.append(path)
        tied |= undetermined
    found = Path._make(np.stack(parts, axis=1) for parts in zip(*paths, strict=True))
    verdicts = np.bitwise_or.reduce(found.verdict.astype(int), axis=1).tolist()
    factor = InverseFactor(np.zeros((0, n)), np.zeros(0), np.zeros(0), np.zeros(0))
    return [
        Solution(
            moments=moments,
            options=options,
            factor=factor,
            slopes=found.theta[i, :, 1:],
            intercepts=found.theta[i, :, 0],
            centre=minimiser.centre[:n],
            penalties=found.l2[i, 0] * minimiser.unit[:n],
            penalty_paid=found.penalty_paid[i],
            spread=minimiser.spread[n : moments.columns],
            residual=found.residual[i],
            residual_error=found.residual_error[i],
            tied=tied,
            intercept_tied=False,
            error=found.estimate[i].max(),
            verdict=Verdict(verdicts[i]),
            extended=extended,
        )
        for i, options in enumerate(grid)
    ]

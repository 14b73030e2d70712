"""A ridge search for many targets, from moments that leave out their products with one another.

Those are float64 alone. Whatever needs more digits falls back on `OnMoments` and its chunks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from .._moments.many import ManyMoments
from .._moments.moments import Moments
from .._moments.solution import Solution
from .._passes.reduce import reduce_many
from .._problem.options import Options
from .._solvers.direct.outcome import Outcome, outcome_of
from .._solvers.direct.precision import solve_rows, solve_together, starts_extended
from .._source.source import Coordinates, Source
from .._source.subsets import split_targets
from .._types import Array
from .folds import Splits, cut_into_blocks
from .grids import DataScales, Grid, Progress, scales_of_moments
from .on_moments import Fits, OnMoments, as_thetas, mean_squared_errors
from .ridge import ridge_near, ridge_on_moments
from .spectrum import EPSILON
from .targets import some_targets

_FEWEST_TARGETS = 64
_MOST_FOLDS = 20  # since each fold adds up all the others


def _merge(first: ManyMoments, second: ManyMoments) -> ManyMoments:
    """The sum, about the joint means."""
    n = first.features
    share = second.weight / (first.weight + second.weight)
    shift = np.append(first.means + (second.means - first.means) * share, 0.0)
    shared = np.r_[:n, first.columns]
    products = first.products + second.products
    squares = first.diagonal + second.diagonal
    for part in (first, second):
        gaps = part.coordinates.shift - shift
        halfway = part.sums + gaps * part.weight / 2
        products[0] += np.column_stack([gaps, halfway]) @ np.array([halfway, gaps])[:, shared]
        squares += 2 * gaps * halfway
    roundoff = max(first.roundoff, second.roundoff) + EPSILON
    return ManyMoments(
        products,
        Coordinates(shift, first.coordinates.scale),
        np.maximum(first.noise + second.noise, roundoff * squares),
        n,
        first.count + second.count,
        first.log_weight + second.log_weight,
        roundoff,
        own_squares=squares,
    )


def _with_targets(moments: ManyMoments, targets: Array) -> ManyMoments:
    n = moments.features
    chosen = np.r_[:n, n + targets, moments.columns]
    shift, scale = moments.coordinates
    return replace(
        moments,
        products=moments.products[:, chosen],
        coordinates=Coordinates(shift[chosen], scale[chosen]),
        noise=moments.noise[chosen],
        own_squares=moments.own_squares[chosen],
    )


def _solve(source: Source, moments: ManyMoments, options: Options) -> list[Solution]:
    if solution := solve_together(source, options, moments):
        return [solution]
    return [solve_rows(chunk, options) for chunk in split_targets(source)]


class OnManyMoments(OnMoments):
    """The `GridSolver` whose memory is the features times the targets, for each fold."""

    def __init__(
        self,
        source: Source,
        splits: Splits,
        options: Options,
        parts: list[ManyMoments],
        sides: list[tuple[list[int], list[int]]],
        whole: list[int],
    ) -> None:
        """``sides`` are the ``parts`` that each fold trains on and tests."""
        self._parts = parts
        self._sides = sides
        self._whole = self._sum(whole)
        super().__init__(source, splits, options)

    @classmethod
    def if_it_serves(
        cls, source: Source, splits: Splits, options: Options
    ) -> "OnManyMoments | None":
        is_plain = source.sparse is None and not source.layout.levels and not options.constraints
        count = len(splits.folds)
        if source.targets < _FEWEST_TARGETS or not is_plain or count > _MOST_FOLDS:
            return None
        if starts_extended(source, options) or source.route.in_numpy():
            return None
        if splits.partition:
            rows = [fold.test for fold in splits.folds] or [slice(0, source.rows)]
            whole = list(range(len(rows)))
            sides = [(whole[:i] + whole[i + 1 :], [i]) for i in range(count)]
        else:
            rows, tests, trains, whole = cut_into_blocks(source, splits.folds)
            sides = list(zip(trains, tests, strict=True))
        parts = []
        for some in rows:
            part = reduce_many(source.take(some))
            if not isinstance(part, ManyMoments):
                return None
            parts.append(part)
        return cls(source, splits, options, parts, sides, whole)

    def _sum(self, places: list[int]) -> ManyMoments:
        return reduce(_merge, (self._parts[i] for i in places))

    def _wholes(self) -> Sequence[Moments]:
        return [self._whole]

    def feature_moments(self) -> Moments:
        return _with_targets(self._whole, np.arange(1)).chunks()[0]

    def scales(self) -> list[DataScales]:
        return [scales_of_moments(self.source, self._whole, self.options)]

    def held_out_errors(self, fold: int, grid: Grid, progress: Progress) -> Array:
        train, test = map(self._sum, self._sides[fold])
        candidates = grid.candidates(train.weight)
        places = np.arange(len(candidates))
        errors = np.empty((len(places), self.source.targets))
        accurate = np.zeros(len(places), bool)
        for some, slopes in ridge_on_moments(train, candidates, places, self._known[fold], test):
            errors[some], accurate[some] = mean_squared_errors(
                slopes, train, test, self.options.intercept, self.units
            )
        progress.advance(int(accurate.sum()))
        if not accurate.all():
            rest = replace(grid, values=grid.values[~accurate])
            errors[~accurate] = super().held_out_errors(fold, rest, progress)
        return errors

    def path(self, grid: Grid, progress: Progress) -> Array:
        candidates = grid.candidates(self.weight)
        intercept = self.options.intercept
        thetas = np.empty((len(candidates), intercept + self.source.features, self.source.targets))
        solved = np.zeros(len(candidates), bool)

        def keep(batches: Iterator[tuple[Array, Array]]) -> None:
            for some, slopes in batches:
                thetas[some] = as_thetas(Fits(some, slopes, self._whole), intercept)
                solved[some] = True

        known = self._known[None]
        order = np.argsort(grid.values)
        keep(ridge_on_moments(self._whole, candidates, order, known))
        while not solved.all():
            place = order[~solved[order]][0]
            solutions = _solve(self.source, self._whole, candidates[place])
            thetas[place] = outcome_of(solutions).theta
            solved[place] = True
            if len(solutions) > 1 or solutions[0].moments.extended:  # the rest can share such sums
                break
            if known:
                keep(ridge_near(solutions[0], candidates, order[~solved[order]], known[False]))
        progress.advance(int(solved.sum()))
        if not solved.all():
            thetas[~solved] = super().path(replace(grid, values=grid.values[~solved]), progress)
        return thetas

    def training_error(self, theta: Array) -> Array:
        intercept, whole = self.options.intercept, self._whole
        slopes = theta[int(intercept) :].T[None]
        errors, accurate = mean_squared_errors(slopes, whole, whole, intercept, self.units)
        return errors[0] if accurate[0] else super().training_error(theta)

    def solve(self, options: Options) -> Outcome:
        return outcome_of(_solve(self.source, self._whole, options))

    def solve_targets(self, options: Options, targets: Array) -> Outcome:
        moments = _with_targets(self._whole, targets)
        return outcome_of(_solve(some_targets(self.source, targets), moments, options))

"""Fit and score every penalty from the folds' moments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import Verdict
from .._moments.solution import Solution
from .._passes.reduce import is_small
from .._problem.options import Options
from .._solvers.direct.ladder import climb
from .._solvers.direct.outcome import Outcome, outcome_of
from .._solvers.direct.solve import solve_rows
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .fold_moments import Folds, HeldOut, Split, check_fold_memory, held_out_errors
from .folds import Splits
from .grid import Grid, Tick
from .profile import Profile, profile_of_moments
from .ridge_path import Spectrum

_FEW_PENALTIES = 3  # which cost less one by one than together
_BATCH_CELLS = 2**19  # slopes that are found at a time


class _Batch(NamedTuple):
    """Fits that keep the promise, for some places in the grid."""

    places: Array
    slopes: Array  # (penalties, targets, features)
    moments: Moments  # whose scale the slopes are in


def _weight_of(moments: Moments) -> float:
    return float(moments.weight / moments.coordinates.scale[-1])


def _ridge_batches(moments: Moments, grid: Sequence[Options], places: Array) -> Iterator[_Batch]:
    if len(places) <= _FEW_PENALTIES or grid[0].precision == "extended":
        return
    spectrum = Spectrum(moments, grid[places[0]])
    if not spectrum.usable:
        return
    l2s = np.array([options.l2 for options in grid])
    targets = moments.columns - moments.features
    size = max(1, _BATCH_CELLS // (targets * moments.columns))
    for first in range(0, len(places), size):
        some = places[first : first + size]
        slopes, vouched = spectrum.solve(l2s[some])
        if vouched.any():
            yield _Batch(some[vouched], slopes[vouched], moments)


def _lasso_batches(moments: Moments, grid: Sequence[Options], places: Array) -> Iterator[_Batch]:
    from .._solvers.penalised.on_moments import solve_path  # which imports Numba

    downwards = sorted(places.tolist(), key=lambda i: -grid[i].l1)
    solutions = solve_path(moments, [grid[i] for i in downwards], moments.extended)
    doubts = 0 if moments.extended else int(Verdict.DOUBTS)  # there is no higher rung
    vouched = np.array([not int(solution.verdict) & doubts for solution in solutions])
    if vouched.any():
        slopes = np.array([solution.slopes for solution in solutions])
        yield _Batch(np.array(downwards)[vouched], slopes[vouched], solutions[0].moments)


def _solved_together(moments: Moments, grid: Sequence[Options], wanted: Array) -> Iterator[_Batch]:
    """It leaves out the penalties that need a climb."""
    limited = np.array([options.limited for options in grid])
    if (wanted & limited).any():
        yield from _lasso_batches(moments, grid, np.flatnonzero(wanted & limited))
    yield from _ridge_batches(moments, grid, np.flatnonzero(wanted & ~limited))


def _rungs(folds: Folds, grid: Sequence[Options], wanted: Array) -> Iterator[Split]:
    """The moments to follow a path on, while the caller clears what is no longer ``wanted``.

    A climb starts from nothing, so many doubtful lassos take its top rung as one path.
    """
    yield folds.split
    if sum(grid[i].limited for i in np.flatnonzero(wanted).tolist()) > _FEW_PENALTIES:
        yield folds.precise_split


def _score(solution: Solution, test: Moments, unit: float) -> HeldOut:
    intercept = solution.options.intercept
    return held_out_errors(solution.slopes[None], solution.moments, test, intercept, unit)


def _own_score(slopes: Array, moments: Moments, intercept: bool, unit: float) -> HeldOut:
    """Of slopes (targets, features) in the user's units, on the rows that they were fitted to."""
    n = moments.features
    scale = moments.coordinates.scale
    scaled = slopes * scale[n:-1, None] / scale[:n]
    return held_out_errors(scaled[None], moments, moments, intercept, unit)


def _error_by_climbing(folds: Folds, fold: int, options: Options, unit: float) -> float:
    solution = climb(folds.split.trains[fold], options, lambda: folds.precise_split.trains[fold])
    score = _score(solution, folds.split.tests[fold], unit)
    if not score.precise[0]:
        split = folds.precise_split
        score = _score(climb(split.trains[fold], options), split.tests[fold], unit)
    return float(score.errors[0])


def _fold_errors(folds: Folds, fold: int, grid: Sequence[Options], unit: float) -> Array:
    errors = np.empty(len(grid))
    wanted = np.ones(len(grid), bool)
    for split in _rungs(folds, grid, wanted):
        for places, slopes, train in _solved_together(split.trains[fold], grid, wanted.copy()):
            score = held_out_errors(slopes, train, split.tests[fold], grid[0].intercept, unit)
            errors[places] = score.errors
            wanted[places] = ~score.precise
    for i in np.flatnonzero(wanted).tolist():
        errors[i] = _error_by_climbing(folds, fold, grid[i], unit)
    return errors


def _batch_thetas(batch: _Batch, intercept: bool) -> Array:
    """In the user's units, of shape (penalties, parameters, targets)."""
    n = batch.moments.features
    powers = np.frexp(batch.moments.coordinates.scale)[1] - 1
    slopes = np.ldexp(batch.slopes.swapaxes(1, 2), powers[:n, None] - powers[n:-1])
    if not intercept:
        return slopes
    means = batch.moments.precise_means()
    at_means = (means[:n, None, None] * batch.slopes.transpose(2, 0, 1)).sum()
    intercepts = np.ldexp((means[n:] - at_means).rounded(), -powers[n:-1])
    return np.concatenate([intercepts[:, None], slopes], axis=1)


def _thetas(folds: Folds, grid: Sequence[Options]) -> Array:
    intercept = grid[0].intercept
    thetas = np.empty((len(grid), intercept + folds.source.features, folds.source.targets))
    wanted = np.ones(len(grid), bool)
    for split in _rungs(folds, grid, wanted):
        for batch in _solved_together(split.whole, grid, wanted.copy()):
            thetas[batch.places] = _batch_thetas(batch, intercept)
            wanted[batch.places] = False
    for i in np.flatnonzero(wanted).tolist():
        thetas[i] = climb(folds.split.whole, grid[i], lambda: folds.precise_split.whole).theta
    return thetas


class OnMoments:
    """The `Route` that reads the rows once."""

    def __init__(self, source: Source, splits: Splits, options: Options) -> None:
        pieces = split_targets(source)
        check_fold_memory(source, pieces, len(splits.folds))
        extended = options.precision == "extended" or is_small(source)
        self.options = options
        self.targets = source.targets
        self.chunks = [Folds(piece, splits, extended) for piece in pieces]
        self.unit: float = min(chunk.unit for chunk in self.chunks)
        self.weight = _weight_of(self.chunks[0].split.whole)
        self.rows = self.chunks[0].split.whole.count

    def profiles(self) -> list[Profile]:
        return [
            profile_of_moments(chunk.source, chunk.split.whole, self.options)
            for chunk in self.chunks
        ]

    def errors(self, fold: int, grid: Grid, tick: Tick) -> Array:
        candidates = grid.candidates(_weight_of(self.chunks[0].split.trains[fold]))
        errors = np.zeros(len(candidates))
        for chunk in self.chunks:
            errors += _fold_errors(chunk, fold, candidates, self.unit)
        tick(len(candidates))
        return errors / self.targets

    def thetas(self, grid: Grid, tick: Tick) -> Array:
        candidates = grid.candidates(self.weight)
        thetas = np.concatenate([_thetas(chunk, candidates) for chunk in self.chunks], axis=2)
        tick(len(candidates))
        return thetas

    def training_error(self, theta: Array) -> float:
        edges = np.cumsum([chunk.source.targets for chunk in self.chunks])
        total = 0.0
        for chunk, part in zip(self.chunks, np.split(theta, edges[:-1], axis=1), strict=True):
            slopes = part[-chunk.source.features :].T
            score = _own_score(slopes, chunk.split.whole, self.options.intercept, self.unit)
            if not score.precise[0]:
                whole = chunk.precise_split.whole
                score = _own_score(slopes, whole, self.options.intercept, self.unit)
            total += float(score.errors[0])
        return total / self.targets

    def least_training_error(self) -> float:
        return self.training_error(self.solve(self.options).details.theta)

    def solve(self, options: Options) -> Outcome:
        return outcome_of(
            [solve_rows(chunk.source, options, moments=chunk.split.whole) for chunk in self.chunks]
        )

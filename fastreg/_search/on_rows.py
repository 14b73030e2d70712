"""Fit and score every penalty from the rows, where the moments would be larger than the data."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from .._moments.parts import PointEstimates
from .._passes.extents import measure
from .._passes.sweep import predict
from .._problem.options import Options
from .._solvers.choice import solve_directly
from .._solvers.direct.outcome import Outcome
from .._source.source import Source, kept_rows
from .._types import Array
from .folds import Splits
from .grids import DataScales, Grid, Progress, scales_of_rows
from .lasso import lasso_on_rows
from .ridge import Planes, ridge_on_rows

_BATCH_CELLS = 2**20  # of the slopes, or of the predictions, of the fits that are scored together


def as_planes(place: int, estimates: PointEstimates) -> Planes:
    slopes = estimates.slopes.T
    return Planes(np.array([place]), estimates.centre, slopes[None], estimates.level[None])


def _in_batches(fits: Iterator[Planes], size: int) -> Iterator[Planes]:
    """Join so many at a time, about the first one's centre, so that one pass predicts for all."""
    while batch := list(islice(fits, size)):
        centre = batch[0].centre
        levels = [
            each.levels + np.einsum("pkj,j->pk", each.slopes, centre - each.centre)
            for each in batch
        ]
        places = np.concatenate([each.places for each in batch])
        slopes = np.concatenate([each.slopes for each in batch])
        yield Planes(places, centre, slopes, np.concatenate(levels))


def _solve_grid(source: Source, grid: Sequence[Options]) -> Iterator[Planes]:
    """A fit for every penalty: together where that keeps the promise, and otherwise alone."""
    constrained = np.flatnonzero([bool(options.constraints) for options in grid])
    together: Iterator[Planes]
    if len(constrained):
        lassos = lasso_on_rows(source, grid, constrained)
        fits = (as_planes(place, outcome.parts().estimates) for place, outcome in lassos)
        cells = source.targets * max(source.rows, source.features)
        together = _in_batches(fits, max(1, _BATCH_CELLS // cells))
    else:
        together = ridge_on_rows(source, grid)
    solved = np.zeros(len(grid), bool)
    for planes in together:
        solved[planes.places] = True
        yield planes
    for i in np.flatnonzero(~solved).tolist():
        yield as_planes(i, solve_directly(source, grid[i]).parts().estimates)


class OnRows:
    """The `GridSolver` for more features than rows, and for the lasso on many sparse ones."""

    def __init__(self, source: Source, splits: Splits, options: Options) -> None:
        self.source = source
        self.splits = splits
        self.folds = len(splits.folds)
        self.options = options
        self.extents = measure(source)
        self.units = self.extents.scale[source.features : -1]
        self.weights = np.where(kept_rows(source), source.weight_values(), 0.0)
        self.weight = float(self.weights.sum())
        self.rows = self.extents.kept

    def scales(self) -> list[DataScales]:
        return [scales_of_rows(self.source, self.extents, self.options)]

    def training_rows(self, weights: Array) -> Source:
        return self.source.replace(self.source.inputs, self.source.outputs, weights[:, None])

    def fold_planes(self, train: Source, grid: Sequence[Options]) -> Iterator[Planes]:
        """Fits for all the penalties, in any order, to be scored on held-out rows."""
        return _solve_grid(train, grid)

    def held_out_errors(self, fold: int, grid: Grid, progress: Progress) -> Array:
        source = self.source
        train_weights = self.weights * self.splits.folds[fold].times_trained(source.rows)
        test_weights = self.weights * self.splits.folds[fold].times_tested(source.rows)
        held = np.flatnonzero(test_weights)
        train = self.training_rows(train_weights)
        test = source.replace(source.inputs, [], None).take(held)
        y = source.target_values()[held, None]
        candidates = grid.candidates(train_weights.sum())
        errors = np.empty((len(candidates), source.targets))
        for places, centre, slopes, levels in self.fold_planes(train, candidates):
            fitted = predict(test, centre, np.concatenate(slopes), levels.ravel(), None)
            residuals = (fitted.reshape(-1, *levels.shape) - y) * self.units
            errors[places] = np.average(residuals**2, axis=0, weights=test_weights[held])
            progress.advance(len(places))
        return errors

    def path(self, grid: Grid, progress: Progress) -> Array:
        source = self.source
        n = source.features
        intercept = self.options.intercept
        thetas = np.empty((len(grid.values), intercept + n, source.targets))
        for places, centre, slopes, levels in _solve_grid(source, grid.candidates(self.weight)):
            thetas[places, -n:] = slopes.swapaxes(1, 2)
            if intercept:
                thetas[places, 0] = levels - np.einsum("pkj,j->pk", slopes, centre)
            progress.advance(len(places))
        return thetas

    def training_error(self, theta: Array) -> Array:
        source = self.source
        n = source.features
        kept = np.flatnonzero(self.weights)
        means = self.extents.mean / self.extents.scale[:-1] * self.options.intercept
        features = source.replace(source.inputs, [], None)
        fitted = predict(features, means[:n], theta[-n:].T, means[n:], None)
        residuals = (fitted[kept] - source.target_values()[kept]) * self.units
        return np.average(residuals**2, axis=0, weights=self.weights[kept])

    def least_training_error(self) -> None:
        """Without a penalty, so many features would need a solver of their own."""

    def solve(self, options: Options) -> Outcome:
        return solve_directly(self.source, options)

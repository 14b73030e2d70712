"""Score ridge penalties on held-out folds, from each fold's moments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._inputs.columns import Rows
from .._inputs.options import Options
from .._inputs.rows import kept_rows
from .._inputs.source import Source
from .._inputs.target_chunks import split_targets
from .._moments.moments import Moments
from .._moments.solution import Solution
from .._passes.reduce import is_small
from .._passes.sweep import predict
from .._types import Array
from .direct.ladder import climb
from .direct.outcome import Outcome, outcome_of
from .direct.solve import in_row_space, solve_directly, solve_rows
from .folds import Folds, HeldOut, check_fold_memory, held_out_errors
from .ridge_path import Spectrum
from .row_space_path import Planes, solve_penalties

_FEW_PENALTIES = 3  # which cost less one by one than an eigendecomposition
_BATCH_CELLS = 2**19  # slopes that are found at a time


class Search(NamedTuple):
    errors: Array
    path: Array  # each penalty's theta on all the rows
    best: int
    outcome: Outcome  # of the best


def _solved_together(moments: Moments, grid: Sequence[Options]) -> Iterator[tuple[Array, Array]]:
    """Batches of places in the grid, with their slopes. It leaves out those that need a climb."""
    if len(grid) <= _FEW_PENALTIES or grid[0].precision == "extended":
        return
    spectrum = Spectrum(moments, grid[0])
    if not spectrum.usable:
        return
    l2s = np.array([options.l2 for options in grid])
    targets = moments.columns - moments.features
    size = max(1, _BATCH_CELLS // (targets * moments.columns))
    for first in range(0, len(grid), size):
        slopes, vouched = spectrum.solve(l2s[first : first + size])
        if vouched.any():
            yield first + np.flatnonzero(vouched), slopes[vouched]


def _score(solution: Solution, test: Moments, unit: float) -> HeldOut:
    intercept = solution.options.intercept
    return held_out_errors(solution.slopes[None], solution.moments, test, intercept, unit)


def _error_by_climbing(folds: Folds, fold: int, options: Options, unit: float) -> float:
    solution = climb(folds.split.trains[fold], options, lambda: folds.precise_split.trains[fold])
    score = _score(solution, folds.split.tests[fold], unit)
    if not score.precise[0]:
        split = folds.precise_split
        score = _score(climb(split.trains[fold], options), split.tests[fold], unit)
    return float(score.errors[0])


def _fold_errors(folds: Folds, fold: int, grid: Sequence[Options], unit: float) -> Array:
    train = folds.split.trains[fold]
    test = folds.split.tests[fold]
    errors = np.full(len(grid), np.nan)
    for places, slopes in _solved_together(train, grid):
        score = held_out_errors(slopes, train, test, grid[0].intercept, unit)
        errors[places[score.precise]] = score.errors[score.precise]
    for i in np.flatnonzero(np.isnan(errors)).tolist():
        errors[i] = _error_by_climbing(folds, fold, grid[i], unit)
    return errors


def _thetas(folds: Folds, grid: Sequence[Options]) -> Array:
    """Each penalty's theta on all the rows."""
    whole = folds.split.whole
    n = whole.features
    intercept = grid[0].intercept
    thetas = np.empty((len(grid), intercept + n, whole.columns - n))
    solved = np.zeros(len(grid), bool)
    for places, slopes in _solved_together(whole, grid):
        solved[places] = True
        thetas[places, -n:] = slopes.swapaxes(1, 2)
        if intercept:
            means = whole.precise_means()
            at_means = (means[:n, None, None] * slopes.transpose(2, 0, 1)).sum()
            thetas[places, 0] = (means[n:] - at_means).rounded()
    for i in np.flatnonzero(~solved).tolist():
        thetas[i] = climb(whole, grid[i], lambda: folds.precise_split.whole).theta
    return thetas


def _on_moments(source: Source, folds: Sequence[Rows], grid: Sequence[Options]) -> Search:
    pieces = split_targets(source)
    check_fold_memory(source, pieces, len(folds))
    extended = grid[0].precision == "extended" or is_small(source)
    chunks = [Folds(piece, folds, extended) for piece in pieces]
    unit = min(chunk.unit for chunk in chunks)
    errors = np.zeros(len(grid))
    for chunk in chunks:
        for fold in range(len(folds)):
            errors += _fold_errors(chunk, fold, grid, unit)
    best = int(errors.argmin())
    with np.errstate(over="ignore"):
        errors = errors / (len(folds) * source.targets) / unit / unit
    path = np.concatenate([_thetas(chunk, grid) for chunk in chunks], axis=2)
    solutions = [solve_rows(chunk.source, grid[best], chunk.split.whole) for chunk in chunks]
    outcome = outcome_of(solutions)
    path[best] = outcome.details.theta
    return Search(errors, path, best, outcome)


def _wide_planes(source: Source, grid: Sequence[Options]) -> Iterator[Planes]:
    """A fit for every penalty: together where that keeps the promise, and otherwise alone."""
    solved = np.zeros(len(grid), bool)
    for planes in solve_penalties(source, grid):
        solved[planes.places] = True
        yield planes
    for i in np.flatnonzero(~solved).tolist():
        record = solve_directly(source, grid[i]).details.record()
        slopes = record["theta"][-source.features :].T
        yield Planes(np.array([i]), record["centre"], slopes[None], record["level"][None])


def _wide_thetas(source: Source, grid: Sequence[Options]) -> Array:
    n = source.features
    thetas = np.empty((len(grid), grid[0].intercept + n, source.targets))
    for places, centre, slopes, levels in _wide_planes(source, grid):
        thetas[places, -n:] = slopes.swapaxes(1, 2)
        if grid[0].intercept:
            thetas[places, 0] = levels - np.einsum("pkj,j->pk", slopes, centre)
    return thetas


def _in_row_space(source: Source, folds: Sequence[Rows], grid: Sequence[Options]) -> Search:
    """With more features than rows, the moments would be larger than the data."""
    weights = np.where(kept_rows(source), source.weight_values(), 0.0)
    y = source.target_values()
    features = source.replace(source.inputs, [], None)
    errors = np.zeros(len(grid))
    for rows in folds:
        held = np.zeros(source.rows, bool)
        held[rows] = weights[rows] > 0
        train = source.replace(source.inputs, source.outputs, (weights * ~held)[:, None])
        test = features.take(np.flatnonzero(held))
        for places, centre, slopes, levels in _wide_planes(train, grid):
            fitted = predict(test, centre, np.concatenate(slopes), levels.ravel(), None)
            residuals = fitted.reshape(-1, *levels.shape) - y[held, None]
            squares = (residuals**2).mean(axis=2)
            errors[places] += np.average(squares, axis=0, weights=weights[held]) / len(folds)
    best = int(errors.argmin())
    path = _wide_thetas(source, grid)
    outcome = solve_directly(source, grid[best])
    path[best] = outcome.details.theta
    return Search(errors, path, best, outcome)


def cross_validate(source: Source, folds: Sequence[Rows], grid: Sequence[Options]) -> Search:
    """Each fold must have a row that counts."""
    if in_row_space(source):
        return _in_row_space(source, folds, grid)
    return _on_moments(source, folds, grid)

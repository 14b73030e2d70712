"""Score ridge penalties on held-out folds, from each fold's moments."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.columns import Rows
from .._inputs.options import Options
from .._inputs.rows import kept_rows
from .._inputs.source import Source
from .._inputs.target_chunks import split_targets
from .._moments.moments import Moments
from .._moments.solution import Solution
from .._passes.merge import merge
from .._passes.reduce import is_small
from .._passes.sweep import predict
from .._types import Array
from .direct.ladder import climb
from .direct.outcome import Outcome, outcome_of
from .direct.solve import in_row_space, moments_of, solve_directly, solve_rows

_HELD_OUT_PROMISE = 1e-8  # the relative error of a fold's sum of squared errors


class Search(NamedTuple):
    errors: Array
    path: Array  # each penalty's theta on all the rows
    best: int
    outcome: Outcome  # of the best


class _Split(NamedTuple):
    tests: list[Moments]
    trains: list[Moments]
    whole: Moments


def _split(source: Source, folds: Sequence[Rows], extended: bool) -> _Split:
    """No fold is ever subtracted from the whole, which could cancel."""
    tests = [moments_of(source.take(rows), extended) for rows in folds]
    up_to = list(accumulate(tests, merge))
    onwards = list(accumulate(tests[:0:-1], merge))[::-1]  # from each fold but the first
    between = map(merge, up_to[:-2], onwards[1:])
    return _Split(tests, [onwards[0], *between, up_to[-2]], up_to[-1])


def _held_out_error(solution: Solution, test: Moments, unit: float) -> tuple[float, bool]:
    """The mean squared errors of ``y * unit``, summed over targets, and if the sums allow that."""
    n = test.features
    test = test.rescaled(solution.moments.coordinates.scale)
    slopes, levels, _ = solution.plane_about(test.coordinates.shift)
    # Each row's product with [features, targets, 1] is a target's residual.
    mixes = np.column_stack([slopes, -np.eye(len(levels)), levels])
    mixes *= unit / test.coordinates.scale[n:-1, None]
    total = np.einsum("kj,kj", np.einsum("ki,ij->kj", mixes, test.matrix()), mixes)
    sizes = np.einsum("kj,kj,j", mixes, mixes, test.products[0].diagonal())
    if test.extended and not 1e-14 * sizes <= _HELD_OUT_PROMISE * total:
        matrix = test.precise_matrix()
        total = sum(float(((matrix * mix[:, None]).sum() * mix).sum().rounded()) for mix in mixes)
    precise = test.extended or test.roundoff * sizes <= _HELD_OUT_PROMISE * total
    return max(total, 0.0) / test.weight, bool(precise)


class _Folds:
    """The folds of some of the targets."""

    def __init__(self, source: Source, folds: Sequence[Rows], extended: bool) -> None:
        self.source = source
        self.split = _split(source, folds, extended)
        self.precise_split = cache(partial(_split, source, folds, True))
        # The least of these scales keeps the squared errors in range.
        self.unit = self.split.whole.coordinates.scale[source.features : -1].min()

    def error(self, fold: int, options: Options, unit: float) -> float:
        train = self.split.trains[fold]
        solution = climb(train, options, lambda: self.precise_split().trains[fold])
        error, precise = _held_out_error(solution, self.split.tests[fold], unit)
        if precise:
            return error
        split = self.precise_split()
        return _held_out_error(climb(split.trains[fold], options), split.tests[fold], unit)[0]

    def theta(self, options: Options) -> Array:
        return climb(self.split.whole, options, lambda: self.precise_split().whole).theta


def _on_moments(source: Source, folds: Sequence[Rows], grid: Sequence[Options]) -> Search:
    pieces = split_targets(source)
    size = 48 * len(folds) * sum((piece.columns + 1) ** 2 for piece in pieces)
    request = f"{len(folds):,} folds of {source.features:,} features and {source.targets:,} targets"
    check_memory(size, request, "Use fewer folds, features or targets.")
    extended = grid[0].precision == "extended" or is_small(source)
    chunks = [_Folds(piece, folds, extended) for piece in pieces]
    unit = min(chunk.unit for chunk in chunks)
    errors = np.zeros(len(grid))
    for chunk in chunks:
        for fold in range(len(folds)):
            errors += [chunk.error(fold, options, unit) for options in grid]
    best = int(errors.argmin())
    with np.errstate(over="ignore"):
        errors = errors / (len(folds) * source.targets) / unit / unit
    path = np.array([np.hstack([chunk.theta(options) for chunk in chunks]) for options in grid])
    solutions = [solve_rows(chunk.source, grid[best], chunk.split.whole) for chunk in chunks]
    return Search(errors, path, best, outcome_of(solutions))


def _by_refitting(source: Source, folds: Sequence[Rows], grid: Sequence[Options]) -> Search:
    """With more features than rows, the moments would be larger than the data."""
    weights = np.where(kept_rows(source), source.weight_values(), 0.0)
    y = source.target_values()
    features = source.replace(source.inputs, [], None)
    errors = np.zeros(len(grid))
    for rows in folds:
        held = np.zeros(source.rows, bool)
        held[rows] = weights[rows] > 0
        train = source.replace(source.inputs, source.outputs, (weights * ~held)[:, None])
        for i, options in enumerate(grid):
            record = solve_directly(train, options).details.record()
            slopes = record["theta"][-source.features :].T
            fitted = predict(features, record["centre"], slopes, record["level"], None)
            squares = ((fitted[held] - y[held]) ** 2).mean(axis=1)
            errors[i] += np.average(squares, weights=weights[held]) / len(folds)
    outcomes = [solve_directly(source, options) for options in grid]
    path = np.array([outcome.details.theta for outcome in outcomes])
    best = int(errors.argmin())
    return Search(errors, path, best, outcomes[best])


def cross_validate(source: Source, folds: Sequence[Rows], grid: Sequence[Options]) -> Search:
    """Each fold must have a row that counts."""
    if in_row_space(source):
        return _by_refitting(source, folds, grid)
    return _on_moments(source, folds, grid)

"""Score ridge penalties on held-out folds, from each fold's moments."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.faults import kept_rows
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.reduce import sum_squared_errors
from .._kernels.solve import ESTIMATE
from .._kernels.tiles import NOISE, SCALE, SHIFT
from .._passes.moments import Moments, merge
from .._passes.reduce import is_small, reduce
from .._passes.sweep import coefficients, predict
from .._types import Array
from .direct import Outcome, in_row_space, outcome_of, solve_directly
from .ladder import DOUBTS, climb, solve_without_rows
from .solution import UNCONFIRMED, solve_moments


class Search(NamedTuple):
    errors: Array
    path: Array  # each penalty's theta on all the rows
    best: int
    outcome: Outcome  # of the best


def _held_out_errors(
    train: Moments, test: Moments, grid: Sequence[Options], unit: float
) -> tuple[Array, bool]:
    """Each penalty's mean squared error of ``y * unit``, and whether the sums were good enough."""
    n, ones, errors, precise = train.features, train.ones, np.empty(len(grid)), True
    for i, options in enumerate(grid):
        solution = solve_moments(train, options, False)
        if solution.verdict & UNCONFIRMED or not solution.report[ESTIMATE, 0] < 1e-8:
            solution, precise = solve_moments(train, options, True), False
        test = test.rescaled(solution.moments.affine[SCALE])
        levels = solution.levels_at(test.affine[SHIFT])
        coef = coefficients(n, ones, test.affine.shape[1], solution.slopes, levels)
        coef *= unit / test.affine[SCALE, n:ones, None]
        total = sum_squared_errors(test.products, coef, ones)
        precise &= bool(np.einsum("kj,kj,j", coef, coef, test.affine[NOISE]) <= 1e-8 * total)
        errors[i] = max(total, 0.0) / test.weight / len(coef)
    return errors, precise


def _on_moments(
    source: Source, folds: Sequence[Any], grid: Sequence[Options], extended: bool
) -> Search:
    parts = [moments for rows in folds if (moments := reduce(source.take(rows), extended))]
    before: list[Any] = [None, *accumulate(parts, merge)]
    after: list[Any] = [*reversed(list(accumulate(parts[::-1], merge))), None]
    whole, errors, path = before[-1], np.zeros(len(grid)), []
    unit = whole.affine[SCALE, source.features : source.ones].min()  # keeps the squares in range
    for i, test in enumerate(parts):
        train: Any = merge(before[i], after[i + 1])
        fold_errors, precise = _held_out_errors(train, test, grid, unit)
        if not (precise or extended):
            return _on_moments(source, folds, grid, True)
        errors += fold_errors / len(parts)
    for options in grid:
        solution = solve_without_rows(whole, options)
        if solution.verdict & DOUBTS and not extended:
            return _on_moments(source, folds, grid, True)
        path.append(solution.theta)
    best = int(errors.argmin())
    with np.errstate(over="ignore"):
        errors = errors / unit / unit
    return Search(errors, np.array(path), best, outcome_of(climb(source, grid[best], whole)))


def _by_refitting(source: Source, folds: Sequence[Any], grid: Sequence[Options]) -> Search:
    """With more features than rows, the moments would be larger than the data."""
    weights, y = np.where(kept_rows(source), source.weight_values(), 0.0), source.target_values()
    outcomes, errors = [solve_directly(source, options) for options in grid], np.zeros(len(grid))
    features = source.replace(source.inputs, [], None)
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
    path, best = np.array([outcome.details.theta for outcome in outcomes]), int(errors.argmin())
    return Search(errors, path, best, outcomes[best])


def cross_validate(source: Source, folds: Sequence[Any], grid: Sequence[Options]) -> Search:
    """Each fold must have a row that counts."""
    if in_row_space(source):
        return _by_refitting(source, folds, grid)
    request = f"{len(folds):,} folds of {source.features:,} features"
    check_memory(48 * len(folds) * source.width**2, request, "Use fewer folds or features.")
    return _on_moments(source, folds, grid, grid[0].precision == "extended" or is_small(source))

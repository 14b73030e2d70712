"""Score ridge penalties on held-out folds, from each fold's moments."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from .._errors import check_memory
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.reduce import sum_squared_errors
from .._kernels.solve import ESTIMATE
from .._kernels.tiles import NOISE, SCALE, SHIFT
from .._passes.moments import Moments, merge
from .._passes.reduce import is_small, reduce
from .._passes.sweep import coefficients
from .._types import Array
from .ladder import DOUBTS, solve_without_rows
from .solution import UNCONFIRMED, solve_moments


def _held_out_errors(train: Moments, test: Moments, grid: Sequence[Options]) -> tuple[Array, bool]:
    """The mean squared error for each penalty, and whether the sums were precise enough."""
    n, ones, errors, precise = train.features, train.ones, np.empty(len(grid)), True
    for i, options in enumerate(grid):
        solution = solve_moments(train, options, False)
        if solution.verdict & UNCONFIRMED or not solution.report[ESTIMATE, 0] < 1e-9:
            solution, precise = solve_moments(train, options, True), False
        test = test.rescaled(solution.moments.affine[SCALE])
        levels = solution.levels_at(test.affine[SHIFT])
        coef = coefficients(n, ones, test.affine.shape[1], solution.slopes, levels)
        precise &= bool(
            np.einsum("kj,kj,j", coef, coef, test.affine[NOISE])
            < 1e-8 * (total := sum_squared_errors(test.products, coef, ones))
        )
        if (unit := test.affine[SCALE, n:ones]).tolist().count(1.0) < len(unit):
            total = sum_squared_errors(test.products, coef / unit[:, None], ones)
        errors[i] = max(total, 0.0) / test.weight / len(coef)
    return errors, precise


def cross_validate(
    source: Source, folds: Sequence[Any], grid: Sequence[Options], extended: bool = False
) -> tuple[Array, Array, Moments]:
    """Each penalty's mean error and its ``theta`` on all the rows, and those rows' moments."""
    request = f"{len(folds):,} folds of {source.features:,} features"
    check_memory(48 * len(folds) * source.width**2, request, "Use fewer folds or features.")
    extended |= grid[0].precision == "extended" or is_small(source)
    parts = [moments for rows in folds if (moments := reduce(source.take(rows), extended))]
    if len(parts) < 2:
        raise ValueError("folds must put the kept rows into at least two folds.")
    before: list[Any] = [None, *accumulate(parts, merge)]
    after: list[Any] = [*reversed(list(accumulate(parts[::-1], merge))), None]
    errors = np.zeros(len(grid))
    for i, test in enumerate(parts):
        fold_errors, precise = _held_out_errors(merge(before[i], after[i + 1]), test, grid)  # type: ignore[arg-type]
        if not (precise or extended):
            return cross_validate(source, folds, grid, True)
        errors += fold_errors / len(parts)
    path = []
    for options in grid:
        solution = solve_without_rows(before[-1], options)
        if solution.verdict & DOUBTS and not extended:
            return cross_validate(source, folds, grid, True)
        path.append(solution.theta)
    return errors, np.array(path), before[-1]

"""Held-out errors by the solver of `fastreg.lasso_cv`, with none of its advice on the grid."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import check_cv

from .._problem.options import read_options
from .._problem.problem import read_problem
from .._search.folds import read_folds
from .._search.grids import Grid, Progress, default_l1s
from .._search.result import Penalty
from .._search.search import fold_errors, grid_solver, in_own_units
from .._types import Array, Data
from .base import Sample, bounds_of

Pairs: TypeAlias = list[tuple[Array, Array]]


def split(cv: Data, sample: Sample, params: dict[str, Data], classes: bool = False) -> Pairs:
    """Each fold's training rows and test rows. A count of folds of ``classes`` is stratified."""
    rows = np.arange(len(sample.y))  # which turns slices and masks into row numbers
    pairs = check_cv(cv, sample.y, classifier=classes).split(sample.X, sample.y, **params)
    return [(rows[train], rows[test]) for train, test in pairs]


def count_or_split(cv: Data, sample: Sample, params: dict[str, Data]) -> int | Pairs:
    """A count, which needs no lists of rows, wherever it means what ``KFold`` does."""
    count = 5 if cv is None else cv
    all_kept = sample.weights is None or sample.weights.all()
    if isinstance(count, Integral) and 2 <= int(count) <= len(sample.y) and all_kept:
        return int(count)
    return split(cv, sample, params)


class FoldSearch:
    """It reads the rows once, for any number of grids."""

    def __init__(
        self, sample: Sample, folds: int | Pairs, penalty: Penalty, intercept: bool, positive: bool
    ) -> None:
        options = read_options(intercept=intercept, bounds=bounds_of(positive))
        problem = read_problem(*sample, options)
        splits = read_folds(problem.source, folds, sample.X, sample.y)
        self.options = problem.options
        self.penalty = penalty
        self.solver = grid_solver(problem, splits, penalty)

    def strongest_l1(self) -> float:
        """The least that zeroes every slope."""
        return float(default_l1s(self.solver.scales(), self.options, 1.0)[0])

    def _grid(self, values: Array, l1_ratio: float = 1.0) -> Grid:
        return Grid(self.options, self.penalty, np.array(values), l1_ratio)

    def errors(self, values: Array, l1_ratio: float = 1.0) -> Array:
        """Mean squared errors, of shape (penalties, folds)."""
        errors = fold_errors(self.solver, self._grid(values, l1_ratio), Progress(), False)
        return in_own_units(errors[..., 0], self.solver)

    def errors_by_target(self, values: Array) -> Array:
        """The same, of shape (penalties, folds, targets)."""
        errors = fold_errors(self.solver, self._grid(values), Progress(), per_target=True)
        return in_own_units(errors, self.solver)


def ridge_path(sample: Sample, intercept: bool, alphas: Array) -> Array:
    """Each penalty's theta, of shape (penalties, parameters, targets)."""
    every_row = np.arange(len(sample.y))
    search = FoldSearch(sample, [(every_row, every_row)], "l2", intercept, False)
    return search.solver.path(search._grid(alphas), Progress())

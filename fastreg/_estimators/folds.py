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


def split(cv: Data, sample: Sample, params: dict[str, Data]) -> Pairs:
    """Each fold's training rows and test rows."""
    rows = np.arange(len(sample.y))  # which turns slices and masks into row numbers
    pairs = check_cv(cv).split(sample.X, sample.y, **params)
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

    def errors(self, values: Array, l1_ratio: float = 1.0) -> Array:
        """Mean squared errors, of shape (penalties, folds)."""
        grid = Grid(self.options, self.penalty, np.array(values), l1_ratio)
        return in_own_units(fold_errors(self.solver, grid, Progress()), self.solver)

"""Held-out errors by the solver of `fastreg.lasso_cv`, with none of its advice on the grid."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import check_cv

from .._problem.options import check_options
from .._problem.prepare import prepare
from .._search.cross_validation import cross_validate, route_for
from .._search.default_grids import default_l1s
from .._search.folds import read_folds
from .._search.grid import Grid, Penalty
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
        options = check_options({"intercept": intercept, "bounds": bounds_of(positive)})
        design, source = prepare(*sample, options)
        splits = read_folds(source, folds, sample.X, sample.y)
        self.options = options.for_design(design)
        self.penalty = penalty
        self.count = len(splits.folds)
        self.route = route_for(source, splits, self.options, penalty)

    def strongest_l1(self) -> float:
        """The least that zeroes every slope."""
        return float(default_l1s(self.route.profiles(), self.options, 1.0)[0])

    def errors(self, values: Array, l1_ratio: float = 1.0) -> Array:
        """Mean squared errors, of shape (penalties, folds)."""
        grid = Grid(self.options, self.penalty, np.array(values), l1_ratio)
        found = cross_validate(self.route, self.count, grid, False, lambda done: None)
        return found.in_own_units(found.errors)

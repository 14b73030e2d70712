"""Held-out errors by the solver of `fastreg.lasso_cv`, with none of its advice on the grid."""

from functools import cached_property
from numbers import Integral
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import check_cv

from .._moments.moments import Moments
from .._problem.options import read_options
from .._problem.problem import read_problem
from .._results.fit import Fit
from .._search.folds import NO_FOLDS, read_folds
from .._search.grids import Grid, Progress, default_l1s
from .._search.on_moments import OnMoments
from .._search.result import Penalty
from .._search.search import fold_errors, grid_solver, in_own_units
from .._solvers.direct.outcome import warn_of_outcome
from .._source.design import default_targets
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
        self,
        sample: Sample,
        folds: int | Pairs | None,
        penalty: Penalty,
        intercept: bool,
        positive: bool,
    ) -> None:
        options = read_options(intercept=intercept, bounds=bounds_of(positive))
        problem = read_problem(*sample, options)
        splits = (
            NO_FOLDS if folds is None else read_folds(problem.source, folds, sample.X, sample.y)
        )
        self.design = problem.design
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
        return in_own_units(errors[..., 0], self.solver, per_target=False)

    def errors_by_target(self, values: Array) -> Array:
        """The same, of shape (penalties, folds, targets)."""
        errors = fold_errors(self.solver, self._grid(values), Progress(), per_target=True)
        return in_own_units(errors, self.solver, per_target=True)

    def path(self, values: Array) -> Array:
        """Each penalty's theta on all the rows, of shape (penalties, parameters, targets)."""
        return self.solver.path(self._grid(values), Progress())

    @cached_property
    def moments(self) -> Moments | None:
        """Of all the rows, for their features and some of the targets, if it has summed them."""
        return self.solver.feature_moments() if isinstance(self.solver, OnMoments) else None

    def fit_ridge(self, l2: float, targets: Array | None = None) -> Fit:
        """Of all the rows, from the `moments`. ``targets`` are the places of some, if not all."""
        assert isinstance(self.solver, OnMoments)
        options = self.options._replace(l2=float(l2))
        design = self.design
        if targets is None:
            outcome = self.solver.solve(options)
        else:
            outcome = self.solver.solve_targets(options, targets)
            design = design._replace(targets=default_targets(len(targets)))
        warn_of_outcome(design, options, outcome)
        return Fit(design, outcome)

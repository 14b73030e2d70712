"""Score each penalty on each fold, choose one, and fit all the rows with it."""

from typing import NamedTuple, Protocol

import numpy as np

from .._problem.options import Options
from .._solvers.direct.outcome import Outcome
from .._solvers.direct.solve import in_row_space
from .._source.source import Source
from .._types import Array
from .folds import Splits
from .grid import Grid, Penalty, Tick
from .on_moments import OnMoments
from .on_rows import OnRows
from .profile import Profile

_FEW_FEATURES = 400  # whose moments cost little, however few or sparse the rows
_MANY_FEATURES = 3000  # whose moments, for every fold, take gigabytes


class Route(Protocol):
    """A way to fit every candidate."""

    unit: float  # a power of two that keeps the squares of ``y * unit`` in range
    weight: float  # of all the rows
    rows: int

    def profiles(self) -> list[Profile]:
        """One for each chunk of the targets."""

    def errors(self, fold: int, grid: Grid, tick: Tick) -> Array:
        """Each candidate's held-out mean squared error in ``y * unit``."""

    def thetas(self, grid: Grid, tick: Tick) -> Array:
        """Each candidate's theta on all the rows."""

    def training_error(self, theta: Array) -> float:
        """The mean squared error in ``y * unit`` on all the rows, of a theta from `thetas`."""

    def least_training_error(self) -> float | None:
        """The same with no penalty, or None if that would be dear to find."""

    def solve(self, options: Options) -> Outcome: ...


class Trial(NamedTuple):
    grid: Grid
    errors: Array  # these two are as in `Search`
    path: Array


class Search(NamedTuple):
    errors: Array  # (penalties, folds), in ``y * unit``
    unit: float
    path: Array  # each penalty's theta on all the rows
    least: int  # the place of the least error
    chosen: int
    options: Options  # these two are of the chosen penalty
    outcome: Outcome

    def in_own_units(self, errors: Array) -> Array:
        with np.errstate(over="ignore"):
            return errors / self.unit / self.unit


def route_for(source: Source, splits: Splits, options: Options, penalty: Penalty) -> Route:
    n = source.features
    if penalty == "l2":
        wide = in_row_space(source)
    else:
        wide = n > _FEW_FEATURES and (
            n > min(source.rows, _MANY_FEATURES) or source.sparse is not None
        )
    return OnRows(source, splits, options) if wide else OnMoments(source, splits, options)


def standard_error(errors: Array) -> float:
    """Of the mean of one penalty's errors over the folds, or 0 for a single fold."""
    size = errors.max()
    if len(errors) < 2 or not 0 < size < np.inf:
        return 0.0
    return float(size * np.std(errors / size, ddof=1) / np.sqrt(len(errors)))


def _strongest(grid: Grid, allowed: Array) -> int:
    return int(np.where(allowed, grid.values, -1.0).argmax())


def try_grid(route: Route, folds: int, grid: Grid, tick: Tick) -> Trial:
    errors = np.column_stack([route.errors(fold, grid, tick) for fold in range(folds)])
    return Trial(grid, errors, route.thetas(grid, tick))


def choose(route: Route, trial: Trial, one_error: bool) -> Search:
    """With ``one_error``, the strongest penalty within a standard error of the best."""
    grid, errors, path = trial
    means = errors.mean(axis=1)
    least = int(means.argmin())
    if grid.penalty == "l1":  # all that zero every slope tie
        least = _strongest(grid, means == means[least])
    chosen = least
    if one_error:
        chosen = _strongest(grid, means <= means[least] + standard_error(errors[least]))
    options = grid.candidates(route.weight)[chosen]
    outcome = route.solve(options)
    path[chosen] = outcome.details.theta
    return Search(errors, route.unit, path, least, chosen, options, outcome)


def cross_validate(route: Route, folds: int, grid: Grid, one_error: bool, tick: Tick) -> Search:
    return choose(route, try_grid(route, folds, grid, tick), one_error)

"""The search: score each penalty on each fold, choose one, and fit all the rows with it."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from .._errors import GridEdgeWarning, listing, warn
from .._moments.promise import PROMISE
from .._problem.options import Options
from .._problem.problem import Problem
from .._solvers.direct.outcome import Outcome
from .._types import Array
from .by_iterating import ByIterating, wants_iterating
from .folds import Splits
from .grids import DataScales, Grid, Progress, default_l1s, default_l2s
from .many_targets import OnManyMoments
from .on_moments import OnMoments
from .on_rows import OnRows
from .result import Penalty, SearchByTarget, SearchResult
from .targets import solve_each, some_targets

_FEW_FEATURES = 400  # whose moments cost little, however few or sparse the rows
_MANY_FEATURES = 3000  # whose moments, for every fold, take gigabytes
_FLAT = 1e-8  # of the greatest error

# For extending a default grid.
_WORTHWHILE = 2e-3  # of the least error
_ONE_FEATURE = 16.0  # rows' worth of it, which a feature with a t statistic of 4 explains
_MOST_DECADES = 60
_LONGEST_STRIDE = 3  # decades that are added at a time
_WEAKEST = 1e-300


class GridSolver(Protocol):
    """A way to fit every candidate. Its errors are mean squared errors in ``y * units``."""

    units: Array  # a power of two for each target, which keeps its squares in range
    weight: float  # of all the rows
    rows: int
    folds: int

    def scales(self) -> list[DataScales]:
        """One for each chunk of the targets."""

    def held_out_errors(self, fold: int, grid: Grid, progress: Progress) -> Array:
        """Of shape (penalties, targets)."""

    def path(self, grid: Grid, progress: Progress) -> Array:
        """Each candidate's theta on all the rows."""

    def training_error(self, theta: Array) -> Array:
        """On all the rows and by target, of a theta from `path`."""

    def least_training_error(self) -> Array | None:
        """The same with no penalty, or None if that would be dear to find."""

    def solve(self, options: Options) -> Outcome: ...


class Request(NamedTuple):
    """What the user asks of a search."""

    penalty: Penalty
    values: Array | None  # None for a default grid
    l1_ratio: float
    one_standard_error: bool  # take the strongest penalty within that of the best
    progress: bool
    per_target: bool = False


class Choice(NamedTuple):
    options: Options  # these two are of the chosen penalty, or the weakest of them
    outcome: Outcome
    result: SearchResult


class _Trial(NamedTuple):
    grid: Grid
    errors: Array  # (penalties, folds, choices). A choice is for all the targets, or for one
    path: Array


def grid_solver(problem: Problem, splits: Splits, penalty: Penalty) -> GridSolver:
    source = problem.source
    n = source.features
    if penalty == "l2":
        if wants_iterating(source, problem.options, len(splits.folds)):
            return ByIterating(problem, splits)
        wide = source.is_wide
        if not wide and (many := OnManyMoments.if_it_serves(source, splits, problem.options)):
            return many
    else:
        wide = n > _FEW_FEATURES and (
            n > min(source.rows, _MANY_FEATURES) or source.sparse is not None
        )
    return (OnRows if wide else OnMoments)(source, splits, problem.options)


def fold_errors(solver: GridSolver, grid: Grid, progress: Progress, per_target: bool) -> Array:
    """Of shape (penalties, folds, targets), or with the targets' mean as the only one."""
    by_target = (solver.held_out_errors(fold, grid, progress) for fold in range(solver.folds))
    return np.stack([_by_choice(errors, solver, per_target) for errors in by_target], axis=1)


def _units_of_choices(solver: GridSolver, per_target: bool) -> Array:
    """Targets that are averaged take the unit of the largest."""
    return solver.units if per_target else solver.units.min(keepdims=True)


def _by_choice(errors: Array, solver: GridSolver, per_target: bool) -> Array:
    if per_target:
        return errors
    ratios = _units_of_choices(solver, per_target) / solver.units
    return (errors * ratios * ratios).mean(axis=-1, keepdims=True)


def in_own_units(errors: Array, solver: GridSolver, per_target: bool) -> Array:
    units = _units_of_choices(solver, per_target)
    with np.errstate(over="ignore"):
        return errors / units / units


def _try_grid(solver: GridSolver, grid: Grid, progress: Progress, per_target: bool) -> _Trial:
    errors = fold_errors(solver, grid, progress, per_target)
    return _Trial(grid, errors, solver.path(grid, progress))


def _is_negligible(solver: GridSolver, grid: Grid, noise: float) -> bool:
    """Whether the weakest penalty is slight for every feature, beside ``noise`` in y's units."""
    scales = solver.scales()[0]
    shrunk = scales.sizes > 0
    # What the penalties multiply a standardised slope by.
    largest_unit = (scales.units[shrunk] / scales.sizes[shrunk]).max(initial=0.0)
    weakest = replace(grid, values=grid.values.min(keepdims=True)).candidates(solver.weight)[0]
    noise_gradient = noise / math.sqrt(scales.source.rows)
    shrinkage = weakest.l2 * largest_unit * largest_unit / solver.weight
    l1 = weakest.constraints.l1
    return bool(l1 * largest_unit <= noise_gradient and shrinkage <= 0.01)


def _joined(first: _Trial, second: _Trial) -> _Trial:
    """An l1 grid descends, and an l2 grid ascends."""
    values = np.concatenate([first.grid.values, second.grid.values])
    order = np.argsort(-values if first.grid.penalty == "l1" else values)
    return _Trial(
        replace(first.grid, values=values[order]),
        np.concatenate([first.errors, second.errors])[order],
        np.concatenate([first.path, second.path])[order],
    )


def _extend(solver: GridSolver, trial: _Trial, progress: Progress) -> _Trial:
    """The trial of a geometric grid, carried on to weaker penalties while the error may fall.

    A flat stretch of the held-out error proves nothing, since a feature in small units, or the
    difference of two like features, enters only far below it. The training error says more: what
    it has left to lose is about the most that the held-out error can still gain.
    """
    values = np.sort(trial.grid.values)
    step = values[1] / values[0]
    lowest = max(values[0] * 10.0**-_MOST_DECADES, _WEAKEST)
    tolerance = min(_WORTHWHILE, _ONE_FEATURE / solver.rows)
    least_training_error = cache(solver.least_training_error)

    per_target = trial.errors.shape[2] > 1

    def may_fall(trial: _Trial) -> bool:
        means = trial.errors.mean(axis=1)
        least = means.min(axis=0)
        weakest, next_weakest = np.argsort(trial.grid.values)[:2]
        imperfect = least > PROMISE**2 * means.max(axis=0)
        if not imperfect.any():
            return False
        needed = np.where(imperfect, means[weakest] - least * (1 - tolerance), np.inf)
        # A weak penalty adds an error that grows as its square, so the last step shows the rest.
        to_gain = (means[next_weakest] - means[weakest]) / (step**2 - 1)
        if (to_gain > np.maximum(needed, _WORTHWHILE * least)).any():
            return True
        training = _by_choice(solver.training_error(trial.path[weakest]), solver, per_target)
        has_room = training > needed
        # Where weak penalties are dear, stop once overfitting has cost more than they can repay.
        if isinstance(solver, ByIterating):
            withheld = solver.withheld(trial.grid.values[weakest], trial.path[weakest])
            has_room &= _by_choice(withheld, solver, per_target) >= means[weakest] - least
        if not has_room.any():
            return False
        floor = least_training_error()
        if floor is None:
            noise = np.sqrt(least) / _units_of_choices(solver, per_target)
            return not _is_negligible(solver, trial.grid, noise[has_room].min())
        return bool((training - _by_choice(floor, solver, per_target) > needed).any())

    stride = 1
    while may_fall(trial):
        weakest = trial.grid.values.min()
        if weakest <= lowest:
            name = trial.grid.penalty
            warn(
                f"The error may still be falling at {name}={weakest:g}, where the default grid "
                "ends. Pass standardize=True, or give the features like units.",
                GridEdgeWarning,
            )
            break
        count = math.ceil(stride / math.log10(step))
        more = replace(trial.grid, values=weakest / step ** np.arange(1.0, count + 1))
        progress.expect(count * (solver.folds + 1))
        trial = _joined(trial, _try_grid(solver, more, progress, per_target))
        stride = min(stride + 1, _LONGEST_STRIDE)
    return trial


def _standard_error(errors: Array) -> float:
    """Of the mean of one penalty's errors over the folds, or 0 for a single fold."""
    size = errors.max()
    if len(errors) < 2 or not 0 < size < np.inf:
        return 0.0
    return float(size * np.std(errors / size, ddof=1) / np.sqrt(len(errors)))


def _strongest(grid: Grid, allowed: Array) -> int:
    return int(np.where(allowed, grid.values, -1.0).argmax())


def _choose(grid: Grid, errors: Array, one_standard_error: bool) -> tuple[int, int]:
    """The places of the least error and of the chosen penalty, from errors (penalties, folds)."""
    means = errors.mean(axis=1)
    least = int(means.argmin())
    if grid.penalty == "l1":  # all that zero every slope tie
        least = _strongest(grid, means == means[least])
    if not one_standard_error:
        return least, least
    limit = means[least] + _standard_error(errors[least])
    return least, _strongest(grid, means <= limit)


def _warn_of_targets_at_edges(
    trial: _Trial, least: Array, chosen: Array, names: Sequence[str]
) -> None:
    """`_warn_of_edge` for a ridge penalty on each target."""
    values = trial.grid.values
    compared = np.ptp(trial.errors.mean(axis=1), axis=0) > 0  # as a constant target's are not
    weak_edge = (values[least] == values.min()) & (values.min() > 0)
    strong_edge = values[chosen] == values.max()
    for marks, edge, side in (
        (weak_edge, values.min(), "smaller"),
        (strong_edge, values.max(), "larger"),
    ):
        if at_edge := [names[t] for t in np.flatnonzero(marks & compared).tolist()]:
            warn(
                f"The best l2 for {listing(at_edge)}, {edge:g}, is at the edge of the grid. "
                f"Add {side} ones.",
                GridEdgeWarning,
            )


def _warn_of_edge(trial: _Trial, least: int, chosen: int, features: int) -> None:
    """Where a better penalty may lie beyond a grid that the user gave."""
    grid = trial.grid
    values = grid.values
    if not np.ptp(values):
        return
    weak_edge = values[least] == values.min() > 0
    strong_edge = values[chosen] == values.max()
    if grid.penalty == "l1":
        inactive = np.clip(0.0, *grid.options.constraints.bounds_for(features))
        all_inactive = (trial.path[:, -features:] == inactive[:, None]).all(axis=(1, 2))
        means = trial.errors.mean(axis=1)
        flat = np.ptp(means) <= _FLAT * means.max()  # as with long-only slopes of a fixed sum
        strong_edge = strong_edge and not flat and not all_inactive[chosen]
        # If every candidate zeroes every slope, then nothing was compared.
        weak_edge = (weak_edge and not flat) or (all_inactive.all() and values.min() > 0)
    if weak_edge or strong_edge:
        edge, side = (values.min(), "smaller") if weak_edge else (values.max(), "larger")
        warn(
            f"The best {grid.penalty}, {edge:g}, is at the edge of the grid. Add {side} ones.",
            GridEdgeWarning,
        )


def _solve_by_target(problem: Problem, splits: Splits, solver: GridSolver, l2s: Array) -> Outcome:
    def solve(l2: float, targets: Array) -> Outcome:
        options = problem.options._replace(l2=l2)
        if len(targets) == len(l2s):
            return solver.solve(options)
        if isinstance(solver, OnMoments):
            return solver.solve_targets(options, targets)
        fewer = problem._replace(source=some_targets(problem.source, targets))
        return grid_solver(fewer, splits, "l2").solve(options)

    return solve_each(l2s, solve)


def search(problem: Problem, splits: Splits, request: Request) -> Choice:
    penalty = request.penalty
    options = problem.options
    names = problem.design.targets or ()
    per_target = request.per_target and bool(names)  # a flat y has no axis to choose along
    solver = grid_solver(problem, splits, penalty)
    if request.values is not None:
        values = request.values
    elif penalty == "l1":
        values = default_l1s(solver.scales(), options, request.l1_ratio)
    else:
        values = default_l2s(solver.scales()[0])
        if isinstance(solver, ByIterating):
            values = solver.first_l2s(values)
    with closing(Progress(request.progress, (solver.folds + 1) * len(values))) as progress:
        grid = Grid(options, penalty, values, request.l1_ratio)
        trial = _try_grid(solver, grid, progress, per_target)
        if request.values is None:
            trial = _extend(solver, trial, progress)

    grid = trial.grid
    choices = np.moveaxis(trial.errors, 2, 0)
    least, chosen = np.transpose(
        [_choose(grid, each, request.one_standard_error) for each in choices]
    )
    options = grid.candidates(solver.weight)[chosen[grid.values[chosen].argmin()]]
    if per_target:
        outcome = _solve_by_target(problem, splits, solver, grid.values[chosen])
    else:
        outcome = solver.solve(options)
    trial.path[chosen, :, np.arange(problem.source.targets)] = outcome.theta.T
    if request.values is not None and per_target:
        _warn_of_targets_at_edges(trial, least, chosen, names)
    elif request.values is not None:
        _warn_of_edge(trial, least[0], chosen[0], problem.source.features)
    errors = trial.errors if per_target else trial.errors[..., 0]
    result = (SearchByTarget if per_target else SearchResult)(
        penalty=penalty,
        values=grid.values,
        l2=grid.values[chosen] if per_target else float(options.l2),
        cv_errors=in_own_units(errors.mean(axis=1), solver, per_target),
        fold_errors=in_own_units(errors, solver, per_target),
        path=trial.path,
        deviations=solver.scales()[0].units if options.standardize else None,
    )
    return Choice(options, outcome, result)

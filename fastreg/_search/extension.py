"""Carry a default grid on to weaker penalties, until the held-out error has stopped falling.

A flat stretch of that error proves nothing, since a feature in small units, or the difference
of two like features, enters only far below it. The training error tells more: what it has left
to lose is about the most that the held-out error can still gain.
"""

import math
from functools import cache

import numpy as np

from .._errors import GridEdgeWarning, warn
from .._moments.promise import PROMISE
from .cross_validation import Route, Trial, try_grid
from .grid import Grid, Tick

_WORTHWHILE = 2e-3  # of the least error
_ONE_FEATURE = 16.0  # rows' worth of it, which a feature with a t statistic of 4 explains
_MOST_DECADES = 60
_LONGEST_STRIDE = 3  # decades that are added at a time
_WEAKEST = 1e-300


def _holds_nothing_back(route: Route, grid: Grid, error: float) -> bool:
    """Whether the weakest penalty is slight for every feature, beside noise of this ``error``."""
    profile = route.profiles()[0]
    shrunk = profile.sizes > 0
    leverage = (profile.units[shrunk] / profile.sizes[shrunk]).max(initial=0.0)
    weakest = grid._replace(values=grid.values.min(keepdims=True)).candidates(route.weight)[0]
    pull_of_noise = math.sqrt(error / profile.source.rows) / route.unit
    shrinkage = weakest.l2 * leverage * leverage / route.weight
    return bool(weakest.l1 * leverage <= pull_of_noise and shrinkage <= 0.01)


def _joined(first: Trial, second: Trial) -> Trial:
    """An l1 grid descends, and an l2 grid ascends."""
    values = np.concatenate([first.grid.values, second.grid.values])
    order = np.argsort(-values if first.grid.penalty == "l1" else values)
    return Trial(
        first.grid._replace(values=values[order]),
        np.concatenate([first.errors, second.errors])[order],
        np.concatenate([first.path, second.path])[order],
    )


def extend(route: Route, trial: Trial, tick: Tick, expect: Tick) -> Trial:
    """The trial of a geometric grid, with as many more of its steps as it needs.

    ``expect`` is told of the fits that this adds.
    """
    values = np.sort(trial.grid.values)
    step = values[1] / values[0]
    lowest = max(values[0] * 10.0**-_MOST_DECADES, _WEAKEST)
    folds = trial.errors.shape[1]
    tolerance = min(_WORTHWHILE, _ONE_FEATURE / route.rows)
    least_training_error = cache(route.least_training_error)

    def may_fall(trial: Trial) -> bool:
        means = trial.errors.mean(axis=1)
        weakest, next_weakest = np.argsort(trial.grid.values)[:2]
        if not means.min() > PROMISE**2 * means.max():  # a perfect fit
            return False
        needed = means[weakest] - means.min() * (1 - tolerance)
        # A weak penalty adds an error that grows as its square, so the last step shows the rest.
        to_gain = (means[next_weakest] - means[weakest]) / (step**2 - 1)
        if to_gain > max(needed, _WORTHWHILE * means.min()):
            return True
        training = route.training_error(trial.path[weakest])
        if not training > needed:
            return False
        floor = least_training_error()
        if floor is None:
            return not _holds_nothing_back(route, trial.grid, means.min())
        return bool(training - floor > needed)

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
        more = trial.grid._replace(values=weakest / step ** np.arange(1.0, count + 1))
        expect(count * (folds + 1))
        trial = _joined(trial, try_grid(route, folds, more, tick))
        stride = min(stride + 1, _LONGEST_STRIDE)
    return trial

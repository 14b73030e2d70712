"""What `ridge_cv` and `lasso_cv` share: their arguments, and the making of their result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from .._data.checks import check_choice, check_flag, check_penalties
from .._problem.options import check_options
from .._problem.prepare import prepare
from .._results.fit import Fit
from .._results.record import Recorded
from .._search.cross_validation import choose, route_for, try_grid
from .._search.default_grids import default_l1s, default_l2s
from .._search.edges import tell_given_edge
from .._search.extension import extend
from .._search.folds import read_folds
from .._search.grid import Grid, Penalty, Tick
from .._solvers.direct.messages import tell_and_fit
from .._types import Array, Data

Rule: TypeAlias = Literal["min", "1se"]
_Search = TypeVar("_Search", bound=Callable[..., Fit])

_PARAMETERS = """folds : int, array-like of shape (m,), splitter or iterable of pairs, default 5
        A count of contiguous blocks, as in scikit-learn's ``KFold``; a label for each row; an
        object with ``split(X, y)``, such as ``TimeSeriesSplit``; or ``(train, test)`` row numbers.
    rule : {"min", "1se"}
        Take the penalty with the least error, or the strongest whose error is within one
        standard error, over the folds, of the least.
    progress : bool, default False
        Whether to show a tqdm bar."""


def documented_search(function: _Search) -> _Search:
    function.__doc__ = (function.__doc__ or "").replace("$search", _PARAMETERS)
    return function


def _check_candidates(name: str, value: Data) -> Array | None:
    if value is None:
        return None
    candidates: Array = check_penalties(name, value)
    if not np.ndim(candidates) or not len(candidates):
        raise ValueError(f"{name} must be a list of penalties, with at least one.")
    return candidates


@contextmanager
def _counting(fits: int, shown: bool) -> Iterator[tuple[Tick, Tick]]:
    """What to tell of fits that are done, and of more that are to come."""
    if not shown:
        yield (lambda done: None), (lambda more: None)
        return
    from tqdm.auto import tqdm

    with tqdm(total=fits, unit="fit") as bar:

        def expect(more: int) -> None:
            bar.total += more

        yield bar.update, expect


def search(call: dict[str, Data], penalty: Penalty, l1_ratio: float = 1.0) -> Fit:
    """``call`` is a public function's arguments."""
    options = check_options(call)
    given = _check_candidates(f"{penalty}s", call[f"{penalty}s"])
    one_error = check_choice("rule", call["rule"], ("min", "1se")) == "1se"
    progress = check_flag("progress", call["progress"])
    design, source = prepare(call["X"], call["y"], call["weights"], options)
    options = options.for_design(design)
    splits = read_folds(source, call["folds"], call["X"], call["y"])
    if one_error and len(splits.folds) < 2:
        raise ValueError('rule="1se" needs at least two folds. Add some, or pass rule="min".')

    route = route_for(source, splits, options, penalty)
    if given is not None:
        values = given
    elif penalty == "l1":
        values = default_l1s(route.profiles(), options, l1_ratio)
    else:
        values = default_l2s(source, route.profiles()[0])
    grid = Grid(options, penalty, values, l1_ratio)
    with _counting((len(splits.folds) + 1) * len(values), progress) as (tick, expect):
        trial = try_grid(route, len(splits.folds), grid, tick)
        if given is None:
            trial = extend(route, trial, tick, expect)
    found = choose(route, trial, one_error)
    if given is not None:
        tell_given_edge(grid, found, source.features)

    arrays = {
        "l2": found.options.l2,
        f"{penalty}s": trial.grid.values,
        "cv_errors": found.in_own_units(found.errors.mean(axis=1)),
        "fold_errors": found.in_own_units(found.errors),
        "path": found.path,
    }
    details = Recorded(found.outcome.details.record() | arrays)
    return tell_and_fit(design, found.options, found.outcome._replace(details=details))

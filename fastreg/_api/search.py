"""Choose a ridge, lasso or elastic-net penalty by cross-validation."""

from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from .._data.checks import check_choice, check_flag, check_penalties
from .._problem.options import Options
from .._problem.prepare import read_problem
from .._results.fit import Fit
from .._results.record import Recorded
from .._search.folds import read_folds
from .._search.result import Penalty
from .._search.search import Request, search
from .._solvers.direct.messages import tell_and_fit
from .._types import Data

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


def read_request(
    penalty: Penalty, values: Data, l1_ratio: float, rule: Rule, progress: bool
) -> Request:
    if values is not None:
        values = check_penalties(f"{penalty}s", values)
        if not np.ndim(values) or not len(values):
            raise ValueError(f"{penalty}s must be a list of penalties, with at least one.")
    one_standard_error = check_choice("rule", rule, ("min", "1se")) == "1se"
    return Request(penalty, values, l1_ratio, one_standard_error, check_flag("progress", progress))


def fit_best(
    X: Data, y: Data, weights: Data, folds: Data, options: Options, request: Request
) -> Fit:
    problem = read_problem(X, y, weights, options)
    splits = read_folds(problem.source, folds, X, y)
    if request.one_standard_error and len(splits.folds) < 2:
        raise ValueError('rule="1se" needs at least two folds. Add some, or pass rule="min".')
    options, outcome, result = search(problem, splits, request)
    arrays = {
        "l2": result.l2,
        f"{result.penalty}s": result.values,
        "cv_errors": result.cv_errors,
        "fold_errors": result.fold_errors,
        "path": result.path,
    }
    details = Recorded(outcome.details.record() | arrays)
    return tell_and_fit(problem.design, options, outcome._replace(details=details))

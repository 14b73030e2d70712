"""Choose a ridge, lasso or elastic-net penalty by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from .._data.checks import check_choice, check_flag, check_penalties, check_positive
from .._model import compose
from .._problem.options import Options, read_options
from .._problem.problem import read_problem
from .._results.fit import Fit
from .._search.folds import read_folds
from .._search.result import Penalty
from .._search.search import Request, search
from .._solvers.direct.outcome import warn_of_outcome
from .._terms.expansions import Expand
from .._types import Collinear, Data, Missing, Precision
from .docs import documented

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


def _documented_search(function: _Search) -> _Search:
    function.__doc__ = (function.__doc__ or "").replace("$search", _PARAMETERS)
    return function


def _read_request(
    penalty: Penalty, values: Data, l1_ratio: float, rule: Rule, progress: bool
) -> Request:
    if values is not None:
        values = check_penalties(f"{penalty}s", values)
        if not np.ndim(values) or not len(values):
            raise ValueError(f"{penalty}s must be a list of penalties, with at least one.")
    one_standard_error = check_choice("rule", rule, ("min", "1se")) == "1se"
    return Request(penalty, values, l1_ratio, one_standard_error, check_flag("progress", progress))


def _fit_best(
    X: Data, y: Data, weights: Data, folds: Data, options: Options, request: Request
) -> Fit:
    problem = read_problem(X, y, weights, options)
    splits = read_folds(problem.source, folds, X, y)
    if request.one_standard_error and len(splits.folds) < 2:
        raise ValueError('rule="1se" needs at least two folds. Add some, or pass rule="min".')
    options, outcome, result = search(problem, splits, request)
    warn_of_outcome(problem.design, options, outcome)
    return Fit(problem.design, replace(compose(problem.design, outcome), search=result))


@documented
@_documented_search
def ridge_cv(
    X: Data,
    y: Data,
    l2s: Data = None,
    *,
    per_target: bool = False,
    folds: int | Data = 5,
    rule: Rule = "min",
    progress: bool = False,
    intercept: bool = True,
    weights: Data = None,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
) -> Fit:
    """Fit with the penalty that predicts held-out rows best, in one pass for all of them.

    Parameters
    ----------
    $data
    l2s : array-like of shape (penalties,), optional
        The candidates. It warns if the best is the least (but not 0) or the greatest. By default
        they are scaled to the data, and rise from next to no shrinkage to slopes next to zero.
    per_target : bool, default False
        Choose a penalty for each column of ``y``. Then ``l2`` has the shape (k,), and
        ``cv_errors`` (penalties, k).
    $search
    $intercept
    $weights
    $terms
    $direct

    Returns
    -------
    Fit
        Of all the rows, with ``l2``, ``l2s``, ``path`` and ``cv_errors``: the mean over folds
        of the held-out mean squared error, weighted, and averaged over targets that share a
        penalty.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> fr.ridge_cv(x, x + 9 * np.cos(2 * x), [0.1, 30, 10_000]).l2
    30.0
    """
    options = read_options(
        intercept=intercept,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
    )
    request = _read_request("l2", l2s, 1.0, rule, progress)
    request = request._replace(per_target=check_flag("per_target", per_target))
    return _fit_best(X, y, weights, folds, options, request)


@documented
@_documented_search
def lasso_cv(
    X: Data,
    y: Data,
    l1s: Data = None,
    *,
    l1_ratio: float = 1.0,
    folds: int | Data = 5,
    rule: Rule = "min",
    progress: bool = False,
    intercept: bool = True,
    weights: Data = None,
    standardize: bool = False,
    expand: Expand = None,
    missing: Missing = "raise",
    collinear: Collinear = "min_norm",
    precision: Precision = "auto",
    bounds: Data = None,
    sum_to: float | None = None,
) -> Fit:
    """Fit the lasso, or the elastic net, with the penalty that predicts held-out rows best.

    Parameters
    ----------
    $data
    l1s : array-like of shape (penalties,), optional
        The candidates, each as `fit` takes ``l1``. By default 100 go from the least that
        zeroes every slope to a thousandth of that, and more follow while the error may fall.
    l1_ratio : float, default 1
        Under 1, each fit also has ``l2 = sum(weights) * l1 * (1 - l1_ratio) / l1_ratio``, over
        its own rows. That is scikit-learn's ``ElasticNet(l1 / l1_ratio, l1_ratio=l1_ratio)``.
    $search
    $intercept
    $weights
    $terms
    $direct
    bounds, sum_to : optional
        Constraints on the slopes of every fit, as in `fit`.

    Returns
    -------
    Fit
        Of all the rows, with ``l1``, ``l2``, ``l1s``, ``path`` and ``cv_errors``: the mean over
        folds of the held-out mean squared error, weighted, and averaged over the targets.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((200, 6))
    >>> y = 3 * X[:, 1] - 2 * X[:, 4] + rng.standard_normal(200)
    >>> np.flatnonzero(fr.lasso_cv(X, y, rule="1se").coef)
    array([1, 4])
    """
    l1_ratio = check_positive("l1_ratio", l1_ratio, or_zero=True)
    if not 0 < l1_ratio <= 1:
        raise ValueError(
            f"l1_ratio must be above 0 and at most 1; got {l1_ratio}. For 0, use fr.ridge_cv."
        )
    options = read_options(
        intercept=intercept,
        standardize=standardize,
        expand=expand,
        missing=missing,
        collinear=collinear,
        precision=precision,
        bounds=bounds,
        sum_to=sum_to,
    )
    request = _read_request("l1", l1s, l1_ratio, rule, progress)
    return _fit_best(X, y, weights, folds, options, request)

"""Choose a lasso or elastic-net penalty by cross-validation."""

from .._data.checks import check_positive
from .._problem.options import read_options
from .._results.fit import Fit
from .._terms.expansions import Expand
from .._types import Collinear, Data, Missing, Precision
from .docs import documented
from .search import Rule, documented_search, fit_best, read_request


@documented
@documented_search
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
    request = read_request("l1", l1s, l1_ratio, rule, progress)
    return fit_best(X, y, weights, folds, options, request)

"""Choose a ridge penalty by cross-validation."""

from .._problem.options import read_options
from .._results.fit import Fit
from .._terms.expansions import Expand
from .._types import Collinear, Data, Missing, Precision
from .docs import documented
from .search import Rule, documented_search, fit_best, read_request


@documented
@documented_search
def ridge_cv(
    X: Data,
    y: Data,
    l2s: Data = None,
    *,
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
    $search
    $intercept
    $weights
    $terms
    $direct

    Returns
    -------
    Fit
        Of all the rows, with ``l2``, ``l2s``, ``path`` and ``cv_errors``: the mean over folds
        of the held-out mean squared error, weighted, and averaged over the targets.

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
    request = read_request("l2", l2s, 1.0, rule, progress)
    return fit_best(X, y, weights, folds, options, request)

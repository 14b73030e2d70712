"""Choose a ridge penalty by cross-validation."""

import numpy as np

from .._errors import GridEdgeWarning, warn
from .._inputs.checks import check_penalties
from .._inputs.expansions import Expand
from .._inputs.folds import read_folds
from .._inputs.options import check_options
from .._inputs.prepare import prepare
from .._results.fit import Fit
from .._results.record import Recorded
from .._solvers.cross_validation import cross_validate
from .._solvers.direct.messages import tell_and_fit
from .._types import Collinear, Data, Missing, Precision
from .docs import documented


@documented
def ridge_cv(
    X: Data,
    y: Data,
    l2s: Data,
    *,
    folds: int | Data = 5,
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
    l2s : array-like of shape (penalties,)
        The candidates. It warns if the best is the least (but not 0) or the greatest.
    folds : int or array-like of shape (m,), default 5
        A count of contiguous blocks, as in scikit-learn's ``KFold``, or a label for each row.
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
    options = check_options(locals())
    l2s = check_penalties("l2s", l2s)
    if not np.ndim(l2s) or not len(l2s):
        raise ValueError("l2s must be a list of penalties, with at least one.")
    design, source = prepare(X, y, weights, options)
    grid = [options._replace(l2=l2) for l2 in l2s.tolist()]
    search = cross_validate(source, read_folds(source, folds), grid)
    best = float(l2s[search.best])
    if np.ptp(l2s) and best and best in (l2s.min(), l2s.max()):
        side = "smaller" if best == l2s.min() else "larger"
        warn(
            f"The best l2, {best:g}, is at the edge of the grid. Add {side} ones.", GridEdgeWarning
        )
    found = {"l2": best, "l2s": l2s, "cv_errors": search.errors, "path": search.path}
    details = Recorded(search.outcome.details.record() | found)
    return tell_and_fit(design, grid[search.best], search.outcome._replace(details=details))

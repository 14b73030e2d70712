"""Choose a ridge penalty by cross-validation."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._errors import GridEdgeWarning, warn
from .._inputs.expansions import Expand
from .._inputs.faults import kept_rows
from .._inputs.keys import read_keys
from .._inputs.options import check_count, check_options, check_penalties
from .._inputs.prepare import prepare
from .._inputs.source import Source
from .._results.fit import Fit
from .._results.record import Recorded
from .._solvers.cross_validation import cross_validate
from .._solvers.direct import conclude
from .._types import Collinear, Data, Missing, Precision
from .docs import documented


def _fold_rows(source: Source, folds: Any) -> list[Any]:
    if not np.isscalar(folds):
        keys = read_keys(folds, source.origin[0], source.origin[2], "folds")
        if (codes := keys.codes()).min() < 0:
            raise ValueError(f"folds has a missing label in row {codes.argmin()}.")
        order, bounds = keys.grouped(drop=False)
        labelled = [
            slice(a, b) if order is None else order[a:b] for a, b in pairwise(bounds.tolist())
        ]
        counted = kept_rows(source)
        if len(labelled := [rows for rows in labelled if counted[rows].any()]) < 2:
            raise ValueError("folds must put the kept rows into at least two folds.")
        return labelled
    kept = np.flatnonzero(kept_rows(source)) if source.screened else range(source.rows)
    if (count := check_count("folds", folds, 2)) > len(kept):
        raise ValueError(f"folds must be at most the {len(kept)} kept rows; got {count}.")
    size, longer = divmod(len(kept), count)
    starts = [int(kept[i * size + min(i, longer)]) for i in range(1, count)]
    return [slice(*pair) for pair in pairwise([0, *starts, source.rows])]


@documented
def ridge_cv(
    X: Data,
    y: Data,
    l2s: Data,
    *,
    folds: Any = 5,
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
    options, l2s = (
        check_options(intercept, 0.0, standardize, collinear, precision),
        check_penalties("l2s", l2s),
    )
    if not np.ndim(l2s) or not len(l2s):
        raise ValueError("l2s must be a list of penalties, with at least one.")
    design, source = prepare(X, y, weights, options.intercept, expand, missing)
    grid = [options._replace(l2=l2) for l2 in l2s.tolist()]
    errors, path, place, outcome = cross_validate(source, _fold_rows(source, folds), grid)
    best = grid[place]
    if np.ptp(l2s) and best.l2 and best.l2 in (l2s.min(), l2s.max()):
        side = "smaller" if best.l2 == l2s.min() else "larger"
        warn(
            f"The best l2, {best.l2:g}, is at the edge of the grid. Add {side} ones.",
            GridEdgeWarning,
        )
    search = {"l2": best.l2, "l2s": l2s, "cv_errors": errors, "path": path}
    return conclude(
        design, best, outcome._replace(details=Recorded(outcome.details.record() | search))
    )

"""Find the plane that most rows lie on exactly, where the median residual, and so the scale, is 0.

With a third or more of the rows off it on one side, a positive scale solves the scale's equation
too, and the search ends there.
"""

import numpy as np

from ..._moments.solution import generic
from ..._problem.losses import Huber
from ..._types import Array
from .rows import Rows
from .search import Estimate, Search

_LEAST_ABSOLUTE = Huber(1.0, 1e-100)
_SHRINKAGE = 12  # of the limit, which shrinks an exact row's residual as much, and no other's


def exact_fit(rows: Rows, sample: Rows | None, found: Estimate) -> tuple[Estimate, Array] | None:
    """With its residuals, or None if there is no such plane."""
    estimate = Estimate(found.point, found.scale / _SHRINKAGE)
    search = Search(sample or rows, Huber(1.0, estimate.scale), estimate)
    if not search.run() or search.rows.median(np.abs(search.residuals)) > found.scale / 4:
        return None
    for some in (rows,) if sample is None else (sample, rows):
        search = Search(some, _LEAST_ABSOLUTE, estimate)
        if not search.run() or some.median(np.abs(search.residuals)) > search.negligible:
            return None
    # Some plane goes through any few rows, however often they are repeated.
    exact = np.abs(search.residuals) <= search.negligible
    mixture = generic(len(found.point)) / np.where(rows.frame.sizes, rows.frame.sizes, np.inf)
    distinct = np.unique(rows.hypothesis(mixture)[exact].astype(np.float32))
    if len(distinct) <= len(rows.frame.basis):
        return None
    return Estimate(search.point, 0.0), search.residuals

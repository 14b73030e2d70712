"""The duality gap of an elastic net: a bound on how far its cost is above the least."""

import numpy as np

from .._api.model import gradient
from .._results.fit import Fit
from .._types import Array
from .base import Sample


def dual_gap(sample: Sample, result: Fit, l1: float, l2: float, positive: bool) -> Array:
    """One for each target, measured on the rows.

    Let ``pull`` be minus the gradient of J, the cost without its l1 term. The residuals are a
    point of the dual problem once they are times ``shrink = min(1, l1 / max|pull|)``, and then::

        gap = (1 - shrink)**2 * J + l1 * sum|slopes| - shrink * pull @ slopes

    Without ``l1`` it is ridge's ``sum(pull**2) / (2 * l2 / weight)``, and with no penalty at
    all, which leaves no bound, just ``sum(pull**2)``.
    """
    intercept = result._design.intercept
    X, y, weights = sample
    pull = -gradient(X, y, result.theta, intercept=intercept, weights=weights, l2=l2)
    if intercept:  # take out what the rounding of the intercept adds
        pull = pull[1:] - np.multiply.outer(result._model.estimates.centre, pull[0])
    usable = np.maximum(pull, 0.0) if positive else np.abs(pull)
    if not l1:
        squares = (usable**2).sum(axis=0)
        return squares * sample.total_weight / (2 * l2) if l2 else squares
    shrink = l1 / np.maximum(usable.max(axis=0), l1)
    paid = l1 * np.abs(result.coef).sum(axis=0)
    smooth_cost = result.cost - paid
    gap = (1 - shrink) ** 2 * smooth_cost + paid - shrink * (pull * result.coef).sum(axis=0)
    return np.maximum(gap, 0.0)

"""The share of the deviance that predictions explain, against the best constant for their rows."""

import numpy as np

from .._problem.losses import Likelihood, Poisson, Quantile
from .._types import Array


def _share(deviances: Array, null_deviances: Array, weights: Array) -> Array:
    null = weights @ null_deviances
    return 1 - (weights @ deviances) / np.where(null > 0, null, np.nan)


def pinball_explained(loss: Quantile, y: Array, residuals: Array, weights: Array) -> Array:
    """``y`` is of shape (m, 1), and ``residuals`` has a column for each quantile."""
    order = np.argsort(y[:, 0])
    below = np.cumsum(weights[order])
    best = y[order[np.searchsorted(below, loss.levels * below[-1])], 0]
    return _share(loss.deviance(np.zeros(1), residuals), loss.deviance(best, y), weights)


def _best_constant(loss: Likelihood, mean: float, weights: Array, offset: Array) -> float:
    """That which gives the predictions this mean."""
    plain = float(loss.link(np.array(mean)))
    low, high = plain - float(offset.max()), plain - float(offset.min())

    def predicted(constant: float) -> float:
        return float(np.average(loss.inverse_link(constant + offset), weights=weights))

    if low == high or isinstance(loss, Poisson):
        return low + np.log(mean / predicted(low))
    from scipy.optimize import brentq  # slow to import

    return brentq(lambda constant: predicted(constant) - mean, low - 1, high + 1)


def deviance_explained(
    loss: Likelihood, h: Array, y: Array, weights: Array, offset: Array
) -> Array:
    """Of shape (1,), from arrays of shape (m,)."""
    offset = offset.astype(np.float64)
    mean = float(np.average(y, weights=weights))
    if not 0 < mean < loss.highest or not (np.ptp(y) or np.ptp(offset)):
        return np.full(1, np.nan)
    null = _best_constant(loss, mean, weights, offset) + offset
    with np.errstate(all="ignore"):
        deviances = loss.deviance(h, y)
        infinite = np.isinf(h)  # as the effect of a separated level is
        deviances[infinite] = np.where(loss.inverse_link(h[infinite]) == y[infinite], 0.0, np.inf)
    return _share(deviances[:, None], loss.deviance(null, y)[:, None], weights)

"""The hypothesis, the cost and its gradient at given parameters."""

from typing import NamedTuple

import numpy as np

from .._data.checks import check_flag, check_theta
from .._moments.sums import Plane
from .._passes.sweep import predict, sweep
from .._problem.options import Options, read_options
from .._problem.problem import prepare
from .._source.faults import heavy_weights, no_rows, raise_on_non_finite
from .._types import Array, Data
from .docs import documented


class _Evaluation(NamedTuple):
    costs: Array  # (k,)
    gradient: Array  # (p, k)


def hypothesis(X: Data, theta: Data, *, intercept: bool = True) -> Array:
    """Compute ``theta[0] + X @ theta[1:]``.

    Parameters
    ----------
    X : array-like, frame or sparse matrix of shape (m, n)
    theta : array-like of shape (n + 1,) or (n + 1, k)
        The intercept first. With ``intercept=False`` it has n rows.
    intercept : bool, default True

    Returns
    -------
    ndarray of shape (m,) or (m, k)

    Examples
    --------
    >>> fr.hypothesis([[4, 5]], [1, 2, 3])
    array([24.])
    """
    _, source = prepare(X, ...)
    columns = check_theta("theta", theta, source.features, check_flag("intercept", intercept))
    level = columns[0] if intercept else 0.0
    out = predict(source, 0.0, columns[-source.features :].T, level, allow_nan=False)
    return out[:, 0] if np.ndim(theta) == 1 else out


def _evaluate(X: Data, y: Data, theta: Data, weights: Data, options: Options) -> _Evaluation:
    """The cost and its gradient, from one sweep."""
    _, source = prepare(X, y, weights)
    n = source.features
    columns = check_theta("theta", theta, n, options.intercept, source.targets)
    slopes = columns[-n:]
    levels = columns[0] if options.intercept else np.zeros(source.targets)
    sums = sweep(source, source.identity(), Plane(slopes.T, levels))
    if not np.isfinite(sums.squares).all():
        raise_on_non_finite(source, droppable=False)
    weight = float(source.rows)
    if weights is not None:
        with np.errstate(over="ignore"):
            weight = source.weight_values().sum()
    if not 0 < weight < np.inf:
        raise heavy_weights() if weight else no_rows(source)
    ridge_gradient = options.penalties(n)[:, None] * slopes
    gradient = sums.gradient.T + ridge_gradient
    if options.intercept:
        gradient = np.concatenate([sums.total[None], gradient])
    costs = (sums.squares + (ridge_gradient * slopes).sum(axis=0)) / (2 * weight)
    if options.constraints:
        costs += options.constraints.l1_for(n) @ np.abs(slopes)
    return _Evaluation(costs, gradient / weight)


@documented
def cost(
    X: Data,
    y: Data,
    theta: Data,
    *,
    intercept: bool = True,
    weights: Data = None,
    l2: Data = 0.0,
    l1: Data = 0.0,
) -> float | Array:
    """Compute ``(sum(w * (h - y)**2) + sum(l2 * slopes**2)) / (2 * sum(w))``, plus any l1 penalty.

    Parameters
    ----------
    $data
    theta : array-like of shape (n + 1,) or (n + 1, k)
    $intercept
    $weights
    $l2
    l1 : float or array-like of shape (n,), default 0
        It adds ``sum(l1 * abs(slopes))``.

    Returns
    -------
    float, or ndarray of shape (k,) for a 2-D ``theta``

    Examples
    --------
    >>> fr.cost([1, 2], [1, 4], [0, 1])
    1.0
    """
    costs = _evaluate(X, y, theta, weights, read_options(intercept=intercept, l2=l2, l1=l1)).costs
    return float(costs[0]) if np.ndim(theta) == 1 else costs


@documented
def gradient(
    X: Data, y: Data, theta: Data, *, intercept: bool = True, weights: Data = None, l2: Data = 0.0
) -> Array:
    """Compute the gradient of `cost` with respect to ``theta``.

    Parameters
    ----------
    $data
    theta : array-like of shape (n + 1,) or (n + 1, k)
    $intercept
    $weights
    $l2

    Returns
    -------
    ndarray of the shape of ``theta``

    Examples
    --------
    >>> fr.gradient([1, 2], [1, 4], [0, 1])
    array([-1., -2.])
    """
    evaluation = _evaluate(X, y, theta, weights, read_options(intercept=intercept, l2=l2))
    return evaluation.gradient.reshape(np.shape(theta))

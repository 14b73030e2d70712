"""The hypothesis, the cost and its gradient at given parameters."""

from typing import Any

import numpy as np

from .._inputs.faults import heavy_weights, no_rows, raise_on_non_finite
from .._inputs.options import check_flag, check_options, check_theta
from .._inputs.prepare import prepare
from .._passes.sweep import coefficients, predict, sweep
from .._types import Array, Data
from .docs import documented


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


def _evaluate(
    X: Data, y: Data, theta: Data, intercept: bool, weights: Data, l2: Any
) -> tuple[Array, Array]:
    """The cost of shape (k,), and its gradient of shape (p, k), from one sweep."""
    options, (_, source) = check_options(intercept, l2, False), prepare(X, y, weights)
    n, ones = source.features, source.ones
    columns = check_theta("theta", theta, n, intercept, source.targets)
    coef = coefficients(n, ones, source.width, columns[-n:].T, columns[0] if intercept else 0.0)
    sums = sweep(source, source.identity(), coef)
    if not np.isfinite(sums).all():
        raise_on_non_finite(source, droppable=False)
    with np.errstate(over="ignore"):
        weight = source.rows if weights is None else source.weight_values().sum()
    if not 0 < weight < np.inf:
        raise heavy_weights() if weight else no_rows()
    paid = options.penalties(n, n)[:, None] * columns[-n:]
    gradient = np.vstack([sums[:, ones], sums[:, :n].T + paid])[0 if intercept else 1 :]
    return (sums[:, n:].diagonal() + (paid * columns[-n:]).sum(axis=0)) / (
        2 * weight
    ), gradient / weight


@documented
def cost(
    X: Data, y: Data, theta: Data, *, intercept: bool = True, weights: Data = None, l2: Any = 0.0
) -> Any:
    """Compute ``(sum(w * (h - y)**2) + sum(l2 * slopes**2)) / (2 * sum(w))``.

    Parameters
    ----------
    $data
    theta : array-like of shape (n + 1,) or (n + 1, k)
    $intercept
    $weights
    $l2

    Returns
    -------
    float, or ndarray of shape (k,) for a 2-D ``theta``

    Examples
    --------
    >>> fr.cost([1, 2], [1, 4], [0, 1])
    1.0
    """
    costs = _evaluate(X, y, theta, intercept, weights, l2)[0]
    return float(costs[0]) if np.ndim(theta) == 1 else costs


@documented
def gradient(
    X: Data, y: Data, theta: Data, *, intercept: bool = True, weights: Data = None, l2: Any = 0.0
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
    return _evaluate(X, y, theta, intercept, weights, l2)[1].reshape(np.shape(theta))

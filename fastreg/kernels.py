"""The formulas of linear regression as Numba functions, to read and to call in your own loops.

They work from Python and inside ``@njit`` and ``prange`` code. ``X`` has the shape (m, n) and no
column of ones, ``y`` has the shape (m,), and ``theta`` has n + 1 entries, the intercept first.
Arrays may be float32 or float64, in any layout. The arithmetic and the results are float64.
A wrong shape raises ``ValueError``.
"""

import numpy as _np

from ._kernels import ordinary as _steps
from ._kernels.compiler import public_kernel as _njit
from ._types import Array as _Array

__all__ = ["cost", "descend", "gradient", "hypothesis", "normal_equation"]


@_njit
def hypothesis(X: _Array, theta: _Array) -> _Array:
    """Compute ``h = theta[0] + X @ theta[1:]``.

    Parameters
    ----------
    X : ndarray of shape (m, n)
    theta : ndarray of shape (n + 1,)

    Returns
    -------
    ndarray of shape (m,)

    Examples
    --------
    >>> hypothesis(np.array([[4.0, 5.0]]), np.array([1.0, 2.0, 3.0]))
    array([24.])
    """
    features = _steps.checked_features(X)
    m, n = features.shape
    parameters = _steps.checked_parameters(theta, n)
    h = _np.empty(m)
    for i in range(m):
        total = parameters[0]
        for j in range(n):
            total += parameters[j + 1] * features[i, j]
        h[i] = total
    return h


@_njit
def cost(X: _Array, y: _Array, theta: _Array) -> float:
    """Compute ``J = sum((h - y)**2) / (2 * m)``.

    Parameters
    ----------
    X : ndarray of shape (m, n)
    y : ndarray of shape (m,)
    theta : ndarray of shape (n + 1,)

    Returns
    -------
    float

    Examples
    --------
    >>> float(cost(np.array([[1.0], [2.0]]), np.array([1.0, 4.0]), np.array([0.0, 1.0])))
    1.0
    """
    h = hypothesis(X, theta)
    m = _steps.checked_rows(len(h))
    targets = _steps.checked_targets(y, m)
    squares = 0.0
    for i in range(m):
        squares += (h[i] - targets[i]) ** 2
    return squares / (2 * m)


@_njit
def gradient(X: _Array, y: _Array, theta: _Array) -> _Array:
    """Compute ``dJ/dtheta[j] = sum((h - y) * x[j]) / m``, where the intercept's x is 1.

    Parameters
    ----------
    X : ndarray of shape (m, n)
    y : ndarray of shape (m,)
    theta : ndarray of shape (n + 1,)

    Returns
    -------
    ndarray of shape (n + 1,)

    Examples
    --------
    >>> gradient(np.array([[1.0], [2.0]]), np.array([1.0, 4.0]), np.array([0.0, 1.0]))
    array([-1., -2.])
    """
    h = hypothesis(X, theta)
    features = _steps.checked_features(X)
    m = _steps.checked_rows(len(h))
    n = features.shape[1]
    targets = _steps.checked_targets(y, m)
    sums = _np.zeros(n + 1)
    for i in range(m):
        error = h[i] - targets[i]
        sums[0] += error
        for j in range(n):
            sums[j + 1] += error * features[i, j]
    for j in range(n + 1):
        sums[j] /= m
    return sums


@_njit
def descend(
    X: _Array, y: _Array, theta: _Array, learning_rate: float, epochs: int
) -> tuple[_Array, _Array]:
    """Repeat ``theta -= learning_rate * gradient(X, y, theta)``, for every parameter at once.

    It neither scales nor stops early. A cost that rises means that the rate is too large.

    Parameters
    ----------
    X : ndarray of shape (m, n)
    y : ndarray of shape (m,)
    theta : ndarray of shape (n + 1,)
        The start, which is left as it is.
    learning_rate : float
    epochs : int

    Returns
    -------
    theta : ndarray of shape (n + 1,)
    cost_history : ndarray of shape (epochs + 1,)
        The starting cost, and the cost after each epoch.

    Examples
    --------
    >>> descend(np.array([[-1.0], [1.0]]), np.array([1.0, 5.0]), np.zeros(2), 0.5, 2)
    (array([2.25, 1.5 ]), array([6.5    , 1.625  , 0.40625]))
    """
    if not 0 < learning_rate < _np.inf:
        raise ValueError("learning_rate must be finite and positive.")
    if epochs < 0:
        raise ValueError("epochs must be at least 0.")
    current = _steps.checked_parameters(theta, _steps.checked_features(X).shape[1])
    cost_history = _np.empty(epochs + 1)
    cost_history[0] = cost(X, y, current)
    for epoch in range(epochs):
        slope = gradient(X, y, current)  # all of it, before any parameter moves
        for j in range(len(current)):
            current[j] -= learning_rate * slope[j]
        cost_history[epoch + 1] = cost(X, y, current)
    return current, cost_history


@_njit
def normal_equation(X: _Array, y: _Array, l2: float = 0.0) -> tuple[_Array, bool]:
    """Solve ``(A'A + l2) theta = A'y`` for ``A = [1, X]``, with no penalty on the intercept.

    Parameters
    ----------
    X : ndarray of shape (m, n)
    y : ndarray of shape (m,)
    l2 : float, default 0

    Returns
    -------
    theta : ndarray of shape (n + 1,)
        All NaN unless ``ok``.
    ok : bool
        Whether the slopes have the ten digits that `fastreg.normal_equation` promises. It is
        false for NaN, infinity, too few rows, features that are redundant or nearly so, and
        columns that vary by over 1e100 or under 1e-100. That function solves these or says why not.

    Examples
    --------
    >>> theta, ok = normal_equation(np.array([[-1.0], [0], [1]]), np.array([98.0, 100, 102]), 2.0)
    >>> theta, bool(ok)
    (array([100.,   1.]), True)
    """
    features = _steps.checked_features(X)
    m, n = features.shape
    targets = _steps.checked_targets(y, m)
    penalty = _np.float64(l2)
    if not 0 <= penalty < _np.inf:
        raise ValueError("l2 must be finite and not negative.")

    # Subtracting the means first keeps the digits of columns with large offsets.
    means, in_range = _steps.means(features, targets)
    products = _steps.centred_products(features, targets, means)
    factor = _steps.cholesky(products, penalty)
    theta = _steps.solve(factor, products[-1])

    ok = in_range and _steps.confirm(features, targets, penalty, means, products, factor, theta)
    theta[0] += means[n]
    for j in range(n):
        theta[0] -= theta[j + 1] * means[j]
    if ok and abs(theta[0]) < _np.inf:
        return theta, True
    theta[:] = _np.nan
    return theta, False

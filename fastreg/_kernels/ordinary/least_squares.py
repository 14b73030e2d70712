"""The steps of `fastreg.kernels.normal_equation`.

A row is ``z = [1, x - mean, y - mean]``. The ones make up for the rounding of the means. ``G`` is
the sum of ``z z'`` without y's row and column, plus ``l2`` on the slopes' diagonal. Only the lower
triangles of matrices are filled.
"""

import numpy as np

from ..._moments.promise import PROMISE, RANK_CUT
from ..._types import Array
from .compiler import helper, in_any_order
from .exact import add_product, two_sum

_UNIT = 2.0**-53  # the most that one operation rounds by
_BLOCK = 128  # rows in a plain sum. Blocks add exactly, so the error does not grow with the rows
_REACH = 1e100  # columns that vary by more, or by less than its inverse, leave no room to solve in
_MOST_CONTRACTION = 0.1
_MOST_REFINEMENTS = 8


@helper
def means(X: Array, y: Array) -> tuple[Array, bool]:
    """The features' means and then y's, and whether every column is finite and within reach."""
    m, n = X.shape
    mean = np.zeros(n + 1)
    if m == 0:
        return mean, False
    in_range = True
    for j in range(n):
        mean[j], usable = _mean(X[:, j])
        in_range &= usable
    mean[n], usable = _mean(y)
    return mean, in_range and usable


@in_any_order
def _add(total: float, term: float) -> float:
    return total + term


@helper
def _mean(column: Array) -> tuple[float, bool]:
    first = np.float64(column[0])  # measuring from it makes a constant's mean exact
    total = 0.0
    reach = 0.0
    for i in range(len(column)):
        gap = column[i] - first
        total = _add(total, gap)
        reach = _add(reach, abs(gap))
    return first + total / len(column), reach == 0 or 1 / _REACH < reach < _REACH


@helper
def centred_products(X: Array, y: Array, mean: Array) -> Array:
    """The sum of ``z z'``."""
    m, n = X.shape
    block = np.empty((n + 2, min(m, _BLOCK)))
    products = np.zeros((n + 2, n + 2))
    lost = np.zeros((n + 2, n + 2))
    for start in range(0, m, _BLOCK):
        rows = min(_BLOCK, m - start)
        for i in range(rows):
            block[0, i] = 1.0
            for j in range(n):
                block[j + 1, i] = X[start + i, j] - mean[j]
            block[n + 1, i] = y[start + i] - mean[n]
        for a in range(n + 2):
            for b in range(a + 1):
                part = 0.0
                for i in range(rows):
                    part = _add(part, block[a, i] * block[b, i])
                products[a, b], error = two_sum(products[a, b], part)
                lost[a, b] += error
    for a in range(n + 2):
        for b in range(a + 1):
            products[a, b] += lost[a, b]
    return products


@helper
def cholesky(products: Array, l2: float) -> Array:
    """``L`` such that ``L @ L.T`` is G. If there is none, it has a NaN or a zero diagonal entry."""
    p = len(products) - 1
    factor = np.empty((p, p))
    for a in range(p):
        for b in range(a + 1):
            rest = products[a, b] + l2 if a == b > 0 else products[a, b]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            factor[a, b] = np.sqrt(rest) if a == b else rest / factor[b, b]
    return factor


@helper
def solve(factor: Array, right: Array) -> Array:
    """Solve ``G @ theta = right[:p]``, forwards through ``L`` and back through ``L.T``."""
    p = len(factor)
    theta = np.empty(p)
    for a in range(p):
        rest = right[a]
        for b in range(a):
            rest -= factor[a, b] * theta[b]
        theta[a] = rest / factor[a, a]
    for a in range(p - 1, -1, -1):
        theta[a] /= factor[a, a]
        for b in range(a):
            theta[b] -= factor[a, b] * theta[a]
    return theta


@helper
def _inverse_diagonal(factor: Array) -> Array:
    """The diagonal of G's inverse: the squared length of each column of L's inverse."""
    p = len(factor)
    diagonal = np.empty(p)
    for j in range(p):
        column = diagonal[j:]  # these entries are still free
        squares = 0.0
        for a in range(j, p):
            rest = 1.0 if a == j else 0.0
            for b in range(j, a):
                rest -= factor[a, b] * column[b - j]
            column[a - j] = rest / factor[a, a]
            squares += column[a - j] ** 2
        diagonal[j] = squares
    return diagonal


@helper
def _downhill(X: Array, y: Array, l2: float, mean: Array, theta: Array) -> Array:
    """``sum(z * (y - h)) - l2 * slopes``, in which only each row's ``y - h`` is rounded."""
    m, n = X.shape
    high = np.zeros(n + 1)
    low = np.zeros(n + 1)
    for i in range(m):
        residual, lost = two_sum(np.float64(y[i]), -np.float64(mean[n]))
        residual, lost = add_product(residual, lost, 1.0, 0.0, -theta[0])
        for j in range(n):
            x, x_low = two_sum(np.float64(X[i, j]), -mean[j])
            residual, lost = add_product(residual, lost, x, x_low, -theta[j + 1])
        high[0], low[0] = add_product(high[0], low[0], 1.0, 0.0, residual)
        for j in range(n):
            x, x_low = two_sum(np.float64(X[i, j]), -mean[j])
            high[j + 1], low[j + 1] = add_product(high[j + 1], low[j + 1], x, x_low, residual)
    for j in range(1, n + 1):
        high[j], low[j] = add_product(high[j], low[j], l2, 0.0, -theta[j])
    return high


@helper
def _spread(products: Array, j: int) -> float:
    """The sum of squares of entry j of z, about its exact mean."""
    return products[j, j] - products[j, 0] * (products[j, 0] / products[0, 0])


@helper
def _allowed_error(products: Array, theta: Array) -> float:
    """What the promise allows the norm of the slopes' errors times their spreads' roots."""
    size = 0.0
    for j in range(1, len(theta)):
        size += _spread(products, j) * theta[j] * theta[j]
    return PROMISE * np.sqrt(max(size, _spread(products, len(theta))))


@helper
def confirm(
    X: Array, y: Array, l2: float, mean: Array, products: Array, factor: Array, theta: Array
) -> bool:
    """Whether ``theta`` keeps the promise, after refining it in place if it has to.

    Let V be G's inverse, ``d = sqrt(diag(G))``, and ``|e|`` the norm ``sqrt(e' G e)``. Forming and
    solving the system changes ``G[i, j]`` by at most ``roundoff * d[i] * d[j]``. So with

        reach = sum(d * sqrt(diag(V))),    growth = sqrt(sum(spread * diag(V))),

    theta's error has ``|e| <= roundoff * reach * (sum(d * abs(theta)) + norm(y))``, the promise
    measures at most ``growth * |e|``, and a refinement leaves ``roundoff * reach**2`` of ``|e|``.
    """
    m = len(y)
    p = len(theta)
    roundoff = (min(m, _BLOCK) + 3 * p + 6) * _UNIT
    variances = _inverse_diagonal(factor)
    target_norm = np.sqrt(products[p, p])
    reach = 0.0
    squared_growth = 0.0
    terms = target_norm
    closeness = 0.0  # to a dependency, against the rounding that the data itself may hold
    for j in range(p):
        d = np.sqrt(products[j, j] + l2 if j else products[j, j])
        reach += d * np.sqrt(variances[j])
        terms += d * abs(theta[j])
        if j:
            squared_growth += _spread(products, j) * variances[j]
            closeness += (products[j, j] + m * mean[j - 1] ** 2) * variances[j]
    contraction = roundoff * reach**2
    redundant = l2 == 0 and not closeness * RANK_CUT**2 < 1
    if redundant or not contraction < _MOST_CONTRACTION:
        return False

    growth = 2 * np.sqrt(squared_growth)  # doubled, since V and theta are themselves inexact
    error = roundoff * reach * terms
    for _ in range(_MOST_REFINEMENTS):
        if growth * error <= _allowed_error(products, theta):
            return True
        downhill = _downhill(X, y, l2, mean, theta)
        step = solve(factor, downhill)
        squared_step = 0.0
        for j in range(p):
            theta[j] += step[j]
            squared_step += step[j] * downhill[j]
        error = contraction * np.sqrt(abs(squared_step)) + _UNIT * target_norm
    return False

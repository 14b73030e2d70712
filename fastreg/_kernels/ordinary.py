"""The checks of shapes in `fastreg.kernels`, and the steps of its `normal_equation`.

A row is ``z = [1, x - mean, y - mean]``. The ones make up for the rounding of the means. ``G`` is
the sum of ``z z'`` without y's row and column, plus ``l2`` on the slopes' diagonal. Only the lower
triangles of matrices are filled.
"""

import numpy as np

from .._moments.promise import PROMISE, RANK_CUT
from .._types import Array
from .compiler import in_any_order, public_helper

_UNIT = 2.0**-53  # the most that one operation rounds by
_BLOCK = 128  # rows in a plain sum. Blocks add exactly, so the error does not grow with the rows
_LONG_ROW = 16  # features from which reading a column at a time wastes most of each cache line
_REACH = 1e100  # columns that vary by more, or by less than its inverse, leave no room to solve in
_MOST_CONTRACTION = 0.1
_MOST_REFINEMENTS = 8
_SPLITTER = 2.0**27 + 1


# The number of axes is part of an array's type, so Numba compiles only the branch that applies.
# Where it is wrong, a stand-in of the right type follows the ``raise``. Without one the caller
# would fail to compile, and the message would never be seen.
@public_helper
def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


@public_helper
def checked_features(X: Array) -> Array:
    if X.ndim == 2:
        return X
    _require(False, "X must have the shape (m, n). For one feature, pass x[:, None].")
    return np.empty((0, 0))


@public_helper
def checked_targets(y: Array, rows: int) -> Array:
    if y.ndim == 1:
        if len(y) != rows:
            raise ValueError("y must have an entry for each row of X.")
        return y
    _require(False, "y must have the shape (m,). For a column, pass y[:, 0].")
    return np.empty(0)


@public_helper
def checked_parameters(theta: Array, features: int) -> Array:
    """A float64 copy."""
    copy = np.empty(features + 1)
    if theta.ndim != 1:
        _require(False, "theta must have the shape (n + 1,). For a column, pass theta[:, 0].")
        return copy
    if len(theta) != features + 1:
        raise ValueError("theta must have the intercept, and then an entry for each column of X.")
    for j in range(features + 1):
        copy[j] = theta[j]
    return copy


@public_helper
def checked_rows(rows: int) -> int:
    if rows == 0:
        raise ValueError("X has no rows.")
    return rows


@public_helper
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The sum, and its rounding error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@public_helper
def _halves(a: float) -> tuple[float, float]:
    """Two numbers of 26 bits each, whose products are exact."""
    stretched = _SPLITTER * a
    high = stretched - (stretched - a)
    return high, a - high


@public_helper
def add_product(high: float, low: float, a: float, a_low: float, b: float) -> tuple[float, float]:
    """``(high + low) + (a + a_low) * b``, to about 32 digits."""
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    product_error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    total, sum_error = two_sum(high, product)
    return two_sum(total, low + sum_error + product_error + a_low * b)


@public_helper
def means(X: Array, y: Array) -> tuple[Array, bool]:
    """The features' means and then y's, and whether every column is finite and within reach."""
    m, n = X.shape
    mean = np.zeros(n + 1)
    if m == 0:
        return mean, False
    in_range = True
    if n >= _LONG_ROW:
        in_range = _means_by_rows(X, mean)
    else:
        for j in range(n):
            mean[j], usable = _mean(X[:, j])
            in_range &= usable
    mean[n], usable = _mean(y)
    return mean, in_range and usable


@public_helper
def _means_by_rows(X: Array, mean: Array) -> bool:
    """As `_mean` does for each column, in the order of the memory."""
    m, n = X.shape
    first = np.empty(n)
    reach = np.zeros(n)
    for j in range(n):
        first[j] = X[0, j]
    for i in range(m):
        for j in range(n):
            gap = X[i, j] - first[j]
            mean[j] += gap
            reach[j] += abs(gap)
    in_range = True
    for j in range(n):
        mean[j] = first[j] + mean[j] / m
        in_range &= reach[j] == 0 or 1 / _REACH < reach[j] < _REACH
    return in_range


@in_any_order
def _add(total: float, term: float) -> float:
    return total + term


@public_helper
def _mean(column: Array) -> tuple[float, bool]:
    first = np.float64(column[0])  # measuring from it makes a constant's mean exact
    total = 0.0
    reach = 0.0
    for i in range(len(column)):
        gap = column[i] - first
        total = _add(total, gap)
        reach = _add(reach, abs(gap))
    return first + total / len(column), reach == 0 or 1 / _REACH < reach < _REACH


@in_any_order
def _square_of_products(block: Array, a: int, b: int, rows: int, out: Array) -> None:
    """Three of the block's columns by three others, so that each load serves three products."""
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
    for i in range(rows):
        u0, u1, u2 = block[a, 0, i], block[a, 1, i], block[a, 2, i]
        v0, v1, v2 = block[b, 0, i], block[b, 1, i], block[b, 2, i]
        s00, s01, s02 = s00 + u0 * v0, s01 + u0 * v1, s02 + u0 * v2
        s10, s11, s12 = s10 + u1 * v0, s11 + u1 * v1, s12 + u1 * v2
        s20, s21, s22 = s20 + u2 * v0, s21 + u2 * v1, s22 + u2 * v2
    out[a, 0, b, 0], out[a, 0, b, 1], out[a, 0, b, 2] = s00, s01, s02
    out[a, 1, b, 0], out[a, 1, b, 1], out[a, 1, b, 2] = s10, s11, s12
    out[a, 2, b, 0], out[a, 2, b, 1], out[a, 2, b, 2] = s20, s21, s22


@public_helper
def centred_products(X: Array, y: Array, mean: Array) -> Array:
    """The sum of ``z z'``."""
    m, n = X.shape
    threes = (n + 4) // 3
    length = min(m, _BLOCK)
    block = np.zeros((3 * threes, length))
    parts = np.empty((3 * threes, 3 * threes))
    block_in_threes = block.reshape(threes, 3, length)
    parts_in_threes = parts.reshape(threes, 3, threes, 3)
    products = np.zeros((n + 2, n + 2))
    lost = np.zeros((n + 2, n + 2))
    for start in range(0, m, _BLOCK):
        rows = min(_BLOCK, m - start)
        features = X[start : start + rows]
        for j in range(n):
            centre = mean[j]
            for i in range(rows):
                block[j + 1, i] = features[i, j] - centre
        for i in range(rows):
            block[0, i] = 1.0
            block[n + 1, i] = y[start + i] - mean[n]
        for a in range(threes):
            for b in range(a + 1):
                _square_of_products(block_in_threes, a, b, rows, parts_in_threes)
        for a in range(n + 2):
            for b in range(a + 1):
                products[a, b], error = two_sum(products[a, b], parts[a, b])
                lost[a, b] += error
    for a in range(n + 2):
        for b in range(a + 1):
            products[a, b] += lost[a, b]
    return products


@public_helper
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


@public_helper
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


@public_helper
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


@public_helper
def _negative_gradient(X: Array, y: Array, l2: float, mean: Array, theta: Array) -> Array:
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


@public_helper
def _spread(products: Array, j: int) -> float:
    """The sum of squares of entry j of z, about its exact mean."""
    return products[j, j] - products[j, 0] * (products[j, 0] / products[0, 0])


@public_helper
def _allowed_error(products: Array, theta: Array) -> float:
    """What the promise allows the norm of the slopes' errors times their spreads' roots."""
    size = 0.0
    for j in range(1, len(theta)):
        size += _spread(products, j) * theta[j] * theta[j]
    return PROMISE * np.sqrt(max(size, _spread(products, len(theta))))


@public_helper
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
        descent = _negative_gradient(X, y, l2, mean, theta)
        step = solve(factor, descent)
        squared_step = 0.0
        for j in range(p):
            theta[j] += step[j]
            squared_step += step[j] * descent[j]
        error = contraction * np.sqrt(abs(squared_step)) + _UNIT * target_norm
    return False

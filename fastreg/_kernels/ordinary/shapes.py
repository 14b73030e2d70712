"""Check the shapes of arguments.

The number of axes is part of an array's type, so Numba compiles only the branch that applies.
Where it is wrong, a stand-in of the right type follows the ``raise``. Without one the caller
would fail to compile, and the message would never be seen.
"""

import numpy as np

from ..._types import Array
from .compiler import helper


@helper
def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


@helper
def features(X: Array) -> Array:
    if X.ndim == 2:
        return X
    _require(False, "X must have the shape (m, n). For one feature, pass x[:, None].")
    return np.empty((0, 0))


@helper
def targets(y: Array, rows: int) -> Array:
    if y.ndim == 1:
        if len(y) != rows:
            raise ValueError("y must have an entry for each row of X.")
        return y
    _require(False, "y must have the shape (m,). For a column, pass y[:, 0].")
    return np.empty(0)


@helper
def parameters(theta: Array, features: int) -> Array:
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


@helper
def some_rows(rows: int) -> int:
    if rows == 0:
        raise ValueError("X has no rows.")
    return rows

"""Least-squares slopes that are right on hard data too, found without fastreg."""

import numpy as np

_BLOCK = 2**15  # numbers widened to long double at a time
_MOST_STEPS = 6
_SETTLED = 1e-12  # a step of this relative size leaves an error that is far smaller


def _inverse_gram_root(Z):
    """W such that W Wᵀ is close to the pseudo-inverse of ZᵀZ."""
    squares, directions = np.linalg.eigh(Z.T @ Z)
    if squares[0] > 1e-10 * squares[-1]:
        return directions / np.sqrt(squares)
    # ZᵀZ has lost its smallest directions to rounding, and the R of a QR factorisation has not.
    _, sizes, rows = np.linalg.svd(np.linalg.qr(Z, mode="r"))
    independent = sizes > 1e-12 * sizes[0]
    return rows[independent].T / sizes[independent]


def _gradient(X, means, centred_y, weights, slopes):
    """Zᵀ W (y − Z slopes) in long double, where Z is the centred X."""
    total = np.zeros(X.shape[1], np.longdouble)
    height = max(1, _BLOCK // X.shape[1])
    for start in range(0, len(X), height):
        rows = slice(start, start + height)
        Z = X[rows] - means
        residuals = centred_y[rows] - np.einsum("ij,j", Z, slopes)
        total += np.einsum("ij,i", Z, weights[rows] * residuals)
    return total


def refined_slopes(X, y, weights=None):
    """A float64 solve, refined in long double. With redundant columns, one of the solutions."""
    X = np.asarray(X, float)
    y = np.asarray(y, np.longdouble)
    weights = np.ones(len(y)) if weights is None else weights
    total_weight = weights.sum(dtype=np.longdouble)
    means = np.einsum("ij,i", X, weights, dtype=np.longdouble) / total_weight
    centred_y = y - (weights * y).sum() / total_weight

    Z = X - means.astype(float)
    Z *= np.sqrt(weights)[:, None]
    lengths = np.sqrt(np.einsum("ij,ij->j", Z, Z))
    Z /= lengths
    root = _inverse_gram_root(Z) / lengths[:, None]

    slopes = np.zeros(X.shape[1], np.longdouble)
    for _ in range(_MOST_STEPS):
        gradient = _gradient(X, means, centred_y, weights, slopes)
        step = root @ (root.T @ gradient.astype(float))
        slopes += step
        if np.linalg.norm(step) < _SETTLED * np.linalg.norm(slopes):
            break
    return slopes.astype(float)

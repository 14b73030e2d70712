"""Quantile fits, against SciPy's linear program and the conditions for a minimum."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import fastreg as fr


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def pinball(residuals, q):
    return residuals * (q - (residuals < 0))


def least_cost(X, y, q, weights=None, l1=0.0, intercept=True):
    """By the dual program, whose variables are the rows' pulls."""
    weights = np.ones(len(y)) if weights is None else weights
    l1 = np.broadcast_to(l1, X.shape[1]) * weights.sum()
    A, l1 = (with_ones(X), np.append(0.0, l1)) if intercept else (X, l1)
    found = linprog(
        np.append(-y, 0 * l1),
        A_eq=sparse.hstack([A.T, sparse.eye(len(l1))]),
        b_eq=0 * l1,
        bounds=np.c_[np.append((q - 1) * weights, -l1), np.append(q * weights, l1)],
    )
    return -found.fun / weights.sum()


def assert_minimum(X, y, q, theta):
    """Some pulls of the rows on the plane must balance those of all the others."""
    A = with_ones(X)
    residuals = y - A @ theta
    on_plane = np.abs(residuals) <= 1e-11 * (1 + np.abs(y))
    force = A[~on_plane].T @ (q - (residuals[~on_plane] < 0))
    distinct, counts = np.unique(A[on_plane], axis=0, return_counts=True)
    assert np.linalg.matrix_rank(distinct) == A.shape[1]  # a vertex
    bounds = np.c_[(q - 1) * counts, q * counts]
    assert linprog(0.0 * counts, A_eq=distinct.T, b_eq=-force, bounds=bounds).status == 0


def make(kind, m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n))
    slopes = rng.normal(size=n)
    noise = rng.normal(size=m)
    if kind in ("binary", "whole"):
        X = (X > 0).astype(float)
        slopes = slopes.round() if kind == "whole" else slopes
        return X, np.round(X @ slopes + noise)
    if kind == "rare":
        X[:, :2] = 0.0
        X[5:8, 0] = X[-1, 1] = 1.0
    if kind == "correlated":
        X[:, 1:] = X[:, :1] + 1e-3 * X[:, 1:]
    if kind == "levels":
        codes = np.append(np.arange(n + 1), rng.zipf(1.5, m - n - 1) % (n + 1))
        X = (codes[:, None] == np.arange(n)).astype(float)
    if kind == "cauchy":
        noise = rng.standard_cauchy(m)
    if kind == "heteroskedastic":
        noise *= np.exp(X[:, 0])
    if kind == "exact":
        noise *= 0
    if kind == "mostly exact":
        noise *= rng.random(m) < 0.4
    y = X @ slopes + noise
    if kind == "zeros":
        y = np.exp(noise) * (rng.random(m) < 0.3)
    order = np.arange(m)
    if kind == "sorted":
        order = y.argsort()
    if kind == "duplicated":
        order = order % max(m // 20, 2 * n)
    return X[order], y[order]


KINDS = [
    "normal", "binary", "whole", "rare", "correlated", "levels", "cauchy", "heteroskedastic",
    "exact", "mostly exact", "zeros", "sorted", "duplicated",
]  # fmt: skip


@pytest.mark.both_routes
@pytest.mark.parametrize("kind", KINDS)
def test_the_cost_is_the_linear_programs(kind):
    X, y = make(kind, 60, 3)
    q = [0.001, 0.5, 0.8]
    fit = fr.fit(X, y, loss=fr.Quantile(q))
    costs = pinball(y[:, None] - with_ones(X) @ fit.theta, np.array(q)).mean(axis=0)
    assert costs == pytest.approx([least_cost(X, y, level) for level in q], rel=1e-9, abs=1e-13)
    assert fit.cost == pytest.approx(costs, rel=1e-11, abs=1e-14)

"""Time, extra memory and error, over sample sizes and feature counts."""

from functools import partial

import numpy as np

import fastreg as fr
from fastreg._solvers.descent import iterative

from .common import _Benchmark, peak_bytes, problem, sized, sparse_problem, true_slopes, with_ones


class _Grid(_Benchmark):
    param_names, params = ["rows", "features"], [[1_000, 100_000], [4, 20, 100]]

    def prepare(self, m, n):
        return self.work(*problem(sized(m), sized(n)))

    def track_memory(self, *params):
        return peak_bytes(self.call)

    track_memory.unit = "bytes"


class Hypothesis(_Grid):
    def work(self, X, y):
        theta = np.ones(X.shape[1] + 1)
        return partial(fr.hypothesis, X, theta), lambda: with_ones(X) @ theta


class Cost(_Grid):
    def work(self, X, y):
        theta = np.ones(X.shape[1] + 1)
        return partial(fr.cost, X, y, theta), lambda: np.mean((with_ones(X) @ theta - y) ** 2) / 2


class NormalEquation(_Grid):
    def work(self, X, y):
        return lambda: fr.normal_equation(X, y).coef, partial(true_slopes, X, y)


class DescentOnMoments(_Grid):
    on_moments = True

    def work(self, X, y):
        iterative.cheaper_on_moments = lambda *_: self.on_moments
        return lambda: fr.gradient_descent(X, y).coef, partial(true_slopes, X, y)


class DescentOnRows(DescentOnMoments):
    on_moments = False


class Conjugate(_Grid):
    def work(self, X, y):
        return lambda: fr.gradient_descent(X, y, method="conjugate").coef, partial(
            true_slopes, X, y
        )


class Sparse(_Grid):
    params = [[100_000], [200, 2_000]]

    def prepare(self, m, n):
        X, y = sparse_problem(sized(m), sized(n), 10)
        return lambda: fr.fit(X, y, l2=1).coef, lambda: fr.normal_equation(X, y, l2=1).coef


class RowSpace(_Grid):
    params = [[100], [1_000, 20_000]]

    def work(self, X, y):
        Z = X - X.mean(axis=0)
        return (
            lambda: fr.fit(X, y, l2=1).coef,
            lambda: Z.T @ np.linalg.solve(Z @ Z.T + np.eye(len(Z)), y - y.mean()),
        )


class Scaling(_Grid):
    def work(self, X, y):
        return lambda: fr.Scaler.fit(X).transform(X), lambda: (X - X.mean(axis=0)) / X.std(axis=0)


class Cubic(_Grid):
    params = [[1_000, 100_000], [2, 5]]

    def work(self, X, y):
        cubic = fr.Polynomial(3)
        return lambda: fr.fit(X, y, expand=cubic).coef, lambda: true_slopes(cubic.transform(X), y)


class Extended(_Grid):
    params = [[100_000], [4, 20]]

    def work(self, X, y):
        return lambda: fr.fit(X, y, precision="extended").coef, partial(true_slopes, X, y)


class Groups(_Grid):
    params = [[100_000], [1, 5]]

    def work(self, X, y):
        by = np.arange(len(y)) // 50
        return lambda: fr.fit_groups(X, y, by).theta[-1, 1:], partial(true_slopes, X[-50:], y[-50:])


class Rolling(_Grid):
    param_names, params = ["rows", "window"], [[100_000], [25, 250, 25_000]]

    def prepare(self, m, window):
        X, y = problem(sized(m), 5)
        window = sized(window)
        return lambda: fr.fit_rolling(X, y, window).theta[-1, 1:], partial(
            true_slopes, X[-window:], y[-window:]
        )


class RidgeCV(_Grid):
    params = [[100_000], [20]]

    def work(self, X, y):
        l2s = np.geomspace(1e-3, 1e5, 50)
        return lambda: fr.ridge_cv(X, y, l2s).path[0, 1:], partial(true_slopes, X, y, l2s[0])


class Batches(_Grid):
    params = [[100_000], [4, 20]]

    def work(self, X, y):
        def call():
            total = fr.Accumulator()
            for start in range(0, len(y), 10_000):
                total.update(X[start : start + 10_000], y[start : start + 10_000])
            return total.solve().coef

        return call, partial(true_slopes, X, y)

"""A rolling style analysis. The error is that of the last window's weights."""

from itertools import combinations

import numpy as np

import fastreg as fr

from ..common import shape_of
from ..comparison import _Comparison

SAMPLE = 200  # windows that SLSQP is timed on


def _centred_products(X, y):
    X = X - X.mean(axis=0)
    return X.T @ X, X.T @ (y - y.mean())


def _by_every_subset(X, y):
    """The exact weights: the best of those that some subset of the features would choose."""
    gram, moment = _centred_products(X, y)
    n = len(gram)
    candidates = []
    for size in range(1, n + 1):
        for subset in map(list, combinations(range(n), size)):
            system = np.ones((size + 1, size + 1))
            system[:size, :size] = gram[np.ix_(subset, subset)]
            system[size, size] = 0.0
            weights = np.zeros(n)
            weights[subset] = np.linalg.solve(system, np.append(moment[subset], 1.0))[:size]
            if weights.min() >= 0:
                candidates.append(weights)
    return min(candidates, key=lambda weights: weights @ (gram @ weights / 2 - moment))


def _by_slsqp(X, y, start):
    """With exact gradients, from the products, and starting at the last window's answer."""
    from scipy.optimize import minimize

    gram, moment = _centred_products(X, y)
    ones = np.ones(len(start))
    return minimize(
        lambda weights: weights @ (gram @ weights / 2 - moment),
        start,
        jac=lambda weights: gram @ weights - moment,
        method="SLSQP",
        bounds=[(0, None)] * len(start),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": lambda _: ones},
        options={"ftol": 1e-12},
    ).x


class LimitedWindows(_Comparison):
    title = "Long-only weights that sum to one, in windows"
    section = "limited"
    works = ["100,000 × 60 × 8"]
    libraries = ["fastreg", "SLSQP, on a sample"]

    def load(self, work):
        self.windows, self.window, features = shape_of(work)
        rows = self.windows + self.window - 1
        rng = np.random.default_rng(0)
        market = rng.normal(size=(rows, 1))
        self.X = market + rng.normal(size=(rows, features))
        self.y = self.X[:, :3] @ [0.5, 0.3, 0.2] + 0.5 * rng.normal(size=rows)
        self.expected = _by_every_subset(self.X[-self.window :], self.y[-self.window :])

    def share_done(self, library):
        return 1.0 if library == "fastreg" else SAMPLE / self.windows

    def prepare(self, library):
        return self._with_fastreg if library == "fastreg" else self._with_slsqp

    def _with_fastreg(self):
        table = fr.fit_rolling(self.X, self.y, self.window, bounds=(0, None), sum_to=1)
        return table.theta[-1, 1:]

    def _with_slsqp(self):
        rows, features = self.X.shape
        weights = np.full(features, 1 / features)
        for stop in range(rows - SAMPLE + 1, rows + 1):
            window = slice(stop - self.window, stop)
            weights = _by_slsqp(self.X[window], self.y[window], weights)
        return weights

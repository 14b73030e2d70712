"""Choosing a lasso penalty by cross-validation."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import problem, shape_of
from ..comparison import _Comparison

MOST_SLOPES = 40  # that are not zero
PEER_TOLERANCE = 1e-8


def _peer_slopes(X, y, tolerance):
    from sklearn.linear_model import LassoCV

    return LassoCV(precompute=True, tol=tolerance, max_iter=100_000).fit(X, y).coef_


class LassoSearch(_Comparison):
    title = "Lasso, 100 penalties and 5 folds"
    section = "limited"
    works = ["1,000,000 × 20", "100,000 × 200"]
    libraries = ["fastreg", "scikit-learn"]

    def load(self, work):
        m, n = shape_of(work)
        self.X, _ = problem(m, n, correlation=0.8)
        rng = np.random.default_rng(1)
        slopes = np.zeros(n)
        used = rng.permutation(n)[:MOST_SLOPES]
        slopes[used] = rng.standard_normal(len(used))
        self.y = self.X @ slopes + 3 + rng.standard_normal(m)
        self.expected = _peer_slopes(self.X, self.y, tolerance=1e-14)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.lasso_cv(self.X, self.y).coef
        return partial(_peer_slopes, self.X, self.y, PEER_TOLERANCE)

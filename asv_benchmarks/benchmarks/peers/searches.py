"""Choosing a lasso penalty by cross-validation."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import problem, shape_of
from ..comparison import _Comparison

MOST_SLOPES = 40  # that are not zero
PEER_TOLERANCE = 1e-8


def _by_peer(X, y):
    from sklearn.linear_model import LassoCV

    model = LassoCV(precompute=True, tol=PEER_TOLERANCE, max_iter=100_000).fit(X, y)
    return model.alpha_, model.coef_


def _by_us(X, y):
    fit = fr.lasso_cv(X, y)
    return fit.l1, fit.coef


class LassoSearch(_Comparison):
    """Our grid goes on while the error falls, so each error is for that library's own penalty."""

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

    def prepare(self, library):
        return partial(_by_us if library == "fastreg" else _by_peer, self.X, self.y)

    def error(self, library, answer):
        from sklearn.linear_model import Lasso

        l1, slopes = answer
        reference = Lasso(l1, precompute=True, tol=1e-14, max_iter=100_000)
        self.expected = reference.fit(self.X, self.y).coef_
        return super().error(library, slopes)

"""Penalised fits of a sparse TF-IDF matrix, and searches over wide data."""

import warnings
from functools import partial

import numpy as np

import fastreg as fr

from ..common import number_in, shape_of, sized
from ..comparison import _Comparison
from .limited import sparse_truth

WORDS_A_ROW = 40


def _documents(work):
    """Words follow Zipf's law, and one in twenty bears on y."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

    m, n = shape_of(work)
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(1, n + 1)
    words = rng.choice(n, m * WORDS_A_ROW, p=odds / odds.sum()).astype(np.int32)
    starts = np.arange(m + 1, dtype=np.int32) * WORDS_A_ROW
    counts = csr_array((np.ones(len(words)), words, starts), shape=(m, n))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    slopes = 5 * rng.standard_normal(n) * (rng.random(n) < 0.05)
    return X, X @ slopes + rng.standard_normal(m)


def _quietly_fitted(model, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(X, y)


def _ridge_slopes(X, y, l2):
    from sklearn.linear_model import Ridge

    return Ridge(l2, solver="sparse_cg", tol=1e-14, max_iter=10**4).fit(X, y).coef_


class TextRidgeSearch(_Comparison):
    """The error is that of the slopes, for the penalty that each library chose."""

    title = "Ridge search, 3 penalties and 5 folds"
    section = "text"
    works = ["50,000 × 30,000 sparse"]
    libraries = ["fastreg, RidgeCV", "fastreg, ridge_cv", "RidgeCV"]

    def load(self, work):
        self.X, self.y = _documents(work)

    def prepare(self, library):
        from sklearn import linear_model

        import fastreg.sklearn

        def by_function():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", fr.GridEdgeWarning)
                fit = fr.ridge_cv(self.X, self.y, [0.1, 1.0, 10.0])
            return fit.l2, fit.coef

        def by_estimator(module):
            model = module.RidgeCV(cv=5).fit(self.X, self.y)
            return model.alpha_, model.coef_

        if library == "fastreg, ridge_cv":
            return by_function
        return partial(by_estimator, linear_model if library == "RidgeCV" else fastreg.sklearn)

    def error(self, library, answer):
        l2, slopes = answer
        self.expected = _ridge_slopes(self.X, self.y, l2)
        return super().error(library, slopes)


class TextLasso(_Comparison):
    """Duplicate columns can share a slope in many ways, so the error is that of the predictions."""

    title = "Lasso"
    section = "text"
    works = [f"50,000 × 30,000 sparse, about {n} free slopes" for n in ("500", "2,400", "5,000")]
    libraries = ["fastreg", "Lasso(tol=1e-8)"]

    def load(self, work):
        self.X, self.y = _documents(work)
        wanted = sized(int(number_in(work, "about {} free")))
        strong = np.abs((self.y - self.y.mean()) @ self.X).max() / len(self.y)
        weak = strong / 1e4
        for _ in range(8):
            self.l1 = (strong * weak) ** 0.5
            too_many = np.count_nonzero(self._peer(1e-4)) > wanted
            strong, weak = (strong, self.l1) if too_many else (self.l1, weak)
        self.expected = self.X @ self._peer(1e-13)

    def _peer(self, tol):
        from sklearn.linear_model import Lasso

        return _quietly_fitted(Lasso(self.l1, tol=tol, max_iter=2000), self.X, self.y).coef_

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, l1=self.l1).coef
        return partial(self._peer, 1e-8)

    def error(self, library, answer):
        return super().error(library, self.X @ answer)


class WideLassoSearch(_Comparison):
    """Both have their defaults, so they may choose other penalties, and no error is given.

    On the full sparse matrix, one call of the peer takes many minutes.
    """

    title = "Lasso search, 5 folds"
    section = "text"
    works = ["6,000 × 3,600 sparse", "500 × 20,000"]
    libraries = ["fastreg", "LassoCV"]

    def load(self, work):
        self.X, self.y = _documents(work) if "sparse" in work else sparse_truth(*shape_of(work))

    def prepare(self, library):
        if library == "fastreg":
            return partial(fr.lasso_cv, self.X, self.y)
        from sklearn.linear_model import LassoCV

        return partial(_quietly_fitted, LassoCV(), self.X, self.y)

    def error(self, library, answer):
        return None

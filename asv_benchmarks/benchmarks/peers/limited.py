"""The lasso and non-negative slopes. Neighbouring features have a correlation of 0.8."""

import warnings
from functools import partial

import numpy as np

import fastreg as fr

from ..common import problem, relative_error, shape_of
from ..comparison import _Comparison


def sparse_truth(m, n):
    X, _ = problem(m, n, 0.8)
    rng = np.random.default_rng(1)
    slopes = np.zeros(n)
    chosen = rng.choice(n, min(40, n // 2), replace=False)
    slopes[chosen] = rng.standard_normal(len(chosen))
    return X, X @ slopes + 3 + rng.standard_normal(m)


def _on_support(X, y, rough, l1):
    """The minimiser that has the zeros and signs of a rough one."""
    free = rough != 0
    centred = X[:, free] - X[:, free].mean(axis=0)
    pull = len(y) * l1 * np.sign(rough[free])
    slopes = np.zeros(len(rough))
    slopes[free] = np.linalg.solve(centred.T @ centred, centred.T @ (y - y.mean()) - pull)
    return slopes


def _lasso(library, X, y, l1, tol):
    if library == "glum":
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(alpha=l1, l1_ratio=1, gradient_tol=tol, max_iter=1000)
    elif library == "skglm":
        from skglm import Lasso

        model = Lasso(l1, tol=tol, max_iter=1000)
    else:
        from sklearn.linear_model import Lasso

        model = Lasso(l1, tol=tol, max_iter=10**6, precompute="precompute" in library)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(X, y).coef_


class Lasso(_Comparison):
    """l1 is 1% of the least that zeroes every slope, or 5% with more features than rows.

    Each peer gets the loosest tolerance that reaches an error of 1e-8.
    """

    title = "Lasso"
    section = "limited"
    works = ["1,000,000 × 20", "100,000 × 200", "10,000 × 1,000", "500 × 20,000"]
    libraries = ["fastreg", "scikit-learn, precompute", "scikit-learn", "glum", "skglm"]
    headlines = ["1,000,000 × 20"]

    def load(self, work):
        m, n = shape_of(work)
        self.X, self.y = sparse_truth(m, n)
        self.wide = n > m
        self.l1 = (
            np.abs((self.y - self.y.mean()) @ self.X).max() / m * (0.05 if self.wide else 0.01)
        )
        oracle = "scikit-learn" if self.wide else "scikit-learn, precompute"
        rough = _lasso(oracle, self.X, self.y, self.l1, 1e-12)
        self.expected = _on_support(self.X, self.y, rough, self.l1)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, l1=self.l1).coef
        if self.wide and library in ("glum", "scikit-learn, precompute"):
            return None  # they would form a matrix of 3 GB
        if len(self.y) > 10_000 and library == "scikit-learn":
            return None  # precompute is several times faster
        call = partial(_lasso, library, self.X, self.y, self.l1)
        for tol in np.geomspace(1e-7, 1e-12, 6):
            if relative_error(call(tol), self.expected) < 1e-8:
                return partial(call, tol)
        return None


class NonNegative(_Comparison):
    title = "Non-negative"
    section = "limited"
    works = ["1,000,000 × 20"]
    libraries = ["fastreg", "scikit-learn", "glum"]

    def load(self, work):
        self.X, self.y = sparse_truth(*shape_of(work))
        self.expected = _on_support(self.X, self.y, self.prepare("scikit-learn")(), 0.0)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, bounds=(0, None)).coef
        if library == "glum":
            from glum import GeneralizedLinearRegressor

            zeros = np.zeros(self.X.shape[1])
            model = GeneralizedLinearRegressor(alpha=0, lower_bounds=zeros, gradient_tol=1e-9)
        else:
            from sklearn.linear_model import LinearRegression

            model = LinearRegression(positive=True)
        return lambda: model.fit(self.X, self.y).coef_


class Box(_Comparison):
    """The error is that of the predictions, since wide data may have many minimisers."""

    title = "Slopes between -0.001 and 0.001"
    section = "limited"
    works = ["120 × 1,500"]
    libraries = ["fastreg", "SciPy's BVLS"]

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))
        self.expected = self.X @ self._by_scipy(tol=1e-14)

    def _by_scipy(self, tol=1e-10):
        from scipy.optimize import lsq_linear

        centred = self.X - self.X.mean(axis=0), self.y - self.y.mean()
        return lsq_linear(*centred, (-0.001, 0.001), method="bvls", tol=tol).x

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, bounds=(-0.001, 0.001)).coef
        return self._by_scipy

    def error(self, library, answer):
        return super().error(library, self.X @ answer)

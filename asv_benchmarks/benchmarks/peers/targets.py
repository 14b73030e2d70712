"""Many targets on float32 embeddings. Peers get a float64 copy beforehand, to match the digits."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import number_in, problem, shape_of, sized
from ..comparison import _Comparison

L2S = np.geomspace(1e-2, 1e4, 13)


def _embeddings(work):
    """Neighbouring features correlate by 0.5, and their means are not zero."""
    m, n = shape_of(work)
    k = sized(int(number_in(work, "{} targets")))
    rng = np.random.default_rng(1)
    X = (problem(m, n, 0.5)[0] + rng.standard_normal(n)).astype(np.float32)
    return X, X @ rng.standard_normal((n, k)) / n**0.5 + rng.standard_normal((m, k))


def _ridge_slopes(X, Y, l2):
    centred = X - X.mean(axis=0)
    gram = centred.T @ centred + l2 * np.eye(X.shape[1])
    return np.linalg.solve(gram, centred.T @ (Y - Y.mean(axis=0)))


class RidgeOfTargets(_Comparison):
    title = "Ridge"
    section = "targets"
    works = [f"20,000 × 768 float32, {count} targets" for count in ("100", "500", "2,000")]
    libraries = ["fastreg", "Ridge"]

    def load(self, work):
        self.X, self.Y = _embeddings(work)
        self.doubles = self.X.astype(np.float64)
        self.expected = _ridge_slopes(self.doubles, self.Y, 1.0)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.Y, l2=1.0).coef
        from sklearn.linear_model import Ridge

        return lambda: Ridge().fit(self.doubles, self.Y).coef_.T


class SearchOfTargets(_Comparison):
    """The error is that of the slopes, for the penalty that each library chose."""

    title = "RidgeCV with 13 penalties"
    section = "targets"
    works = [f"20,000 × 768 float32, 100 targets, {way}" for way in ("5 folds", "leave-one-out")]
    libraries = ["fastreg", "RidgeCV"]

    def load(self, work):
        self.X, self.Y = _embeddings(work)
        self.doubles = self.X.astype(np.float64)

    def prepare(self, library):
        from sklearn import linear_model

        import fastreg.sklearn

        module, X = (
            (fastreg.sklearn, self.X) if library == "fastreg" else (linear_model, self.doubles)
        )
        return partial(module.RidgeCV(L2S, cv=5 if "folds" in self.work else None).fit, X, self.Y)

    def error(self, library, answer):
        self.expected = _ridge_slopes(self.doubles, self.Y, answer.alpha_)
        return super().error(library, answer.coef_.T)


class ProductsOfTargets(_Comparison):
    section = "targets"
    works = [
        "Predict, 20,000 × 768 float32, 1,200 targets",
        "Residuals, 20,000 × 768 float32, 1,200 targets",
    ]
    libraries = ["fastreg", "NumPy"]

    def load(self, work):
        self.X, self.Y = _embeddings(work)
        self.model = fr.fit(self.X, self.Y, l2=1.0)
        self.expected = self.prepare("NumPy")()

    def prepare(self, library):
        predicts = self.work.startswith("Predict")
        if library == "fastreg":
            if predicts:
                return partial(self.model.predict, self.X)
            return partial(self.model.residuals, self.X, self.Y)
        X = self.X.astype(np.float64)
        slopes = np.ascontiguousarray(self.model.coef)
        intercepts = self.model.intercept

        def product():
            values = X @ slopes
            values += intercepts
            return values if predicts else np.subtract(self.Y, values, out=values)

        return product

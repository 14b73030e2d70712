"""Logistic and Poisson fits. Each peer has its quickest solver, and converges to about 1e-8."""

import warnings
from contextlib import suppress

import numpy as np
from scipy.special import expit

import fastreg as fr

from ..common import shape_of
from ..comparison import _Comparison
from .text import _documents

TALL, BROAD = "1,000,000 × 10", "100,000 × 50"


def _slopes(model, X, y):
    def call():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return model.fit(X, y).coef_.ravel()

    return call


class _Likelihood(_Comparison):
    section = "losses"
    works = [TALL, BROAD, f"{TALL}, one event in 700", f"{BROAD}, correlated 0.99"]
    loss = ""

    def load(self, work):
        m, n = shape_of(work)
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((m, n))
        if "correlated" in work:
            self.X = 0.1 * self.X + rng.standard_normal((m, 1))
        h = self.X @ rng.standard_normal(n)
        h = h / h.std() - (7 if "event" in work else 0)
        is_logistic = self.loss == "logistic"
        self.y = 1.0 * (rng.random(m) < expit(h) if is_logistic else rng.poisson(np.exp(h)))
        self.expected = _slopes(self.scikit_learn("newton-cholesky", 1e-14), self.X, self.y)()

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, loss=self.loss).coef
        # Tolerances bound the mean gradient, which rare events make small.
        tol = 1e-8 * min(self.y.mean(), 1)
        if library == "glum":
            from glum import GeneralizedLinearRegressor

            family = "binomial" if self.loss == "logistic" else self.loss
            model = GeneralizedLinearRegressor(alpha=0, family=family, gradient_tol=tol)
        elif library == "scikit-learn-intelex":
            from sklearnex.linear_model import LogisticRegression

            model = LogisticRegression(C=1e30, tol=tol, max_iter=1000)
        else:
            model = self.scikit_learn(library.removeprefix("scikit-learn, "), tol)
        return _slopes(model, self.X, self.y)


class Logistic(_Likelihood):
    title = "Logistic"
    loss = "logistic"
    libraries = ["fastreg", "scikit-learn, newton-cholesky", "scikit-learn, lbfgs", "glum"]
    libraries += ["scikit-learn-intelex"]
    headlines = [TALL]

    def scikit_learn(self, solver, tol):
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000)


class Poisson(_Likelihood):
    title = "Poisson"
    loss = "poisson"
    libraries = ["fastreg", "scikit-learn, newton-cholesky", "scikit-learn, lbfgs", "glum"]

    def scikit_learn(self, solver, tol):
        from sklearn.linear_model import PoissonRegressor

        return PoissonRegressor(alpha=0, solver=solver, tol=tol, max_iter=1000)


class EmbeddingLogistic(_Comparison):
    """A linear probe. The peer gets float64, since in float32 it stops at five digits."""

    title = "Logistic"
    section = "losses"
    works = [f"20,000 × 768 float32, {kind}, l2 = 1" for kind in ("independent", "unit rows")]
    libraries = ["fastreg", "scikit-learn, lbfgs"]

    def load(self, work):
        m, n = shape_of(work)
        rng = np.random.default_rng(0)
        X = rng.standard_normal((m, n))
        if "unit" in work:  # with a common direction and a falling spectrum, as embeddings have
            rotation = np.linalg.qr(rng.standard_normal((n, n)))[0]
            X = X / np.sqrt(np.arange(1, n + 1)) @ rotation + 0.05
            X /= np.linalg.norm(X, axis=1, keepdims=True)
        h = X @ rng.standard_normal(n)
        self.X = X.astype(np.float32)
        self.y = 1.0 * (rng.random(m) < expit(2 * (h - h.mean()) / h.std()))
        self.expected = self._peer("newton-cholesky", 1e-14)()

    def _peer(self, solver, tol):
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(solver=solver, tol=tol, max_iter=1000)
        return _slopes(model, self.X.astype(float), self.y)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, loss="logistic", l2=1).coef
        return self._peer("lbfgs", 1e-8)


class TextLogistic(_Comparison):
    """Duplicate columns can share a slope in many ways, so the error is that of the hypothesis."""

    title = "Logistic"
    section = "losses"
    works = [f"50,000 × 30,000 sparse, {penalty} = 1" for penalty in ("l2", "l1 × m")]
    libraries = ["fastreg", "scikit-learn, newton-cg", "skglm"]

    def load(self, work):
        self.X, values = _documents(work)
        self.y = 1.0 * (values > np.median(values))
        self.l1 = 1 / len(self.y) if "l1" in work else 0.0
        self.expected = None
        with suppress(ModuleNotFoundError):  # the lasso's reference is skglm's
            self.expected = self.X @ self._peer(1e-12)()

    def _peer(self, tol):
        if self.l1:
            from skglm import SparseLogisticRegression

            model = SparseLogisticRegression(self.l1, tol=tol / 100, max_iter=100)
            return _slopes(model, self.X.tocsc(), self.y)
        from sklearn.linear_model import LogisticRegression

        return _slopes(LogisticRegression(solver="newton-cg", tol=tol / 100), self.X, self.y)

    def prepare(self, library):
        if library == "fastreg":
            penalty = {"l1": self.l1} if self.l1 else {"l2": 1.0}
            return lambda: fr.fit(self.X, self.y, loss="logistic", **penalty).coef
        return self._peer(1e-8) if (library == "skglm") == bool(self.l1) else None

    def error(self, library, answer):
        return None if self.expected is None else super().error(library, self.X @ answer)

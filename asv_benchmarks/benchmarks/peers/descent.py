"""Sweeps, descent, and ridge with many features."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import number_in, problem, relative_error, shape_of, sparse_problem, with_ones
from ..comparison import _Comparison
from ..records import FLOOR
from .floors import reader


class Sweep(_Comparison):
    title = "One sweep"
    works = ["2,000,000 × 10", "20,000 × 1,000"]
    libraries = ["fastreg", "NumPy", FLOOR]

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))
        self.A = with_ones(self.X)
        self.theta = np.ones(self.A.shape[1])
        errors = np.einsum("ij,j", self.A, self.theta, dtype=np.longdouble) - self.y
        self.expected = np.einsum("ij,i", self.A, errors) / len(self.y)

    def prepare(self, library):
        if library == FLOOR:
            return reader(self.X, self.y)
        if library == "NumPy":
            return lambda: self.A.T @ (self.A @ self.theta - self.y) / len(self.y)
        return partial(fr.gradient, self.X, self.y, self.theta)

    def error(self, library, answer):
        return None if library == FLOOR else super().error(library, answer)


class Descent(_Comparison):
    """The error is the distance from the textbook's iterate."""

    title = "Descent"
    works = ["100,000 × 20, 200 epochs", "97 × 1, 1,500 epochs"]
    libraries = ["fastreg", "NumPy", "NumPy on XᵀX"]
    rate = 0.01

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))
        self.A = with_ones(self.X)
        self.epochs = int(number_in(work, "{} epochs"))
        self.expected = self._textbook()

    def prepare(self, library):
        calls = {"fastreg": self._ours, "NumPy": self._textbook, "NumPy on XᵀX": self._on_products}
        return calls[library]

    def _ours(self):
        options = {"learning_rate": self.rate, "epochs": self.epochs, "tol": 0}
        return fr.gradient_descent(self.X, self.y, **options).theta

    def _textbook(self):
        m = len(self.y)
        theta = np.zeros(self.A.shape[1])
        costs = []  # fastreg records them too
        for _ in range(self.epochs):
            errors = self.A @ theta - self.y
            costs.append(errors @ errors / (2 * m))
            theta = theta - self.rate / m * (self.A.T @ errors)
        return theta

    def _on_products(self):
        step = self.rate / len(self.y)
        gram = self.A.T @ self.A * step
        moment = self.A.T @ self.y * step
        theta = np.zeros(len(gram))
        for _ in range(self.epochs):
            theta -= gram @ theta - moment
        return theta


def _ridge(library, X, y, tol=0.0):
    if library == "fastreg":
        return fr.fit(X, y, l2=1).coef
    from sklearn.linear_model import Ridge

    return Ridge(solver=library.removeprefix("Ridge "), tol=tol).fit(X, y).coef_


def _ridge_by_conjugate_gradients(X, y):
    """For sparse X, whose Gram matrix is too large to form."""
    from scipy.sparse.linalg import LinearOperator, cg

    def product(slopes):
        predictions = X @ slopes
        return X.T @ (predictions - predictions.mean()) + slopes

    operator = LinearOperator((X.shape[1], X.shape[1]), product, dtype=float)
    return cg(operator, X.T @ (y - y.mean()), rtol=1e-15)[0]


def _ridge_by_factoring(X, y):
    Z = X - X.mean(axis=0)
    m, n = Z.shape
    if n > m:
        return Z.T @ np.linalg.solve(Z @ Z.T + np.eye(m), y - y.mean())
    return np.linalg.solve(Z.T @ Z + np.eye(n), Z.T @ (y - y.mean()))


class ManyFeatures(_Comparison):
    """Ridge with l2 = 1. Each iterative peer gets the loosest tolerance that reaches 1e-8."""

    title = "Ridge"
    works = [
        "10,000 × 2,000",
        "10,000 × 2,000, correlated with neighbours",
        "200,000 × 20,000, sparse",
        "500 × 40,000",
    ]
    libraries = ["fastreg", "Ridge cholesky", "Ridge sparse_cg", "Ridge lsqr"]

    def load(self, work):
        if "sparse" in work:
            self.X, self.y = sparse_problem(*shape_of(work), per_row=20)
            self.expected = _ridge_by_conjugate_gradients(self.X, self.y)
        else:
            correlation = 0.8 if "correlated" in work else 0.0
            self.X, self.y = problem(*shape_of(work), correlation)
            self.expected = _ridge_by_factoring(self.X, self.y)

    def prepare(self, library):
        call = partial(_ridge, library, self.X, self.y)
        if library == "fastreg":
            return call
        if library == "Ridge cholesky":
            return None if "sparse" in self.work else call
        if "correlated" in self.work:
            return None  # iterating loses to Cholesky's method here, and slowly
        for tol in np.geomspace(1e-8, 1e-13, 6):
            if relative_error(call(tol), self.expected) < 1e-8:
                return partial(call, tol)
        return None


class Crossover(_Comparison):
    """Our own solvers, with l2 = 1, for the chart in docs/solvers.md."""

    section = "crossover"
    works = [f"20,000 × {features:,}" for features in (10, 100, 300, 1000, 2000)]
    libraries = ["fastreg, normal equation", "fastreg, batch", "fastreg, conjugate"]

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))

    def prepare(self, library):
        method = library.removeprefix("fastreg, ")
        if method == "normal equation":
            return partial(fr.normal_equation, self.X, self.y, l2=1)
        return partial(fr.gradient_descent, self.X, self.y, l2=1, method=method)

    def error(self, library, answer):
        return None

"""Sweeps, descent, and ridge with many features."""

import importlib.util
from functools import partial

import numpy as np

import fastreg as fr

from ..common import _Benchmark, problem, relative_error, shape_of, sparse_problem, with_ones
from .floors import reader


class Sweep(_Benchmark):
    param_names = ["work", "library"]
    params = [
        ["2000000 × 10", "1000000 × 20", "200000 × 100", "20000 × 1000"],
        ["fastreg", "fastreg, Fortran", "NumPy", "one read"],
    ]

    def prepare(self, work, library):
        X, y = problem(*shape_of(work))
        A, theta = with_ones(X), np.ones(X.shape[1] + 1)

        def numpy():
            errors = A @ theta - y
            return errors @ errors, A.T @ errors / len(y)

        if library == "one read":
            return reader(X, y), lambda: X.sum() + y.sum()
        X = np.asfortranarray(X) if "Fortran" in library else X
        call = (lambda: numpy()[1]) if library == "NumPy" else partial(fr.gradient, X, y, theta)
        return call, lambda: np.einsum("ij,i", A, A @ theta - y, dtype=np.longdouble) / len(y)


class Descent(_Benchmark):
    param_names = ["work", "library"]
    params = [
        ["200000 × 20, 200 epochs", "97 × 1, 1500 epochs"],
        ["fastreg", "NumPy", "NumPy on XᵀX"],
    ]

    def prepare(self, work, library):
        shape, epochs = shape_of(work.split(", ")[0]), int(work.split()[-2])
        (X, y), rate = problem(*shape), 0.01
        A, m = with_ones(X), len(y)

        def textbook():
            theta, costs = np.zeros(A.shape[1]), []
            for _ in range(epochs):
                errors = A @ theta - y
                costs.append(errors @ errors / (2 * m))
                theta = theta - rate / m * (A.T @ errors)
            return theta

        def on_products():
            theta, gram, moment = np.zeros(A.shape[1]), A.T @ A * (rate / m), A.T @ y * (rate / m)
            for _ in range(epochs):
                theta -= gram @ theta - moment
            return theta

        def ours():
            return fr.gradient_descent(X, y, learning_rate=rate, epochs=epochs, tol=0).theta

        return {"fastreg": ours, "NumPy": textbook}.get(library, on_products), textbook


def _ridge(library, X, y, tol):
    if library == "fastreg":
        return fr.fit(X, y, l2=1).coef
    if library == "fastreg, conjugate":
        return fr.gradient_descent(X, y, l2=1, method="conjugate", tol=tol).coef
    from sklearn.linear_model import Ridge

    return Ridge(solver=library.split()[1], tol=tol).fit(X, y).coef_


class ManyFeatures(_Benchmark):
    """Ridge with l2 = 1. Each iterative solver gets the loosest tolerance that reaches 1e-8."""

    param_names = ["work", "library"]
    params = [
        ["20000 × 4000", "20000 × 4000, correlated", "500000 × 50000, sparse", "500 × 100000"],
        ["fastreg", "fastreg, conjugate", "Ridge cholesky", "Ridge sparse_cg", "Ridge lsqr"],
    ]
    repeat = (3, 9, 5.0)

    def data(self, work):
        shape = shape_of(work.split(", ")[0])
        return (
            sparse_problem(*shape, 20)
            if "sparse" in work
            else problem(*shape, 0.8 * ("corr" in work))
        )

    def setup_cache(self):
        cache = {}
        for work in self.params[0] if importlib.util.find_spec("sklearn") else ():
            X, y = self.data(work)
            answer = _ridge("Ridge lsqr" if "sparse" in work else "Ridge cholesky", X, y, 1e-15)
            for library in self.params[1]:
                if library in ("fastreg", "Ridge cholesky"):
                    if library == "fastreg" or "sparse" not in work:
                        cache[work, library] = answer, 0.0
                    continue
                for tol in np.geomspace(1e-8, 1e-13, 11):
                    if relative_error(_ridge(library, X, y, tol), answer) < 1e-8:
                        cache[work, library] = answer, tol
                        break
        return cache

    setup_cache.timeout = 1800

    def prepare(self, cache, work, library):
        if (work, library) not in cache:
            raise NotImplementedError
        answer, tol = cache[work, library]
        return partial(_ridge, library, *self.data(work), tol), lambda: answer


class Crossover(_Benchmark):
    """Our own solvers at 20,000 rows, with l2 = 1."""

    param_names = ["features", "solver"]
    params = [[10, 30, 100, 300, 1000, 2000, 4000], ["normal equation", "batch", "conjugate"]]
    repeat = (3, 9, 2.0)

    def prepare(self, features, solver):
        X, y = problem(20_000, features)

        def direct():
            return fr.normal_equation(X, y, l2=1).coef

        if solver == "normal equation":
            return direct, direct
        return lambda: fr.gradient_descent(X, y, l2=1, method=solver).coef, direct

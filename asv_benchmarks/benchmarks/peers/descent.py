"""Sweeps, descent, and ridge with many features."""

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


class ManyFeatures(_Benchmark):
    """Ridge with l2 = 1. An iterative peer gets the loosest tolerance that reaches 1e-8."""

    param_names = ["work", "library"]
    params = [
        ["20000 × 4000", "20000 × 4000, correlated", "500000 × 50000, sparse", "500 × 100000"],
        ["fastreg", "Ridge cholesky", "Ridge sparse_cg", "Ridge lsqr"],
    ]
    repeat = (3, 9, 5.0)

    def setup_cache(self):
        from sklearn.linear_model import Ridge

        answers, tolerances = {}, {}
        for work in self.params[0]:
            X, y = self.data(work)
            solver = "lsqr" if "sparse" in work else "cholesky"
            answers[work] = Ridge(solver=solver, tol=1e-15).fit(X, y).coef_
            for solver in ("sparse_cg", "lsqr"):
                for tol in np.geomspace(1e-8, 1e-14, 13):
                    tolerances[work, solver] = tol
                    if (
                        relative_error(Ridge(solver=solver, tol=tol).fit(X, y).coef_, answers[work])
                        < 1e-8
                    ):
                        break
        return answers, tolerances

    setup_cache.timeout = 1800

    def data(self, work):
        shape = shape_of(work.split(", ")[0])
        return (
            sparse_problem(*shape, 20)
            if "sparse" in work
            else problem(*shape, 0.8 * ("corr" in work))
        )

    def prepare(self, cache, work, library):
        from sklearn.linear_model import Ridge

        (answers, tolerances), solver = cache, library.split()[-1]
        if "sparse" in work and solver == "cholesky":
            raise NotImplementedError
        X, y = self.data(work)
        if library == "fastreg":
            return lambda: fr.fit(X, y, l2=1).coef, lambda: answers[work]
        model = Ridge(solver=solver, tol=tolerances.get((work, solver), 1e-4))
        return lambda: model.fit(X, y).coef_, lambda: answers[work]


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

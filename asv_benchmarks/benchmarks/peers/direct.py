"""One direct fit."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import _Benchmark, problem, shape_of, true_slopes, with_ones
from .floors import reader


def polars_frame(X, y, **more):
    import polars as pl

    names = [f"x{j}" for j in range(X.shape[1])]
    columns = dict(zip(names, np.ascontiguousarray(X.T), strict=True))
    return pl.DataFrame({**columns, "y": y, **more}), names


def direct_call(library, X, y):
    """A call that returns the slopes."""
    if library == "NumPy":
        A = with_ones(X)
        return lambda: np.linalg.solve(A.T @ A, A.T @ y)[1:]
    if library == "scikit-learn":
        from sklearn.linear_model import LinearRegression
    elif library == "scikit-learn-intelex":
        from sklearnex.linear_model import LinearRegression
    elif library == "polars-ds":
        import polars_ds

        frame, names = polars_frame(X, y)
        query = polars_ds.lin_reg(*names, target="y", add_bias=True, solver="cholesky")
        return lambda: frame.select(query).item().to_numpy()[:-1]
    else:
        if library == "fastreg, Polars":
            frame, names = polars_frame(X, y)
            X, y = frame.select(names), frame["y"]
        X = np.asfortranarray(X) if library == "fastreg, Fortran" else X
        return lambda: fr.fit(X, y).coef
    return lambda: LinearRegression().fit(X, y).coef_


class Direct(_Benchmark):
    param_names = ["work", "library"]
    params = [
        [
            "100 × 5",
            "10000 × 10",
            "10000000 × 4",
            "1000000 × 10",
            "1000000 × 50",
            "200000 × 200",
            "20000 × 2000",
        ],
        [
            "fastreg",
            "fastreg, Fortran",
            "fastreg, float32",
            "fastreg, Polars",
            "NumPy",
            "scikit-learn",
            "scikit-learn-intelex",
            "polars-ds",
            "one read",
        ],
    ]

    def prepare(self, work, library):
        X, y = problem(*shape_of(work))
        if library == "one read":
            return reader(X, y), lambda: X.sum() + y.sum()
        if library == "polars-ds" and X.shape[1] > 1000:
            raise NotImplementedError  # it returns null
        X = X.astype(np.float32) if "float32" in library else X
        return direct_call(library, X, y), partial(true_slopes, X, y)


class Hard(_Benchmark):
    """1,000,000 × 20. The error is that of the predictions, which redundancy leaves unique."""

    param_names = ["work", "library"]
    params = [["a redundant column", "condition 1e8"], ["fastreg", "scikit-learn"]]

    def prepare(self, work, library):
        X, y = problem(1_000_000, 20)
        if work == "condition 1e8":
            basis, mixing = X, np.geomspace(1, 1e-8, 20)[:, None] * np.linalg.qr(X[:20])[0]
        else:
            basis, mixing = X[:, :19], np.column_stack([np.eye(19), np.ones(19)])
        self.mixing = mixing
        return direct_call(library, basis @ mixing, y), partial(true_slopes, basis, y)

    def error(self):
        self.result = self.mixing @ self.result
        return super().error()


class StandardErrors(_Benchmark):
    param_names, params = ["work", "library"], [["1000000 × 10"], ["fastreg", "statsmodels"]]

    def prepare(self, work, library):
        X, y = problem(*shape_of(work))
        A = with_ones(X)

        def expected():
            squares = np.var(y - X @ true_slopes(X, y), ddof=A.shape[1])
            return np.sqrt(squares * np.linalg.inv(A.T @ A).diagonal())

        if library == "fastreg":
            return lambda: fr.fit(X, y).stderr, expected
        from statsmodels.api import OLS

        return lambda: OLS(y, A, hasconst=True).fit().bse, expected


class RidgeSearch(_Benchmark):
    """50 penalties. fastreg uses 5 folds; scikit-learn's default is leave-one-out."""

    param_names, params = ["work", "library"], [["200000 × 50"], ["fastreg", "scikit-learn"]]

    def prepare(self, work, library):
        (X, y), l2s = problem(*shape_of(work)), np.geomspace(1e-3, 1e5, 50)
        if library != "fastreg":
            from sklearn.linear_model import RidgeCV

        def call():
            if library == "fastreg":
                fit = fr.ridge_cv(X, y, l2s)
                self.l2 = fit.l2
                return fit.coef
            model = RidgeCV(l2s).fit(X, y)
            self.l2 = model.alpha_
            return model.coef_

        return call, lambda: true_slopes(X, y, self.l2)


class Dask(_Benchmark):
    param_names, params = ["work", "library"], [["20000000 × 20"], ["fastreg", "Dask lstsq"]]

    def prepare(self, work, library):
        import dask.array as da

        import fastreg.dask

        m, n = shape_of(work)
        X, y = problem(m // 10, n)
        A = X if library == "fastreg" else with_ones(X)
        # Copies of one block have that block's solution.
        lazy_X, lazy_y = (
            da.concatenate(
                [da.from_array(a.copy(), (500_000, -1)[: a.ndim], name=False) for _ in range(10)]
            ).persist()
            for a in (A, y)
        )
        if library == "fastreg":
            return lambda: fastreg.dask.fit(lazy_X, lazy_y).coef, partial(true_slopes, X, y)
        return lambda: da.linalg.lstsq(lazy_X, lazy_y)[0].compute()[1:], partial(true_slopes, X, y)

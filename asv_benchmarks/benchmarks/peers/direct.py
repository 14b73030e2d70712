"""One direct fit of independent normal columns."""

import numpy as np

import fastreg as fr

from ..common import problem, relative_error, shape_of, true_slopes, with_ones
from ..comparison import _Comparison
from ..records import FLOOR
from ..reference import refined_slopes
from .fits import INTELEX, _DirectFit, polars_frame


class Direct(_DirectFit):
    title = "Direct fit"
    section = "direct"
    works = [
        "100 × 5",
        "10,000 × 10",
        "3,000,000 × 1",
        "10,000,000 × 4",
        "1,000,000 × 10",
        "500,000 × 50",
        "100,000 × 200",
        "20,000 × 2,000",
    ]
    libraries = ["fastreg", "NumPy", INTELEX, "scikit-learn", FLOOR]
    headlines = ["1,000,000 × 10"]

    def data(self, work):
        return problem(*shape_of(work))

    def prepare(self, library):
        if library == "scikit-learn" and self.X.size > 10_000_000:
            return None  # it takes seconds, and is never the fastest peer
        return super().prepare(library)


class Layouts(_DirectFit):
    title = "Direct fit"
    section = "direct"
    works = ["1,000,000 × 10, Fortran order", "1,000,000 × 10, float32"]

    def data(self, work):
        X, y = problem(*shape_of(work))
        if "float32" in work:
            return X.astype(np.float32), y.astype(np.float32)
        return np.asfortranarray(X), y


class Weights(_DirectFit):
    """The peers fit without weights, and each side is held to the answer of its own problem."""

    title = "With weights, against unweighted peers"
    section = "direct"
    works = ["1,000,000 × 10"]

    def data(self, work):
        X, y = problem(*shape_of(work))
        self.weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
        return X, y

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, weights=self.weights).coef
        return super().prepare(library)

    def error(self, library, answer):
        if library == "fastreg":
            return relative_error(answer, refined_slopes(self.X, self.y, self.weights))
        return super().error(library, answer)


class PolarsFrame(_DirectFit):
    title = "Polars frame"
    section = "direct"
    works = ["1,000,000 × 13"]
    libraries = ["fastreg", "NumPy", INTELEX, "polars-ds"]

    def data(self, work):
        self.frame, names = polars_frame(*problem(*shape_of(work)))
        return self.frame.select(names), self.frame["y"]

    def prepare(self, library):
        if library != "polars-ds":
            return super().prepare(library)
        import polars_ds

        query = polars_ds.lin_reg(*self.X.columns, target="y", add_bias=True, solver="cholesky")
        return lambda: self.frame.select(query).item().to_numpy()[:-1]


class StandardErrors(_Comparison):
    title = "With standard errors"
    works = ["1,000,000 × 10"]
    libraries = ["fastreg", "statsmodels"]
    headlines = works

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))
        self.A = with_ones(self.X)
        residuals = self.y - self.X @ refined_slopes(self.X, self.y)
        variance = np.var(residuals, ddof=self.A.shape[1])
        self.expected = np.sqrt(variance * np.linalg.inv(self.A.T @ self.A).diagonal())

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y).stderr
        from statsmodels.api import OLS

        return lambda: OLS(self.y, self.A, hasconst=True).fit().bse


class RidgeSearch(_Comparison):
    """fastreg uses 5 folds, and scikit-learn's default is leave-one-out."""

    title = "Ridge search"
    works = ["50,000 × 50"]
    libraries = ["fastreg", "scikit-learn"]
    penalties = np.geomspace(1e-3, 1e5, 50)

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.ridge_cv(self.X, self.y, self.penalties)
        from sklearn.linear_model import RidgeCV

        return lambda: RidgeCV(self.penalties).fit(self.X, self.y)

    def error(self, library, model):
        if library == "fastreg":
            return relative_error(model.coef, true_slopes(self.X, self.y, model.l2))
        return relative_error(model.coef_, true_slopes(self.X, self.y, model.alpha_))


class Dask(_Comparison):
    title = "Dask"
    works = ["5,000,000 × 20"]
    libraries = ["fastreg", "Dask XᵀX"]
    blocks = 10

    def load(self, work):
        m, n = shape_of(work)
        self.X, self.y = problem(m // self.blocks, n)
        self.expected = refined_slopes(self.X, self.y)  # copies of a block have its solution

    def prepare(self, library):
        import dask
        import dask.array as da

        import fastreg.dask

        def repeated(block):
            copies = [da.from_array(block.copy(), -1, name=False) for _ in range(self.blocks)]
            return da.concatenate(copies).persist()

        y = repeated(self.y)
        if library == "fastreg":
            X = repeated(self.X)
            return lambda: fastreg.dask.fit(X, y).coef
        A = repeated(with_ones(self.X))
        return lambda: np.linalg.solve(*dask.compute(A.T @ A, A.T @ y))[1:]

"""Fits with polynomial terms and with categories. Every call includes making the terms."""

import numpy as np

import fastreg as fr

from ..common import number_in, problem, shape_of, sized
from ..comparison import _Comparison
from ..reference import refined_slopes
from .fits import INTELEX, fitter


class Polynomial(_Comparison):
    title = "Polynomial"
    section = "hard"
    works = ["200,000 × 5, degree 3", "1,000,000 × 1, degree 5, x from 0 to 1"]
    libraries = ["fastreg", "NumPy", INTELEX]

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))
        if "from 0 to 1" in work:
            self.X = np.random.default_rng(1).random(self.X.shape)
            self.y += np.exp(3 * self.X[:, 0])
        self.degree = int(number_in(work, "degree {}"))
        self.expected = refined_slopes(fr.Polynomial(self.degree).transform(self.X), self.y)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit(self.X, self.y, expand=fr.Polynomial(self.degree)).coef
        from sklearn.preprocessing import PolynomialFeatures

        terms = PolynomialFeatures(self.degree, include_bias=False, order="F")
        fit = fitter(library)
        return lambda: fit(terms.fit_transform(self.X), self.y)


def _sums_by_level(codes, columns):
    return np.column_stack([np.bincount(codes, column) for column in columns])


class OneHot(_Comparison):
    """Numeric columns and a pandas category. The error is that of the numeric columns' slopes."""

    title = "OneHot"
    section = "hard"
    works = ["500,000 × 5 and 10 levels", "500,000 × 5 and 1,000 levels"]
    libraries = ["fastreg", "NumPy by level", INTELEX, "scikit-learn, sparse"]

    def load(self, work):
        import pandas as pd

        X, y = problem(*shape_of(work))
        rng = np.random.default_rng(1)
        self.levels = sized(int(number_in(work, "{} levels")))
        codes = rng.permutation(np.arange(len(y)) % self.levels)
        self.y = y + rng.standard_normal(self.levels)[codes]
        self.names = [f"x{j}" for j in range(X.shape[1])]
        self.frame = pd.DataFrame(X, columns=self.names).assign(level=pd.Categorical(codes))

        table = np.column_stack([X, self.y])
        means = _sums_by_level(codes, table.T) / np.bincount(codes)[:, None]
        within = table - means[codes]
        self.expected = refined_slopes(within[:, :-1], within[:, -1])

    def prepare(self, library):
        n = len(self.names)
        if library == "fastreg":
            return lambda: fr.fit(self.frame, self.y, expand=fr.OneHot("level")).coef[:n]
        if library == "NumPy by level":
            return self._by_level
        from sklearn.compose import make_column_transformer
        from sklearn.preprocessing import OneHotEncoder

        sparse = "sparse" in library
        # Each layout is timed where it can win: 1,000 dense columns would take gigabytes.
        if sparse != (self.levels > 100):
            return None
        encoder = make_column_transformer(
            ("passthrough", self.names),
            (OneHotEncoder(drop="first", sparse_output=sparse), ["level"]),
            sparse_threshold=float(sparse),
        )
        fit = fitter(library)
        return lambda: fit(encoder.fit_transform(self.frame), self.y)[:n]

    def _by_level(self):
        """XᵀX with the levels eliminated through their counts and sums, and no dummies made."""
        X = self.frame[self.names].to_numpy()
        codes = self.frame["level"].cat.codes.to_numpy().astype(np.intp)
        sums = _sums_by_level(codes, X.T)
        means = sums / np.bincount(codes)[:, None]
        gram = X.T @ X - means.T @ sums
        moment = X.T @ self.y - means.T @ np.bincount(codes, self.y)
        return np.linalg.solve(gram, moment)

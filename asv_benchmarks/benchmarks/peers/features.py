"""Prediction and scaling."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import problem, shape_of
from ..comparison import _Comparison


class Predict(_Comparison):
    title = "Predict"
    works = ["1 × 10", "1,000,000 × 20", "100,000 × 200"]
    libraries = ["fastreg", "NumPy", "scikit-learn"]

    def load(self, work):
        m, n = shape_of(work)
        self.X, _ = problem(m, n)
        self.training = problem(1000, n)
        self.model = fr.fit(*self.training)
        products = np.einsum("ij,j", self.X, self.model.coef, dtype=np.longdouble)
        self.expected = products + self.model.intercept

    def prepare(self, library):
        if library == "fastreg":
            return partial(self.model.predict, self.X)
        if library == "NumPy":
            slopes = self.model.coef
            intercept = self.model.intercept
            return lambda: self.X @ slopes + intercept
        from sklearn.linear_model import LinearRegression

        return partial(LinearRegression().fit(*self.training).predict, self.X)


class Scaling(_Comparison):
    title = "Scaler"
    works = ["500,000 × 20"]
    libraries = ["fastreg", "scikit-learn"]

    def load(self, work):
        self.X, _ = problem(*shape_of(work))
        wide = self.X.astype(np.longdouble)
        self.expected = ((wide - wide.mean(axis=0)) / wide.std(axis=0)).astype(float)

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.Scaler.fit(self.X).transform(self.X)
        from sklearn.preprocessing import StandardScaler

        return lambda: StandardScaler().fit_transform(self.X)

"""Prediction, scaling and polynomial terms."""

from functools import partial

import fastreg as fr

from ..common import _Benchmark, problem, shape_of, true_slopes


class Predict(_Benchmark):
    param_names = ["work", "library"]
    params = [
        ["1 × 10", "5000000 × 4", "1000000 × 20", "100000 × 200"],
        ["fastreg", "NumPy", "scikit-learn"],
    ]

    def prepare(self, work, library):
        m, n = shape_of(work)
        X, training = problem(m, n)[0], problem(1000, n)
        model = fr.fit(*training)
        w, b = model.coef, model.intercept
        if library == "scikit-learn":
            from sklearn.linear_model import LinearRegression

            model = LinearRegression().fit(*training)
        return (lambda: X @ w + b) if library == "NumPy" else partial(
            model.predict, X
        ), lambda: X @ w + b


class Scaling(_Benchmark):
    param_names, params = ["work", "library"], [["1000000 × 20"], ["fastreg", "scikit-learn"]]

    def prepare(self, work, library):
        X, scaler = problem(*shape_of(work))[0], fr.Scaler
        if library == "scikit-learn":
            from sklearn.preprocessing import StandardScaler

            scaler = StandardScaler()
        return lambda: scaler.fit(X).transform(X), lambda: (X - X.mean(axis=0)) / X.std(axis=0)


class Cubic(_Benchmark):
    param_names, params = ["work", "library"], [["500000 × 5"], ["fastreg", "scikit-learn"]]

    def prepare(self, work, library):
        (X, y), cubic = problem(*shape_of(work)), fr.Polynomial(3)

        def expected():
            return true_slopes(cubic.transform(X), y)

        if library == "fastreg":
            return lambda: fr.fit(X, y, expand=cubic).coef, expected
        from sklearn.linear_model import LinearRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import PolynomialFeatures

        terms = PolynomialFeatures(3, include_bias=False, order="F")
        pipeline = make_pipeline(terms, LinearRegression(copy_X=False))
        return lambda: pipeline.fit(X, y)[-1].coef_, expected

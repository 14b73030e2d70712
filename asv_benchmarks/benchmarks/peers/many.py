"""Groups, stacks and windows. The error is that of the last fit's slopes."""

from functools import partial

import numpy as np

import fastreg as fr

from ..common import _Benchmark, problem, true_slopes, with_ones
from .direct import polars_frame

GROUPS, ROWS = 40_000, 50


class Groups(_Benchmark):
    param_names = ["work", "library"]
    params = [
        ["40000 × 50 × 5, sorted", "40000 × 50 × 5, shuffled", "40000 × 50 × 1, sorted"],
        ["fastreg", "polars-ds", "DuckDB"],
    ]

    def prepare(self, work, library):
        X, y = problem(GROUPS * ROWS, 1 if "× 1," in work else 5)
        by = np.repeat(np.arange(GROUPS), ROWS)
        by = np.random.default_rng(1).permutation(by) if "shuffled" in work else by
        expected = partial(true_slopes, X[by == GROUPS - 1], y[by == GROUPS - 1])
        if library == "fastreg":
            return lambda: fr.fit_groups(X, y, by).theta[-1, 1:], expected
        frame, names = polars_frame(X, y, key=by)
        frame = frame.set_sorted("key") if "sorted" in work else frame
        if library == "DuckDB":
            import duckdb

            if len(names) > 1:
                raise NotImplementedError
            database = duckdb.connect()
            database.from_arrow(frame.to_arrow()).create("t")
            sql = "SELECT key, regr_slope(y, x0) s, regr_intercept(y, x0) FROM t GROUP BY key"

            def query():
                table = database.execute(sql).fetchnumpy()
                return table["s"][table["key"].argmax()]

            return query, expected
        import polars_ds

        model = polars_ds.lin_reg(*names, target="y", add_bias=True, solver="cholesky")

        def call():
            table = frame.group_by("key").agg(model.alias("theta"))
            return _slopes(table["theta"][table["key"].arg_max()])

        return call, expected


def _slopes(cell):
    """Both Polars plug-ins put the intercept last."""
    while len(cell) == 1 and not isinstance(cell, dict):
        cell = cell[0]
    return list(cell.values() if isinstance(cell, dict) else cell)[:-1]


class Stacked(_Benchmark):
    param_names, params = ["work", "library"], [["40000 × 50 × 5"], ["fastreg", "NumPy"]]

    def prepare(self, work, library):
        X, y = problem(GROUPS * ROWS, 5)
        X, y = X.reshape(GROUPS, ROWS, 5), y.reshape(GROUPS, ROWS)
        A, expected = with_ones(X), partial(true_slopes, X[-1], y[-1])
        if library == "fastreg":
            return lambda: fr.fit_stacked(X, y).theta[-1, 1:], expected
        flipped = A.transpose(0, 2, 1)
        return lambda: np.linalg.solve(flipped @ A, flipped @ y[..., None])[-1, 1:, 0], expected


class Rolling(_Benchmark):
    param_names = ["work", "library"]
    params = [["1000000 × 5, window 250"], ["fastreg", "polars-ds", "polars-ols"]]

    def prepare(self, work, library):
        X, y = problem(1_000_000, 5)
        expected = partial(true_slopes, X[-250:], y[-250:])
        if library == "fastreg":
            return lambda: fr.fit_rolling(X, y, 250).theta[-1, 1:], expected
        import polars as pl

        frame, names = polars_frame(X, y)
        if library == "polars-ds":
            import polars_ds

            model = polars_ds.rolling_lin_reg(
                *names, target="y", window_size=250, add_bias=True
            ).struct.field("coeffs")
        else:
            import polars_ols  # noqa: F401

            model = pl.col("y").least_squares.rolling_ols(
                *names, window_size=250, add_intercept=True, mode="coefficients"
            )
        return lambda: _slopes(frame.select(model).to_series()[-1]), expected

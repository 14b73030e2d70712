"""Groups, stacks and windows. The error is that of the last fit's slopes."""

import numpy as np

import fastreg as fr

from ..common import number_in, problem, shape_of, with_ones
from ..comparison import _Comparison
from ..reference import refined_slopes
from .fits import polars_frame


def _slopes(cell):
    """Both Polars plug-ins put the intercept last."""
    while len(cell) == 1 and not isinstance(cell, dict):
        cell = cell[0]
    return list(cell.values() if isinstance(cell, dict) else cell)[:-1]


class Groups(_Comparison):
    title = "Groups"
    section = "many"
    works = ["20,000 × 50 × 5, sorted", "20,000 × 50 × 5, shuffled", "20,000 × 50 × 1, sorted"]
    libraries = ["fastreg", "polars-ds", "DuckDB"]
    headlines = ["20,000 × 50 × 5, sorted"]

    def load(self, work):
        groups, rows, features = shape_of(work)
        self.X, self.y = problem(groups * rows, features)
        self.by = np.repeat(np.arange(groups), rows)
        if "shuffled" in work:
            self.by = np.random.default_rng(1).permutation(self.by)
        last = self.by == groups - 1
        self.expected = refined_slopes(self.X[last], self.y[last])

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit_groups(self.X, self.y, self.by).theta[-1, 1:]
        frame, names = polars_frame(self.X, self.y, key=self.by)
        if "sorted" in self.work:
            frame = frame.set_sorted("key")
        if library == "polars-ds":
            return _groups_by_polars_ds(frame, names)
        return _groups_by_duckdb(frame) if len(names) == 1 else None


def _groups_by_polars_ds(frame, names):
    import polars_ds

    model = polars_ds.lin_reg(*names, target="y", add_bias=True, solver="cholesky")

    def call():
        table = frame.group_by("key").agg(model.alias("theta"))
        return _slopes(table["theta"][table["key"].arg_max()])

    return call


def _groups_by_duckdb(frame):
    import duckdb

    database = duckdb.connect()
    database.from_arrow(frame.to_arrow()).create("t")
    sql = "SELECT key, regr_slope(y, x0) s, regr_intercept(y, x0) FROM t GROUP BY key"

    def call():
        table = database.execute(sql).fetchnumpy()
        return table["s"][table["key"].argmax()]

    return call


class Stacked(_Comparison):
    title = "Stacked"
    section = "many"
    works = ["40,000 × 50 × 5"]
    libraries = ["fastreg", "NumPy"]

    def load(self, work):
        groups, rows, features = shape_of(work)
        X, y = problem(groups * rows, features)
        self.X = X.reshape(groups, rows, features)
        self.y = y.reshape(groups, rows)
        self.expected = refined_slopes(self.X[-1], self.y[-1])

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit_stacked(self.X, self.y).theta[-1, 1:]
        A = with_ones(self.X)
        flipped = A.transpose(0, 2, 1)
        return lambda: np.linalg.solve(flipped @ A, flipped @ self.y[..., None])[-1, 1:, 0]


class Rolling(_Comparison):
    title = "Rolling"
    section = "many"
    works = ["500,000 × 5, window 250"]
    libraries = ["fastreg", "polars-ds", "polars-ols"]
    headlines = works

    def load(self, work):
        self.X, self.y = problem(*shape_of(work))
        self.window = int(number_in(work, "window {}"))
        self.expected = refined_slopes(self.X[-self.window :], self.y[-self.window :])

    def prepare(self, library):
        if library == "fastreg":
            return lambda: fr.fit_rolling(self.X, self.y, self.window).theta[-1, 1:]
        import polars as pl

        frame, names = polars_frame(self.X, self.y)
        if library == "polars-ds":
            import polars_ds

            model = polars_ds.rolling_lin_reg(
                *names, target="y", window_size=self.window, add_bias=True
            ).struct.field("coeffs")
        else:
            import polars_ols  # noqa: F401

            model = pl.col("y").least_squares.rolling_ols(
                *names, window_size=self.window, add_intercept=True, mode="coefficients"
            )
        return lambda: _slopes(frame.select(model).to_series()[-1])

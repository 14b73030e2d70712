"""Frames, categories and searches that could be slow, each beside a neighbour that is not."""

import warnings

import numpy as np

import fastreg as fr

from .common import problem, sized

HOLDERS = ["array", "Float64", "Float64 gaps", "polars chunks", "polars gaps", "arrow chunks"]


def held_as(X, holder, chunks=2):
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    if holder == "array":
        return X
    frame = pd.DataFrame(X).rename(columns=str)
    if holder.endswith("gaps"):
        frame.iloc[7] = np.nan
    if holder.startswith("Float64"):
        return frame.astype("Float64")
    table = pa.table(frame)
    if holder.endswith("chunks"):
        table = pa.Table.from_batches(table.to_batches(-(-len(X) // chunks)))
    return table if holder.startswith("arrow") else pl.from_arrow(table, rechunk=False)


class WideFrames:
    param_names = ["holder", "rows"]
    params = [HOLDERS, [16_000, 17_000]]

    def setup(self, holder, rows):
        X, self.y = problem(sized(rows), sized(1000))
        self.X = held_as(X, holder)

    def time_fit(self, holder, rows):
        fr.fit(self.X, self.y, missing="drop")


class LongFrames:
    param_names = ["holder", "chunks"]
    params = [HOLDERS, [2, 1000]]

    def setup(self, holder, chunks):
        if chunks > 2 and not holder.endswith("chunks"):
            raise NotImplementedError  # which asv takes as a skip
        X, self.y = problem(sized(1_000_000), 10)
        self.X = held_as(X, holder, chunks)
        self.groups = np.random.default_rng(0).integers(0, len(X) // 1000, len(X))

    def time_fit(self, holder, chunks):
        fr.fit(self.X, self.y, missing="drop")

    def time_shuffled_groups(self, holder, chunks):
        fr.fit_groups(self.X, self.y, self.groups, missing="drop")


class Categories:
    param_names = ["kind", "levels"]
    params = [
        ["integers", "floats", "text", "category", "polars text", "polars category"],
        [10, 1000],
    ]

    def setup(self, kind, levels):
        import pandas as pd
        import polars as pl

        X, self.y = problem(sized(200_000), 5)
        codes = pd.Series(np.random.default_rng(0).integers(0, sized(levels), len(X)))
        dtype = {"integers": int, "floats": float}.get(kind, str)
        self.X = pd.DataFrame(X).rename(columns=str).assign(level=codes.astype(dtype))
        if kind.endswith("category"):
            self.X = self.X.astype({"level": "category"})
        if kind.startswith("polars"):
            self.X = pl.from_pandas(self.X)

    def time_fit(self, kind, levels):
        fr.fit(self.X, self.y, expand=fr.OneHot("level"))


def search(X, y, penalties):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fr.GridEdgeWarning)
        fr.ridge_cv(X, y, np.logspace(-2, 4, penalties))


class Penalties:
    param_names = ["shape", "penalties"]
    params = [[(2000, 500), (200_000, 50), (300, 3000)], [5, 100]]

    def setup(self, shape, penalties):
        self.X, self.y = problem(*map(sized, shape))

    def time_ridge_cv(self, shape, penalties):
        search(self.X, self.y, penalties)


class SearchedTargets:
    param_names = ["targets at a time"]
    params = [50, 600]

    def setup(self, size):
        self.X, y = problem(1000, 5)
        self.Y = y[:, None] + np.random.default_rng(1).standard_normal((1000, 600))

    def time_ridge_cv(self, size):
        for first in range(0, 600, size):
            search(self.X, self.Y[:, first : first + size], 5)

"""Read Polars' numbers, in place if they are one chunk with no nulls, and its categories."""

import sys
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from threading import Lock

import numpy as np

from ..._types import Array, Data
from ..columns import Deferred, Rows
from ..encoding import factorise_array
from .frames import NativeColumns, Run, is_scattered


@cache
def _plain_types() -> frozenset[type]:
    """The dtypes that NumPy has too."""
    names = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    return frozenset(
        getattr(sys.modules["polars"], name) for name in [*names, "Float32", "Float64"]
    )


def _deferred(columns: Sequence[Data]) -> Deferred:
    """Columns of one dtype, which Polars converts in one call."""
    polars = sys.modules["polars"]
    frame = polars.DataFrame([series.alias(str(j)) for j, series in enumerate(columns)])
    plain = type(columns[0].dtype) in _plain_types()
    lock = Lock()

    @cache
    def to_gather() -> Data:
        chunks = max(series.n_chunks() for series in columns)
        return frame.rechunk() if is_scattered(chunks, len(columns)) else frame

    def read(rows: Rows) -> Array:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(frame))
            some = frame.slice(start, stop - start)
        else:
            with lock:  # or each thread would make a copy
                whole = to_gather()
            some = whole[rows]
        if not plain:
            some = some.cast(polars.Float64)
        return np.asarray(some.to_numpy(), np.float64)

    return Deferred(read, frame.shape)


def _storage(series: Data) -> str:
    dtype = series.dtype
    if type(dtype) in _plain_types() and series.n_chunks() == 1 and not series.null_count():
        return "whole"
    numeric = dtype.is_numeric() or dtype == sys.modules["polars"].Boolean
    return str(dtype) if numeric else "other"


class PolarsColumns(NativeColumns):
    backend = "polars"

    def _series(self, j: int) -> Data:
        return self.native.to_series(j) if self.by_name else self.native

    def _runs(self, chosen: Sequence[int]) -> list[Run]:
        runs: list[Run] = []
        pairs = [(j, self._series(j)) for j in chosen]
        for storage, alike in groupby(pairs, lambda pair: _storage(pair[1])):
            if storage == "whole":
                runs += [([j], series.to_numpy()[:, None]) for j, series in alike]
                continue
            columns, arrays = zip(*alike, strict=True)
            runs.append((columns, None if storage == "other" else _deferred(arrays)))
        return runs

    def vectors(self) -> dict[int, Array]:
        polars = sys.modules["polars"]
        dtypes = self.native.dtypes if self.by_name else [self.native.dtype]
        return {
            j: self._series(j).to_numpy()
            for j, dtype in enumerate(dtypes)
            if type(dtype) is polars.Array and type(dtype.inner) in _plain_types()
        }

    def encode(self, j: int) -> tuple[Array, Array]:
        polars = sys.modules["polars"]
        series = self._series(j)
        if series.dtype == polars.String:
            distinct = series.unique().drop_nulls()
            if len(distinct):
                codes = series.cast(polars.Enum(distinct)).to_physical().cast(polars.Int64)
                return distinct.to_numpy(), codes.fill_null(-1).to_numpy()
        if series.dtype not in (polars.Categorical, polars.Enum):
            return super().encode(j)
        # The dtype may know levels that the column lacks, so a row of each names the others.
        physical = series.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
        used, codes = factorise_array(physical, self.where(j))
        examples = np.empty(len(used), np.int64)
        examples[codes] = np.arange(len(codes))
        if series.null_count():  # whose code sorts first
            examples = examples[1:]
            codes -= 1
        return np.array(series.gather(examples).to_list(), object), codes

"""Read pandas, Polars and PyArrow frames and series through Narwhals."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from .._types import Array
from .arrays import (
    NATIVE_FLOATS,
    ArrayColumns,
    Deferred,
    Part,
    as_part,
    check_integer_digits,
    not_numeric,
)

_SMALL = 16_384  # rows under which a copy costs less than handling a column in pieces


def _in_place(series: Any) -> bool:
    """Whether ``to_numpy`` gives a view."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return isinstance(native.dtype, np.dtype)
    chunks = native.n_chunks() if series.implementation.is_polars() else native.num_chunks
    primitive = series.dtype.is_float() or series.dtype.is_integer()
    return chunks == 1 and primitive and series.dtype != nw.Int128 and not series.null_count()


class FrameColumns(ArrayColumns):
    """A frame or a series as named columns."""

    def __init__(self, data: Any, argument: str) -> None:
        self.argument, self.data = argument, data
        self.by_name = isinstance(data, nw.DataFrame)
        self.ndim = 2 if self.by_name else 1
        if self.by_name:
            self.labels = tuple(data.columns)
            if len(set(map(str, self.labels))) < len(self.labels):
                raise ValueError(f"{argument} needs column names that are unique as text.")
        elif data.name not in (None, ""):
            self.labels = (data.name,)
        self.shape = (len(data), len(self.labels) if self.labels is not None else 1)
        self.backend = str(data.implementation.value)
        self.index = nw.maybe_get_index(data)

    def where(self, j: int) -> str:
        return f"{self.argument} column {self.labels[j]!r}" if self.labels else self.argument

    def series(self, j: int) -> Any:
        return self.data.get_column(self.labels[j]) if self.by_name and self.labels else self.data

    def _part(self, j: int) -> Part:
        series = self.series(j)
        dtype = series.dtype

        def where(_: int) -> str:
            return self.where(j)

        if dtype in (nw.Object, nw.Unknown):
            return as_part(series.to_numpy()[:, None], where)
        if not (dtype.is_numeric() or dtype == nw.Boolean):  # a cast would parse text
            raise not_numeric(self.where(j), "text" if dtype == nw.String else str(dtype))
        if _in_place(series):
            return as_part(series.to_numpy()[:, None], where)
        if dtype in (nw.Int64, nw.UInt64) and any(
            abs(v) > 2**53 for v in series.head(64).drop_nulls()[:1]
        ):
            check_integer_digits(series.drop_nulls().to_numpy()[:, None], where)

        def read(rows: slice | Array) -> Array:
            chosen = series[rows]
            if series.implementation.is_pyarrow():  # its checked cast refuses large integers
                return np.asarray(chosen.to_numpy(), dtype=np.float64)[:, None]
            if series.implementation.is_pandas_like():
                return chosen.cast(nw.Float64).to_native().to_numpy(float, na_value=np.nan)[:, None]
            return chosen.cast(nw.Float64).to_numpy()[:, None]

        return (
            read(slice(0, len(series)))
            if len(series) <= _SMALL
            else Deferred(read, (len(series), 1))
        )

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        chosen = range(self.shape[1]) if columns is None else columns
        if self.by_name and len(chosen) > 1 and self.shape[0] * len(chosen) <= 16 * _SMALL:
            kinds = self.data.schema.dtypes()
            if all(kinds[j].is_float() for j in chosen):  # one copy beats handling each column
                frame = self.data if [*chosen] == [*range(len(kinds))] else self.data[:, [*chosen]]
                if (values := frame.to_numpy()).dtype in NATIVE_FLOATS:
                    return [values]
        return [self._part(j) for j in chosen]

    def is_text(self, j: int) -> bool:
        return self.shape[0] > 0 and self.series(j).dtype in (nw.String, nw.Categorical, nw.Enum)

    def encode(self, j: int) -> tuple[Array, Array]:
        """The distinct values in any order, and each row's place among them, or -1."""
        series = self.series(j)
        if series.implementation.is_pandas_like():
            codes, distinct = series.to_native().factorize()
            return np.asarray(distinct), codes
        if not (distinct := series.drop_nulls().unique().to_list()):
            return np.zeros(0, object), np.full(len(series), -1)
        codes = series.replace_strict(distinct, [*range(len(distinct))], return_dtype=nw.Int64)
        return np.array(distinct, object), codes.fill_null(-1).to_numpy()

    def values(self, j: int) -> tuple[Array, Array | None]:
        series = self.series(j)
        if getattr(series.dtype, "time_zone", None):  # NumPy has no zones
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if series.null_count():  # with nulls among them, integers would become floats
            return series.drop_nulls().to_numpy(), series.is_null().to_numpy()
        return series.to_numpy(), None


def as_frame_columns(data: Any, argument: str) -> FrameColumns | None:
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame. Collect it, or feed an Accumulator batches.")
    return (
        FrameColumns(wrapped, argument) if isinstance(wrapped, (nw.DataFrame, nw.Series)) else None
    )

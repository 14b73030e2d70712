"""Read keys, categories and unusual columns of frames and series through Narwhals."""

import threading
from collections.abc import Sequence
from typing import TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from ..._types import Array, Data
from ..columns import SHORT, Columns, Deferred, NativeType, Part, Rows, check_unique
from ..encoding import distinct_objects
from ..values import EXACT_INTEGERS, as_part, check_integer_digits, holds_text, not_numeric

Series: TypeAlias = "nw.Series[Data]"

_BEYOND_NUMPY = (nw.Int128, nw.UInt128)
_ENCODED = (nw.String, nw.Categorical, nw.Enum, *_BEYOND_NUMPY)


def _holds_objects(series: Series) -> bool:
    """Narwhals calls a pandas column of objects text if its first hundred are text or missing."""
    return series.implementation.is_pandas_like() and series.to_native().dtype == object


def _without_arrow_encoding(series: Series) -> Series:
    """Undo dictionaries, runs and views, which hide nulls and which few functions take."""
    native = series.to_native()
    in_pandas = hasattr(getattr(native, "dtype", None), "pyarrow_dtype")
    if not (in_pandas or series.implementation.is_pyarrow()):
        return series
    import pyarrow as pa
    import pyarrow.compute as pc

    given = native.array.__arrow_array__() if in_pandas else native
    column = given
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    encoded = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if encoded else column.type
    kind = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)
    if encoded:
        chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks]
        column = pa.chunked_array(chunks, kind)
    elif kind != column.type:
        column = column.cast(kind)
    return series if column is given else nw.from_native(column, series_only=True)


def _in_place(series: Series) -> bool:
    """Whether ``to_numpy`` gives a view."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return isinstance(native.dtype, np.dtype)
    chunks = native.n_chunks() if series.implementation.is_polars() else native.num_chunks
    primitive = series.dtype.is_float() or series.dtype.is_integer()
    if chunks != 1 or not primitive or series.dtype in _BEYOND_NUMPY:
        return False
    return not series.null_count()


def _to_numpy(series: Series) -> Array:
    if series.dtype not in _BEYOND_NUMPY:
        return series.to_numpy()
    integers = series.to_list()
    small = all(abs(value) < 2**63 for value in integers)
    return np.array(integers, np.int64 if small else object)


def _to_floats(series: Series) -> Array:
    if series.implementation.is_pyarrow():  # its checked cast refuses large integers
        return np.asarray(series.to_numpy(), dtype=np.float64)
    if series.implementation.is_pandas_like():
        return series.to_native().to_numpy(float, na_value=np.nan)
    return series.cast(nw.Float64).to_numpy()


def _starts_with_large_integers(series: Series) -> bool:
    if series.dtype not in (nw.Int64, nw.UInt64, *_BEYOND_NUMPY):
        return False
    first = series.head(64).drop_nulls().head(1).to_list()
    return bool(first) and abs(first[0]) > EXACT_INTEGERS


def _check_digits(series: Series, where: str) -> None:
    if _starts_with_large_integers(series):
        check_integer_digits(_to_numpy(series.drop_nulls())[:, None], lambda _: where)


def _deferred(series: Series) -> Deferred:
    """A call costs as much as thousands of rows, so each thread converts ahead of its reads."""
    ahead = threading.local()

    def read(chosen: Rows) -> Array:
        if not isinstance(chosen, slice):
            return _to_floats(series[chosen])[:, None]
        start, stop, _ = chosen.indices(len(series))
        if stop - start > SHORT // 2:
            return _to_floats(series[start:stop])[:, None]
        if not hasattr(ahead, "start") or not ahead.start <= start <= stop <= ahead.start + SHORT:
            ahead.values = _to_floats(series[start : start + SHORT])[:, None]
            ahead.start = start
        return ahead.values[start - ahead.start : stop - ahead.start]

    return Deferred(read, (len(series), 1))


def _read_numbers(series: Series, where: str) -> Part:
    rows = len(series)
    dtype = series.dtype
    if not (dtype.is_numeric() or dtype == nw.Boolean):  # a cast would parse text
        if series.null_count() == rows:  # with no values, its type was a guess
            return np.full((rows, 1), np.nan)
        if dtype in (nw.Object, nw.Unknown) or _holds_objects(series):
            return as_part(series.to_numpy()[:, None], lambda _: where)
        if dtype == nw.String:
            raise holds_text(where, series.unique(maintain_order=True).to_list())
        raise not_numeric(where, str(dtype))
    if _in_place(series):
        return as_part(series.to_numpy()[:, None], lambda _: where)
    _check_digits(series, where)
    return _to_floats(series)[:, None] if rows <= SHORT else _deferred(series)


def _used_categories(categorical: Data) -> tuple[Array, Array]:
    """From its own codes. Pandas would hash them to factorise it, or to drop unused categories."""
    codes = categorical.codes.astype(np.int64)
    used = np.zeros(len(categorical.categories) + 1, bool)  # the last is for the missing code, -1
    used[codes] = True
    distinct = np.asarray(categorical.categories)
    if used[:-1].all():
        return distinct, codes
    return distinct[used[:-1]], np.append(np.cumsum(used[:-1]) - 1, -1)[codes]


class FrameColumns(Columns):
    """A frame or a series as named columns."""

    def __init__(self, data: Data, argument: str) -> None:
        self.argument = argument
        self.data = data
        self.by_name = isinstance(data, nw.DataFrame)
        self.ndim = 2 if self.by_name else 1
        if self.by_name:
            self.labels = tuple(data.columns)
            check_unique(self.labels, argument)
        elif data.name not in (None, ""):
            self.labels = (data.name,)
        self.shape = (len(data), 1 if self.labels is None else len(self.labels))
        self.backend = str(data.implementation.value)
        self.index = nw.maybe_get_index(data)

    def _as_given(self, j: int) -> Series:
        return self.data.get_column(self.labels[j]) if self.by_name and self.labels else self.data

    def _series(self, j: int) -> Series:
        return _without_arrow_encoding(self._as_given(j))

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        chosen = range(self.shape[1]) if columns is None else columns
        return [_read_numbers(self._series(j), self.where(j)) for j in chosen]

    def check_digits(self, j: int) -> None:
        _check_digits(self._series(j), self.where(j))

    def select(self, columns: Sequence[int]) -> Columns:
        return FrameColumns(self.data[:, list(columns)], self.argument)

    def is_text(self, j: int) -> bool:
        return self.shape[0] > 0 and self._as_given(j).dtype in _ENCODED

    def encode(self, j: int) -> tuple[Array, Array]:
        series = self._series(j)
        native = series.to_native()
        if series.implementation.is_pandas_like():
            if hasattr(native.dtype, "categories"):
                return _used_categories(native.array)
            try:
                codes, distinct = native.factorize()
            except TypeError:  # not every missing value can be hashed
                return distinct_objects(native.to_numpy(), self.where(j))
            return np.asarray(distinct), codes
        if series.implementation.is_pyarrow():
            encoded = native.dictionary_encode().combine_chunks()
            distinct = encoded.dictionary.to_pylist()
            return np.array(distinct, object), encoded.indices.fill_null(-1).to_numpy()
        distinct = series.drop_nulls().unique()
        if not len(distinct):
            return np.zeros(0, object), np.full(len(series), -1)
        if series.dtype in _BEYOND_NUMPY:  # a list of them would be read as 64-bit integers
            labels = distinct.sort().to_list()
            codes = series.rank("dense").cast(nw.Int64) - 1
        else:
            labels = distinct.to_list()
            codes = series.replace_strict(labels, list(range(len(labels))), return_dtype=nw.Int64)
        return np.array(labels, object), codes.fill_null(-1).to_numpy()

    def values(self, j: int) -> tuple[Array, Array | None]:
        series = self._series(j)
        if getattr(series.dtype, "time_zone", None):  # NumPy has no zones
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        absent = None
        if series.null_count():  # with nulls among them, integers would become floats
            absent = series.is_null().to_numpy()
            series = series.drop_nulls()
        return _to_numpy(series), absent

    def declared_levels(self, j: int) -> list[Data] | None:
        series = self._as_given(j)
        if isinstance(series.dtype, nw.Enum):
            return list(series.dtype.categories)
        # Polars' Categorical declares no order: its own is that of first use in the process.
        if series.dtype != nw.Categorical or series.implementation.is_polars():
            return None
        native = series.to_native()
        if series.implementation.is_pandas_like():
            if hasattr(native.dtype, "categories"):
                return native.dtype.categories.tolist()
            native = native.array.__arrow_array__()
        listed = (value for chunk in native.chunks for value in chunk.dictionary.to_pylist())
        return list(dict.fromkeys(listed))

    def native_type(self, j: int) -> NativeType:
        series = self._as_given(j)
        native = series.to_native()
        dtype = native.type if series.implementation.is_pyarrow() else native.dtype
        return NativeType(str(self.backend), dtype)


def as_frame_columns(data: Data, argument: str) -> FrameColumns | None:
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame. Collect it, or feed an Accumulator batches.")
    if isinstance(wrapped, (nw.DataFrame, nw.Series)):
        return FrameColumns(wrapped, argument)
    return None

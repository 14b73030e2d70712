"""Recognise the container that holds the user's data.

A new container is a subclass of `Columns` in `readers/`, and a line in `as_columns`. A library is
looked for in ``sys.modules`` and never imported: if the user has its data, it is loaded already.
"""

import sys
from collections.abc import Mapping

import numpy as np

from .._types import Data
from .columns import Columns, NativeType
from .counts import Counts, marked_as_counts
from .readers.arrays import ArrayColumns, DictColumns, RecordColumns, as_array
from .readers.arrow import ArrowColumns
from .readers.frames import spread_vectors
from .readers.pandas import PandasColumns, column_names
from .readers.polars import PolarsColumns
from .readers.sparse import SparseColumns


def _pandas_type(data: Data) -> NativeType | None:
    """The dtype of a pandas array or index, which Narwhals does not wrap."""
    pandas = sys.modules.get("pandas")
    if pandas and (
        isinstance(data, (pandas.DatetimeIndex, pandas.arrays.DatetimeArray))
        or isinstance(getattr(data, "dtype", None), pandas.api.extensions.ExtensionDtype)
    ):
        return NativeType("pandas", data.dtype)
    return None


def _as_native(data: Data, argument: str) -> Columns | None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return PandasColumns(data, argument, column_names(data))
    if pandas and isinstance(data, pandas.Series):
        return PandasColumns(data, argument, None)
    polars = sys.modules.get("polars")
    if polars and isinstance(data, polars.DataFrame):
        return spread_vectors(PolarsColumns(data, argument, data.columns))
    if polars and isinstance(data, polars.Series):
        return spread_vectors(PolarsColumns(data, argument, None))
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow and isinstance(data, (pyarrow.Table, pyarrow.RecordBatch)):
        return spread_vectors(ArrowColumns(pyarrow.table(data), argument, data.schema.names))
    if pyarrow and isinstance(data, pyarrow.ChunkedArray):
        return spread_vectors(ArrowColumns(data, argument, None))
    if pyarrow and isinstance(data, pyarrow.Array):
        return spread_vectors(ArrowColumns(pyarrow.chunked_array([data]), argument, None))
    return None


def _as_counts(counts: Counts, argument: str) -> Columns:
    if argument != "weights":
        raise TypeError(f"Counts is only for weights=, and not for {argument}.")
    if isinstance(counts.n, str):
        raise TypeError(
            f"Counts cannot name a column here. Pass Counts(data[{counts.n!r}]) instead."
        )
    return marked_as_counts(as_columns(counts.n, argument))


def as_columns(data: Data, argument: str) -> Columns:
    """``data`` through its reader. ``argument`` is its name in messages."""
    if type(data) is np.ndarray and data.dtype.names is None:
        return ArrayColumns(data, argument)
    if isinstance(data, Columns):
        return data
    if isinstance(data, Counts):
        return _as_counts(data, argument)
    native = _as_native(data, argument)
    if native is not None:
        return native
    listed = isinstance(data, (list, tuple)) and len(data) > 0
    if isinstance(data[0] if listed else data, Mapping):
        return DictColumns(data, argument, as_columns)
    if hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None:
        raise TypeError(
            f"{argument} is a Dask collection, which would be computed whole. "
            "Use fastreg.dask.fit(X, y), or call .compute() first."
        )
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return SparseColumns(data, argument)
    if not isinstance(data, (list, tuple, np.ndarray)):
        from .readers.narwhals import as_frame_columns  # Narwhals is slow to import

        columns = as_frame_columns(data, argument)
        if columns is not None:
            return columns
    array = as_array(data, argument)
    if array.dtype.names:
        return RecordColumns(array, argument, array.dtype.names)
    return ArrayColumns(array, argument, _pandas_type(data))


def check_aligned(*inputs: Columns | None) -> None:
    """Refuse inputs whose rows do not correspond."""
    first = None
    indexed = None
    for columns in inputs:
        if columns is None:
            continue
        first = first or columns
        if columns.shape[0] != first.shape[0]:
            raise ValueError(
                f"{first.argument} has {first.shape[0]} rows but {columns.argument} has "
                f"{columns.shape[0]}. They need one for each sample."
            )
        if columns.index is not None:
            indexed = indexed or columns
            if columns.index is not indexed.index and not columns.index.equals(indexed.index):
                raise ValueError(
                    f"{indexed.argument} and {columns.argument} have different pandas indexes. "
                    "Align them with .loc or .reindex, or pass .to_numpy() to pair by position."
                )


def as_rows(X: Data, width: int) -> Columns:
    """X for a model with so many columns. SciPy gives one row of a sparse array as 1-D."""
    columns = as_columns(X, "X")
    if isinstance(columns, SparseColumns) and columns.ndim == 1 and columns.shape[0] == width:
        return SparseColumns(columns.matrix.T, "X")
    return columns

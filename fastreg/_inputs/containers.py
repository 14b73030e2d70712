"""Recognise the container that holds the user's data."""

import sys
from typing import Any

import numpy as np

from .arrays import ArrayColumns, as_array
from .sparse import SparseColumns


def as_columns(data: Any, argument: str) -> ArrayColumns:
    if type(data) is np.ndarray:
        return ArrayColumns(data, argument)
    if hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None:
        raise TypeError(
            f"{argument} is a Dask collection, which would be computed whole. "
            "Use fastreg.dask.fit(X, y), or call .compute() first."
        )
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return SparseColumns(data, argument)
    if not isinstance(data, (list, tuple, np.ndarray)):
        from .frames import as_frame_columns  # Narwhals is slow to import

        if (columns := as_frame_columns(data, argument)) is not None:
            return columns
    return ArrayColumns(as_array(data, argument), argument)


def check_aligned(*inputs: ArrayColumns | None) -> None:
    """Refuse inputs whose rows do not correspond."""
    first = indexed = None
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
            if not columns.index.equals(indexed.index):
                raise ValueError(
                    f"{indexed.argument} and {columns.argument} have different pandas indexes. "
                    "Align them with .loc or .reindex, or pass .to_numpy() to pair by position."
                )

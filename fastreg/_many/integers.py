"""Read exactly the columns of integers that float64 cannot hold."""

from collections.abc import Iterator

import numpy as np

from .._data.arrays import ArrayColumns
from .._data.columns import Columns
from .._data.floats import EXACT_INTEGERS
from .._source.source import Source
from .._types import Array

_WIDE_TYPES = ("int64", "int128", "object")


def _candidates(columns: Columns) -> Iterator[int]:
    """The columns whose dtype can hold large integers."""
    if isinstance(columns, ArrayColumns):
        if columns.array.dtype.kind in "iuO":
            yield from range(columns.shape[1])
        return
    for j in range(columns.shape[1]):
        native = columns.native_type(j)
        if native is None or any(name in str(native.dtype).lower() for name in _WIDE_TYPES):
            yield j


def _as_large_integers(columns: Columns, j: int) -> Array | None:
    """A column's values, with 0 for the absent ones, if they are integers and some are large."""
    present, absent = columns.values(j)
    if present.dtype == object:
        is_integer = [isinstance(value, (int, np.integer)) for value in present]
        present = np.array(np.where(is_integer, present, 0).tolist())
    if present.dtype.kind not in "iu":
        return None
    if max(int(present.max(initial=0)), -int(present.min(initial=0))) <= EXACT_INTEGERS:
        return None
    if absent is None:
        return present
    values = np.zeros(len(absent), present.dtype)
    values[~absent] = present
    return values


def large_integers(source: Source) -> Iterator[tuple[str, Array]]:
    """The name of each column of X or y with integers above 2**53, and its values in the rows."""
    origin = source.origin
    rows = slice(None) if source.positions is None else source.positions
    for columns, categories in ((origin.X, source.layout.levels), (origin.y, {})):
        if columns is None:
            continue
        for j in _candidates(columns):
            values = None if j in categories else _as_large_integers(columns, j)
            if values is not None:
                yield columns.where(j), values[rows]

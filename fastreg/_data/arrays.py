"""Read NumPy arrays, and whatever converts to one, as columns."""

from collections.abc import Sequence

import numpy as np

from .._types import Array, Data
from .columns import Columns, NativeType, Part
from .floats import EXACT_INTEGERS, as_part
from .missing import with_mask


def _present_values(column: Array) -> tuple[Array, Array | None]:
    if column.dtype.kind == "T":
        column = column.astype(object)
    if np.ma.is_masked(column):
        return np.ma.compressed(column), np.ma.getmaskarray(column)
    return np.asarray(column), None


class ArrayColumns(Columns):
    """An array as columns known by position. ``native`` is the dtype that it had in pandas."""

    def __init__(self, array: Array, argument: str, native: NativeType | None = None) -> None:
        if array.ndim not in (1, 2):
            raise ValueError(f"{argument} must be 1-D or 2-D; got shape {array.shape}.")
        self.argument = argument
        self.ndim = array.ndim
        self.array = array if array.ndim == 2 else array[:, None]
        self.shape = self.array.shape  # type: ignore[assignment]
        self.native = native

    def _block(self, start: int, stop: int) -> Part:
        return as_part(self.array[:, start:stop], lambda j: self.where(start + j))

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        if columns is None:
            return [as_part(self.array, self.where)]
        if isinstance(columns, range):
            return [self._block(columns.start, columns.stop)]
        return [self._block(j, j + 1) for j in columns]

    def values(self, j: int) -> tuple[Array, Array | None]:
        return _present_values(self.array[:, j])

    def native_type(self, j: int) -> NativeType | None:
        return self.native


class RecordColumns(Columns):
    """A structured array as named columns."""

    labels: tuple[str, ...]
    by_name = True
    ndim = 2

    def __init__(self, records: Array, argument: str, fields: Sequence[str]) -> None:
        if records.ndim != 1 or any(records.dtype[field].shape for field in fields):
            raise ValueError(f"A structured {argument} must be 1-D, with one value in each field.")
        self.argument = argument
        self.records = records
        self.labels = tuple(fields)
        self.shape = (len(records), len(fields))

    def _part(self, j: int) -> Part:
        return as_part(self.records[self.labels[j]][:, None], lambda _: self.where(j))

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        chosen = range(self.shape[1]) if columns is None else columns
        return [self._part(j) for j in chosen]

    def values(self, j: int) -> tuple[Array, Array | None]:
        return _present_values(self.records[self.labels[j]])

    def select(self, columns: Sequence[int]) -> Columns:
        return RecordColumns(self.records, self.argument, [self.labels[j] for j in columns])


def _changed_by_numpy(items: Data, array: Array) -> bool:
    """Whether one dtype for a list turned numbers into text or times, or rounded integers."""
    if array.dtype.kind in "SU":
        return True
    if array.dtype.kind == "m":
        return any(type(item) is int for item in items)
    if array.dtype != np.float64:
        return False
    large = np.abs(array) >= EXACT_INTEGERS
    if not large.any():
        return False
    originals = np.array(items, dtype=object)[large]
    return any(isinstance(item, (int, np.integer)) for item in originals)


def as_array(data: Data, argument: str) -> Array:
    """``data`` as an array that keeps its masks, and its items' own values."""
    try:
        array = with_mask(data)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of equal length.") from error
    if array.ndim == 0:
        raise TypeError(f"{argument} must be an array, a list or a frame; got {data!r}.")
    listed = isinstance(data, (list, tuple)) and type(array) is np.ndarray
    if listed and _changed_by_numpy(data, array):
        return np.array(data, dtype=object)
    return array

"""Read NumPy's and Python's own containers: arrays, records, lists and dicts."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Sized

import numpy as np

from ..._types import Array, Data
from ..columns import Columns, NativeType, Part, check_unique
from ..values import EXACT_INTEGERS, as_part, with_mask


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


Reader = Callable[[Data, str], Columns]


def is_single(value: Data) -> bool:
    """Whether a dict's value is one row's, and not a column."""
    if isinstance(value, np.ndarray):
        return not value.ndim
    return isinstance(value, (str, bytes, Mapping)) or not isinstance(value, Sized)


class DictColumns(Columns):
    """A column is read only when it is used, so other keys may hold anything."""

    by_name = True
    ndim = 2
    labels: tuple[Hashable, ...]

    def __init__(self, data: Data, argument: str, read: Reader) -> None:
        self.argument = argument
        self._read = read
        self._columns: dict[int, Columns] = {}
        is_one_row = isinstance(data, Mapping) and any(map(is_single, data.values()))
        self._data = [data] if is_one_row else data
        if isinstance(self._data, Mapping):
            self.labels = tuple(data)
            rows = len(next(iter(data.values()), ()))
        elif all(isinstance(row, Mapping) for row in self._data):
            self.labels = tuple({name: None for row in self._data for name in row})
            rows = len(self._data)
        else:
            raise TypeError(f"{argument} has dicts among its rows, so all must be dicts.")
        check_unique(self.labels, argument)
        self.shape = (rows, len(self.labels))

    def _gather(self, name: Hashable) -> Data:
        if isinstance(self._data, Mapping):
            return self._data[name]
        values = [row.get(name) for row in self._data]  # a key that a row lacks is missing
        if values and isinstance(values[0], Mapping):
            raise ValueError(
                f"{self.argument} has a dict as the value of {name!r}. From pandas, pass the frame "
                'itself, or to_dict("records").'
            )
        if not all(map(is_single, values)):
            raise ValueError(
                f"{self.argument} has several values for {name!r} in one row. Pass a dict of "
                "single values, a dict of columns, or a list of rows."
            )
        return values

    def _column(self, j: int) -> Columns:
        if j not in self._columns:
            column = self._read(self._gather(self.labels[j]), self.where(j))
            if column.shape != (self.shape[0], 1):
                raise ValueError(
                    f"{self.where(j)} needs one value for each of {self.shape[0]} rows, as many as "
                    f"{self.labels[0]!r} has."
                )
            column.labels = None  # messages then name it as it is named here
            column.ndim = 1
            for other in self._columns.values() if column.index is not None else ():
                if other.index is not None and not other.index.equals(column.index):
                    raise ValueError(f"{self.argument} has columns with different pandas indexes.")
            self._columns[j] = column
        return self._columns[j]

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        chosen = range(self.shape[1]) if columns is None else columns
        return [part for j in chosen for part in self._column(j).parts()]

    def values(self, j: int) -> tuple[Array, Array | None]:
        return self._column(j).values(0)

    def select(self, columns: Sequence[int]) -> Columns:
        chosen = {self.labels[j]: self._gather(self.labels[j]) for j in columns}
        return DictColumns(chosen, self.argument, self._read)

    def starting_with(self, names: Sequence[str]) -> Columns:
        """The same with these keys first, if it has them all."""
        places = {label: j for j, label in enumerate(self.labels)}
        if not places.keys() >= set(names):
            return self
        first = [places.pop(name) for name in names]
        return self.select([*first, *places.values()])

    def is_text(self, j: int) -> bool:
        return self._column(j).is_text(0)

    def encode(self, j: int) -> tuple[Array, Array]:
        return self._column(j).encode(0)

    def declared_levels(self, j: int) -> list[Data] | None:
        return self._column(j).declared_levels(0)

    def native_type(self, j: int) -> NativeType | None:
        return self._column(j).native_type(0)

"""Read a dict of one row's values, a dict of columns, or a list of rows' dicts."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Sized

import numpy as np

from .._types import Array, Data
from .columns import Columns, NativeType, Part, check_unique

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

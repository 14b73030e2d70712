"""What the readers of pandas, Polars and PyArrow share.

Each reads numbers by its library's own cheapest calls, since Narwhals costs tens of microseconds a
column, which is more than a small fit. Keys, categories and unusual types go to `narwhals.py`.
"""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._types import Array, Data
from ..columns import SHORT, Columns, NativeType, Part, Pick, PickedColumns, check_unique
from ..values import EXACT_INTEGERS, as_part
from .arrays import ArrayColumns

_FLOAT64 = np.dtype(np.float64)
_TINY = 4096  # rows under which copying a column costs less than handling it as a part
_MOST_JOINED = 2**22  # cells

# Neighbouring columns that are read alike, and their numbers. None leaves them to Narwhals.
Run: TypeAlias = tuple[Sequence[int], Part | None]


def is_scattered(chunks: int, columns: int) -> bool:
    """Whether gathering rows would visit so many chunks that they are best joined first."""
    return chunks > 2 and chunks * columns > 300


class NativeColumns(Columns):
    """A frame or a series as named columns."""

    def __init__(self, native: Data, argument: str, names: Sequence[Hashable] | None) -> None:
        """``names`` is None for a series."""
        self.native = native
        self.argument = argument
        self.by_name = names is not None
        self.ndim = 2 if self.by_name else 1
        if names is not None:
            self.labels = tuple(names)
            check_unique(self.labels, argument)
        else:
            name = getattr(native, "name", None)
            if name is not None and not (isinstance(name, str) and not name):
                self.labels = (name,)
        self.shape = (len(native), 1 if names is None else len(names))

    @abstractmethod
    def _runs(self, chosen: Sequence[int]) -> list[Run]:
        """The chosen columns in order, as views where they allow that."""

    def vectors(self) -> dict[int, Array]:
        """By place, the columns that hold vectors of one size, as matrices with NaN for null."""
        return {}

    @cached_property
    def _general(self) -> Data:
        from .narwhals import as_frame_columns  # Narwhals is slow to import

        return as_frame_columns(self.native, self.argument)

    def _checked(self, columns: Sequence[int], numbers: Part) -> Part:
        if isinstance(numbers, np.ndarray):
            return as_part(numbers, lambda j: self.where(columns[j]))
        rows = self.shape[0]
        first_rows = numbers[0 : rows if rows <= SHORT else 64]
        large = (np.abs(first_rows[:64]) >= EXACT_INTEGERS).any(axis=0)
        for j in np.flatnonzero(large).tolist():
            self._general.check_digits(columns[j])
        return first_rows if rows <= SHORT else numbers

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        chosen = range(self.shape[1]) if columns is None else columns
        parts: list[Part] = []
        for run, numbers in self._runs(chosen):
            if numbers is None:
                parts += self._general.parts(run)
            elif type(numbers) is np.ndarray and numbers.dtype is _FLOAT64:
                parts.append(numbers)
            else:
                parts.append(self._checked(run, numbers))
        rows = self.shape[0]
        if len(parts) > 1 and rows <= _TINY and rows * len(chosen) <= _MOST_JOINED:
            arrays = [part if isinstance(part, np.ndarray) else part[0:rows] for part in parts]
            joined = np.empty((rows, len(chosen)), order="F")
            return [np.concatenate(arrays, axis=1, out=joined)]
        return parts

    def values(self, j: int) -> tuple[Array, Array | None]:
        return self._general.values(j)

    def select(self, columns: Sequence[int]) -> Columns:
        chosen = self._general.data[:, list(columns)].to_native()
        names = [self.labels[j] for j in columns] if self.labels else []
        return type(self)(chosen, self.argument, names)

    def is_text(self, j: int) -> bool:
        return self._general.is_text(j)

    def encode(self, j: int) -> tuple[Array, Array]:
        return self._general.encode(j)

    def declared_levels(self, j: int) -> list[Data] | None:
        return self._general.declared_levels(j)

    def native_type(self, j: int) -> NativeType | None:
        return self._general.native_type(j)


def spread_vectors(frame: NativeColumns) -> Columns:
    """Give each entry of a column of vectors, such as embeddings, a column of its own.

    A series of vectors is a matrix. In a frame, those of ``v`` are ``v[0]``, ``v[1]``, ...
    """
    matrices = frame.vectors()
    if not matrices:
        return frame
    spread: Columns
    if frame.by_name:
        picks = []
        labels: list[Hashable] = []
        for j, label in enumerate(frame.labels or ()):
            if j not in matrices:
                picks.append(Pick(frame, j))
                labels.append(label)
                continue
            entries = ArrayColumns(matrices[j], frame.where(j))
            picks += [Pick(entries, place) for place in range(entries.shape[1])]
            labels += [f"{label}[{place}]" for place in range(entries.shape[1])]
        check_unique(labels, frame.argument)
        spread = PickedColumns(picks, frame.argument, labels, by_name=True)
    else:
        spread = ArrayColumns(matrices[0], frame.argument)
    spread.backend = frame.backend
    return spread

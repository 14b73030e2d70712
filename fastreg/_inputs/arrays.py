"""Read NumPy arrays, and whatever converts to one, as blocks of float columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from .._errors import AccuracyWarning, warn
from .._types import Array

NATIVE_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


@dataclass(frozen=True, slots=True)
class Deferred:
    """Columns that the kernels cannot read where they lie, converted some rows at a time."""

    read: Callable[[slice | Array], Array]
    shape: tuple[int, int]

    def __getitem__(self, rows: Any) -> Any:
        return self.read(rows)


Part: TypeAlias = Array | Deferred


def is_absent(value: Any) -> bool:
    """Whether an object is None, NaN, NaT or pandas' NA, the last of which has no truth value."""
    return value is None or (same := value == value) is value is not True or not same


def not_numeric(where: str, found: str) -> TypeError:
    cure = "Drop it, convert it to numbers or, for categories, pass expand=fr.OneHot(column)."
    if "complex" in found:
        cure = "Pass the real and imaginary parts as separate columns."
    elif any(word in found.lower() for word in ("date", "time", "duration")):
        cure = "Convert it to numbers, such as days since a start date."
    return TypeError(f"{where} holds {found} values, not real numbers. {cure}")


def _from_objects(block: Array, where: Callable[[int], str]) -> Array:
    out = np.empty(block.shape)
    for j, column in enumerate(block.T):
        if all(issubclass(kind, (Real, Decimal, np.bool_)) for kind in set(map(type, column))):
            try:
                out[:, j] = column
            except OverflowError:
                raise ValueError(f"{where(j)} has a number too large for float64.") from None
            continue
        for value in column:
            if not (isinstance(value, (Real, Decimal, np.bool_)) or is_absent(value)):
                raise not_numeric(
                    where(j), "text" if isinstance(value, str) else type(value).__name__
                )
        out[:, j] = [np.nan if is_absent(value) else value for value in column]
    return out


def check_integer_digits(block: Array, where: Callable[[int], str]) -> None:
    """Warn of integers, such as nanosecond times, whose differences float64 would blur."""
    if block.dtype.kind not in "iu" or block.itemsize < 8 or not len(block):
        return
    for j in np.flatnonzero(np.abs(block[0].astype(float)) > 2**53).tolist():
        column = block[:, j]
        spacing = int(np.spacing(abs(float(column[0]))))
        if 0 < int(column.max()) - int(column.min()) < 1e10 * spacing and (column % spacing).any():
            warn(
                f"{where(j)} has integers above 2**53, which float64 rounds to multiples of "
                f"{spacing}. Subtract a common base from the column first.",
                AccuracyWarning,
            )


def as_part(block: Array, where: Callable[[int], str]) -> Part:
    """A 2-D array as the kernels will read it. ``where`` names a column for messages."""
    masked = isinstance(block, np.ma.MaskedArray)
    if block.dtype in NATIVE_FLOATS and not masked:
        return block
    if block.dtype.kind not in "biufO":
        raise not_numeric(where(0), "text" if block.dtype.kind in "SUT" else str(block.dtype))
    check_integer_digits(np.asarray(block), where)

    def read(rows: slice | Array) -> Array:
        chosen = block[rows]
        values = np.asarray(chosen)
        if masked:
            values = np.where(np.ma.getmaskarray(chosen), np.float64("nan"), values)
        return _from_objects(values, where) if values.dtype == object else values.astype(np.float64)

    return Deferred(read, (block.shape[0], block.shape[1]))


class ArrayColumns:
    """An array as columns known by position. Frames offer the same attributes."""

    labels: tuple[Any, ...] | None = None
    backend: str | None = None
    index: Any = None
    by_name = False

    def __init__(self, array: Array, argument: str) -> None:
        self.argument, self.ndim = argument, array.ndim
        if self.ndim not in (1, 2):
            raise ValueError(f"{argument} must be 1-D or 2-D; got shape {array.shape}.")
        self.array = array if self.ndim == 2 else array[:, None]
        self.shape: tuple[int, int] = self.array.shape  # type: ignore[assignment]

    def where(self, j: int) -> str:
        return self.argument if self.ndim == 1 else f"{self.argument} column {j}"

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        if columns is None:
            return [as_part(self.array, self.where)]
        if isinstance(columns, range):
            return [
                as_part(
                    self.array[:, columns.start : columns.stop], lambda j: self.where(columns[j])
                )
            ]
        return [
            as_part(self.array[:, j : j + 1], lambda _, j=j: self.where(j))  # type: ignore[misc]
            for j in columns
        ]

    def is_text(self, j: int) -> bool:
        """Whether a frame's column is text or categories, which its library encodes faster."""
        return False

    def values(self, j: int) -> tuple[Array, Array | None]:
        """A column's values of any type, without those marked absent, and that mark."""
        column = (
            self.array[:, j].astype(object) if self.array.dtype.kind == "T" else self.array[:, j]
        )
        if np.ma.is_masked(column):
            return np.ma.compressed(column), np.ma.getmaskarray(column)
        return np.asarray(column), None


def as_array(data: Any, argument: str) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        return data
    try:
        if isinstance(data, (list, tuple)) and np.ma.MaskedArray in set(map(type, data)):
            return np.ma.array(data)
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of equal length.") from error
    if array.ndim == 0:
        raise TypeError(f"{argument} must be an array, a list or a frame; got {data!r}.")
    if array.dtype.kind in "SU" and not isinstance(data, np.ndarray):
        return np.array(data, dtype=object)  # NumPy made text of any numbers among the text
    return array

"""Which values are missing, and how the others become floats or are refused.

A value is missing if it is None, a NaN or NaT of any type, pandas' NA, a frame's null, or masked.
That holds for features, targets, weights, keys, times and levels alike.
"""

from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import TypeAlias

import numpy as np

from .._errors import AccuracyWarning, warn
from .._types import Array, Data
from .columns import Deferred, Part, Rows


def is_absent(value: object) -> bool:
    """Whether a single object stands for a missing value."""
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, Decimal):
        return value.is_nan()  # comparing a signalling NaN would raise
    equals_itself = value == value
    if isinstance(equals_itself, (bool, np.bool_)):
        return not equals_itself
    return equals_itself is value  # pandas' NA answers every comparison with itself


def _may_be_masked(kind: type) -> bool:
    return (
        hasattr(kind, "__array__") and kind is not np.ndarray and not issubclass(kind, np.generic)
    )


def _from_list(items: Data) -> Array:
    """NumPy drops the masks of a list's items."""
    kinds = set(map(type, items))
    if type(np.ma.masked) in kinds:
        return np.array([None if item is np.ma.masked else item for item in items])
    if kinds and kinds <= {list, tuple} and items[0]:
        kinds = {type(items[0][0])}  # a stack's layers may be lists of masked rows
    if any(map(_may_be_masked, kinds)):
        arrays = [with_mask(item) for item in items]
        if any(map(np.ma.is_masked, arrays)):
            return np.ma.stack(arrays)
    return np.asarray(items)


def _from_nullable(data: Data) -> Array:
    """A pandas array or index with gaps, whose integers NumPy would round to floats."""
    absent = np.asarray(data.isna())
    present = np.asarray(data[~absent])
    if present.dtype.kind not in "iu":
        return np.asarray(data)
    values = np.zeros(len(absent), present.dtype)
    values[~absent] = present
    return np.ma.array(values, mask=absent)


def with_mask(data: Data) -> Array:
    """``data`` as an array, which is a masked array if ``data`` holds or converts to any."""
    if isinstance(data, (list, tuple)):
        return _from_list(data)
    array = np.asanyarray(data)
    if isinstance(array, np.ma.MaskedArray):
        return array
    if array.dtype.kind == "f" and array.ndim == 1 and hasattr(data, "isna") and data.isna().any():
        return _from_nullable(data)
    return np.asarray(array)


NATIVE_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
EXACT_INTEGERS = 2**53  # float64 holds every integer up to this

Where: TypeAlias = Callable[[int], str]  # names a block's column for a message


def not_numeric(where: str, found: str) -> TypeError:
    cure = "Convert it to numbers."
    if "complex" in found:
        cure = "Pass the real and imaginary parts as separate columns."
    elif any(word in found.lower() for word in ("date", "time", "duration", "period")):
        cure = "Convert it to numbers, such as days since a start date."
    elif where.startswith("X"):
        cure = "Drop it, convert it to numbers or, for categories, pass expand=fr.OneHot(column)."
    return TypeError(f"{where} holds {found} values, not real numbers. {cure}")


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def holds_text(where: str, values: Iterable[object]) -> TypeError:
    """The error for text, which shows the value that is most likely to have made it text."""
    texts = [str(value) for value in values if isinstance(value, (str, bytes))]
    if not texts:
        return not_numeric(where, "text")
    example = next((text for text in texts if not _reads_as_number(text)), texts[0])
    cure = "Convert it to numbers, after removing any separators, units or marks for gaps."
    if where.startswith("X"):
        cure += " Or drop it or, for categories, pass expand=fr.OneHot(column)."
    return TypeError(
        f"{where} holds text values such as {example[:60]!r}, not real numbers. {cure}"
    )


def _is_real(kind: type) -> bool:
    # NumPy's durations are a subclass of its integers.
    return kind is not np.timedelta64 and issubclass(kind, (Real, Decimal, np.bool_))


def _real_or_nan(value: object, column: Array, where: str) -> object:
    if is_absent(value):
        return np.nan
    if isinstance(value, str):
        raise holds_text(where, column)
    if not _is_real(type(value)):
        raise not_numeric(where, type(value).__name__)
    return value


def _from_objects(block: Array, where: Where) -> Array:
    out = np.empty(block.shape)
    for j, column in enumerate(block.T):
        kinds = set(map(type, column))
        if Decimal in kinds or not all(map(_is_real, kinds)):
            name = where(j)
            column = [_real_or_nan(value, column, name) for value in column]
        try:
            out[:, j] = column
        except OverflowError:
            raise ValueError(f"{where(j)} has a number too large for float64.") from None
    return out


def check_integer_digits(block: Array, where: Where) -> None:
    """Warn of integers, such as nanosecond times, whose differences float64 would round."""
    if block.dtype == object:
        for j, column in enumerate(block.T):
            _check_object_digits(column, where(j))
        return
    if block.dtype.kind not in "iu" or block.itemsize < 8 or not len(block):
        return
    if np.ma.is_masked(block):
        for j in range(block.shape[1]):
            _check_column_digits(np.ma.compressed(block[:, j]), where(j))
        return
    _check_block_digits(block, where)


def _check_block_digits(block: Array, where: Where) -> None:
    for j, first in enumerate(block[0].tolist()):
        if abs(first) > EXACT_INTEGERS:
            _check_column_digits(block[:, j], where(j))


def _check_object_digits(column: Array, where: str) -> None:
    first = next((value for value in column[:64] if not is_absent(value)), None)
    if isinstance(first, (int, np.int64, np.uint64)) and EXACT_INTEGERS < abs(int(first)) < 1e300:
        integers = [int(value) for value in column if isinstance(value, (int, np.int64, np.uint64))]
        _check_column_digits(np.array(integers, object), where)


def _check_column_digits(column: Array, where: str) -> None:
    if not len(column) or abs(int(column[0])) <= EXACT_INTEGERS:
        return
    spacing = int(np.spacing(abs(float(column[0]))))
    spread = int(column.max()) - int(column.min())
    if 0 < spread < 1e10 * spacing and (column % spacing).any():
        warn(
            f"{where} has integers above 2**53, which float64 rounds to multiples of "
            f"{spacing}. Subtract a common base from the column first.",
            AccuracyWarning,
        )


def as_part(block: Array, where: Where) -> Part:
    """A 2-D array as the kernels will read it."""
    masked = isinstance(block, np.ma.MaskedArray)
    if block.dtype in NATIVE_FLOATS and not masked:
        return block
    if block.dtype.kind in "iu" and block.dtype.isnative and not masked:
        if block.itemsize == 8 and len(block):
            _check_block_digits(block, where)
        return block
    if block.dtype == bool and not masked:
        return block.view(np.uint8)
    if block.dtype.kind in "SUT":
        raise holds_text(where(0), block[:, 0].tolist())
    if block.dtype.kind not in "biufO":
        raise not_numeric(where(0), str(block.dtype))
    check_integer_digits(block, where)

    def read(rows: Rows) -> Array:
        chosen = block[rows]
        values = np.asarray(chosen)
        if masked:
            values = np.where(np.ma.getmaskarray(chosen), np.float64("nan"), values)
        if values.dtype == object:
            return _from_objects(values, where)
        return values.astype(np.float64)

    return Deferred(read, (block.shape[0], block.shape[1]))

"""Flag the ranges in which float64 rounds integers above 2**53, such as nanosecond times."""

from collections.abc import Iterator

import numpy as np

from .._data.columns import Columns
from .._data.readers.arrays import ArrayColumns
from .._data.values import EXACT_INTEGERS
from .._moments.promise import PROMISE, Verdict
from .._source.source import Source
from .._types import Array
from .estimates import Estimates
from .ranges import Ranges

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


def _rounded_ranges(values: Array, ranges: Ranges) -> Array:
    """Mark the ranges whose values were rounded, and vary too little for that not to matter."""
    floats = values.astype(np.float64)
    spacing = np.spacing(np.abs(floats)).clip(1)
    rounded = values % spacing.astype(values.dtype) != 0
    harmless = spacing / PROMISE  # a spread beside which the rounding is within the promise

    last = ranges.stops - 1
    steps = ranges._replace(stops=last)  # from each row to the next
    varies = steps.holding(values[1:] != values[:-1])
    jumps = steps.holding(np.abs(np.diff(floats)) >= np.maximum(harmless[1:], harmless[:-1]))
    drifts = np.abs(floats[last] - floats[ranges.starts]) >= harmless[last]
    return ranges.holding(rounded) & varies & ~jumps & ~drifts


def mark_rounded(source: Source, ranges: Ranges, out: Estimates) -> str:
    """Give those ranges the verdict INEXACT, and return what to tell the user."""
    advice = ""
    for where, values in large_integers(source):
        rounded = ranges.slots[_rounded_ranges(values, ranges)]
        out.status[rounded] |= int(Verdict.INEXACT)
        if len(rounded) and not advice:
            advice = (
                f"{where} has integers above 2**53, which float64 rounds. "
                "Subtract a common base from the column first."
            )
    return advice

"""Turn a column of labels into sorted levels and a code for each row."""

from datetime import date, datetime, timedelta, timezone
from typing import Any

import numpy as np

from .._types import Array
from .arrays import is_absent


def _factorise_objects(values: Array, where: str) -> tuple[Array, Array]:
    items = values.tolist()
    try:
        codes = dict.fromkeys(items, -1)
        ordered = sorted(level for level in codes if not is_absent(level))
    except TypeError as error:
        raise TypeError(f"{where} has labels that cannot be sorted. Give them one type.") from error
    codes.update(zip(ordered, range(len(ordered)), strict=True))
    levels = np.fromiter(ordered, object, len(ordered))
    return levels, np.fromiter(map(codes.__getitem__, items), np.int64, len(items))


def factorise_array(values: Array, where: str) -> tuple[Array, Array]:
    """The sorted levels, and each value's place among them, or -1 for NaN and the like."""
    if values.dtype == object:
        return _factorise_objects(values, where)
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 4 * len(values) and high < 2**63:  # counting beats sorting
            codes = np.subtract(values, low, dtype=np.int64, casting="unsafe")
            present = np.zeros(high - low + 1, bool)
            present[codes] = True
            levels = (np.flatnonzero(present) + low).astype(values.dtype)
            return levels, codes if present.all() else (np.cumsum(present) - 1)[codes]
    levels, codes = np.unique(values, return_inverse=True)
    count = np.count_nonzero(levels == levels)  # NaN and NaT sort last
    codes[codes >= count] = -1
    return levels[:count], codes


def factorise(columns: Any, j: int) -> tuple[Array, Array]:
    if columns.is_text(j):
        distinct, codes = columns.encode(j)
        levels, places = factorise_array(distinct, columns.where(j))
        return levels, np.append(places, -1)[codes]
    values, absent = columns.values(j)
    levels, codes = factorise_array(values, columns.where(j))
    if absent is None:
        return levels, codes
    every = np.full(len(absent), -1)
    every[~absent] = codes
    return levels, every


def as_numpy_time(value: Any) -> Any:
    """A date, time or duration as NumPy's, in UTC. Anything else is returned as it is."""
    if not isinstance(value, (date, timedelta)):
        return value
    if hasattr(value, "asm8"):  # pandas' own kinds, which have nanoseconds
        return value.asm8
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(timezone.utc).replace(tzinfo=None)
    return np.timedelta64(value) if isinstance(value, timedelta) else np.datetime64(value)


def plain_labels(levels: Any) -> list[Any]:
    """Labels as values that JSON holds exactly. Dates and other objects become text."""

    def plain(label: Any) -> Any:
        label = as_numpy_time(label)
        if isinstance(label, np.timedelta64):
            return str(label.astype("m8[us]").item())
        if isinstance(label, np.datetime64):
            return str(np.datetime_as_string(label, unit="auto"))
        if isinstance(label, (np.bool_, np.integer, np.floating, np.str_)):
            label = label.item()
        if isinstance(label, float) and label.is_integer():
            return int(label)
        return label if isinstance(label, (str, int, float)) and label != np.inf else str(label)

    return [plain(label) for label in levels]


def look_up(labels: list[Any], known: Any) -> Array:
    """Each label's place in ``known``, or -1, and a last -1 that absent labels' codes pick."""
    places = {label: place for place, label in enumerate(known)}
    return np.array([places.get(label, -1) for label in labels] + [-1])

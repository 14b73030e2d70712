"""Read times as integer ticks, and durations as counts of those ticks."""

import re
from datetime import date, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from .._types import Array
from .arrays import ArrayColumns, is_absent
from .keys import key_columns
from .labels import as_numpy_time
from .options import check_positive

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"min": 60 * 10**9, "h": 3600 * 10**9, "D": 86_400 * 10**9, "W": 604_800 * 10**9}
_NANOSECONDS |= {"d": _NANOSECONDS["D"], "w": _NANOSECONDS["W"]}


def _from_object(value: Any) -> Any:
    if is_absent(value):
        return np.datetime64("NaT")
    if not isinstance(value, date):
        raise TypeError(f"times must be datetimes, dates or integers; got {value!r}.")
    return as_numpy_time(value)


def read_times(times: Any, X: ArrayColumns, y: Any) -> tuple[Array, int | None]:
    """Each row's tick, and the nanoseconds in a tick, or None for plain integers."""
    (columns, j), *others = key_columns(times, X, "times", y)
    if others:
        raise ValueError("times must be one column.")
    values, absent = columns.values(j)
    if values.dtype == object:
        values = np.array([_from_object(value) for value in values])
    if absent is None and values.dtype.kind in "Mm":
        absent = np.isnat(values)
    if absent is not None and absent.any():
        raise ValueError(f"times has a missing value in row {absent.argmax()}. Remove the row.")
    if values.dtype.kind in "iu":
        return values.astype(np.int64), None
    if values.dtype.kind not in "Mm":
        raise TypeError(f"times must be datetimes, dates or integers; got {values.dtype} values.")
    unit, multiple = np.datetime_data(values.dtype)
    if unit not in _NANOSECONDS:
        values, unit, multiple = values.astype("M8[D]"), "D", 1
    return values.astype(np.int64), _NANOSECONDS[unit] * multiple


def in_ticks(name: str, duration: Any, tick: int | None) -> Fraction:
    if tick is None:
        if isinstance(duration, (str, timedelta, np.timedelta64)):
            raise TypeError(f"{name} is a duration, which needs times= with datetimes.")
        return Fraction(check_positive(name, duration))
    duration = as_numpy_time(duration)
    count, unit = Fraction(0), ""
    if isinstance(duration, np.timedelta64):
        unit, multiple = np.datetime_data(duration.dtype)
        count = Fraction(int(duration.astype(np.int64)) * multiple)
    elif isinstance(duration, str) and (parts := re.fullmatch(r"(\d+\.?\d*) ?(\w+)", duration)):
        count, unit = Fraction(parts[1]), parts[2]
    if unit not in _NANOSECONDS or count <= 0:
        raise ValueError(
            f'With times=, {name} must be a positive duration: a timedelta, or text such as "30d" '
            f"(units w, d, h, min, s, ms, us, ns). Got {duration!r}."
        )
    return count * _NANOSECONDS[unit] / tick

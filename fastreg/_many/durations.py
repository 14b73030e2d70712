"""Read durations: text such as "1y6mo", timedeltas, and pandas' offsets."""

import re
import sys
from datetime import timedelta
from fractions import Fraction
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

SECOND = 10**9
DAY = 86_400 * SECOND
NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": DAY,
    "D": DAY,
    "w": 7 * DAY,
    "W": 7 * DAY,
}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_NUMPY_MONTHS = {"M": "mo", "Y": "y"}
_TERM = r"(\d+\.?\d*) ?([a-zA-Z]+)"


@runtime_checkable
class Offset(Protocol):
    """A pandas offset, such as ``MonthEnd(3)``."""

    n: int

    def rollback(self, time: object) -> object: ...


DurationLike: TypeAlias = str | timedelta | np.timedelta64 | Offset


class Duration(NamedTuple):
    """So many months, then so many days on the calendar, and then a fixed time. Or an offset."""

    months: int = 0
    days: int = 0
    nanoseconds: Fraction = Fraction(0)
    offset: Offset | None = None

    @property
    def is_fixed(self) -> bool:
        return not self.months and not self.days and self.offset is None

    def with_fixed_days(self) -> "Duration":
        """The same with days of 24 hours, even where the clocks change."""
        return self._replace(days=0, nanoseconds=self.nanoseconds + self.days * DAY)


def is_duration(value: object) -> bool:
    return isinstance(value, (str, timedelta, np.timedelta64, Offset))


def _from_terms(terms: list[tuple[Fraction, str]]) -> Duration | None:
    months = Fraction(0)
    days = 0
    nanoseconds = Fraction(0)
    for count, unit in terms:
        if unit in _MONTHS:
            months += count * _MONTHS[unit]
        elif unit not in NANOSECONDS:
            return None
        elif NANOSECONDS[unit] >= DAY and count.denominator == 1:
            days += int(count) * NANOSECONDS[unit] // DAY
        else:
            nanoseconds += count * NANOSECONDS[unit]
    return Duration(int(months), days, nanoseconds) if months.denominator == 1 else None


def _parse(value: object) -> Duration | None:
    if isinstance(value, str) and re.fullmatch(f"(?:{_TERM} ?)+", value):
        return _from_terms([(Fraction(count), unit) for count, unit in re.findall(_TERM, value)])
    if isinstance(value, timedelta):
        microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        finer = getattr(value, "nanoseconds", 0)  # pandas has them
        return Duration(nanoseconds=Fraction(1000 * microseconds + finer))
    if isinstance(value, np.timedelta64):
        unit, multiple = np.datetime_data(value.dtype)
        count = Fraction(int(value.astype(np.int64)) * multiple)
        duration = _from_terms([(count, _NUMPY_MONTHS.get(unit, unit))])
        return duration and duration.with_fixed_days()
    if isinstance(value, Offset):
        offsets = sys.modules["pandas"].offsets
        if isinstance(value, offsets.Day):
            return Duration(days=value.n)
        if isinstance(value, offsets.Tick):
            return Duration(nanoseconds=Fraction(value.nanos))
        return Duration(offset=value)
    return None


def read_duration(name: str, value: object, *, or_zero: bool = False) -> Duration:
    if isinstance(value, str) and (term := re.fullmatch(_TERM, value)) and term[2] == "m":
        raise ValueError(
            f'{name}={value!r} could be months or minutes. Write "{term[1]}mo" or "{term[1]}min".'
        )
    duration = _parse(value)
    if duration is not None and duration.offset is not None:
        return duration
    if duration is not None:
        sizes = (Fraction(duration.months), Fraction(duration.days), duration.nanoseconds)
        if min(sizes) >= 0 and (or_zero or max(sizes) > 0):
            return duration
    raise ValueError(
        f"With times=, {name} must be a positive duration: a timedelta, a pandas offset, or text "
        f'such as "30d" or "3mo" (units y, q, mo, w, d, h, min, s, ms, us, ns). Got {value!r}.'
    )


def read_steps(name: str, value: object) -> int:
    """A duration in integer times, which is written as "3i"."""
    if isinstance(value, str) and re.fullmatch(r"\d+ ?i", value):
        return int(value[:-1])
    raise TypeError(
        f"{name} is a duration, which needs times= with datetimes. "
        'With integer times, write it as "3i".'
    )

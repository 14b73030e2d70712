"""Read durations such as "1y6mo", read times as integer ticks, and step back on the calendar."""

import math
import re
import sys
from datetime import date, timedelta, tzinfo
from fractions import Fraction
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from .._data.columns import Columns, NativeType
from .._data.keys import key_columns
from .._data.labels import as_numpy_time
from .._data.values import is_absent
from .._data.zones import as_tzinfo, declared_zone, to_utc, utc_offsets
from .._types import Array, Data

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


_EARLIEST = -(2**63)
_UNITS = {SECOND: "s", 10**6: "ms", 10**3: "us", 1: "ns"}


def minus(ticks: Array, span: Fraction) -> Array:
    """The last tick at or before each time less ``span``, or the earliest that there is."""
    whole = math.ceil(span)
    if whole >= 2**63:
        return np.full_like(ticks, _EARLIEST)
    earlier = np.maximum(ticks, _EARLIEST + whole)
    earlier -= whole
    return earlier


def _months_back(days: Array, months: int) -> Array:
    """The same day of an earlier month, or the last day of a month that is too short."""
    month = days.astype("M8[D]").astype("M8[M]")
    into_month = days - month.astype("M8[D]").astype(np.int64)
    earlier = month - np.timedelta64(months, "M")
    first = earlier.astype("M8[D]").astype(np.int64)
    last = (earlier + np.timedelta64(1, "M")).astype("M8[D]").astype(np.int64) - 1
    return np.minimum(first + into_month, last)


class Times(NamedTuple):
    """Each row's time, in UTC if it has a zone."""

    ticks: Array
    tick: int | None = None  # the nanoseconds in a tick, at most a second; None for integers
    dated: bool = False  # whether they are on the calendar, unlike integers and timedeltas
    zone: tzinfo | None = None

    @property
    def _per_second(self) -> int:
        return SECOND // (self.tick or 1)

    def _offsets(self, ticks: Array) -> Array:
        if self.zone is None:
            return np.zeros(1, np.int64)
        return utc_offsets(self.zone, ticks, self._per_second)

    def _less_offset(self, local: Array, offset: Offset) -> Array:
        unit = f"M8[{_UNITS[self.tick or 1]}]"
        distinct, places = np.unique(local, return_inverse=True)
        moved = sys.modules["pandas"].DatetimeIndex(distinct.astype(unit)) - offset
        earlier = moved.to_numpy().astype(unit).astype(np.int64)
        if (earlier >= distinct).any():
            raise ValueError(
                f"The offset {offset!r} must be positive: it has to lead back in time."
            )
        return earlier[places]

    def _less_days(self, local: Array, duration: Duration) -> Array:
        per_day = DAY // (self.tick or 1)
        days, time_of_day = np.divmod(local, per_day)
        if duration.months:
            days = _months_back(days, min(duration.months, 2**44))
        days = np.maximum(days - min(duration.days, 2**50), _EARLIEST // per_day + 3)
        return days * per_day + time_of_day

    def before(self, ticks: Array, duration: Duration) -> Array:
        """The times that are ``duration`` before ``ticks``, on the local calendar."""
        if not duration.is_fixed:
            ticks = np.maximum(ticks, self.ticks.min() - 1)  # any time before all rows will do
            offsets = self._offsets(ticks)
            if duration.offset is None:
                ticks = self._less_days(ticks + offsets, duration)
            else:
                ticks = self._less_offset(ticks + offsets, duration.offset)
            if self.zone is not None:
                ticks = to_utc(self.zone, ticks, offsets, self._per_second)
        return minus(ticks, duration.nanoseconds / (self.tick or 1))

    def in_months(self) -> Array | None:
        """Each row's month, if the rows are whole months apart: on one day of each, or the last."""
        local = self.ticks + self._offsets(self.ticks)
        days = (local // (DAY // (self.tick or 1))).astype("M8[D]")
        months = days.astype("M8[M]")
        into_month = days - months
        at_end = (days + np.timedelta64(1, "D")).astype("M8[M]") > months
        on_one_day = (into_month == into_month.max()) | at_end
        return months.astype(np.int64) if on_one_day.all() else None


def _from_object(value: object) -> np.datetime64:
    if is_absent(value):
        return np.datetime64("NaT", "D")
    if not isinstance(value, date):
        raise TypeError(f"times must be datetimes, dates, periods or integers; got {value!r}.")
    return as_numpy_time(value)


def _from_objects(values: Array) -> Array:
    pandas = sys.modules.get("pandas")
    if pandas and pandas.api.types.infer_dtype(values) == "period":
        return pandas.PeriodIndex(values).to_timestamp().to_numpy()
    return np.array([_from_object(value) for value in values])


def _zone(native: NativeType | None, first: object) -> tzinfo | None:
    """The zone in a column's dtype or, for a column of objects, in its first value."""
    zone = declared_zone(native) or getattr(first, "tzinfo", None)
    return None if zone is None or zone == "UTC" else as_tzinfo(zone)


def read_times(times: Data, X: Columns, y: Columns | None) -> Times:
    """Read datetimes, dates, timedeltas, integers, or periods, which stand for their starts."""
    found = key_columns(times, X, "times", y)
    if len(found) > 1:
        raise ValueError("times must be one column.")
    columns, j = found[0]
    values, absent = columns.values(j)
    zone = _zone(columns.native_type(j), next(iter(values), None))
    if values.dtype == object:
        values = _from_objects(values)
    if absent is None and values.dtype.kind in "Mm":
        absent = np.isnat(values)
    if absent is not None and absent.any():
        raise ValueError(f"times has a missing value in row {absent.argmax()}. Remove the row.")

    kind = values.dtype.kind
    if kind in "iu":
        return Times(values.astype(np.int64))
    if kind not in "Mm":
        raise TypeError(
            f"times must be datetimes, dates, periods or integers; got {values.dtype} values."
        )
    unit = np.datetime_data(values.dtype)[0]
    if unit not in _UNITS.values():
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = values.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
    return Times(ticks, NANOSECONDS[unit], kind == "M", zone)

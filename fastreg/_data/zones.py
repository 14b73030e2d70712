"""Time zones: which a column has, and how its clocks differ from UTC."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from .._types import Array
from .columns import NativeType

SAVED_ZONE = "saved zone"  # in place of a library, for a dtype that is only a zone's name
ZONED_LABEL = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+)([+-]\d\d:\d\d(?::\d\d)?)")

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_FIRST_DAY = -719_000  # this and the next are within the years that Python has
_LAST_DAY = 2_932_000


def declared_zone(native: NativeType | None) -> str | tzinfo | None:
    """The zone in a dtype of pandas, Polars or Arrow, as a name or an object, or None."""
    if native is None:
        return None
    if native.backend == SAVED_ZONE:
        return native.dtype
    dtype = getattr(native.dtype, "pyarrow_dtype", native.dtype)
    dtype = getattr(dtype, "value_type", dtype)
    if native.backend == "pandas":
        dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    return getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)


def zone_name(native: NativeType | None) -> str | None:
    """The name of the zone that a dtype declares."""
    zone = declared_zone(native)
    if zone is None or isinstance(zone, str):
        return zone
    if isinstance(zone, timezone):
        return str(timezone(zone.utcoffset(None)))  # without any name of its own
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def as_tzinfo(zone: str | tzinfo) -> tzinfo:
    if not isinstance(zone, str):
        return zone
    if zone == "UTC":  # which needs no database of zones
        return timezone.utc
    return timezone(_read_offset(zone)) if zone[0] in "+-" else ZoneInfo(zone)


def _read_offset(text: str) -> timedelta:
    return datetime.strptime(text, "%z").utcoffset() or timedelta()


@dataclass(frozen=True, order=True)
class ZonedTime:
    """An instant that prints as its zone's clocks show it. Python's own lack nanoseconds."""

    nanoseconds: int
    utc: np.datetime64 = field(compare=False)
    offset: timedelta = field(compare=False)

    @property
    def _clock(self) -> np.datetime64:
        return self.utc + np.timedelta64(int(self.offset.total_seconds()), "s")

    @property
    def _suffix(self) -> str:
        return str(timezone(self.offset)).removeprefix("UTC") or "+00:00"

    @property
    def label(self) -> str:
        text = str(np.datetime_as_string(self._clock, unit="auto"))
        return f"{text if 'T' in text else text + 'T00:00'}{self._suffix}"

    def __str__(self) -> str:
        return clock_text(self._clock) + self._suffix


def clock_text(time: np.datetime64) -> str:
    """As Python prints a time, with any digits that it lacks."""
    whole = time.astype("M8[us]")
    return str(whole.item()) if whole == time else str(time).replace("T", " ")


def instant_of(label: object) -> np.datetime64 | None:
    """The time in UTC that a label with an offset stands for. Others give None."""
    found = ZONED_LABEL.fullmatch(label) if isinstance(label, str) else None
    if found is None:
        return None
    offset = _read_offset(found[2])
    return np.datetime64(found[1]) - np.timedelta64(int(offset.total_seconds()), "s")


def zoned_time(utc: np.datetime64, offset: timedelta) -> ZonedTime:
    second = utc.astype("M8[s]")
    rest = int((utc - second).astype("m8[ns]").astype(np.int64))
    return ZonedTime(int(second.astype(np.int64)) * 10**9 + rest, utc, offset)


def in_zone(times: Array, zone: str | tzinfo) -> Array:
    """NumPy's times in UTC, as `ZonedTime` objects."""
    if not len(times):
        return times
    seconds = times.astype("M8[s]").astype(np.int64)
    offsets = utc_offsets(as_tzinfo(zone), seconds, 1).tolist()
    pairs = zip(times, offsets, strict=True)
    return np.fromiter((zoned_time(t, timedelta(seconds=s)) for t, s in pairs), object)


def _offset_at(zone: tzinfo, second: int) -> int:
    local = (_EPOCH + timedelta(seconds=second)).astimezone(zone)
    return int((local.utcoffset() or timedelta()).total_seconds())


def utc_offsets(zone: tzinfo, ticks: Array, per_second: int) -> Array:
    """How many ticks the zone's clocks are ahead at each UTC time.

    zoneinfo takes one time a call, which is a second for a million rows, and the frame libraries
    are optional. So it is asked about each day, and about the seconds of one when clocks change.
    """
    seconds = (ticks // per_second).clip(_FIRST_DAY * _DAY, _LAST_DAY * _DAY)
    since = []  # the seconds from which an offset holds
    for start in (np.unique(seconds // _DAY) * _DAY).tolist():
        day = range(start, start + _DAY)
        since.append(start)
        last = _offset_at(zone, day[-1])
        if _offset_at(zone, start) != last:
            since.append(start + bisect_left(day, True, key=lambda s: _offset_at(zone, s) == last))
    offsets = np.array([_offset_at(zone, second) for second in since])
    return offsets[np.searchsorted(since, seconds, "right") - 1] * per_second


def to_utc(zone: tzinfo, local: Array, preferred: Array, per_second: int) -> Array:
    """Local times in UTC. One that the clocks skip or repeat takes its ``preferred`` offset."""
    other = utc_offsets(zone, local - preferred, per_second)
    holds = utc_offsets(zone, local - other, per_second) == other
    return local - np.where(holds, other, preferred)

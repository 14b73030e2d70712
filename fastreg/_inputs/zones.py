"""Convert between UTC and the clocks of a time zone, for whole arrays of ticks."""

from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np

from .._types import Array

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_FIRST_DAY = -719_000  # this and the next are within the years that Python has
_LAST_DAY = 2_932_000


def _offset_at(zone: tzinfo, second: int) -> int:
    local = (_EPOCH + timedelta(seconds=second)).astimezone(zone)
    return int((local.utcoffset() or timedelta()).total_seconds())


def _next_change(zone: tzinfo, early: int, late: int) -> int:
    """The first second after ``early`` with another offset, given that ``late`` has one."""
    offset = _offset_at(zone, early)
    while late - early > 1:
        middle = (early + late) // 2
        if _offset_at(zone, middle) == offset:
            early = middle
        else:
            late = middle
    return late


def utc_offsets(zone: tzinfo, ticks: Array, per_second: int) -> Array:
    """How many ticks the zone's clocks are ahead at each UTC time. It asks once for each day."""
    seconds = (ticks // per_second).clip(_FIRST_DAY * _DAY, _LAST_DAY * _DAY)
    since = []
    for day in np.unique(seconds // _DAY).tolist():
        start = day * _DAY
        since.append(start)
        if _offset_at(zone, start) != _offset_at(zone, start + _DAY - 1):
            since.append(_next_change(zone, start, start + _DAY - 1))
    offsets = np.array([_offset_at(zone, second) for second in since])
    return offsets[np.searchsorted(since, seconds, "right") - 1] * per_second


def to_utc(zone: tzinfo, local: Array, preferred: Array, per_second: int) -> Array:
    """Local times in UTC. One that the clocks skip or repeat takes its ``preferred`` offset."""
    other = utc_offsets(zone, local - preferred, per_second)
    holds = utc_offsets(zone, local - other, per_second) == other
    return local - np.where(holds, other, preferred)

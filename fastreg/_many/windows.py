"""Check the options that say which rows a window holds, and how their weights fade."""

from fractions import Fraction
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._data.checks import check_count, check_positive
from .._types import Array
from .times import Duration, DurationLike, Times, is_duration, read_duration, read_steps

_FASTEST = Fraction(2000)  # half-lives in a tick, past which every earlier weight is zero alike


class Fading(NamedTuple):
    rate: float = 0.0  # half-lives in a tick
    ticks: Array | None = None  # each row's time, or None if that is its position
    now: Array | None = None  # the end of each row's window, or None if that is a row


class Windows(NamedTuple):
    """Each end is a count of rows, unless it has a time for each row."""

    length: int
    gap: int  # in distinct times, if there are ticks
    min_rows: int | None  # None for the number of parameters
    ticks: Array | None
    opens: Array | None  # a window holds the rows after this time
    closes: Array | None  # and at or before this one
    fading: Fading


def check_min_rows(min_rows: int | None, default: int) -> int:
    """The count, cut to one that the kernels can hold and that no data reaches."""
    return min(default if min_rows is None else check_count("min_rows", min_rows, 1), 2**62)


def _positive(name: str, value: object) -> Fraction:
    """A positive number, which as an integer may be too large for a float."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0:
        return Fraction(int(value))
    return Fraction(check_positive(name, value))


def _duration(name: str, value: object, times: Times | None) -> Duration:
    """Read a duration. With integer times, or none, its nanoseconds are ticks or rows."""
    if times is None and is_duration(value):
        raise TypeError(f"{name} is a duration, which needs times= with datetimes.")
    if times is None or times.tick is None:
        count = read_steps(name, value) if is_duration(value) else value
        if name == "gap" and count == 0:
            return Duration()
        return Duration(nanoseconds=_positive(name, count))

    duration = read_duration(name, value, or_zero=name == "gap")
    # A gap of a day must reach yesterday's rows, even when the clocks have changed since.
    keeps_days = name == "gap" or duration.months or not isinstance(value, str)
    if times.zone is None or name == "half_life" or not keeps_days:
        duration = duration.with_fixed_days()
    if not duration.is_fixed and not times.dated:
        raise ValueError(f"{name} is on the calendar, so times must be dates, not timedeltas.")
    return duration


def _opens(times: Times, window: Duration, gap: Duration, closes: Array | None) -> Array:
    if closes is None:
        return times.before(times.ticks, window)
    if gap.is_fixed and window.is_fixed:  # which rounds to a tick only once
        return times.before(times.ticks, Duration(nanoseconds=gap.nanoseconds + window.nanoseconds))
    return times.before(closes, window)


def _fading(half_life: object, times: Times | None, closes: Array | None) -> Fading:
    if half_life is None:
        return Fading()
    duration = _duration("half_life", half_life, times)
    if duration.is_fixed:
        tick = 1 if times is None else times.tick or 1
        rate = float(min(tick / duration.nanoseconds, _FASTEST))
        return Fading(rate, None if times is None else times.ticks, closes)

    only_months = duration == Duration(months=duration.months)
    months = times.in_months() if times is not None and only_months else None
    if times is None or months is None:
        raise ValueError(
            'half_life must have a fixed length, such as "90d", since months differ. '
            'Only rows that are whole months apart can take one such as "3mo".'
        )
    now = None
    if closes is not None:
        distinct, first = np.unique(times.ticks, return_index=True)
        now = months[first][distinct.searchsorted(closes, "right") - 1]
    return Fading(float(Fraction(1, duration.months)), months, now)


def read_windows(
    window: float | DurationLike | None,
    gap: int | DurationLike,
    min_rows: int | None,
    half_life: float | DurationLike | None,
    times: Times | None,
    rows: int,
) -> Windows:
    """Check the options of a rolling fit of ``rows`` rows."""
    closes = None
    delay = Duration()
    rows_skipped = 0
    if is_duration(gap):
        delay = _duration("gap", gap, times)
        closes = None if times is None else times.before(times.ticks, delay)
    else:
        rows_skipped = min(check_count("gap", gap, 0), rows)

    # A bare number is a duration for integer times. For datetimes it could be meant as days, so
    # it counts rows only where the times are there for the gap.
    counted = times is None or (times.tick is not None and closes is not None)
    opens = None
    least: int | None
    length = rows
    if window is not None and counted and not is_duration(window):
        count = check_count("window", window, 1)
        if min_rows is not None and check_count("min_rows", min_rows, 1) > count:
            raise ValueError(f"min_rows must be at most the window, {count}. Lower it.")
        least = check_min_rows(min_rows, count)
        length = min(count, rows)
    else:
        least = None if min_rows is None else check_min_rows(min_rows, 1)
        if window is not None:
            span = _duration("window", window, times)
            opens = None if times is None else _opens(times, span, delay, closes)

    ticks = None if times is None else times.ticks
    fading = _fading(half_life, times, closes)
    return Windows(length, rows_skipped, least, ticks, opens, closes, fading)

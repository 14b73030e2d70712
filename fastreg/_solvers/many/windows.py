"""Lay windows out as ranges of kept rows, and fit them."""

from typing import NamedTuple

import numpy as np

from ..._errors import FastregWarning, warn
from ..._inputs.faults import raise_on_non_finite
from ..._inputs.options import Options
from ..._inputs.source import Source
from ..._inputs.windows import Windows
from ..._kernels.bounds import bound_windows
from ..._results.columns import Columns
from ..._types import Array
from .blur import mark_blurred
from .ladder import fit_ranges
from .ranges import Ranges, arrange
from .verdicts import settle, warn_of_statuses

_OLDEST = 100  # half-lives that a whole window may fade by, since it must keep some weight
_NONE_IS_FULL = (
    "No window has min_rows rows, which for a count defaults to the window. Lower min_rows or "
    "gap, or pass window=None to expand."
)


class _Order(NamedTuple):
    """The rows sorted by group."""

    rows: Array | None  # None if they already are
    bounds: Array  # of the groups

    def sort(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]

    def row(self, place: int) -> int:
        return place if self.rows is None else int(self.rows[place])


def _check_sorted(ticks: Array, order: _Order) -> None:
    backwards = np.setdiff1d(np.flatnonzero(ticks[1:] < ticks[:-1]) + 1, order.bounds)
    if len(backwards):
        row = order.row(backwards[0])
        raise ValueError(f"times decreases at row {row}. Sort the rows by time within each group.")


def _bound(windows: Windows, order: _Order) -> Ranges:
    """Each sorted row's window, among all the sorted rows."""
    ticks, opens, closes = (
        None if times is None else order.sort(times)
        for times in (windows.ticks, windows.opens, windows.closes)
    )
    if ticks is not None:
        _check_sorted(ticks, order)
    count = int(order.bounds[-1])
    starts, stops = np.empty((2, count), np.int64)
    bound_windows(order.bounds, ticks, opens, closes, windows.length, windows.gap, starts, stops)
    return Ranges(starts, stops, np.arange(count) if order.rows is None else order.rows)


def _among_kept(ranges: Ranges, kept: Array | None) -> Ranges:
    if kept is None:
        return ranges
    before = np.bincount(kept + 1, minlength=ranges.size + 1).cumsum()
    return ranges._replace(starts=before[ranges.starts], stops=before[ranges.stops])


def _with_fading(
    ranges: Ranges, ends: Array, kept: Array | None, windows: Windows, order: _Order
) -> Ranges:
    """Age the rows as of each window's end, which may be later than its last kept row."""
    fading = windows.fading
    ticks = np.arange(ranges.size) if fading.ticks is None else order.sort(fading.ticks)
    now = ticks[ends - 1] if fading.now is None else order.sort(fading.now)
    if kept is not None:
        ticks = ticks[kept]
    idle = ((now - ticks[ranges.stops - 1]) * fading.rate).clip(0, _OLDEST)
    return ranges._replace(ticks=ticks, rate=fading.rate, factors=2.0**-idle)


def _warn_of_leak(ticks: Array, ranges: Ranges, last_rows: Array) -> None:
    """Warn if a gap of rows leaves in a window some rows of the time that it is to forecast."""
    leaks = ranges.slots[ticks[last_rows] == ticks[ranges.slots]]
    if len(leaks):
        warn(
            f"gap counts rows, so {len(leaks):,} windows hold rows with the same time as their own "
            f"row (the first is row {leaks.min()}), and their forecasts are not out of sample. "
            'Pass a duration, such as gap="1d", or gap="1i" for integer times.',
            FastregWarning,
        )


def fit_windows(
    source: Source, options: Options, order: Array | None, bounds: Array, windows: Windows
) -> tuple[Columns, Array]:
    """Fit a window for each row. Also return the count of kept rows in each."""
    rows, kept = arrange(source, order)
    by_group = _Order(order, bounds)
    whole = _bound(windows, by_group)
    ranges = _among_kept(whole, kept)
    if windows.fading.rate and rows.rows:
        ranges = _with_fading(ranges, whole.stops, kept, windows, by_group)

    counts = ranges.stops - ranges.starts
    enough = counts >= windows.min_rows
    first = int(enough.argmax())
    ranges = ranges.pick(slice(first, None) if enough[first:].all() else enough)
    out = fit_ranges(rows, options, ranges, source.rows)
    if order is not None or windows.ticks is not None or windows.gap or not ranges.size:
        raise_on_non_finite(rows)  # in a row that no fitted window holds

    if windows.gap and windows.ticks is not None:
        last_rows = ranges.stops - 1 if kept is None else kept[ranges.stops - 1]
        _warn_of_leak(windows.ticks, ranges, last_rows if order is None else order[last_rows])
    advice = mark_blurred(rows, ranges, out) if ranges.size else _NONE_IS_FULL
    settle(out, options)
    lengths = counts if kept is None else whole.stops - whole.starts
    filling = int(np.count_nonzero(lengths < windows.min_rows))
    warn_of_statuses(out.status, "windows", filling, advice)

    if order is None:
        return out, counts
    in_input_order = np.zeros(source.rows, np.int64)
    in_input_order[order] = counts
    return out, in_input_order

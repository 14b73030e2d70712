"""Sort rows into groups, and find each row's window."""

import numpy as np

from ..._data.keys import Grouping, Keys
from ..._types import Array
from ..kernels.bounds import Limits, bound_windows, sort_by_code, sum_fading
from ..ranges import Ranges
from ..windows import Windows
from .jobs import as_indices

_NO_TIMES = np.zeros(0, np.int64)


def group_rows(keys: Keys, drop: bool) -> Grouping:
    """Put the rows in key order. With ``drop``, those with a missing key are left out."""
    if keys.bounds is not None:
        return Grouping(None, as_indices(keys.bounds))
    bounds = as_indices(keys.count_bounds(drop))
    order = np.empty(bounds[-1], np.int64)
    sort_by_code(as_indices(keys.codes()), bounds[:-1].copy(), order)
    return Grouping(order, bounds)


def find_windows(windows: Windows, grouping: Grouping) -> Ranges:
    """Each sorted row's window, among all the sorted rows."""

    def in_order(times: Array | None) -> Array:
        return _NO_TIMES if times is None else as_indices(grouping.sort(times))

    limits = Limits(
        ticks=in_order(windows.ticks),
        closes=in_order(windows.closes),
        gap=windows.gap,
        opens=in_order(windows.opens),
        length=windows.length,
    )
    count = int(grouping.bounds[-1])
    starts = np.empty(count, np.int64)
    stops = np.empty(count, np.int64)
    backwards = bound_windows(as_indices(grouping.bounds), limits, starts, stops)
    if backwards >= 0:
        row = backwards if grouping.order is None else grouping.order[backwards]
        raise ValueError(f"times decreases at row {row}. Sort the rows by time within each group.")
    return Ranges(starts, stops, np.arange(count) if grouping.order is None else grouping.order)


def fading_sums(ranges: Ranges) -> Array:
    """The sum of each range's fading as of its last row, and that of its square: (2, ranges)."""
    sums = np.empty((2, ranges.size))
    heads = np.empty((2, len(ranges.ticks)))
    starts = as_indices(ranges.starts)
    sum_fading(as_indices(ranges.ticks), ranges.rate, starts, as_indices(ranges.stops), heads, sums)
    return sums

"""Sort rows into groups, and find each row's window."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from ..._data.keys import Grouping, Keys
from ..._route import Route
from ..._types import Array
from ..kernels.bounds import Limits, bound_windows, sort_by_code, sum_fading
from ..ranges import Ranges, as_indices
from ..windows import Windows

Loop = TypeVar("Loop", bound=Callable[..., object])

_NO_TIMES = np.zeros(0, np.int64)
_FEW_STEPS = 5000  # that Python takes in less time than loading a kernel


@cache
def compiled(loop: Loop) -> Loop:
    from ..._kernels.compiler import kernel  # which imports Numba

    return kernel(loop)


def _for_steps(loop: Loop, steps: int, route: Route) -> Loop:
    in_python = steps <= _FEW_STEPS and route.in_numpy(2000 * steps)
    return loop if in_python else compiled(loop)


def group_rows(keys: Keys, drop: bool, route: Route) -> Grouping:
    """Put the rows in key order. With ``drop``, those with a missing key are left out."""
    if keys.bounds is not None:
        return Grouping(None, as_indices(keys.bounds))
    bounds = as_indices(keys.count_bounds(drop))
    codes = as_indices(keys.codes())
    if len(bounds) <= _FEW_STEPS and route.in_numpy(10 * len(codes)):
        missing = len(codes) - bounds[-1]  # whose negative codes come first
        return Grouping(codes.astype(np.int16).argsort(kind="stable")[missing:], bounds)
    order = np.empty(bounds[-1], np.int64)
    compiled(sort_by_code)(codes, bounds[:-1].copy(), order)
    return Grouping(order, bounds)


def _counted_windows(rows: int, length: int, gap: int) -> Ranges:
    """Those of one series without times, which need no loop."""
    stops = np.arange(1 - gap, rows + 1 - gap, dtype=np.int64)
    stops[:gap] = 0
    starts = stops - length
    starts[: gap + length] = 0
    return Ranges(starts, stops, np.arange(rows))


def find_windows(windows: Windows, grouping: Grouping, route: Route) -> Ranges:
    """Each sorted row's window, among all the sorted rows."""
    count = int(grouping.bounds[-1])
    if windows.ticks is None and grouping.order is None and len(grouping.bounds) == 2:
        return _counted_windows(count, windows.length, min(windows.gap, count))

    def in_order(times: Array | None) -> Array:
        return _NO_TIMES if times is None else as_indices(grouping.sort(times))

    limits = Limits(
        ticks=in_order(windows.ticks),
        closes=in_order(windows.closes),
        gap=windows.gap,
        opens=in_order(windows.opens),
        length=windows.length,
    )
    starts = np.empty(count, np.int64)
    stops = np.empty(count, np.int64)
    bound = _for_steps(bound_windows, count, route)
    backwards = bound(as_indices(grouping.bounds), limits, starts, stops)
    if backwards >= 0:
        row = backwards if grouping.order is None else grouping.order[backwards]
        raise ValueError(f"times decreases at row {row}. Sort the rows by time within each group.")
    return Ranges(starts, stops, np.arange(count) if grouping.order is None else grouping.order)


def fading_sums(ranges: Ranges, route: Route) -> Array:
    """The sum of each range's fading as of its last row, and that of its square: (2, ranges)."""
    sums = np.empty((2, ranges.size))
    heads = np.empty((2, len(ranges.ticks)))
    starts = as_indices(ranges.starts)
    add_up = _for_steps(sum_fading, len(ranges.ticks), route)
    add_up(as_indices(ranges.ticks), ranges.rate, starts, as_indices(ranges.stops), heads, sums)
    return sums

"""Find the rows of each group and each window, in linear time."""

from typing import NamedTuple

from ..._types import Array
from ..compiler import kernel


class Limits(NamedTuple):
    """Where windows begin and end. An array that does not apply is empty."""

    ticks: Array  # each row's time
    closes: Array  # a window ends with the last row at or before this time,
    gap: int  # or else so many rows before its own
    opens: Array  # it holds the rows after this time,
    length: int  # or else so many rows


@kernel
def sort_by_code(codes: Array, cursors: Array, order: Array) -> None:
    """A stable counting sort. ``cursors`` starts as each code's first place in ``order``."""
    for row in range(len(codes)):
        code = codes[row]
        if code >= 0:
            order[cursors[code]] = row
            cursors[code] += 1


@kernel
def bound_windows(bounds: Array, limits: Limits, starts: Array, stops: Array) -> int:
    """Find each row's window within its group. Neither end ever moves back.

    Return the first row whose time is before that of the row above it, or -1.
    """
    ticks = limits.ticks
    for group in range(len(bounds) - 1):
        first = bounds[group]
        end = bounds[group + 1]
        start = first
        stop = first
        for row in range(first, end):
            if len(ticks) and row > first and ticks[row] < ticks[row - 1]:
                return row
            anchor = row  # the row from whose time the window counts back
            if len(limits.closes):
                while stop < end and ticks[stop] <= limits.closes[row]:
                    stop += 1
            elif row - limits.gap >= first:
                anchor = row - limits.gap
                stop = anchor + 1
            if len(limits.opens):
                opens = limits.opens[anchor]
                while start < stop and ticks[start] <= opens:
                    start += 1
            elif stop - start > limits.length:
                start = stop - limits.length
            starts[row] = start
            stops[row] = stop
    return -1

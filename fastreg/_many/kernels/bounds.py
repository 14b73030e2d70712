"""Find the rows of each group and each window, and how far they have faded, in linear time.

These loops are plain Python, which `passes/arrangement.py` compiles only for many rows.
"""

from typing import NamedTuple

from ..._types import Array


class Limits(NamedTuple):
    """Where windows begin and end. An array that does not apply is empty."""

    ticks: Array  # each row's time
    closes: Array  # a window ends with the last row at or before this time,
    gap: int  # or else so many rows before its own, or so many distinct times if there are any
    opens: Array  # it holds the rows after this time,
    length: int  # or else so many rows


def sort_by_code(codes: Array, cursors: Array, order: Array) -> None:
    """A stable counting sort. ``cursors`` starts as each code's first place in ``order``."""
    for row in range(len(codes)):
        code = codes[row]
        if code >= 0:
            order[cursors[code]] = row
            cursors[code] += 1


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
        skipped = 0  # distinct times, from the window's end to the row
        for row in range(first, end):
            if len(ticks) and row > first and ticks[row] < ticks[row - 1]:
                return row
            anchor = row  # the row from whose time the window counts back
            if len(limits.closes):
                while stop < end and ticks[stop] <= limits.closes[row]:
                    stop += 1
            elif limits.gap and len(ticks):
                skipped += row == first or ticks[row] > ticks[row - 1]
                if skipped > limits.gap:
                    admitted = ticks[stop]
                    while ticks[stop] == admitted:
                        stop += 1
                    skipped -= 1
                anchor = stop - 1 if stop > first else row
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


def sum_fading(
    ticks: Array, rate: float, starts: Array, stops: Array, heads: Array, sums: Array
) -> None:
    """Sum each range's fading and its square, as of its last row, into the two rows of ``sums``.

    A range is a head, which was summed backwards when its start last passed ``split``, and a tail
    that grows forwards. ``heads`` is scratch, of shape (2, rows).
    """
    split = 0
    stop = 0
    tail = 0.0
    squares = 0.0
    since = 1.0  # the fading since the split
    step = 0  # most rows are evenly spaced, so the last step's fading is kept
    per_step = 1.0
    for i in range(len(starts)):
        if starts[i] >= split:
            split = stops[i]
            stop = split
            tail = 0.0
            squares = 0.0
            since = 1.0
            for row in range(split - 1, starts[i] - 1, -1):
                left = 2.0 ** ((ticks[row] - ticks[split - 1]) * rate)
                heads[0, row] = left + (heads[0, row + 1] if row + 1 < split else 0.0)
                heads[1, row] = left * left + (heads[1, row + 1] if row + 1 < split else 0.0)
        while stop < stops[i]:
            if ticks[stop - 1] - ticks[stop] != step:
                step = ticks[stop - 1] - ticks[stop]
                per_step = 2.0 ** (step * rate)
            tail = tail * per_step + 1.0
            squares = squares * per_step * per_step + 1.0
            since = since * per_step if since > 1e-30 else 0.0  # subnormal numbers are slow
            stop += 1
        sums[0, i] = tail + heads[0, starts[i]] * since
        sums[1, i] = squares + heads[1, starts[i]] * since * since

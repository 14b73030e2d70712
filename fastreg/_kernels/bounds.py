"""Find the rows of each group and each window, in linear time."""

from typing import Any

from .compiler import kernel


@kernel
def sort_by_code(codes: Any, cursors: Any, order: Any) -> None:
    """A stable counting sort. ``cursors`` starts as each code's first place in ``order``."""
    for row in range(codes.shape[0]):
        if codes[row] >= 0:
            order[cursors[codes[row]]] = row
            cursors[codes[row]] += 1


@kernel
def bound_windows(
    bounds: Any, ticks: Any, opens: Any, closes: Any, length: int, gap: int, starts: Any,
    stops: Any,
) -> None:  # fmt: skip
    """Find each row's window within its group. Neither end ever moves back.

    A window ends with the last row at or before the time ``closes[row]`` or, if that is ``None``,
    ``gap`` rows before its own. It holds ``length`` rows if ``opens`` is ``None``, and otherwise
    those after the time that ``opens`` has for its own row or, with a gap of rows, for its last.
    """
    for group in range(bounds.shape[0] - 1):
        start = stop = bounds[group]
        for row in range(bounds[group], bounds[group + 1]):
            anchor = row
            if closes is None:
                stop = max(stop, row + 1 - gap)
                anchor = stop - 1
            if closes is not None:
                while stop < bounds[group + 1] and ticks[stop] <= closes[row]:
                    stop += 1
            if opens is None:
                start = max(start, stop - length)
            if opens is not None:
                while start < stop and ticks[start] <= opens[anchor]:
                    start += 1
            starts[row], stops[row] = start, stop

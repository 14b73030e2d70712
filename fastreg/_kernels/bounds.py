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
def bound_windows(bounds: Any, ticks: Any, span: Any, gap: int, starts: Any, stops: Any) -> None:
    """Find each row's window within its group: the rows less than ``span`` before its end.

    With ``ticks=None`` a row's time is its position.
    """
    for group in range(bounds.shape[0] - 1):
        start = bounds[group]
        for row in range(bounds[group], bounds[group + 1]):
            stop = max(row + 1 - gap, bounds[group])
            if ticks is None:
                start = max(start, stop - span)
            if ticks is not None:
                while start < stop and ticks[stop - 1] - ticks[start] >= span:
                    start += 1
            starts[row], stops[row] = start, stop

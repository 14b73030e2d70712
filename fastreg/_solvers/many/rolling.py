"""Lay windows out as ranges of kept rows, and fit them."""

import numpy as np

from ..._errors import FastregWarning, warn
from ..._inputs.faults import raise_on_non_finite
from ..._inputs.keys import Grouping
from ..._inputs.options import Options
from ..._inputs.ranges import Ranges, arrange
from ..._inputs.source import Source
from ..._inputs.windows import Fading, Windows
from ..._moments.estimates import Estimates
from ..._passes.compiled.many.arrangement import find_windows
from ..._types import Array
from .blur import mark_blurred
from .rungs import fit_ranges
from .verdicts import settle

_OLDEST = 100  # half-lives that a whole window may fade by, since it must keep some weight
_NONE_IS_FULL = (
    "No window has min_rows rows, which for a count defaults to the window. Lower min_rows or "
    "gap, or pass window=None to expand."
)


def _among_kept(ranges: Ranges, kept: Array | None) -> Ranges:
    if kept is None:
        return ranges
    before = np.bincount(kept + 1, minlength=ranges.size + 1).cumsum()
    return ranges._replace(starts=before[ranges.starts], stops=before[ranges.stops])


def _with_fading(
    ranges: Ranges, ends: Array, kept: Array | None, fading: Fading, grouping: Grouping
) -> Ranges:
    """Age the rows as of each window's end, which may be later than its last kept row."""
    ticks = np.arange(ranges.size) if fading.ticks is None else grouping.sort(fading.ticks)
    now = ticks[ends - 1] if fading.now is None else grouping.sort(fading.now)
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
    source: Source, options: Options, grouping: Grouping, windows: Windows
) -> tuple[Estimates, Array]:
    """Fit a window for each row. Also return the count of kept rows in each."""
    if source.has_counts and windows.fading.rate:
        raise ValueError(
            "Rows that fade no longer count observations, so half_life takes no Counts. Pass them "
            "as plain weights."
        )
    order = grouping.order
    rows, kept = arrange(source, order)
    whole = find_windows(windows, grouping)
    ranges = _among_kept(whole, kept)
    if windows.fading.rate and rows.rows:
        ranges = _with_fading(ranges, whole.stops, kept, windows.fading, grouping)

    counts = ranges.observations(rows)
    enough = (ranges.stops - ranges.starts if source.has_counts else counts) >= windows.min_rows
    first = int(enough.argmax())
    ranges = ranges.pick(slice(first, None) if enough[first:].all() else enough)  # views are free
    out = fit_ranges(rows, options, ranges, source.rows)
    unseen = ranges.left_out(rows.rows)
    if len(unseen):
        raise_on_non_finite(rows.take(unseen))

    if windows.gap and windows.ticks is not None:
        last_rows = ranges.stops - 1 if kept is None else kept[ranges.stops - 1]
        _warn_of_leak(windows.ticks, ranges, last_rows if order is None else order[last_rows])
    advice = mark_blurred(rows, ranges, out) if ranges.size else _NONE_IS_FULL
    long_enough = enough if kept is None else whole.stops - whole.starts >= windows.min_rows
    filling = whole.size - int(np.count_nonzero(long_enough))
    settle(out, options, "windows", filling, advice)

    if order is None:
        return out, counts
    in_input_order = np.zeros(source.rows, np.int64)
    in_input_order[order] = counts
    return out, in_input_order

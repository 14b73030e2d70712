"""Lay windows out as ranges of kept rows, and fit them."""

import numpy as np

from .._data.keys import Grouping
from .._problem.options import Options
from .._source.faults import raise_on_non_finite
from .._source.source import Source
from .._types import Array
from .choice import fit_ranges
from .estimable import AbsentLevels, absent_levels_of_ranges
from .estimates import Estimates, finish_table
from .fading import finish_errors
from .large_integers import mark_rounded
from .look_ahead import (
    check_base_levels,
    check_learned_numbers,
    later_level_error,
    later_level_matters,
    learned_categories,
    parameters_without,
)
from .passes.arrangement import find_windows
from .ranges import Ranges, arrange
from .windows import Fading, Windows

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


def _refuse_later_levels(
    source: Source, options: Options, absent: AbsentLevels, first: Array
) -> None:
    """``first`` has the slot of each series' first fit. What that has, no later row taught."""
    for column, marks in absent.items():
        later = marks[first].any(axis=0)
        level = int(later.argmax())
        if later.any() and later_level_matters(column, level, source.layout, options):
            raise later_level_error(column, level, source.layout)


def _first_of_each_series(fitted: Array, grouping: Grouping) -> Array:
    places = np.flatnonzero(fitted)
    return places[places.searchsorted(grouping.bounds[:-1]).clip(max=len(places) - 1)]


def fit_windows(
    source: Source, options: Options, grouping: Grouping, windows: Windows
) -> tuple[Estimates, Array, AbsentLevels]:
    """Fit a window for each row. Also return its count of kept rows, and the levels it lacks."""
    check_learned_numbers(source, options)
    categories = learned_categories(source, options)
    full = least = windows.min_rows or source.features + options.intercept
    if windows.min_rows is None:  # the count of levels depends on later rows
        least = parameters_without(categories, source.layout, options.intercept)
    if source.has_counts and windows.fading.rate:
        raise ValueError(
            "Rows that fade no longer count observations, so half_life takes no Counts. Pass them "
            "as plain weights."
        )
    order = grouping.order
    rows, kept = arrange(source, order)
    whole = find_windows(windows, grouping, source.route)
    ranges = _among_kept(whole, kept)
    if windows.fading.rate and rows.rows:
        ranges = _with_fading(ranges, whole.stops, kept, windows.fading, grouping)

    counts = ranges.observations(rows)
    lengths = ranges.stops - ranges.starts if source.has_counts else counts
    enough = lengths >= least
    first = int(enough.argmax())
    ranges = ranges.pick(slice(first, None) if enough[first:].all() else enough)  # views are free
    if source.layout.bases and ranges.size:
        check_base_levels(rows.take(slice(ranges.starts[0], ranges.stops[0])), options)
    out = fit_ranges(rows, options, ranges, source.rows)
    unseen = ranges.left_out(rows.rows)
    if len(unseen):
        raise_on_non_finite(rows.take(unseen))

    absent = absent_levels_of_ranges(rows, options, categories, ranges, out)
    if absent:
        slots = whole.slots[_first_of_each_series(enough, grouping)]
        _refuse_later_levels(source, options, absent, slots)
    fades = ranges.rate > 0 and ranges.size > 0
    if fades:
        finish_errors(ranges, options, out, source.route)
    advice = mark_rounded(rows, ranges, out) if ranges.size else _NONE_IS_FULL
    filling = (lengths if kept is None else whole.stops - whole.starts) < full
    out = finish_table(out, options, "windows", whole.slots[filling], advice, fades)

    if order is None:
        return out, counts, absent
    in_input_order = np.zeros(source.rows, np.int64)
    in_input_order[order] = counts
    return out, in_input_order, absent

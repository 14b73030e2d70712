"""Find the predictions that a table's fits have no grounds for, and make them NaN or refuse them.

Either a row has a level that was absent from its own fit's rows, or it breaks a dependency that
held among that fit's features. ``fits`` is each row's fit, or None where every fit is applied to
every row.
"""

from typing import TypeAlias

import numpy as np

from .._errors import CollinearityWarning, warn
from .._moments.promise import RANK_CUT, Verdict
from .._problem.options import Options
from .._source.source import Source, kept_rows, load
from .._types import Array
from .estimates import UNFITTED, Estimates, has_any, redundant_slots
from .ranges import Ranges
from .targets import Targets

# For each of the model's columns of categories, marks of shape (fits, levels).
AbsentLevels: TypeAlias = dict[int, Array]

_MARGIN = 100  # times what rounding could explain


def level_codes(source: Source, column: int) -> Array:
    """Each row's level. One that is missing or unknown counts as the first."""
    starts = np.cumsum([0, *(part.shape[1] for part in source.inputs)]).tolist()
    codes = source.inputs[starts.index(column)][0 : source.rows][:, 0]
    return np.where(np.isfinite(codes), codes, 0).astype(np.intp)


def blank_unseen(
    out: Array, absent: AbsentLevels, source: Source, fits: Array | None, allowed: bool
) -> None:
    for column, marks in absent.items():
        codes = level_codes(source, column)
        unseen = marks.T[codes] if fits is None else marks[fits, codes][:, None]
        unseen = unseen & ~np.isnan(out)
        if unseen.any() and not allowed:
            row, place = np.argwhere(unseen)[0].tolist()
            layout = source.layout
            raise ValueError(
                f"The column {layout.column_name(column)!r} has the unseen level "
                f"{layout.levels[column][codes[row]]!r} in row {source.name_row(row)}: other fits "
                f"had it, but fit {place if fits is None else fits[row]} did not. Pass "
                'unseen="nan" to make such rows NaN.'
            )
        out[unseen] = np.nan


def _break_dependencies(source: Source, null_vectors: Array, own: Array | None) -> Array:
    """Mark the rows that their ``own`` null vector changes, or else each one that does."""
    found = np.empty((source.rows, len(null_vectors) if own is None else 1), bool)
    for start, stop in source.chunks():
        rows = load(source, start, stop).values.T
        if null_vectors.shape[1] > source.features:
            rows = np.column_stack([np.ones(len(rows)), rows])
        with np.errstate(all="ignore"):
            if own is None:
                changes = rows @ null_vectors.T
                sizes = np.abs(rows) @ np.abs(null_vectors.T)
            else:
                parts = rows * null_vectors[own[start:stop]]
                changes = parts.sum(axis=1, keepdims=True)
                sizes = np.abs(parts).sum(axis=1, keepdims=True)
        # A row far larger than those that were fitted has more rounding of its own.
        found[start:stop] = np.abs(changes) >= _MARGIN * np.maximum(1, RANK_CUT * sizes)
    return found


def blank_undetermined(
    out: Array, estimates: Estimates, source: Source, fits: Array | None, quietly: bool
) -> None:
    redundant = redundant_slots(estimates.status)
    if not len(redundant):
        return
    doubtful = np.zeros(out.shape, bool)
    rows = np.arange(0) if fits is None else np.flatnonzero(np.isin(fits, redundant, kind="table"))
    place = np.s_[:, redundant] if fits is None else np.s_[rows, :]
    doubtful[place] = ~np.isnan(out[place])
    if not doubtful.any():
        return
    if not len(estimates.null_vectors):
        warn(
            "This table's file does not say which rows its redundant fits determine, so their "
            "predictions may be one choice among many. Fit it again.",
            CollinearityWarning,
        )
        return

    features = source.replace(source.inputs, [], None)
    own = None if fits is None else redundant.searchsorted(fits[rows])
    features = features if fits is None else features.take(rows)
    doubtful[place] &= _break_dependencies(features, estimates.null_vectors, own)
    out[doubtful] = np.nan
    rows = np.flatnonzero(doubtful.any(axis=1))
    if len(rows) and not quietly:
        warn(
            f"The fitted data does not determine {len(rows):,} of these rows, from row "
            f"{source.name_row(int(rows[0]))}: they break a dependency that their fits' redundant "
            'features had. They are NaN. Fit with more rows or with l2=, or pass unseen="nan" to '
            "accept that.",
            CollinearityWarning,
        )


def _may_miss_levels(out: Estimates, options: Options) -> Array:
    """A plain fit that lacks a level is redundant, so the others need no look."""
    if options.ridge or options.constraints or not options.intercept:
        return out.status != UNFITTED
    return has_any(out.status, Verdict.REDUNDANT)


def _held(codes: Array, levels: int, ranges: Ranges) -> Array:
    """Mark the levels in each range, given that every row is in one."""
    if ranges.overlap:
        return np.column_stack([ranges.holding(codes == level) for level in range(levels)])
    held = np.zeros((ranges.size, levels), bool)
    held[np.repeat(np.arange(ranges.size), ranges.stops - ranges.starts), codes] = True
    return held


def absent_levels_of_ranges(
    source: Source, options: Options, columns: list[int], ranges: Ranges, out: Estimates
) -> AbsentLevels:
    if not columns:
        return {}
    ranges = ranges.pick(_may_miss_levels(out, options)[ranges.slots])
    if not ranges.size:
        return {}
    source, ranges = ranges.compact(source)
    absent = {}
    for column in columns:
        levels = len(source.layout.levels[column])
        absent[column] = np.zeros((len(out.status), levels), bool)
        absent[column][ranges.slots] = ~_held(level_codes(source, column), levels, ranges)
    return {column: marks for column, marks in absent.items() if marks.any()}


def absent_levels_of_targets(
    X: Source, Y: Targets, options: Options, columns: list[int], out: Estimates
) -> AbsentLevels:
    if not (columns and X.drop):  # every target then has all the rows
        return {}
    kept = kept_rows(X)
    absent = {}
    for column in columns:
        codes = level_codes(X, column)
        levels = len(X.layout.levels[column])
        absent[column] = np.zeros((Y.count, levels), bool)
        for slots, block in Y.blocks(np.flatnonzero(_may_miss_levels(out, options))):
            rows, targets = np.nonzero(~np.isnan(block) & kept[:, None])
            absent[column][slots] = True
            absent[column][slots[targets], codes[rows]] = False
    return {column: marks for column, marks in absent.items() if marks.any()}

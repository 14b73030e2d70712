"""Find the levels of categories that each fit's own rows lack."""

import numpy as np

from .._moments.promise import Verdict
from .._problem.options import Options
from .._source.source import Source, kept_rows
from .._types import Array
from .estimates import Estimates
from .ranges import Ranges
from .table_estimable import Lacking, level_codes
from .targets import Targets
from .verdicts import UNFITTED, has_any


def _may_lack(out: Estimates, options: Options) -> Array:
    """A plain fit that lacks a level is redundant, so the others need no look."""
    if options.ridge or options.limited or not options.intercept:
        return out.status != UNFITTED
    return has_any(out.status, Verdict.REDUNDANT)


def _held(codes: Array, levels: int, ranges: Ranges) -> Array:
    """Mark the levels in each range, given that every row is in one."""
    if ranges.overlap:
        return np.column_stack([ranges.holding(codes == level) for level in range(levels)])
    held = np.zeros((ranges.size, levels), bool)
    held[np.repeat(np.arange(ranges.size), ranges.stops - ranges.starts), codes] = True
    return held


def lacking_in_ranges(
    source: Source, options: Options, columns: list[int], ranges: Ranges, out: Estimates
) -> Lacking:
    if not columns or not (ranges := ranges.pick(_may_lack(out, options)[ranges.slots])).size:
        return {}
    source, ranges = ranges.compact(source)
    lacking = {}
    for column in columns:
        levels = len(source.layout.levels[column])
        lacking[column] = np.zeros((len(out.status), levels), bool)
        lacking[column][ranges.slots] = ~_held(level_codes(source, column), levels, ranges)
    return {column: marks for column, marks in lacking.items() if marks.any()}


def lacking_in_targets(
    X: Source, Y: Targets, options: Options, columns: list[int], out: Estimates
) -> Lacking:
    if not (columns and X.drop):  # every target then has all the rows
        return {}
    kept = kept_rows(X)
    lacking = {}
    for column in columns:
        codes = level_codes(X, column)
        levels = len(X.layout.levels[column])
        lacking[column] = np.zeros((Y.count, levels), bool)
        for slots, block in Y.blocks(np.flatnonzero(_may_lack(out, options))):
            rows, targets = np.nonzero(~np.isnan(block) & kept[:, None])
            lacking[column][slots] = True
            lacking[column][slots[targets], codes[rows]] = False
    return {column: marks for column, marks in lacking.items() if marks.any()}

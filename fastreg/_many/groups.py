"""Fit groups and stacks: ranges of rows that do not overlap."""

import numpy as np

from .._data.keys import Grouping
from .._problem.options import Options
from .._source.faults import raise_on_non_finite
from .._source.source import Source
from .._types import Array
from .choice import fit_ranges
from .estimable import AbsentLevels, absent_levels_of_ranges
from .estimates import Estimates, finish_table
from .large_integers import mark_rounded
from .look_ahead import learned_categories
from .ranges import Ranges, arrange


def fit_grouped(
    source: Source, options: Options, grouping: Grouping, min_rows: int
) -> tuple[Estimates, Array, AbsentLevels]:
    """Fit each group. Also return the count of kept rows in each, and the levels that it lacks."""
    rows, kept = arrange(source, grouping.order)
    bounds = grouping.bounds
    if kept is not None:
        bounds = kept.searchsorted(bounds)
    ranges = Ranges(bounds[:-1], bounds[1:], np.arange(len(bounds) - 1))
    counts = ranges.observations(rows)
    if counts.min() < min_rows:
        ranges = ranges.pick(counts >= min_rows)
        raise_on_non_finite(rows.take(ranges.left_out(rows.rows)))

    out = fit_ranges(rows, options, ranges, len(counts))
    categories = learned_categories(source, options)
    absent = absent_levels_of_ranges(rows, options, categories, ranges, out)
    return finish_table(out, options, advice=mark_rounded(rows, ranges, out)), counts, absent

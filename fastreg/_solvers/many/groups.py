"""Fit groups and stacks: ranges of rows that do not overlap."""

import numpy as np

from ..._inputs.faults import raise_on_non_finite
from ..._inputs.options import Options
from ..._inputs.source import Source
from ..._results.columns import Columns
from ..._types import Array
from .blur import mark_blurred
from .ladder import fit_ranges
from .ranges import Ranges, arrange
from .verdicts import settle, warn_of_statuses


def fit_grouped(
    source: Source, options: Options, order: Array | None, bounds: Array, min_rows: int
) -> tuple[Columns, Array]:
    """Fit each run of the ordered rows between two ``bounds``. Also return the rows in each."""
    rows, kept = arrange(source, order)
    if kept is not None:
        bounds = kept.searchsorted(bounds)
    counts = np.diff(bounds)
    ranges = Ranges(bounds[:-1], bounds[1:], np.arange(len(counts)))
    if counts.min() < min_rows:
        short = ranges.pick((counts > 0) & (counts < min_rows))
        if short.size:
            raise_on_non_finite(short.compact(rows)[0])
        ranges = ranges.pick(counts >= min_rows)

    out = fit_ranges(rows, options, ranges, len(counts))
    advice = mark_blurred(rows, ranges, out)
    settle(out, options)
    warn_of_statuses(out.status, "fits", advice=advice)
    return out, counts

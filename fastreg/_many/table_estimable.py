"""Make NaN the predictions that a table's fits have no grounds for, or refuse them.

Either a row has a level that its own fit never had, or it breaks a dependency that held among that
fit's features. ``fits`` is each row's fit, or None where every fit is applied to every row.
"""

from typing import TypeAlias

import numpy as np

from .._errors import CollinearityWarning, warn
from .._moments.promise import RANK_CUT
from .._source.source import Source, load
from .._types import Array
from .estimates import Estimates
from .status import redundant_slots

# For each of the model's columns of categories, marks of shape (fits, levels).
Lacking: TypeAlias = dict[int, Array]

_MARGIN = 100  # times what rounding could explain


def level_codes(source: Source, column: int) -> Array:
    """Each row's level. One that is missing or unknown counts as the first."""
    starts = np.cumsum([0, *(part.shape[1] for part in source.inputs)]).tolist()
    codes = source.inputs[starts.index(column)][0 : source.rows][:, 0]
    return np.where(np.isfinite(codes), codes, 0).astype(np.intp)


def blank_unseen(
    out: Array, lacking: Lacking, source: Source, fits: Array | None, allowed: bool
) -> None:
    for column, marks in lacking.items():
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

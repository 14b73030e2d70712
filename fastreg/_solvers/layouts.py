"""Lay groups and windows out as ranges of kept rows, and gather their fits in a table."""

from typing import NamedTuple

import numpy as np

from .._errors import FitStatusWarning, warn
from .._inputs.faults import kept_rows, raise_on_non_finite
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.bounds import bound_windows
from .._results.table import STATUSES, TOO_FEW, Columns
from .._types import Array
from .ranges import Ranges, fit_each


class Windows(NamedTuple):
    span: int  # in rows, or in ticks
    min_rows: int
    gap: int
    ticks: Array | None
    rate: float  # half-lives in a row or a tick


def _arrange(source: Source, order: Array | None) -> tuple[Source, Array | None]:
    """The kept rows in order, and which of the ordered rows those are, unless all."""
    if source.sparse is not None:
        raise TypeError("Groups and windows cannot take a sparse X. Pass X.toarray().")
    kept = kept_rows(source) if source.screened else None
    if kept is None or kept.all():
        return source if order is None else source.take(order), None
    kept = np.flatnonzero(kept if order is None else kept[order])
    return source.take(kept if order is None else order[kept]), kept


def _warn_once(status: Array, kind: str, expected: Array | None = None) -> None:
    if not status.any():
        return
    counts = np.bincount(status[status > 0], minlength=len(STATUSES))
    if expected is not None and counts[TOO_FEW] < len(status):
        counts[TOO_FEW] -= np.count_nonzero(expected)
    if found := ", ".join(f"{n:,} {name}" for n, name in zip(counts, STATUSES, strict=True) if n):
        warn(f"Of {len(status):,} {kind}, some are not ok: {found}. See .status.", FitStatusWarning)


def fit_grouped(
    source: Source, options: Options, order: Array | None, bounds: Array
) -> tuple[Columns, Array]:
    rows, kept = _arrange(source, order)
    bounds = bounds if kept is None else kept.searchsorted(bounds)
    counts = np.diff(bounds)
    ranges = Ranges(bounds[:-1], bounds[1:], np.arange(len(counts)))
    columns = fit_each(
        rows, options, ranges if counts.all() else ranges.pick(counts > 0), len(counts)
    )
    _warn_once(columns.status, "fits")
    return columns, counts


def _check_sorted(ticks: Array, bounds: Array, order: Array | None) -> None:
    backwards = np.setdiff1d(np.flatnonzero(ticks[1:] < ticks[:-1]) + 1, bounds)
    if len(backwards):
        row = backwards[0] if order is None else order[backwards[0]]
        raise ValueError(f"times decreases at row {row}. Sort the rows by time within each group.")


def fit_windows(
    source: Source, options: Options, order: Array | None, bounds: Array, windows: Windows
) -> tuple[Columns, Array]:
    rows, kept = _arrange(source, order)
    ticks, length = windows.ticks, int(bounds[-1])
    if ticks is not None:
        ticks = ticks if order is None else ticks[order]
        _check_sorted(ticks, bounds, order)
    starts, stops = np.empty((2, length), np.int64)
    bound_windows(bounds, ticks, windows.span, windows.gap, starts, stops)
    counts, ends = stops - starts, stops
    warming = counts < windows.min_rows
    if kept is not None:
        before = np.bincount(kept + 1, minlength=length + 1).cumsum()
        starts, stops = before[starts], before[stops]
        counts = stops - starts
    ranges = Ranges(starts, stops, np.arange(length) if order is None else order)
    if windows.rate and rows.rows:
        ticks = np.arange(length) if ticks is None else ticks
        own = ticks if kept is None else ticks[kept]
        ages = ((ticks[ends - 1] - own[stops - 1]) * windows.rate).clip(0, 100)
        ranges = ranges._replace(ticks=own, rate=windows.rate, factors=2.0**-ages)
    enough = ~warming if kept is None else counts >= windows.min_rows
    first = int(enough.argmax()) if length else 0
    ranges = ranges.pick(slice(first, None) if enough[first:].all() else enough)
    columns = fit_each(rows, options, ranges, source.rows)
    if order is not None or ticks is not None or windows.gap or not enough.any():
        raise_on_non_finite(rows)  # in a row that no fitted window holds
    if order is not None:
        counts, ordered = np.zeros(source.rows, np.int64), counts
        counts[order] = ordered
    _warn_once(columns.status, "windows", warming)
    return columns, counts

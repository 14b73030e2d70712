"""Ranges of a source's rows, each of which gets its own fit."""

from typing import NamedTuple

import numpy as np

from .._source.source import Source, kept_rows
from .._types import Array

FORGOTTEN = 1100  # half-lives after which a weight is zero in float64

_NO_INTEGERS = np.zeros(0, np.int64)
_NO_FACTORS = np.zeros(0)
_PIECE_ROWS = 2**17


def as_indices(values: Array) -> Array:
    """Integers in the one form that the kernels are compiled for."""
    return np.require(values, np.int64, ["C", "W"])


def _all_between(starts: Array, stops: Array) -> Array:
    """Each ``range(start, stop)``, end to end."""
    lengths = stops - starts
    ends = lengths.cumsum()
    return np.arange(ends[-1]) + np.repeat(stops - ends, lengths)


class Ranges(NamedTuple):
    """Ranges of a source's rows, none of which is dropped. Neither end ever decreases."""

    starts: Array
    stops: Array
    slots: Array  # where each range's results go
    ticks: Array = _NO_INTEGERS  # each row's time, if weights fade
    rate: float = 0.0  # half-lives in a tick
    factors: Array = _NO_FACTORS  # how far each range has faded since its last row
    forgotten: Array = _NO_INTEGERS  # rows before each start that count, but weigh nothing

    @property
    def size(self) -> int:
        return len(self.slots)

    @property
    def overlap(self) -> bool:
        if self.size > 1 and self.starts[1] < self.stops[0]:  # as most windows do
            return True
        return bool((self.starts[1:] < self.stops[:-1]).any())

    @property
    def longest(self) -> int:
        return int((self.stops - self.starts).max())

    @property
    def total_rows(self) -> int:
        """A row counts once for each range that holds it."""
        return int(self.stops.sum() - self.starts.sum())

    @property
    def place(self) -> Array | slice:
        """The slots, as a slice if they are one, since that indexes many times faster."""
        if self.size and (np.diff(self.slots) == 1).all():
            return slice(self.slots[0], self.slots[-1] + 1)
        return self.slots

    def pick(self, chosen: Array | slice) -> "Ranges":
        return self._replace(
            starts=self.starts[chosen],
            stops=self.stops[chosen],
            slots=self.slots[chosen],
            factors=self.factors[chosen] if self.rate else self.factors,
            forgotten=self.forgotten[chosen] if len(self.forgotten) else self.forgotten,
        )

    def ages(self, rows: Array) -> Array:
        """The half-lives from a row of each range to its last."""
        return (self.ticks[self.stops - 1] - self.ticks[rows]) * self.rate

    def without_forgotten(self) -> "Ranges":
        """Start each range at its first row that has not faded to nothing."""
        if not (self.ages(self.starts) >= FORGOTTEN).any():
            return self
        low = self.starts
        high = self.stops - 1
        while (low < high).any():  # a bisection, since the ticks only rise within a range
            middle = (low + high) // 2
            too_old = self.ages(middle) >= FORGOTTEN
            low = np.where(too_old, middle + 1, low)
            high = np.where(too_old, high, middle)
        return self._replace(starts=low, forgotten=low - self.starts)

    def holding(self, marked: Array) -> Array:
        """Mark the ranges that hold any of the marked rows."""
        before = np.concatenate([[0], marked.cumsum()])
        return before[self.stops] > before[self.starts]

    def observations(self, rows: Source) -> Array:
        """In each range: its rows, or the sum of their counts."""
        if not rows.has_counts:
            return self.stops - self.starts
        counts = np.nan_to_num(rows.weight_values(), posinf=0.0)  # the fit will refuse those
        before = np.append(0, counts.clip(0).cumsum()).astype(np.int64)
        return before[self.stops] - before[self.starts]

    def left_out(self, rows: int) -> Array:
        """Those of so many rows that no range holds."""
        if not self.size:
            return np.arange(rows)
        breaks = np.flatnonzero(self.starts[1:] > self.stops[:-1])
        starts = np.concatenate([[0], self.stops[breaks], self.stops[-1:]])
        stops = np.concatenate([self.starts[:1], self.starts[breaks + 1], [rows]])
        return _all_between(starts, stops)

    def compact(self, source: Source) -> tuple[Source, "Ranges"]:
        """Only the rows that some range holds, and the same ranges within those."""
        if (self.starts[1:] <= self.stops[:-1]).all():  # they leave no row out, so a view will do
            first = int(self.starts[0])
            span = slice(first, int(self.stops[-1]))
            moved = self._replace(
                starts=self.starts - first, stops=self.stops - first, ticks=self.ticks[span]
            )
            return source.take(span), moved
        first_unseen = np.maximum(self.starts, np.append(0, self.stops[:-1]))
        rows = _all_between(first_unseen, self.stops)
        stops = (self.stops - first_unseen).cumsum()
        skipped = self.stops - stops
        ticks = self.ticks[rows] if self.rate else self.ticks
        ranges = self._replace(starts=self.starts - skipped, stops=stops, ticks=ticks)
        return source.take(rows), ranges


def refuse_sparse(source: Source) -> None:
    if source.sparse is not None:
        raise TypeError("Many fits at once cannot take a sparse X. Pass X.toarray().")


def _kept_rows_by_pieces(source: Source) -> Array:
    """Mark the rows that count, without a copy of all the weights, which may be broadcast."""
    kept = np.empty(source.rows, bool)
    for start in range(0, source.rows, _PIECE_ROWS):
        piece = slice(start, start + _PIECE_ROWS)
        kept[piece] = kept_rows(source.take(piece))
    return kept


def arrange(source: Source, order: Array | None) -> tuple[Source, Array | None]:
    """The kept rows in order, and which of the ordered rows those are, unless all."""
    refuse_sparse(source)
    kept = _kept_rows_by_pieces(source) if source.screened else None
    if kept is None or kept.all():
        return (source if order is None else source.take(order)), None
    if order is None:
        places = np.flatnonzero(kept)
        return source.take(places), places
    places = np.flatnonzero(kept[order])
    return source.take(order[places]), places

"""Ranges of a source's rows, each of which gets its own fit."""

from typing import NamedTuple

import numpy as np

from ..._inputs.faults import kept_rows
from ..._inputs.source import Source
from ..._types import Array

_NO_TICKS = np.zeros(0, np.int64)
_NO_FACTORS = np.zeros(0)


class Ranges(NamedTuple):
    """Ranges of a source's rows, none of which is dropped. Neither end ever decreases."""

    starts: Array
    stops: Array
    slots: Array  # where each range's results go
    ticks: Array = _NO_TICKS  # each row's time, if weights fade
    rate: float = 0.0  # half-lives in a tick
    factors: Array = _NO_FACTORS  # how far each range has faded since its last row

    @property
    def size(self) -> int:
        return len(self.slots)

    @property
    def overlap(self) -> bool:
        return bool((self.starts[1:] < self.stops[:-1]).any())

    def pick(self, chosen: Array | slice) -> "Ranges":
        return self._replace(
            starts=self.starts[chosen],
            stops=self.stops[chosen],
            slots=self.slots[chosen],
            factors=self.factors[chosen] if self.rate else self.factors,
        )

    def holding(self, marked: Array) -> Array:
        """Mark the ranges that hold any of the marked rows."""
        before = np.concatenate([[0], marked.cumsum()])
        return before[self.stops] > before[self.starts]

    def compact(self, source: Source) -> tuple[Source, "Ranges"]:
        """Only the rows that some range holds, and the same ranges within those."""
        unseen = np.maximum(self.starts, np.append(0, self.stops[:-1]))
        added = self.stops - unseen
        stops = added.cumsum()
        skipped = self.stops - stops
        rows = np.arange(stops[-1]) + np.repeat(skipped, added)
        ticks = self.ticks[rows] if self.rate else self.ticks
        ranges = self._replace(starts=self.starts - skipped, stops=stops, ticks=ticks)
        return source.take(rows), ranges


def refuse_sparse(source: Source) -> None:
    if source.sparse is not None:
        raise TypeError("Many fits at once cannot take a sparse X. Pass X.toarray().")


def arrange(source: Source, order: Array | None) -> tuple[Source, Array | None]:
    """The kept rows in order, and which of the ordered rows those are, unless all."""
    refuse_sparse(source)
    kept = kept_rows(source) if source.screened else None
    if kept is None or kept.all():
        return (source if order is None else source.take(order)), None
    if order is None:
        places = np.flatnonzero(kept)
        return source.take(places), places
    places = np.flatnonzero(kept[order])
    return source.take(order[places]), places

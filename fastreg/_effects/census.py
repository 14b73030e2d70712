"""Count the rows and parameters of a panel.

A *singleton* is a row that some level has to itself. That level fits it exactly, so neither says
anything of the slopes, and neither is counted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.panel import RowLevels
from .._types import Array
from .links import Links
from .passes.engine import Engine
from .rank import count_distinct, rank_of

__all__ = ["Census", "count_distinct", "find_singletons", "is_nested", "take_census"]


class Census(NamedTuple):
    singletons: int
    levels: list[int]  # of each set, that have other rows
    components: int = 1  # the connected parts of the first two sets
    redundant: int = 0  # how many of those levels' dummies the others span
    idle: Array | None = None  # marks the levels that have only singletons, if any may

    @property
    def parameters(self) -> int:
        """The effects' degrees of freedom, with the intercept's."""
        return sum(self.levels) - self.redundant


def find_singletons(
    engine: Engine,
    levels: RowLevels,
    counts: Sequence[Array],
    kept: Array | None,
    repeated: Array | None,
) -> Array | None:
    """Mark the singletons, with those that become so as others go. None if there are none.

    A ``repeated`` row stands for several observations, so it is never alone.
    """
    if repeated is not None:
        again = levels.codes[:, repeated if kept is None else repeated & kept]
        pairs = zip(counts, again, strict=True)
        counts = [count + np.bincount(codes, minlength=len(count)) for count, codes in pairs]
    if not any((count == 1).any() for count in counts):
        return None
    rows = levels.codes.shape[1]
    row_sums = np.zeros(sum(levels.sizes), np.int64)
    numbers = np.arange(rows) if kept is None else np.arange(rows) * kept
    for span, codes in zip(levels.spans, levels.codes, strict=True):
        np.add.at(row_sums[span], codes, numbers)
    alone = np.zeros(rows, bool)
    waiting = np.empty(len(row_sums), np.int64)
    engine.peel_singletons(
        levels.codes, levels.firsts, np.concatenate(counts), row_sums, waiting, alone
    )
    return alone


def take_census(links: Links, singletons: int, counted: Array | None) -> Census:
    """``counted`` marks the kept rows but the singletons, if there are any of those."""
    levels = links.levels
    idle = np.zeros(sum(levels.sizes), bool)
    if counted is not None:
        for span, codes, size in zip(levels.spans, *levels, strict=True):
            idle[span] = np.bincount(codes[counted], minlength=size) == 0
    sizes = [int(np.count_nonzero(~idle[span])) for span in levels.spans]
    if len(sizes) == 1:
        return Census(singletons, sizes, idle=idle)
    components = count_distinct(links.parts(0, 1)[~idle[levels.spans[0]]])
    parameters = rank_of(links) - singletons  # each of those takes exactly one
    return Census(singletons, sizes, components, sum(sizes) - parameters, idle)


def is_nested(codes: Array, levels: int, clusters: Array) -> bool:
    """Whether all the rows of each level lie in one cluster."""
    home = np.empty(levels, np.int32)
    for rows in (slice(4096), slice(None)):  # the first few usually show that they do not
        home[codes[rows]] = clusters[rows]
        if (home.take(codes[rows]) != clusters[rows]).any():
            return False
    return True

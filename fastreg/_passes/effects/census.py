"""Count the rows and parameters of a panel, with the conventions of fixest.

A *singleton* is a row that some level has to itself. That level fits it exactly, so neither says
anything of the slopes, and neither is counted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._inputs.panel import Panel, RowLevels
from ..._types import Array
from .engine import Engine


class Census(NamedTuple):
    singletons: int
    levels: list[int]  # of each set, that have other rows
    components: int = 1  # the connected parts of the first two sets

    @property
    def parameters(self) -> int:
        """The effects' degrees of freedom, with the intercept's."""
        return sum(self.levels) - (len(self.levels) - 1) - (self.components - 1)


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


def find_components(engine: Engine, levels: RowLevels, kept: Array | None) -> Array:
    """For each level of the first two sets, the first level that the kept rows connect it to."""
    left, right = levels.codes[:2] if kept is None else levels.codes[:2].compress(kept, axis=1)
    roots = np.arange(sum(levels.sizes[:2]), dtype=np.int32)
    engine.join_components(left, right, levels.sizes[0], roots)
    return roots


def count_distinct(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def take_census(engine: Engine, panel: Panel, counted: Array | None, roots: Array | None) -> Census:
    """``counted`` marks the kept rows but the singletons, if there are any of those.

    ``roots`` has the components of the first two sets over all the kept rows.
    """
    levels = panel.levels
    if counted is None:
        components = 1 if roots is None else np.count_nonzero(roots == np.arange(len(roots)))
        return Census(0, list(levels.sizes), int(components))
    singletons = int(panel.counts[0].sum()) - int(np.count_nonzero(counted))
    sizes = [count_distinct(codes[counted]) for codes in levels.codes]
    if roots is None:
        return Census(singletons, sizes)
    if len(sizes) > 2:  # a third set's singleton may have been all that joined two parts
        roots = find_components(engine, levels, counted)
    return Census(singletons, sizes, count_distinct(roots[levels.codes[0][counted]]))


def is_nested(codes: Array, levels: int, clusters: Array) -> bool:
    """Whether all the rows of each level lie in one cluster."""
    home = np.empty(levels, np.int32)
    for rows in (slice(4096), slice(None)):  # the first few usually show that they do not
        home[codes[rows]] = clusters[rows]
        if (home.take(codes[rows]) != clusters[rows]).any():
            return False
    return True

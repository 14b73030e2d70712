"""The connected parts of each pair of sets, which tell what both of the two can explain.

Rows link their levels. A number that is added to one set's effects and taken from the other's,
throughout a connected part, changes no fitted value.
"""

from collections.abc import Sequence

import numpy as np

from .._data.encoding import factorise_array
from .._data.panel import RowLevels
from .._types import Array
from .passes.engine import Engine

NULL_NOISE = 1e-8  # in null effects that started as standard normal ones


class Links:
    """A panel's pairs of sets. Each is walked at most once.

    ``null`` has random effects that cancel in every kept row. A set in which they are all equal
    is *pinned*: it shares only the constant with the others, so its pairs need no walk.
    """

    def __init__(
        self, engine: Engine, levels: RowLevels, kept: Array | None, null: Array | None = None
    ) -> None:
        self.engine = engine
        self.levels = levels
        self.null = null
        self._kept = kept
        self._parts: dict[tuple[int, int], Array] = {}
        self.pinned = [
            null is not None and bool(np.ptp(null[span]) < NULL_NOISE) for span in levels.spans
        ]

    def codes(self, s: int) -> Array:
        """The kept rows' levels in one set."""
        codes = self.levels.codes[s]
        return codes if self._kept is None else codes[self._kept]

    def parts(self, s: int, t: int) -> Array:
        """For each level of set ``s``, the number of its connected part with set ``t``."""
        sizes = self.levels.sizes
        if self.pinned[s] or self.pinned[t]:
            return np.zeros(sizes[s], np.int64)
        if (s, t) not in self._parts:
            roots = np.arange(sizes[s] + sizes[t], dtype=np.int32)
            self.engine.join_components(self.codes(s), self.codes(t), sizes[s], roots)
            numbers = factorise_array(roots, "absorb").codes
            self._parts[s, t], self._parts[t, s] = np.split(numbers, [sizes[s]])
        return self._parts[s, t]

    def table(self) -> Array:
        """Of shape (sets, all levels): each level's part with each set, and 0 with its own."""
        spans = self.levels.spans
        table = np.zeros((len(spans), spans[-1].stop), np.int32)
        for s, span in enumerate(spans):
            for t in range(len(spans)):
                if t != s:
                    table[t, span] = self.parts(s, t)
        return table


def explain_by_parts(
    values: Array, weights: Array, partitions: Sequence[Array], most_steps: int | None = None
) -> list[Array]:
    """Fit a value for each level by a sum of its parts' effects, and give each partition's."""
    totals = [np.bincount(parts, weights) for parts in partitions]
    effects = [np.zeros(len(total)) for total in totals]
    counts = [int(np.count_nonzero(total)) for total in totals]
    split = [p for p, count in enumerate(counts) if count > 1] or [0]
    if len(values) in counts:  # a part for each level explains all
        split = [counts.index(len(values))]
    if len(split) == 1:
        (p,) = split
        sums = np.bincount(partitions[p], weights * values)
        np.divide(sums, totals[p], out=effects[p], where=totals[p] > 0)
        return effects

    from scipy.sparse import csc_array, hstack
    from scipy.sparse.linalg import lsqr

    roots = np.sqrt(weights)
    places = np.arange(len(values))
    norms = [np.sqrt(np.where(total > 0, total, 1.0)) for total in totals]
    dummies = [csc_array((roots / norms[p][partitions[p]], (places, partitions[p]))) for p in split]
    size = np.abs(values).max() or 1.0  # the squares of extreme units would overflow
    steps = most_steps or 10 * len(values)
    found = lsqr(hstack(dummies), roots * values / size, atol=1e-14, btol=1e-14, iter_lim=steps)[0]
    edges = np.cumsum([len(totals[p]) for p in split])
    for p, scaled in zip(split, np.split(found, edges[:-1]), strict=True):
        effects[p] = scaled * size / norms[p]
    return effects

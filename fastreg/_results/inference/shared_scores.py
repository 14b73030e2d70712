"""Scores that share passes: those of a fit with instruments, and of its tests' regressions.

A pass sums the products of a residual with every feature and instrument, and only then whitens
them. So its sums also serve another regression with that residual. Those by cluster are linear in
the residual, and serve one whose residuals are a mixture of earlier ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import iadd

import numpy as np

from ..._data.panel import RowLevels
from ..._source.source import Source
from ..._types import Array
from .scores import Scores, TargetScores

_LEAST_SAVING = 4  # the data's size over that of the tables, for them to be worth keeping


@dataclass
class Sums:
    """What the passes have found, for each residual over its sigma."""

    products: dict[int, Array | None] = field(default_factory=dict)  # of the rows' scores
    tables: list[Array] = field(default_factory=list)  # by cluster
    sizes: tuple[int, ...] = ()  # of the ways of clustering that those have


class SharedScores(Scores):
    """They leave their own ``sums``, or else are made of the ``mixtures`` of others'."""

    sums: Sums | None = None
    mixtures: tuple[tuple[Sums, Array], ...] = ()  # each of shape (these residuals, those)

    @classmethod
    def keeping(cls, scores: Scores, sums: Sums) -> "SharedScores":
        """``sums`` may be those of a regression with the same residuals, which spares the pass."""
        shared = cls(*scores)
        shared.sums = sums
        if sums.tables:
            shared.mixtures = ((sums, np.eye(len(sums.tables))),)
        return shared

    @classmethod
    def mixing(cls, scores: Scores, *mixtures: tuple[Sums, Array]) -> "SharedScores":
        shared = cls(*scores)
        shared.mixtures = mixtures
        return shared

    def targets(self, source: Source) -> Iterator[TargetScores]:
        sums = self.sums if self.sums and source is self.fitted.source else Sums()
        for t, target in enumerate(super().targets(source)):
            target.products = sums.products.get(t)
            yield target
            sums.products[t] = target.products

    def _mixed_table(self, t: int) -> Array:
        pairs = (zip(own[t], sums.tables, strict=True) for sums, own in self.mixtures)
        return reduce(iadd, (part * table for each in pairs for part, table in each if part))

    def by_cluster(self, ways: RowLevels, finish: Callable[[Array, Array], Array]) -> Array:
        source, sums = self.fitted.source, self.sums
        if self.mixtures and all(others.sizes == ways.sizes for others, _ in self.mixtures):
            targets = enumerate(self.targets(source))
            with np.errstate(all="ignore"):
                return np.array([finish(self._mixed_table(t), own.whitening) for t, own in targets])
        is_large = _LEAST_SAVING * sum(ways.sizes) * source.targets > source.rows
        if sums is None or sums.tables or is_large:
            return super().by_cluster(ways, finish)

        def keep(table: Array, whitening: Array) -> Array:
            sums.tables.append(table)
            return finish(table, whitening)

        sums.sizes = ways.sizes
        return super().by_cluster(ways, keep)

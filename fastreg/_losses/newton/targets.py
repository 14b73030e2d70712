"""What a likelihood needs of the rows besides their features."""

from functools import cached_property

import numpy as np

from ..._source.source import Source, kept_rows
from ..._types import Array


class Targets:
    """y, the weights and the offset, all 0 in the rows that do not count."""

    def __init__(self, source: Source) -> None:
        self.source = source
        kept = kept_rows(source) if source.screened else None
        self.kept = None if kept is None or kept.all() else kept
        self.y = self.cleared(source.target_values()[:, 0])
        self.weights = None
        if source.weights is not None or self.kept is not None:
            self.weights = self.cleared(source.weight_values())
        self.weight = float(source.rows if self.weights is None else self.weights.sum())
        self.count = source.rows if self.kept is None else int(self.kept.sum())
        self.mean = self.total(self.y) / self.weight if self.weight else np.nan

    def cleared(self, values: Array) -> Array:
        return values if self.kept is None else np.where(self.kept, values, 0.0)

    def total(self, values: Array) -> float:
        return float((values if self.weights is None else values * self.weights).sum())

    @cached_property
    def offset(self) -> Array | float:
        part = self.source.offset
        if part is None:
            return 0.0
        return self.cleared(np.asarray(part[0 : len(self.y)][:, 0], np.float64))

    @property
    def weights_and_offset(self) -> tuple[Array | float, Array | float]:
        return 1.0 if self.weights is None else self.weights, self.offset

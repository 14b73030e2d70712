"""The moments of many targets, which leave out the targets' products with one another."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .._double_double import DoubleDouble
from .._source.source import Coordinates
from .._source.subsets import chunk_ranges
from .._types import Array
from .moments import Moments


@dataclass(slots=True)
class ManyMoments(Moments):
    """``products`` is float64, with a row for each of ``z = [features, targets, 1]``, but columns
    only for the features and the 1. LAPACK solves these as they are. All else takes `chunks`.
    """

    own_squares: Array = field(kw_only=True)  # of each entry of z

    @property
    def diagonal(self) -> Array:
        return self.own_squares

    @property
    def sums(self) -> Array:
        return self.products[0, :, -1]

    def precise_means(self) -> DoubleDouble:
        return DoubleDouble.of(self.sums[:-1]) / self.weight + self.coordinates.shift[:-1]

    def chunks(self) -> list[Moments]:
        """No fit reads the targets' products with one another, so zeros stand for them."""
        n = self.features
        shift, scale = self.coordinates
        chunks = []
        for targets in chunk_ranges(n, self.columns - n):
            chosen = np.r_[:n, n + targets.start : n + targets.stop, self.columns]
            products = np.zeros((2, len(chosen), len(chosen)))
            products[0, :, :n] = self.products[0, chosen, :n]
            products[0, -1] = self.sums[chosen]
            np.fill_diagonal(products[0], self.diagonal[chosen])
            coordinates = Coordinates(shift[chosen], scale[chosen])
            numbers = n, self.count, self.log_weight, self.roundoff
            chunks.append(Moments(products, coordinates, self.noise[chosen], *numbers))
        return chunks

    def __reduce__(self) -> tuple[object, ...]:
        numbers = self.features, self.count, self.log_weight, self.roundoff
        rebuild = partial(ManyMoments, own_squares=self.own_squares)
        return rebuild, (self.products, self.coordinates, self.noise, *numbers)

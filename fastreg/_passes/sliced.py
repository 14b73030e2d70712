"""Precise matrix products by BLAS, in Ozaki's way: slices of few bits have exact products."""

from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._types import Array


def slice_bits(terms: int) -> int:
    """The most bits with which a sum of so many products of slices fits float64's 53."""
    return (53 - terms.bit_length()) // 2


class Sliced(NamedTuple):
    """A matrix as two slices and a rest."""

    first: Array
    second: Array
    rest: Array
    unit: Array  # a power of two over each row's values, or 0 if they are all 0

    @staticmethod
    def of(matrix: DoubleDouble, bits: int, factors: Array | None = None) -> "Sliced":
        """With ``factors`` for the columns, it is the products with those that share their bits."""
        rest = matrix.high
        sizes = np.abs(rest if factors is None else rest * factors).max(axis=1, keepdims=True)
        unit = np.ldexp(np.sign(sizes), np.frexp(sizes)[1])
        rounder = (
            1.5 * 2.0 ** (52 - bits) * unit
        )  # adding it rounds to a multiple of 2**-bits units
        if factors is not None:
            rounder = rounder / np.where(factors > 0, factors, np.inf)
        first = rest + rounder
        first -= rounder
        rest = rest - first
        second = rest + rounder / 2**bits
        second -= rounder / 2**bits
        rest -= second
        rest += matrix.low
        return Sliced(first, second, rest, unit)

    @property
    def T(self) -> "Sliced":
        return Sliced(*(part.T for part in self))

    def times(self, other: "Sliced") -> DoubleDouble:
        """The matrix product, to about 28 digits of its largest terms."""
        k = len(self.first)
        left = np.concatenate([self.first, self.second, self.rest])
        by_first = left @ other.first
        by_second = left @ other.second
        small = (self.first + self.second + self.rest) @ other.rest
        small += by_first[2 * k :] + by_second[k : 2 * k] + by_second[2 * k :]
        large = DoubleDouble.sum_of(by_first[:k], by_first[k : 2 * k] + by_second[:k])
        return DoubleDouble.sum_of(large.high, large.low + small)

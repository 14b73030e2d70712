"""Arrays of double-doubles: a high and a low float64 whose sum holds about 32 digits."""

from typing import TypeAlias

import numpy as np

from ._types import Array, Index

_SPLITTER = 2.0**27 + 1

Operand: TypeAlias = "DoubleDouble | Array | float"


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """``a + b`` and its rounding error."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def halves(a: Array) -> tuple[Array, Array]:
    """Two parts of 26 bits each, whose products float64 holds exactly."""
    spread = a * _SPLITTER
    upper = spread - (spread - a)
    return upper, a - upper


def product_error(product: Array, a: tuple[Array, Array], b: tuple[Array, Array]) -> Array:
    """The rounding error of a ``product``, from its factors' `halves`."""
    a_upper, a_lower = a
    b_upper, b_lower = b
    return (a_upper * b_upper - product) + a_upper * b_lower + a_lower * b_upper + a_lower * b_lower


class DoubleDouble:
    """It takes ``+ - * /`` and indexing, broadcasts like an array, and mixes with floats."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that an array on the left defers to the operators here

    def __init__(self, high: Array, low: Array) -> None:
        self.high = high
        self.low = low

    @staticmethod
    def of(value: Operand) -> "DoubleDouble":
        if isinstance(value, DoubleDouble):
            return value
        high = np.asarray(value, dtype=np.float64)
        return DoubleDouble(high, np.zeros(high.shape))

    @staticmethod
    def sum_of(a: Array, b: Array) -> "DoubleDouble":
        return DoubleDouble(*_two_sum(a, b))

    def rounded(self) -> Array:
        return self.high + self.low

    @property
    def T(self) -> "DoubleDouble":
        return DoubleDouble(self.high.T, self.low.T)

    def __getitem__(self, index: Index) -> "DoubleDouble":
        return DoubleDouble(self.high[index], self.low[index])

    def __setitem__(self, index: Index, value: Operand) -> None:
        value = DoubleDouble.of(value)
        self.high[index] = value.high
        self.low[index] = value.low

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.high, -self.low)

    def __add__(self, other: Operand) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        high, error = _two_sum(self.high, other.high)
        return DoubleDouble(*_two_sum(high, error + (self.low + other.low)))

    def __sub__(self, other: Operand) -> "DoubleDouble":
        return self + -other

    def __rsub__(self, other: Operand) -> "DoubleDouble":
        return -self + other

    def __mul__(self, other: Operand) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        high = self.high * other.high
        error = product_error(high, halves(self.high), halves(other.high))
        return DoubleDouble(high, error + (self.high * other.low + self.low * other.high))

    def __truediv__(self, other: Operand) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        first = self.high / other.high
        remainder = self - other * first
        return DoubleDouble(*_two_sum(first, remainder.high / other.high))

    def __matmul__(self, other: "DoubleDouble | Array") -> "DoubleDouble":
        """Of vectors and matrices. It holds every term at once, so it is for small ones."""
        other = DoubleDouble.of(other)
        terms = self * other if other.high.ndim == 1 else self[..., None, :] * other.T
        # Rounded to a grid of their own size, terms add up exactly. What is left is 15 digits less.
        room = 4.0 * terms.high.shape[-1]
        grid = room * np.abs(terms.high).sum(axis=-1, keepdims=True)
        coarse = (terms.high + grid) - grid
        left = np.concatenate([terms.high - coarse, terms.low], axis=-1)
        grid *= room * 2.0**-52
        fine = (left + grid) - grid
        high, low = _two_sum(coarse.sum(axis=-1), fine.sum(axis=-1))
        return DoubleDouble(high, low + (left - fine).sum(axis=-1))

    __radd__ = __add__
    __rmul__ = __mul__

    def sqrt(self) -> "DoubleDouble":
        root = DoubleDouble.of(np.sqrt(self.high))
        remainder = (self - root * root).high
        return DoubleDouble(root.high, remainder / np.where(root.high > 0, 2 * root.high, 1.0))

    def sum(self) -> "DoubleDouble":
        """The sum over the first axis."""
        if not len(self.high):
            return DoubleDouble.of(self.high.sum(axis=0))
        terms = self
        while (count := len(terms.high)) > 1:
            half = count // 2
            pairs = terms[:half] + terms[half : 2 * half]
            if count % 2:
                pairs[0] = pairs[0] + terms[-1]
            terms = pairs
        return terms[0]

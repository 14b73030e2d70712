"""``z @ z.T`` through BLAS, with an error that does not grow with the length of z's rows."""

import numpy as np

from .._double_double import DoubleDouble
from .._types import Array

_RUN = 128  # products in one float64 running sum
_EXACT_RUN = 2048
_SLICE_BITS = 21  # so that a run of products of slices fits float64's 53 bits


def _in_runs(z: Array, longest: int) -> Array:
    """Cut the rows into runs, padded with zeros: (runs, rows, length)."""
    height, width = z.shape
    length = min(width, longest)
    padded = np.zeros((height, -(-width // length) * length))
    padded[:, :width] = z
    return padded.reshape(height, -1, length).swapaxes(0, 1)


def _cross(left: Array, right: Array) -> Array:
    return left @ right.swapaxes(1, 2)


def gram(z: Array) -> DoubleDouble:
    runs = _in_runs(z, _RUN)
    sums = _cross(runs, runs)
    if len(sums) <= 16:  # few enough for plain addition
        return DoubleDouble.of(sums.sum(axis=0))
    groups = np.add.reduceat(sums, np.arange(0, len(sums), 16))
    return DoubleDouble.of(groups).sum()


def precise_gram(z: DoubleDouble) -> DoubleDouble:
    """To about 32 digits, by Ozaki's method: slices of few bits have exact products."""
    rest = _in_runs(z.high, _EXACT_RUN)
    unit = np.ldexp(1.0, np.frexp(np.abs(rest).max(axis=2, keepdims=True))[1])
    slices = []
    for _ in range(3):
        unit = unit / 2**_SLICE_BITS
        rounder = 1.5 * 2**52 * unit  # adding it rounds to a multiple of the unit
        slices.append((rest + rounder) - rounder)
        rest = rest - slices[-1]
    first, second, third = slices
    rest = rest + _in_runs(z.low, _EXACT_RUN)
    # These are 2**-63 of the whole, so their own rounding does not show.
    small = _cross(first + second + third, rest) + _cross(second + third / 2, third)
    # The product is this half plus its transpose.
    half = DoubleDouble.of(small) + _cross(first, third) + _cross(second, second) / 2
    half = (half + _cross(first, second) + _cross(first, first) / 2).sum()
    return half + half.T

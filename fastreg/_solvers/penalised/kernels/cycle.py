"""Coordinate descent on columns of unit length, which keeps the residual up to date.

Dense columns have no ``indices``. Sparse ones are centred in the sums, as that would fill them in.
"""

from typing import NamedTuple

from numba import uint64

from ...._kernels.compiler import helper, in_any_order, kernel
from ...._types import Array


class Limits(NamedTuple):
    """Each slope's penalties and bounds, and the derivative that counts as none."""

    l1: Array
    l2: Array
    low: Array
    high: Array
    tolerance: Array


@in_any_order
def _product(values: Array, rows: Array | None, first: int, vector: Array) -> float:
    total = 0.0
    if rows is None:
        for i in range(len(values)):
            total += values[i] * vector[i]
    else:
        for i in range(uint64(len(values))):
            total += values[i] * vector[uint64(rows[uint64(first) + i])]
    return total


@helper
def _add(values: Array, rows: Array | None, first: int, times: float, vector: Array) -> None:
    if rows is None:
        for i in range(len(values)):
            vector[i] += values[i] * times
    else:
        for i in range(uint64(len(values))):
            vector[uint64(rows[uint64(first) + i])] += values[i] * times


@kernel
def add_columns(
    data: Array, indices: Array | None, indptr: Array, slopes: Array, total: Array
) -> None:
    """Add each column times its slope to ``total``."""
    for j in range(len(slopes)):
        if slopes[j] != 0:
            _add(data[indptr[j] : indptr[j + 1]], indices, indptr[j], slopes[j], total)


@kernel
def cycle(
    data: Array, indices: Array | None, indptr: Array, means: Array, ones: Array, limits: Limits,
    order: Array, slopes: Array, residual: Array,
) -> float:  # fmt: skip
    """Move each slope in ``order`` to its minimum. Return the largest derivative, in tolerances.

    Column j is its data less ``means[j] * ones``.
    """
    l1, l2, low, high, tolerance = limits
    level = 0.0  # how much of ``ones`` the residual has gained
    worst = 0.0
    for j in order:
        first = indptr[j]
        column = data[first : indptr[j + 1]]
        pull = slopes[j] + (_product(column, indices, first, residual) - means[j] * level)
        shrunk = max(pull - l1[j], 0.0) + min(pull + l1[j], 0.0)
        slope = min(max(shrunk / (1 + l2[j]), low[j]), high[j])
        change = slope - slopes[j]
        if change != 0:
            worst = max(worst, abs(change) * (1 + l2[j]) / tolerance[j])
            slopes[j] = slope
            level -= change * means[j]
            _add(column, indices, first, -change, residual)
    _add(ones, None, 0, -level, residual)
    return worst

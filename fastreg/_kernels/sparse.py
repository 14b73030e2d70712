"""Passes over a compressed sparse matrix. A *line* is a row of CSR or a column of CSC.

Indices are read as unsigned, which spares Numba's test for negative ones.
"""

from typing import NamedTuple

from numba import uint64

from .._types import Array
from .compiler import kernel
from .simd.grids import scalars
from .simd.numbers import as_precise_as


class Lines(NamedTuple):
    data: Array
    indices: Array
    indptr: Array


class Stored(NamedTuple):
    """Weighted statistics of the entries that each column stores."""

    entries: Array
    weight: Array
    mean: Array
    squares: Array  # about the mean
    low: Array
    high: Array


@kernel
def sweep_lines(
    lines: Lines, start: int, stop: int, vector: Array | None, values: Array,
    weights: Array | None, total: Array | None,
) -> None:  # fmt: skip
    """Add each line times ``vector`` to its value, then the line times that to ``total``."""
    data, indices, indptr = lines
    for line in range(start, stop):
        first = uint64(indptr[line])
        last = uint64(indptr[line + 1])
        value = values[line]
        if vector is not None:
            for at in range(first, last):
                value += data[at] * vector[uint64(indices[at])]
            values[line] = value
        if weights is not None:
            value *= weights[line]
            if weights[line] == 0:
                continue
        if total is not None:
            for at in range(first, last):
                total[uint64(indices[at])] += data[at] * value


@kernel
def measure_lines(
    lines: Lines, start: int, stop: int, by_rows: bool, weights: Array, stored: Stored
) -> None:
    data, indices, indptr = lines
    for line in range(start, stop):
        for at in range(uint64(indptr[line]), uint64(indptr[line + 1])):
            row = uint64(line) if by_rows else uint64(indices[at])
            j = uint64(indices[at]) if by_rows else uint64(line)
            x = data[at] * 1.0
            weight = weights[row]
            if weight > 0:
                before = stored.weight[j]
                gap = x - stored.mean[j]
                share = weight / (before + weight)
                stored.entries[j] += 1
                stored.weight[j] += weight
                stored.mean[j] += gap * share
                stored.squares[j] += gap * gap * share * before
                stored.low[j] = min(stored.low[j], x)
                stored.high[j] = max(stored.high[j], x)


@kernel
def reduce_lines(
    lines: Lines, start: int, stop: int, dense: Array, weights: Array, products: Array
) -> None:
    """Add CSR rows, each followed by its row of ``dense``, to double-double cross-products."""
    data, indices, indptr = lines
    total = scalars(products)
    features = products.shape[1] - dense.shape[1]
    for line in range(start, stop):
        if weights[line] == 0:
            continue
        weight = as_precise_as(total, weights[line])
        first = indptr[line]
        last = indptr[line + 1]
        for a in range(first, last):
            left = weight * (data[a] * 1.0)
            for b in range(first, a + 1):  # the indices are sorted
                total[indices[a], indices[b]] += left * (data[b] * 1.0)
        for c in range(dense.shape[1]):
            left = weight * dense[line, c]
            for b in range(first, last):
                total[features + c, indices[b]] += left * (data[b] * 1.0)
            for d in range(c + 1):
                total[features + c, features + d] += left * dense[line, d]

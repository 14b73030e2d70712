"""Passes over a compressed sparse matrix. A *line* is a row of CSR or a column of CSC.

Indices are read as unsigned, which spares Numba's test for negative ones.
"""

from typing import Any

from numba import uint64

from .compiler import kernel
from .grids import scalars
from .numbers import as_precise_as

SOUND, DUPLICATES, MALFORMED = 0, 1, 2


@kernel
def check_lines(indices: Any, indptr: Any, start: int, stop: int, last_line: Any) -> int:
    """Check the indices of lines whose pointers are sound. ``last_line`` starts at -1."""
    status = SOUND
    for line in range(start, stop):
        previous, ordered = -1, True
        for at in range(uint64(indptr[line]), uint64(indptr[line + 1])):
            if not 0 <= indices[at] < last_line.shape[0]:
                return MALFORMED
            ordered &= indices[at] > previous
            previous = indices[at]
        if not ordered:
            for at in range(uint64(indptr[line]), uint64(indptr[line + 1])):
                if last_line[indices[at]] == line:
                    status = DUPLICATES
                last_line[indices[at]] = line
    return status


@kernel
def sweep_lines(
    data: Any, indices: Any, indptr: Any, start: int, stop: int, vector: Any, values: Any,
    weights: Any, total: Any,
) -> None:  # fmt: skip
    """Add each line times ``vector`` to its value, then the line times that to ``total``.

    Any of ``vector``, ``weights`` and ``total`` may be ``None``.
    """
    for line in range(start, stop):
        first, last, value = uint64(indptr[line]), uint64(indptr[line + 1]), values[line]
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
    data: Any, indices: Any, indptr: Any, start: int, stop: int, by_rows: bool, weights: Any,
    table: Any,
) -> None:  # fmt: skip
    """Gather, for each column's stored entries: count, weight, mean, squares, minimum, maximum."""
    for line in range(start, stop):
        for at in range(uint64(indptr[line]), uint64(indptr[line + 1])):
            row, j = uint64(indices[at]), uint64(line)
            if by_rows:
                row, j = j, row
            x, weight = data[at] * 1.0, weights[row]
            if weight > 0:
                before, gap = table[j, 1], x - table[j, 2]
                share = weight / (before + weight)
                table[j, 0] += 1
                table[j, 1] += weight
                table[j, 2] += gap * share
                table[j, 3] += gap * gap * share * before
                table[j, 4], table[j, 5] = min(table[j, 4], x), max(table[j, 5], x)


@kernel
def reduce_lines(
    data: Any, indices: Any, indptr: Any, start: int, stop: int, dense: Any, weights: Any,
    features: int, products: Any,
) -> None:  # fmt: skip
    """Add CSR rows, each followed by its row of ``dense``, to double-double cross-products."""
    total = scalars(products)
    for line in range(start, stop):
        if weights[line] == 0:
            continue
        weight, first, last = as_precise_as(total, weights[line]), indptr[line], indptr[line + 1]
        for a in range(first, last + dense.shape[1]):
            i = indices[a] if a < last else features + a - last
            left = weight * (data[a] * 1.0 if a < last else dense[line, a - last])
            for b in range(first, min(a + 1, last)):
                total[max(i, indices[b]), min(i, indices[b])] += left * (data[b] * 1.0)
            for c in range(a + 1 - last):
                total[i, features + c] += left * dense[line, c]

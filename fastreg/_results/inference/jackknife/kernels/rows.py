"""Finish some loaded rows in place, where NumPy would make a temporary array at every step."""

from ....._kernels.compiler import kernel
from ....._kernels.reader import length_of
from ....._kernels.simd.grids import vectors
from ....._types import Array


@kernel
def subtract_entries(rows: Array, table: Array, codes: Array, loadings: Array) -> None:
    """Take from each row its level's entry, times any loading. Both are whole vectors wide."""
    for r in range(len(rows)):
        factor = loadings[r] if len(loadings) else 1.0
        for v in range(length_of(table.shape[1])):
            vectors(rows)[r, v] -= factor * vectors(table)[codes[r], v]

"""Products of a matrix with double-double vectors, which have the shape (2, k, length)."""

from .._types import Array
from .compiler import kernel
from .simd.grids import scalars, vectors
from .simd.numbers import LANES


@kernel
def add_dense_product(block: Array, values: Array, sums: Array) -> None:
    """Add ``values @ block`` to ``sums``. The block's rows are whole vectors."""
    rows = vectors(block)
    totals = vectors(sums)
    for t in range(values.shape[1]):
        for i in range(block.shape[0]):
            value = scalars(values)[t, i]
            for v in range(block.shape[1] // LANES):
                totals[t, v] += value * rows[i, v]


@kernel
def add_sparse_product(
    data: Array, rows: Array, columns: Array, values: Array, sums: Array
) -> None:
    """The same for a matrix in coordinates."""
    totals = scalars(sums)
    for t in range(values.shape[1]):
        for at in range(len(data)):
            totals[t, columns[at]] += scalars(values)[t, rows[at]] * data[at]

"""Take the products of the levels' means out of those of the rows, in double-double."""

from ..._kernels.compiler import kernel
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import release, scalars, vectors, zeros
from ..._types import Array

_LEVELS = 32  # at a time, whose rows stay in cache


@kernel
def subtract_products(products: Array, means: Array, start: int, stop: int) -> None:
    """Subtract ``means.T @ means`` from some rows of the lower triangle of ``products``.

    The rows of ``means`` are padded to whole vectors.
    """
    levels = means.shape[1]
    sums = zeros(vectors(means), 1, length_of(stop))
    for first in range(0, levels, _LEVELS):
        for i in range(start, stop):
            length = length_of(i + 1)
            for v in range(length):
                sums[v] = 0.0
            for level in range(first, min(first + _LEVELS, levels)):
                mean = scalars(means)[level, i]
                for v in range(length):
                    sums[v] += vectors(means)[level, v] * mean
            for j in range(i + 1):
                scalars(products)[i, j] -= scalars(sums)[j]
    release((sums,))

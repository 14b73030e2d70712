"""A matrix's product with double-double vectors."""

import numpy as np

from ..._double_double import DoubleDouble
from ..._kernels.precise import add_dense_product, add_sparse_product
from ..._kernels.simd.numbers import padded
from ..._types import Matrix

_SIDE = 256  # of the blocks that are copied, which stay in cache


def precise_product(matrix: Matrix, values: DoubleDouble) -> DoubleDouble:
    """``matrix.T @ values``, for ``values`` of shape (rows, k)."""
    height, width = matrix.shape
    parts = np.array([values.high.T, values.low.T], order="C")
    sums = np.zeros((2, parts.shape[1], padded(width)))
    if isinstance(matrix, np.ndarray):
        for left in range(0, width, _SIDE):
            for top in range(0, height, _SIDE):
                piece = matrix[top : top + _SIDE, left : left + _SIDE]
                block = np.zeros((len(piece), padded(piece.shape[1])))
                block[:, : piece.shape[1]] = piece
                add_dense_product(block, parts[:, :, top:], sums[:, :, left:])
    else:
        entries = matrix.tocoo()
        data = entries.data.astype(np.float64)
        add_sparse_product(data, entries.row, entries.col, parts, sums)
    return DoubleDouble(sums[0, :, :width].T, sums[1, :, :width].T)

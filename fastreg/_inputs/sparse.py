"""Read SciPy sparse matrices, once their structure is known to be safe for the kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels.sparse import DUPLICATES, MALFORMED, check_lines
from .._threads import run_blocks, split
from .._types import Array
from .arrays import NATIVE_FLOATS, ArrayColumns, Deferred, Part, not_numeric


def _check_structure(matrix: Any, argument: str) -> int:
    lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    data, indices, indptr = matrix.data, matrix.indices, matrix.indptr
    status = MALFORMED
    if (
        indptr.shape == (lines + 1,)
        and data.ndim == indices.ndim == 1
        and indices.dtype.kind == indptr.dtype.kind == "i"
        and indptr[0] == 0
        and indptr[-1] <= min(len(data), len(indices))
        and (indptr[1:] >= indptr[:-1]).all()
    ):
        status = run_blocks(
            lambda start, stop: check_lines(indices, indptr, start, stop, np.full(length, -1)),
            split_lines(matrix),
            max,
        )
    if status == MALFORMED:
        raise ValueError(
            f"{argument} is a malformed sparse matrix: its indptr or indices do not fit its "
            f"shape {matrix.shape}. Build it again, for example from coordinates."
        )
    return status


def split_lines(matrix: Any) -> list[int]:
    """Blocks of lines with equal entries: few, since each scatters into a vector of its own."""
    entries, lines = int(matrix.indptr[-1]), len(matrix.indptr) - 1
    length = matrix.shape[0] + matrix.shape[1] - lines
    count = min(len(split(entries, 1.0)) - 1, max(1, entries // (16 * length + 1) * 2))
    edges = np.linspace(0, entries, count + 1).astype(matrix.indptr.dtype)
    return [0, *matrix.indptr.searchsorted(edges[1:-1]).tolist(), lines]


class SparseColumns(ArrayColumns):
    """A sparse matrix, as CSR or CSC without duplicates."""

    def __init__(self, matrix: Any, argument: str) -> None:
        self.argument, self.ndim = argument, 2
        if matrix.ndim != 2:
            raise ValueError(f"A sparse {argument} must be 2-D; got shape {matrix.shape}.")
        if matrix.dtype.kind not in "biuf":
            raise not_numeric(argument, str(matrix.dtype))
        if matrix.format == "bsr":
            matrix.check_format()
        if matrix.format not in ("csr", "csc"):
            coordinates = matrix.tocoo()  # built again, which checks the bounds
            entries = coordinates.data, (coordinates.row, coordinates.col)
            matrix = type(coordinates)(entries, shape=matrix.shape).tocsr()
        if _check_structure(matrix, argument) == DUPLICATES:
            matrix = matrix.copy()
            matrix.has_canonical_format = matrix.has_sorted_indices = False
            matrix.sum_duplicates()
        if matrix.dtype not in NATIVE_FLOATS:
            arrays = matrix.data.astype(np.float64), matrix.indices, matrix.indptr
            matrix = type(matrix)(arrays, shape=matrix.shape)
        self.matrix, self.shape = matrix, matrix.shape

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        by_rows: list[Any] = []

        def read(rows: slice | Array) -> Array:
            if not by_rows:
                by_rows.append(self.matrix.tocsr())
            return np.asarray(by_rows[0][rows].toarray())

        return [Deferred(read, self.shape)]

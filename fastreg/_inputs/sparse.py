"""Read SciPy sparse matrices, once their structure is known to be safe for the kernels."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from .._kernels.sparse import DUPLICATES, MALFORMED, check_lines
from .._threads import run_blocks, split
from .._types import Array, Data
from .columns import Columns, Deferred, Part, Rows
from .floats import NATIVE_FLOATS, not_numeric

Matrix: TypeAlias = Data  # a SciPy sparse matrix or array


def _check_structure(matrix: Matrix, argument: str) -> int:
    lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    data = matrix.data
    indices = matrix.indices
    indptr = matrix.indptr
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


def split_lines(matrix: Matrix) -> list[int]:
    """Blocks of lines with equal entries: few, since each scatters into a vector of its own."""
    entries = int(matrix.indptr[-1])
    lines = len(matrix.indptr) - 1
    length = matrix.shape[0] + matrix.shape[1] - lines
    count = min(len(split(entries, 1.0)) - 1, max(1, entries // (16 * length + 1) * 2))
    edges = np.linspace(0, entries, count + 1).astype(matrix.indptr.dtype)
    return [0, *matrix.indptr.searchsorted(edges[1:-1]).tolist(), lines]


def clear_missing_rows(matrix: Matrix, incomplete: Array) -> tuple[Matrix, Array]:
    """Add the rows that hold NaN to ``incomplete``, and make the entries of all those finite.

    A weight of 0 would not cancel NaN. The matrix is copied only if it must change.
    """
    if np.isfinite(matrix.data).all():
        return matrix, incomplete
    entries = matrix.tocoo(copy=True)
    incomplete = incomplete.copy()
    incomplete[entries.row[np.isnan(entries.data)]] = True
    entries.data[incomplete[entries.row]] = 0.0
    return entries.asformat(matrix.format), incomplete


class SparseColumns(Columns):
    """A sparse matrix, as CSR or CSC without duplicates."""

    def __init__(self, matrix: Matrix, argument: str) -> None:
        self.argument = argument
        self.ndim = 2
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
        self.matrix = matrix
        self.shape = matrix.shape

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        by_rows: list[Matrix] = []

        def read(rows: Rows) -> Array:
            if not by_rows:
                by_rows.append(self.matrix.tocsr())
            return np.asarray(by_rows[0][rows].toarray())

        return [Deferred(read, self.shape)]

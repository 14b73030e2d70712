"""Read SciPy sparse matrices, once their structure is known to be safe for the kernels."""

from collections.abc import Sequence

import numpy as np

from ..._types import Array, Matrix
from ..columns import Columns, Deferred, Part, Rows
from ..values import NATIVE_FLOATS, not_numeric


def _is_well_formed(matrix: Matrix) -> bool:
    lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    indices = matrix.indices
    indptr = matrix.indptr
    if not (
        indptr.shape == (lines + 1,)
        and matrix.data.ndim == indices.ndim == 1
        and indices.dtype.kind == indptr.dtype.kind == "i"
        and indptr[0] == 0
        and indptr[-1] <= min(len(matrix.data), len(indices))
        and (indptr[1:] >= indptr[:-1]).all()
    ):
        return False
    unsigned = indices[: indptr[-1]].view(f"u{indices.itemsize}")  # negative ones become huge
    return not len(unsigned) or bool(unsigned.max() < length)


def _canonical(matrix: Matrix) -> Matrix:
    """With sorted indices and no duplicates. A new wrapper trusts none of the old one's flags."""
    data = matrix.data if matrix.dtype in NATIVE_FLOATS else matrix.data.astype(np.float64)
    matrix = type(matrix)((data, matrix.indices, matrix.indptr), shape=matrix.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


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
    """A sparse matrix, as CSR or CSC with sorted indices and no duplicates."""

    def __init__(self, matrix: Matrix, argument: str) -> None:
        self.argument = argument
        self.ndim = matrix.ndim
        if matrix.ndim > 2:
            raise ValueError(f"A sparse {argument} must be 1-D or 2-D; got shape {matrix.shape}.")
        if matrix.ndim == 1:
            matrix = matrix.reshape(-1, 1)
        if matrix.dtype.kind not in "biuf":
            raise not_numeric(argument, str(matrix.dtype))
        if matrix.format == "bsr":
            matrix.check_format()
        if matrix.format not in ("csr", "csc"):
            coordinates = matrix.tocoo()  # built again, which checks the bounds
            entries = coordinates.data, (coordinates.row, coordinates.col)
            matrix = type(coordinates)(entries, shape=matrix.shape).tocsr()
        if not _is_well_formed(matrix):
            raise ValueError(
                f"{argument} is a malformed sparse matrix: its indptr or indices do not fit its "
                f"shape {matrix.shape}. Build it again, for example from coordinates."
            )
        self.matrix = _canonical(matrix)
        self.shape = matrix.shape

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        by_rows: list[Matrix] = []

        def read(rows: Rows) -> Array:
            if not by_rows:
                by_rows.append(self.matrix.tocsr())
            return np.asarray(by_rows[0][rows].toarray())

        return [Deferred(read, self.shape)]

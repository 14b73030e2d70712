"""Read very many targets, a block of columns at a time."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np

from .._data.columns import Columns, Part
from .._data.containers import as_columns, check_aligned
from .._data.readers.pandas import PandasColumns
from .._data.readers.polars import PolarsColumns
from .._data.readers.sparse import SparseColumns
from .._data.values import NATIVE_FLOATS
from .._types import Array, Data

_BLOCK_CELLS = 2**20  # converted at a time, on each thread


def _as_floats(columns: Columns) -> Array | None:
    """A frame of plain floats as one array, which costs nothing for each column."""
    if not (isinstance(columns, (PandasColumns, PolarsColumns)) and columns.by_name):
        return None
    frame = columns.native
    if not all(str(dtype).lower() in ("float32", "float64") for dtype in set(frame.dtypes)):
        return None
    values = frame.to_numpy()
    return values if values.dtype in NATIVE_FLOATS else None


class Targets:
    """The columns of Y, each of which is fitted by itself."""

    def __init__(self, Y: Data, X: Columns, weights: Data) -> None:
        self.columns = as_columns(Y, "Y")
        if isinstance(self.columns, SparseColumns):
            raise TypeError("Y cannot be sparse. Pass Y.toarray().")
        check_aligned(X, self.columns, None if weights is None else as_columns(weights, "weights"))
        self.rows, self.count = self.columns.shape
        if not self.count:
            raise ValueError("Y is empty: it has no columns.")
        whole = _as_floats(self.columns)
        self._parts: list[Part] = self.columns.parts() if whole is None else [whole]

    def names(self) -> Array | None:
        """A frame's column names. Those that are neither all integers nor text become text."""
        labels = self.columns.labels
        if labels is None:
            return None
        if all(isinstance(label, Integral) for label in labels):
            return np.array(labels)
        return np.array([str(label) for label in labels], dtype=object)

    def read(self, chosen: Array) -> Array:
        """The ``chosen`` targets, which are sorted, as floats that must not be changed."""
        if len(self._parts) == self.count:
            columns = [self._parts[j][0 : self.rows][:, 0] for j in chosen]
            return np.array(columns, dtype=np.float64).T
        span = range(int(chosen[0]), int(chosen[-1]) + 1)
        adjacent = len(span) == len(chosen)
        whole = self._parts[0]
        if isinstance(whole, np.ndarray) and whole.shape[1] == self.count:
            values = whole[:, span.start : span.stop] if adjacent else whole[:, chosen]
        else:
            parts = self.columns.parts(span if adjacent else chosen.tolist())
            values = np.hstack([part[0 : self.rows] for part in parts])
        return values if values.dtype in NATIVE_FLOATS else values.astype(np.float64)

    def blocks(self, chosen: Array) -> Iterator[tuple[Array, Array]]:
        """The same, a few at a time."""
        size = max(8, _BLOCK_CELLS // self.rows // 8 * 8)
        for first in range(0, len(chosen), size):
            some = chosen[first : first + size]
            yield some, self.read(some)

    def fault(self, target: int, row: int) -> ValueError:
        """The error for a value that is not finite."""
        where = self.columns.where(int(target))
        if np.isinf(self.read(np.array([target]))[row, 0]):
            return ValueError(
                f"{where} has an infinite value in row {row}. Replace it or remove the row."
            )
        return ValueError(
            f"{where} has a missing value (NaN or null) in row {row}. "
            'Fill it in, or pass missing="drop".'
        )

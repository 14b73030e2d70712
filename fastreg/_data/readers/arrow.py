"""Read Arrow's numbers, in place if they are one chunk with no nulls."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby, pairwise
from threading import Lock

import numpy as np

from ..._types import Array, Data
from ..columns import Deferred, Rows
from .frames import NativeColumns, Run, is_scattered

_PLAIN = {"double", "float"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def _as_floats(columns: Sequence[Data]) -> Array:
    out = np.empty((len(columns), len(columns[0])))
    for j, column in enumerate(columns):
        if column.null_count and column.type == "bool":  # which NumPy would get as objects
            column = column.cast("uint8")
        out[j] = column.to_numpy()
    return out.T


def _deferred(columns: Sequence[Data]) -> Deferred:
    import pyarrow as pa

    table = pa.table(list(columns), names=list(map(str, range(len(columns)))))
    lock = Lock()

    @cache
    def batches() -> tuple[list[Data], Array]:
        """The table in pieces that have one chunk a column, and the row where each starts."""
        pieces = table.to_batches()
        if is_scattered(len(pieces), len(columns)):
            pieces = table.combine_chunks().to_batches()
        return pieces, np.cumsum([0, *map(len, pieces)])

    def gather(rows: Array) -> Array:
        """A table's own ``take`` joins all its chunks at every call."""
        with lock:  # or each thread would make a copy
            pieces, starts = batches()
        if len(pieces) == 1:
            return _as_floats(pa.table(pieces[0].take(rows)).columns)
        order = np.argsort(rows)
        rising = rows[order]
        edges = pairwise(np.searchsorted(rising, starts).tolist())
        taken = [
            piece.take(rising[first:last] - start)
            for piece, start, (first, last) in zip(pieces, starts, edges, strict=False)
            if first < last
        ]
        out = np.empty((len(rows), len(columns)))
        out[order] = _as_floats(pa.Table.from_batches(taken, table.schema).columns)
        return out

    def read(rows: Rows) -> Array:
        if not isinstance(rows, slice):
            return gather(rows)
        start, stop, _ = rows.indices(len(table))
        return _as_floats([column.slice(start, stop - start) for column in columns])

    return Deferred(read, (len(table), len(columns)))


def _storage(column: Data) -> str:
    kind = str(column.type)
    if kind in _PLAIN and column.num_chunks == 1 and not column.null_count:
        return "whole"
    return "pieces" if kind in _PLAIN or kind == "bool" else "other"


def arrow_runs(chosen: Sequence[int], arrays: Sequence[Data]) -> list[Run]:
    """``arrays`` has the chunked array of each chosen column."""
    runs: list[Run] = []
    for storage, pairs in groupby(zip(chosen, arrays, strict=True), lambda pair: _storage(pair[1])):
        columns, alike = zip(*pairs, strict=True)
        if storage == "whole":
            views = (array.chunk(0).to_numpy()[:, None] for array in alike)
            runs += [([j], view) for j, view in zip(columns, views, strict=True)]
        else:
            runs.append((columns, _deferred(alike) if storage == "pieces" else None))
    return runs


def _as_matrix(column: Data) -> Array:
    lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    size = lists.type.list_size
    # `values` ignores both a slice's offset and the lists that are null.
    entries = lists.values.slice(lists.offset * size, len(lists) * size)
    matrix = entries.to_numpy(zero_copy_only=False).reshape(len(lists), size)
    if lists.null_count:
        return np.where(lists.is_null().to_numpy(zero_copy_only=False)[:, None], np.nan, matrix)
    return matrix


class ArrowColumns(NativeColumns):
    backend = "pyarrow"

    def vectors(self) -> dict[int, Array]:
        types = self.native.schema.types if self.by_name else [self.native.type]
        return {
            j: _as_matrix(self.native.column(j) if self.by_name else self.native)
            for j, kind in enumerate(types)
            if hasattr(kind, "list_size") and str(kind.value_type) in _PLAIN
        }

    def _runs(self, chosen: Sequence[int]) -> list[Run]:
        if not self.by_name:
            return arrow_runs(chosen, [self.native])
        return arrow_runs(chosen, [self.native.column(j) for j in chosen])

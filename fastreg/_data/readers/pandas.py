"""Read pandas' numbers from the blocks that hold them.

Every public way makes a Series of each column or copies the frame, so this reads ``_mgr``, as
PyArrow does.
"""

import sys
from collections.abc import Hashable, Sequence
from itertools import groupby

import numpy as np

from ..._types import Array, Data
from ..columns import Deferred, Rows
from .arrow import arrow_runs
from .frames import NativeColumns, Run


def column_names(frame: Data) -> list[Hashable]:
    names = frame.columns
    if getattr(names.dtype, "storage", None) == "pyarrow":  # which pandas lists one at a time
        return names.array.__arrow_array__().to_pylist()
    return names.tolist()


def _with_gaps(arrays: Sequence[Data]) -> Deferred:
    """Nullable arrays, with NaN for what is missing."""
    columns = [(array._data, array._mask) for array in arrays]
    length = len(arrays[0])

    def read(rows: Rows) -> Array:
        count = len(range(length)[rows] if isinstance(rows, slice) else rows)
        out = np.empty((len(columns), count))
        absent = np.empty(out.shape, bool)
        for j, (values, mask) in enumerate(columns):
            out[j] = values[rows]
            absent[j] = mask[rows]
        np.putmask(out, absent, np.nan)
        return out.T

    return Deferred(read, (length, len(columns)))


def _storage(array: Data) -> str:
    """How an extension array holds numbers, if it does."""
    arrays = sys.modules["pandas"].arrays
    if isinstance(array, (arrays.FloatingArray, arrays.IntegerArray, arrays.BooleanArray)):
        return "gaps" if array._mask.any() else "whole"
    return "arrow" if hasattr(array.dtype, "pyarrow_dtype") else "other"


def _extension_runs(chosen: Sequence[int], arrays: Sequence[Data]) -> list[Run]:
    runs: list[Run] = []
    for storage, pairs in groupby(zip(chosen, arrays, strict=True), lambda pair: _storage(pair[1])):
        columns, alike = zip(*pairs, strict=True)
        if storage == "whole":
            runs += [([j], array._data[:, None]) for j, array in zip(columns, alike, strict=True)]
        elif storage == "arrow":
            runs += arrow_runs(columns, [array.__arrow_array__() for array in alike])
        else:
            runs.append((columns, _with_gaps(alike) if storage == "gaps" else None))
    return runs


class PandasColumns(NativeColumns):
    backend = "pandas"

    def __init__(self, native: Data, argument: str, names: Sequence[Hashable] | None) -> None:
        super().__init__(native, argument, names)
        self.index = native.index

    def _runs(self, chosen: Sequence[int]) -> list[Run]:
        if not self.by_name:
            values = self.native._values
            if type(values) is not np.ndarray:
                return _extension_runs(chosen, [values])
            return [(chosen, values[:, None] if values.dtype.kind in "biuf" else None)]

        manager = self.native._mgr
        blocks = [block.values for block in manager.blocks]
        block_of = manager.blknos.tolist()
        row_of = manager.blklocs.tolist()  # a block holds each column as a row

        # Neighbours with the same key are neighbouring rows of a block, or all extension arrays.
        keys = [
            (block_of[j], row_of[j] - place) if type(blocks[block_of[j]]) is np.ndarray else None
            for place, j in enumerate(chosen)
        ]
        runs: list[Run] = []
        start = 0
        for stop in range(1, len(keys) + 1):
            key = keys[start]
            if stop < len(keys) and keys[stop] == key:
                continue
            columns = chosen[start:stop]
            if key is None:
                runs += _extension_runs(columns, [blocks[block_of[j]] for j in columns])
            else:
                block, offset = key
                view = blocks[block][offset + start : offset + stop].T
                runs.append((columns, view if view.dtype.kind in "biuf" else None))
            start = stop
        return runs

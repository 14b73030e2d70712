"""Read a stack of equally long problems as one long problem."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._data.columns import Columns, Deferred, NativeType, Part, Rows
from .._data.readers.arrays import as_array
from .._data.values import EXACT_INTEGERS, NATIVE_FLOATS
from .._types import Array, Data


def _read_range(stack: Array, start: int, stop: int) -> Array:
    """A copy of neighbouring rows: the end of one layer, whole layers, and the start of another."""
    _, length, width = stack.shape
    out = np.empty((stop - start, width), stack.dtype if stack.dtype in NATIVE_FLOATS else float)
    done = 0
    while done < len(out):
        layer, row = divmod(start + done, length)
        left = len(out) - done
        if row or left < length:
            piece = stack[layer : layer + 1, row : row + left]
        else:
            piece = stack[layer : layer + left // length]
        count = piece.shape[0] * piece.shape[1]
        out[done : done + count].reshape(piece.shape)[...] = piece
        done += count
    return out


def _read(stack: Array, rows: Rows) -> Array:
    layers, length, _ = stack.shape
    if isinstance(rows, slice):
        wanted = range(layers * length)[rows]
        return _read_range(stack, wanted.start, wanted.start + len(wanted))
    return stack[np.divmod(rows, length)].astype(np.float64, copy=False)


class StackColumns(Columns):
    """Layers that do not lie end to end, such as one that is broadcast, without a whole copy."""

    def __init__(self, stack: Array, argument: str) -> None:
        self.argument = argument
        self.ndim = stack.ndim - 1
        self.stack = np.atleast_3d(stack)
        layers, length, width = self.stack.shape
        self.shape = (layers * length, width)

    def _block(self, start: int, stop: int) -> Part:
        return Deferred(partial(_read, self.stack[:, :, start:stop]), (self.shape[0], stop - start))

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        if columns is None:
            return [self._block(0, self.shape[1])]
        if isinstance(columns, range):
            return [self._block(columns.start, columns.stop)]
        return [self._block(j, j + 1) for j in columns]

    def values(self, j: int) -> tuple[Array, Array | None]:
        return self.stack[:, :, j].ravel(), None

    def native_type(self, j: int) -> NativeType | None:
        """Float64 holds every value, so no column need be searched for large integers."""
        return NativeType("numpy", np.dtype(np.float64))


def _lies_end_to_end(stack: Array) -> bool:
    layers, length = stack.shape[:2]
    if layers == 1 or length == 1 or not stack.size:
        return True
    return stack.strides[0] == length * stack.strides[1]


def _has_plain_numbers(stack: Array) -> bool:
    """Whether there are no masks, objects or large integers, which need an array's own checks."""
    if isinstance(stack, np.ma.MaskedArray) or stack.dtype.kind not in "biuf":
        return False
    if stack.dtype.kind == "f":
        return True
    unrepeated = stack[tuple(slice(None if step else 1) for step in stack.strides)]
    return max(int(unrepeated.max()), -int(unrepeated.min())) <= EXACT_INTEGERS


def flatten(
    data: Data, argument: str, shape: tuple[int, ...] = ()
) -> tuple[Array | Columns, tuple[int, ...]]:
    """The layers end to end, and the stack's first two axes, which must equal any ``shape``."""
    array = as_array(data, argument)
    if array.ndim not in (2, 3) or array.shape[:2] != (shape or array.shape[:2]):
        wanted = f"start with X's {shape}" if shape else "be (fits, rows) or (fits, rows, features)"
        raise ValueError(f"The shape of {argument} must {wanted}; got {array.shape}.")
    if not _lies_end_to_end(array) and _has_plain_numbers(array):
        return StackColumns(array, argument), array.shape[:2]
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]), array.shape[:2]


def name_row(rows: int, position: int) -> str:
    return f"{position % rows} of fit {position // rows}"

"""A source: checked data that describes any range of its rows to the kernels."""

import copy
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.gather import gather_rows
from .._kernels.numbers import LANES, padded
from .._kernels.reduce import FOLD_ROWS
from .._kernels.tiles import SCALE, load_panel
from .._types import Array
from .arrays import ArrayColumns, Deferred, Part
from .design import Layout

_SLAB_CELLS = 2**19  # converted at a time, on each thread


class Slab(NamedTuple):
    """The tile loader's view of some rows, and the arrays that it points into."""

    table: Array
    screen: Array | None
    start: int
    stop: int
    arrays: list[Array]


def aligned_empty(*shape: int) -> Array:
    """A float64 array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + 8)
    skip = -memory.ctypes.data // 8 % 8
    return memory[skip : skip + size].reshape(shape)


def _take(part: Part, rows: slice | Array) -> Part:
    if isinstance(rows, slice):
        if not isinstance(part, Deferred):
            return part[rows]
        whole = range(part.shape[0])[rows]

        def read(some: Any) -> Array:
            if not isinstance(some, slice):
                return part[some + whole.start]
            return part[whole[some].start : whole[some].stop]

        return Deferred(read, (len(whole), part.shape[1]))
    if isinstance(part, Deferred):
        return Deferred(lambda some: part[rows[some]], (len(rows), part.shape[1]))
    address = part.ctypes.data

    def gather(some: Any) -> Array:
        chosen = rows[some]
        out = np.empty(len(chosen) * part.shape[1] + LANES)[:-LANES].reshape(-1, part.shape[1])
        gather_rows(address, *part.strides, part.itemsize, chosen, out)
        return out

    return Deferred(gather, (len(rows), part.shape[1]))


class Source:
    """Rows of features, then targets, with their weights. It copies none of them whole."""

    sparse: Any = None  # the features as a sparse matrix, if they came as one
    positions: Any = None  # each row's number in the user's data, if that differs
    first_target = 0  # the place in the user's y of the first target here
    name_row: Any = str  # how messages show that number

    def __init__(
        self,
        layout: Layout,
        inputs: list[Part],
        outputs: list[Part],
        weights: Part | None,
        drop: bool,
        origin: tuple[ArrayColumns, Any, Any],
    ) -> None:
        self.layout, self.drop, self.origin = layout, drop, origin
        self.features = layout.features
        self._hold(inputs, outputs, weights)

    def _hold(self, inputs: list[Part], outputs: list[Part], weights: Part | None) -> None:
        self.inputs, self.outputs, self.weights = inputs, outputs, weights
        self.rows: int = inputs[0].shape[0]
        self.targets: int = sum([part.shape[1] for part in outputs])
        self.ones = self.features + self.targets
        self.width = padded(self.ones + 1)
        self.terms = self.layout.program(self.targets)
        self.screened = self.drop or weights is not None
        self._parts: list[Any] = (
            inputs + outputs if weights is None else [*inputs, *outputs, weights]
        )
        self.in_place = Deferred not in map(type, self._parts)
        if self.in_place:
            self._whole = self._describe(self._parts, 0)

    def _describe(self, arrays: list[Any], start: int) -> tuple[Array, Array | None]:
        rows = [
            (a.ctypes.data - start * a.strides[0], *a.strides, a.shape[1], a.itemsize)
            for a in arrays
        ]
        if not self.screened:
            return np.array(rows), None
        address, step, _, _, itemsize = (0,) * 5 if self.weights is None else rows.pop()
        return np.array(rows), np.array((address, step, itemsize, self.drop))

    def slab(self, start: int, stop: int) -> Slab:
        """Describe a range of rows, converting any that cannot be read in place."""
        if self.in_place:
            return Slab(*self._whole, start, stop, self._parts)
        arrays = [part[start:stop] for part in self._parts]
        return Slab(*self._describe(arrays, start), start, stop, arrays)

    def slabs(self, start: int, stop: int) -> Iterable[Slab]:
        """The same, but converting a bounded piece at a time."""
        if self.in_place:
            return (self.slab(start, stop),)
        size = padded(1 + _SLAB_CELLS // (self.layout.width + self.targets))
        if size >= FOLD_ROWS // 2:  # cut where the reducer does, for the same bits as in place
            size = max(1, size // FOLD_ROWS) * FOLD_ROWS
        return (self.slab(first, min(first + size, stop)) for first in range(start, stop, size))

    def replace(
        self, inputs: list[Part], outputs: list[Part], weights: Part | None, drop: bool = False
    ) -> "Source":
        other = copy.copy(self)
        other.drop |= drop
        other._hold(inputs, outputs, weights)
        return other

    def take(self, rows: slice | Array) -> "Source":
        """A source of some of the rows."""
        other = self.replace(
            [_take(part, rows) for part in self.inputs],
            [_take(part, rows) for part in self.outputs],
            None if self.weights is None else _take(self.weights, rows),
        )
        if self.positions is None:
            other.positions = range(self.rows)[rows] if isinstance(rows, slice) else rows
        else:
            positions = self.positions if isinstance(rows, slice) else np.asarray(self.positions)
            other.positions = positions[rows]
        other.sparse = None if self.sparse is None else self.sparse[rows]
        return other

    def target_values(self, start: int = 0, stop: int | None = None) -> Array:
        """Read only: it may be the user's own array."""
        parts = [part[start:stop] for part in self.outputs]
        return np.asarray(np.hstack(parts) if parts[1:] else parts[0], dtype=np.float64)

    def weight_values(self) -> Array:
        if self.weights is None:
            return np.ones(self.rows)
        return np.array(self.weights[0 : self.rows][:, 0], dtype=np.float64)

    def identity(self) -> Array:
        """The rows of shifts, scales and noise that leave every column as it is."""
        affine = np.zeros((3, self.width))
        affine[SCALE] = 1.0
        return affine

    def panel(
        self, start: int, stop: int, affine: Array | None = None, out: Array | None = None
    ) -> tuple[Array, int, bool]:
        """Load rows as a tile holds them. Also return the count kept, and if all are finite.

        ``out`` needs ``padded(stop - start)`` rows, and a leading axis of 2 for double-double.
        """
        affine = self.identity() if affine is None else affine
        out = aligned_empty(padded(stop - start), self.width) if out is None else out
        kept, finite = 0, True
        for table, screen, first, last, _arrays in self.slabs(start, stop):
            count, clean = load_panel(
                table, self.terms, screen, affine, self.ones, first, last, out, first - start
            )
            kept, finite = kept + count, finite and clean
        return out[..., : stop - start, :], kept, finite

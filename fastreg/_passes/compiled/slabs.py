"""Describe a source to the kernels, converting only what they cannot read where it lies.

Rows that the kernels load can also come back, for Python or for other kernels.
"""

import math
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import numba
import numpy as np

from ..._data.columns import Deferred, Gathered, Part
from ..._kernels.compiler import address_of
from ..._kernels.copies import copy_rows, gather_rows
from ..._kernels.loading import expand_columns, read_columns, screen_rows
from ..._kernels.mixing import mix_columns
from ..._kernels.reader import Reader
from ..._kernels.reduce import FOLD_ROWS
from ..._kernels.simd.grids import Grid
from ..._kernels.simd.memory import DTYPES
from ..._kernels.simd.numbers import LANES, padded
from ..._kernels.steps import run_formula_step
from ..._moments.basis import Basis
from ..._source.program import STEP, Program
from ..._source.source import Coordinates, Loaded, Source
from ..._types import Array

_SLAB_CELLS = 2**19  # converted at a time, on each thread
_DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_CONVERTED = {Deferred, Gathered}
_NO_STEPS = np.zeros(0, STEP)
_NO_BASIS = Basis(np.zeros((0, 0)), np.zeros(0))
_NO_SLOTS = np.zeros(0, np.int64)
_NO_PROGRAM = Program(_NO_STEPS, _NO_SLOTS, np.zeros(0))


class Slab(NamedTuple):
    """Some rows as the kernels read them. It owns the arrays that the reader points into."""

    reader: Reader
    start: int
    stop: int
    arrays: list[Array]


class _Stages(NamedTuple):
    read: int
    screen: int
    expand: int
    formula: int
    mix: int


@cache
def _stages(
    screened: bool, expanded: bool, extended: bool, mixed: bool = False, formula: bool = False
) -> _Stages:
    """Compile or load the stages of loading that a kind of source needs."""
    numbers = np.zeros(0)
    example = Reader(
        table_of([numbers[:, None]]), 0, 0, numbers, numbers, False, False, *_NO_PROGRAM, 0,
        numbers, numbers, *_NO_BASIS, 0, 0, 0, 0, 0, 0,
    )  # fmt: skip
    reader = numba.typeof(example)
    count = numba.int64
    raw = Grid(LANES, 1)
    tile = Grid(LANES, 2 if extended else 1)
    return _Stages(
        address_of(read_columns, reader, count, count, raw),
        address_of(screen_rows, count, numba.boolean, count, raw) if screened else 0,
        address_of(expand_columns, reader, count, Grid(LANES, 2), tile) if expanded else 0,
        address_of(run_formula_step, reader, count, count, Grid(LANES, 2)) if formula else 0,
        address_of(mix_columns, reader, count, Grid(LANES, 2), raw) if mixed else 0,
    )


def table_of(arrays: list[Array]) -> Array:
    """The rows that `block_at` reads."""
    rows = [
        (a.ctypes.data, *a.strides, *a.shape, a.itemsize, _DTYPE_CODES[a.dtype]) for a in arrays
    ]
    return np.array(rows, np.int64)


def _convert(part: Part, start: int, stop: int) -> Array:
    if not isinstance(part, Gathered):
        return part[start:stop]
    rows = np.array(part.rows[start:stop], np.int64)
    out = np.empty(len(rows) * part.shape[1] + LANES)
    gather_rows(table_of([part.array]), rows, out)
    return out[:-LANES].reshape(len(rows), part.shape[1])


@lru_cache(maxsize=64)
def _unchanged(columns: int) -> Coordinates:
    return Coordinates(np.zeros(columns + 1), np.ones(columns + 1))


def _tile_rows(columns: int) -> int:
    """Long tiles waste less on each sum's end, but must stay in cache."""
    if columns <= 512:
        return 256
    return 64 if columns <= 2048 else 32


def plain_reader(X: Array, y: Array, shift: Array, scale: Array) -> Reader:
    """The reader of two arrays with no terms or weights, which the caller must keep alive."""
    columns = len(shift) - 1
    return Reader(
        table_of([X, y]), 0, columns, shift, scale, False, False, *_NO_PROGRAM, columns,
        shift, scale, *_NO_BASIS, _tile_rows(columns), *_stages(False, False, False),
    )  # fmt: skip


class Slabs:
    """A source in given coordinates, for tiles of float64 or, if ``extended``, double-doubles."""

    def __init__(
        self,
        source: Source,
        coordinates: Coordinates,
        extended: bool = False,
        basis: Basis | None = None,
    ) -> None:
        self.source = source
        self.coordinates = coordinates
        self.parts = source.inputs + source.outputs
        if source.weights is not None:
            self.parts.append(source.weights)
        self.in_place = _CONVERTED.isdisjoint(map(type, self.parts))
        self.raw_columns = source.layout.width + source.targets
        program = source.layout.program(source.targets)
        if program is None and extended:  # only the last stage can shift exactly
            program = _NO_PROGRAM._replace(slots=np.arange(source.columns))
        expanded = program is not None
        formula = program is not None and program.has_formula_steps
        self.stages = _stages(source.screened, expanded, extended, basis is not None, formula)
        self.basis = basis or _NO_BASIS
        self.program = program or _NO_PROGRAM
        self.raw = coordinates
        if program is not None:
            self.raw = _unchanged(self.raw_columns)
        elif basis is not None:  # its columns are shifted as they are mixed, which is exact
            self.raw = coordinates._replace(shift=coordinates.shift.copy())
            self.raw.shift[:-1][basis.biases > 0] = 0.0
        if self.in_place:
            self._whole = self._reader(self.parts, 0)  # type: ignore[arg-type]

    def _reader(self, arrays: list[Array], first_row: int) -> Reader:
        source = self.source
        return Reader(
            table_of(arrays),
            first_row,
            self.raw_columns,
            *self.raw,
            source.weights is not None,
            source.drop,
            *self.program,
            source.columns,
            *self.coordinates,
            *self.basis,
            _tile_rows(source.columns),
            *self.stages,
        )

    def one(self, start: int, stop: int) -> Slab:
        """A range of rows, converted whole if need be."""
        if self.in_place:
            return Slab(self._whole, start, stop, [])
        arrays = [_convert(part, start, stop) for part in self.parts]
        return Slab(self._reader(arrays, start), start, stop, arrays)

    def between(self, start: int, stop: int) -> Iterable[Slab]:
        """The same, but converting a bounded piece at a time."""
        if self.in_place:
            return (Slab(self._whole, start, stop, []),)
        size = padded(1 + _SLAB_CELLS // self.raw_columns)
        if size >= FOLD_ROWS // 2:  # cut where the reducer does, for the same bits as in place
            size = max(1, size // FOLD_ROWS) * FOLD_ROWS
        return (self.one(first, min(first + size, stop)) for first in range(start, stop, size))


_AT_A_TIME = 2**24  # numbers, so that Ctrl-C is answered


class Panel(NamedTuple):
    """Rows of ``[features, targets, weight]``, padded both ways to whole vectors."""

    rows: Array  # with a first axis over the high and low parts, if it is extended
    finite: bool


def _on_a_line(memory: Array, shape: tuple[int, ...]) -> Array:
    skip = -memory.ctypes.data // 8 % 8
    return memory[skip : skip + len(memory) - 8].reshape(shape)


def aligned_empty(*shape: int) -> Array:
    """A float64 array that starts on a cache line."""
    return _on_a_line(np.empty(math.prod(shape) + 8), shape)


def aligned_zeros(*shape: int) -> Array:
    return _on_a_line(np.zeros(math.prod(shape) + 8), shape)


def load_panel(
    source: Source, start: int, stop: int, coordinates: Coordinates, extended: bool = False
) -> Panel:
    parts = (2,) if extended else ()
    rows = aligned_empty(*parts, padded(stop - start), padded(source.columns + 1))
    finite = True
    size = padded(1 + _AT_A_TIME // source.columns)
    for slab in Slabs(source, coordinates, extended).between(start, stop):
        for first in range(slab.start, slab.stop, size):
            last = min(first + size, slab.stop)
            _, clean = copy_rows(slab.reader, first, last, rows, first - start, extended or None)
            finite = finite and clean
    return Panel(rows, finite)


def load(source: Source, start: int, stop: int, coordinates: Coordinates | None = None) -> Loaded:
    panel = load_panel(source, start, stop, coordinates or source.identity())
    columns = panel.rows[: stop - start].T
    return Loaded(columns[: source.columns], columns[source.columns])

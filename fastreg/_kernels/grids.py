"""A matrix of numbers inside a kernel: ``grid[i, j]``, or ``grid[j]`` for its first row.

A grid views an array whose last axis is contiguous. Three axes, ``(2, rows, columns)``, hold the
high and low parts of double-doubles. In a grid of vectors, ``j`` counts vectors. No index is
checked, and storing a number converts it to the grid's kind.

Grids count no references, which would cost two atomic operations for each view. A kernel gives
what it took from :func:`zeros` back with :func:`release`.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from . import arithmetic
from .arithmetic import DOUBLE, Parts
from .numbers import LANES, Number, lanes_of, number, pack, parts_of, unpack

INT64 = ir.IntType(64)


class Grid(types.Type):
    def __init__(self, lanes: int, parts: int) -> None:
        self.lanes, self.parts = lanes, parts
        super().__init__(f"Grid({lanes}, {parts})")


@register_model(Grid)
class _GridModel(models.StructModel):
    def __init__(self, manager: Any, kind: Grid) -> None:
        members = [
            ("meminfo", types.voidptr),
            ("data", types.CPointer(types.float64)),
            ("row_step", types.int64),
            ("part_step", types.int64),
        ]
        super().__init__(manager, kind, members)


def _build(context: Any, builder: Any, kind: Grid, *members: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(kind))


class Cells:
    """Emits loads and stores for one grid. Columns count doubles, whatever the grid's kind."""

    def __init__(self, builder: Any, kind: Grid, value: Any) -> None:
        self.builder, self.parts = builder, kind.parts
        self.data, self.row_step, self.part_step = (
            builder.extract_value(value, i) for i in (1, 2, 3)
        )

    def _pointers(self, row: Any, column: Any, lanes: int) -> list[Any]:
        builder = self.builder
        high = builder.gep(self.data, [builder.add(builder.mul(row, self.row_step), column)])
        pointers = [high, builder.gep(high, [self.part_step])][: self.parts]
        return [builder.bitcast(p, arithmetic.part_type(lanes).as_pointer()) for p in pointers]

    def load(self, row: Any, column: Any, lanes: int) -> Parts:
        return tuple(self.builder.load(p, align=8) for p in self._pointers(row, column, lanes))

    def store(self, row: Any, column: Any, lanes: int, value: Parts) -> None:
        value = arithmetic.convert(self.builder, value, lanes, self.parts)
        for part, pointer in zip(value, self._pointers(row, column, lanes), strict=True):
            self.builder.store(part, pointer, align=8)


def _position(context: Any, builder: Any, signature: Any, index: Any) -> tuple[Any, Any, int]:
    grid, kind = signature.args[:2]
    if isinstance(kind, types.Integer):
        row, column = INT64(0), context.cast(builder, index, kind, types.int64)
    else:
        values = cgutils.unpack_tuple(builder, index)
        row, column = (context.cast(builder, values[i], kind[i], types.int64) for i in (0, 1))
    return row, builder.mul(column, INT64(grid.lanes)), grid.lanes


@type_callable(operator.getitem)
def _type_get(context: Any) -> Any:
    return lambda grid, index: number(grid.lanes, grid.parts) if isinstance(grid, Grid) else None


@type_callable(operator.setitem)
def _type_set(context: Any) -> Any:
    def typer(grid: Any, index: Any, value: Any) -> Any:
        fits = isinstance(grid, Grid) and lanes_of(value) in (1, grid.lanes)
        return types.none if fits and isinstance(value, (Number, types.Float)) else None

    return typer


@lower_builtin(operator.getitem, Grid, types.Any)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    cells = Cells(builder, signature.args[0], args[0])
    value = cells.load(*_position(context, builder, signature, args[1]))
    return pack(builder, signature.return_type, value)


@lower_builtin(operator.setitem, Grid, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = unpack(builder, signature.args[2], args[2])
    cells = Cells(builder, signature.args[0], args[0])
    cells.store(*_position(context, builder, signature, args[1]), value)
    return context.get_dummy_value()


def _view(source: Any, lanes: int) -> Any:
    is_array = isinstance(source, types.Array)
    kind = Grid(lanes, 1 + (source.ndim == 3) if is_array else source.parts)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not is_array:
            return args[0]
        array = context.make_array(source)(context, builder, args[0])
        strides = [INT64(0), INT64(0), *cgutils.unpack_tuple(builder, array.strides)]
        steps = (builder.ashr(strides[axis], INT64(3)) for axis in (-2, -3))
        return _build(context, builder, kind, array.meminfo.type(None), array.data, *steps)

    return kind(source), lower


@intrinsic
def scalars(typing: Any, source: Any) -> Any:
    """View a kernel's float64 array argument, or a grid, one number at a time."""
    return _view(source, 1)


@intrinsic
def vectors(typing: Any, source: Any) -> Any:
    """View a kernel's float64 array argument, or a grid, one vector at a time."""
    return _view(source, LANES)


@intrinsic
def below(typing: Any, grid: Any, row: Any) -> Any:
    """View a grid from ``row`` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cells = Cells(builder, grid, args[0])
        data = builder.gep(cells.data, [builder.mul(args[1], cells.row_step)])
        return builder.insert_value(args[0], data, 1)

    return grid(grid, types.int64), lower


@intrinsic
def beside(typing: Any, grid: Any, column: Any) -> Any:
    """View a grid from ``column`` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.extract_value(args[0], 1)
        data = builder.gep(data, [builder.mul(args[1], INT64(grid.lanes))])
        return builder.insert_value(args[0], data, 1)

    return grid(grid, types.int64), lower


@intrinsic
def high_parts(typing: Any, grid: Any) -> Any:
    """View a grid of double-doubles as float64."""
    return Grid(grid.lanes, 1)(grid), lambda context, builder, signature, args: args[0]


@intrinsic
def reshaped(typing: Any, grid: Any, columns: Any) -> Any:
    """View a grid's memory as rows of ``columns`` numbers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_value(args[0], builder.mul(args[1], INT64(grid.lanes)), 2)

    return grid(grid, types.int64), lower


@intrinsic
def release(typing: Any, grids: Any) -> Any:
    """Free a tuple of grids that came from :func:`zeros`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for grid in cgutils.unpack_tuple(builder, args[0]):
            owner = types.MemInfoPointer(types.voidptr)
            context.nrt.decref(builder, owner, builder.extract_value(grid, 0))
        return context.get_dummy_value()

    return types.none(grids), lower


@intrinsic
def zeros(typing: Any, model: Any, rows: Any, columns: Any) -> Any:
    """A new grid, aligned to cache lines, for numbers like ``model``, a number or a grid."""
    kind = Grid(lanes_of(model), parts_of(model))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_step = builder.mul(args[2], INT64(kind.lanes))
        part_step = builder.mul(args[1], row_step)
        size = builder.mul(part_step, INT64(8 * kind.parts))
        meminfo = context.nrt.meminfo_alloc_aligned(builder, size, 64)
        data = context.nrt.meminfo_data(builder, meminfo)
        cgutils.memset(builder, data, size, 0)
        data = builder.bitcast(data, DOUBLE.as_pointer())
        return _build(context, builder, kind, meminfo, data, row_step, part_step)

    return kind(model, types.int64, types.int64), lower


@intrinsic
def transpose(typing: Any, source: Any, i: Any, j: Any, target: Any, r: Any, c: Any) -> Any:
    """Copy the ``LANES`` square at scalar ``source[i, j]``, flipped, to ``target[r, c]``."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reader, writer = Cells(builder, source, args[0]), Cells(builder, target, args[3])
        rows = [reader.load(builder.add(args[1], INT64(a)), args[2], LANES) for a in range(LANES)]
        parts = (arithmetic.transpose(builder, list(part)) for part in zip(*rows, strict=True))
        for a, row in enumerate(zip(*parts, strict=True)):
            writer.store(builder.add(args[4], INT64(a)), args[5], LANES, row)
        return context.get_dummy_value()

    index = types.int64
    return types.none(source, index, index, target, index, index), lower

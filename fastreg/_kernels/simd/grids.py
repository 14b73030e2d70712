"""A matrix of numbers inside a kernel: ``grid[i, j]``, or ``grid[j]`` for its first row.

A grid views an array whose last axis is contiguous. Three axes, ``(2, rows, columns)``, hold the
high and low parts of double-doubles. In a grid of vectors, ``j`` counts vectors. Storing a number
converts it to the grid's kind. Indices are checked only under ``FASTREG_CHECK_BOUNDS=1``.

Kernels count no references, so one gives what it took from :func:`zeros` back with :func:`release`.
"""

import operator
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from . import arithmetic
from .arithmetic import Parts
from .llvm import (
    CHECK_BOUNDS,
    DOUBLE,
    INT64,
    Builder,
    Context,
    Definition,
    Kind,
    Signature,
    Typing,
    Value,
    Values,
    check_inside,
)
from .numbers import LANES, Number, lanes_of, number, pack, parts_of, unpack

LINE = 64  # bytes in a cache line
LINE_NUMBERS = LINE // 8


class Grid(types.Type):
    def __init__(self, lanes: int, parts: int) -> None:
        self.lanes = lanes
        self.parts = parts
        super().__init__(f"Grid({lanes}, {parts})")


_MEMBERS = {
    "data": types.CPointer(types.float64),
    "row_step": types.int64,  # this and the next count doubles
    "part_step": types.int64,
    "first_byte": types.int64,  # of the memory that it views
    "end_byte": types.int64,
}
_PLACES = {name: place for place, name in enumerate(_MEMBERS)}


@register_model(Grid)
class _GridModel(models.StructModel):
    def __init__(self, manager: DataModelManager, kind: Grid) -> None:
        super().__init__(manager, kind, list(_MEMBERS.items()))


def _build(context: Context, builder: Builder, kind: Grid, **members: Value) -> Value:
    ordered = [members[name] for name in _MEMBERS]
    return cgutils.make_anonymous_struct(builder, ordered, context.get_value_type(kind))


class Cells:
    """Emits loads and stores for one grid. Columns count doubles, whatever the grid's kind."""

    def __init__(self, context: Context, builder: Builder, kind: Grid, value: Value) -> None:
        self.context = context
        self.builder = builder
        self.parts = kind.parts
        self.value = value
        self.data = self.member("data")

    def member(self, name: str) -> Value:
        return self.builder.extract_value(self.value, _PLACES[name])

    def replaced(self, name: str, member: Value) -> Value:
        return self.builder.insert_value(self.value, member, _PLACES[name])

    def pointer(self, row: Value, column: Value) -> Value:
        offset = self.builder.add(self.builder.mul(row, self.member("row_step")), column)
        return self.builder.gep(self.data, [offset])

    def _part_pointers(self, row: Value, column: Value, lanes: int) -> list[Value]:
        builder = self.builder
        high = self.pointer(row, column)
        pointers = [high, builder.gep(high, [self.member("part_step")])][: self.parts]
        for pointer in pointers if CHECK_BOUNDS else ():
            address = builder.ptrtoint(pointer, INT64)
            limits = self.member("first_byte"), self.member("end_byte")
            check_inside(self.context, builder, address, INT64(8 * lanes), *limits)
        kind = arithmetic.part_type(lanes).as_pointer()
        return [builder.bitcast(pointer, kind) for pointer in pointers]

    def load(self, row: Value, column: Value, lanes: int) -> Parts:
        pointers = self._part_pointers(row, column, lanes)
        return tuple(self.builder.load(pointer, align=8) for pointer in pointers)

    def store(self, row: Value, column: Value, lanes: int, value: Parts) -> None:
        value = arithmetic.convert(self.builder, value, lanes, self.parts)
        for part, pointer in zip(value, self._part_pointers(row, column, lanes), strict=True):
            self.builder.store(part, pointer, align=8)


def _position(
    context: Context, builder: Builder, signature: Signature, index: Value
) -> tuple[Value, Value, int]:
    grid, kind = signature.args[:2]
    if isinstance(kind, types.Integer):
        row = INT64(0)
        column = context.cast(builder, index, kind, types.int64)
    else:
        values = cgutils.unpack_tuple(builder, index)
        row, column = (context.cast(builder, values[i], kind[i], types.int64) for i in (0, 1))
    return row, builder.mul(column, INT64(grid.lanes)), grid.lanes


@type_callable(operator.getitem)
def _type_get(context: Typing) -> Callable[[Kind, Kind], Kind | None]:
    return lambda grid, index: number(grid.lanes, grid.parts) if isinstance(grid, Grid) else None


@type_callable(operator.setitem)
def _type_set(context: Typing) -> Callable[[Kind, Kind, Kind], Kind | None]:
    def typer(grid: Kind, index: Kind, value: Kind) -> Kind | None:
        fits = isinstance(grid, Grid) and lanes_of(value) in (1, grid.lanes)
        return types.none if fits and isinstance(value, (Number, types.Float)) else None

    return typer


@lower_builtin(operator.getitem, Grid, types.Any)
def _get(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
    cells = Cells(context, builder, signature.args[0], args[0])
    value = cells.load(*_position(context, builder, signature, args[1]))
    return pack(builder, signature.return_type, value)


@lower_builtin(operator.setitem, Grid, types.Any, types.Any)
def _set(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
    value = unpack(builder, signature.args[2], args[2])
    cells = Cells(context, builder, signature.args[0], args[0])
    cells.store(*_position(context, builder, signature, args[1]), value)
    return context.get_dummy_value()


def _view(source: Kind, lanes: int) -> Definition:
    if isinstance(source, Grid):
        return Grid(lanes, source.parts)(source), lambda context, builder, signature, args: args[0]
    kind = Grid(lanes, 2 if source.ndim == 3 else 1)

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        array = context.make_array(source)(context, builder, args[0])
        strides = cgutils.unpack_tuple(builder, array.strides)
        first_byte = builder.ptrtoint(array.data, INT64)
        end_byte = builder.add(first_byte, INT64(8))
        for length, stride in zip(cgutils.unpack_tuple(builder, array.shape), strides, strict=True):
            end_byte = builder.add(end_byte, builder.mul(builder.sub(length, INT64(1)), stride))
        part_step, row_step, _ = [INT64(0), INT64(0), *strides][-3:]
        return _build(
            context,
            builder,
            kind,
            data=array.data,
            row_step=builder.ashr(row_step, INT64(3)),
            part_step=builder.ashr(part_step, INT64(3)),
            first_byte=first_byte,
            end_byte=end_byte,
        )

    return kind(source), lower


@intrinsic
def scalars(typing: Typing, source: Kind) -> Definition:
    """View a float64 array, or a grid, one number at a time."""
    return _view(source, 1)


@intrinsic
def vectors(typing: Typing, source: Kind) -> Definition:
    """View a float64 array, or a grid, one vector at a time."""
    return _view(source, LANES)


@intrinsic
def lines(typing: Typing, source: Kind) -> Definition:
    """View a float64 array, or a grid, one cache line at a time: a vector or two."""
    return _view(source, LINE_NUMBERS)


@intrinsic
def below(typing: Typing, grid: Kind, row: Kind) -> Definition:
    """View a grid from ``row`` on."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        cells = Cells(context, builder, grid, args[0])
        return cells.replaced("data", cells.pointer(args[1], INT64(0)))

    return grid(grid, types.int64), lower


@intrinsic
def beside(typing: Typing, grid: Kind, column: Kind) -> Definition:
    """View a grid from ``column`` on."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        cells = Cells(context, builder, grid, args[0])
        column = builder.mul(args[1], INT64(grid.lanes))
        return cells.replaced("data", cells.pointer(INT64(0), column))

    return grid(grid, types.int64), lower


@intrinsic
def high_parts(typing: Typing, grid: Kind) -> Definition:
    """View a grid of double-doubles as float64."""
    return Grid(grid.lanes, 1)(grid), lambda context, builder, signature, args: args[0]


@intrinsic
def low_parts(typing: Typing, grid: Kind) -> Definition:
    """View what :func:`high_parts` leaves out."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        cells = Cells(context, builder, grid, args[0])
        return cells.replaced("data", cells.pointer(INT64(0), cells.member("part_step")))

    return Grid(grid.lanes, 1)(grid), lower


@intrinsic
def reshaped(typing: Typing, grid: Kind, columns: Kind) -> Definition:
    """View a grid's memory as rows of ``columns`` numbers."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        cells = Cells(context, builder, grid, args[0])
        return cells.replaced("row_step", builder.mul(args[1], INT64(grid.lanes)))

    return grid(grid, types.int64), lower


@intrinsic
def integers(typing: Typing, grid: Kind) -> Definition:
    """View a grid's memory as a vector of int64."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.bitcast(Cells(context, builder, grid, args[0]).data, INT64.as_pointer())

    return types.CPointer(types.int64)(grid), lower


def _call_python(builder: Builder, name: str, result: ir.Type, *args: Value) -> Value:
    """Call one of Python's raw memory functions, which need no GIL."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def zeros(typing: Typing, model: Kind, rows: Kind, columns: Kind) -> Definition:
    """A new grid, aligned to cache lines, for numbers like ``model``, a number or a grid."""
    kind = Grid(lanes_of(model), parts_of(model))

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        row_step = builder.mul(args[2], INT64(kind.lanes))
        part_step = builder.mul(args[1], row_step)
        size = builder.mul(part_step, INT64(8 * kind.parts))
        with_margin = builder.add(size, INT64(2 * LINE))
        memory = _call_python(builder, "PyMem_RawCalloc", cgutils.voidptr_t, with_margin, INT64(1))
        with builder.if_then(cgutils.is_null(builder, memory), likely=False):
            context.call_conv.return_user_exc(builder, MemoryError, ("A kernel ran out of it.",))
        unaligned = builder.ptrtoint(memory, INT64)
        first_byte = builder.and_(builder.add(unaligned, INT64(2 * LINE)), INT64(-LINE))
        builder.store(memory, _allocation_of(builder, first_byte))
        return _build(
            context,
            builder,
            kind,
            data=builder.inttoptr(first_byte, DOUBLE.as_pointer()),
            row_step=row_step,
            part_step=part_step,
            first_byte=first_byte,
            end_byte=builder.add(first_byte, size),
        )

    return kind(model, types.int64, types.int64), lower


def _allocation_of(builder: Builder, first_byte: Value) -> Value:
    """Where the pointer to free is kept: just before the grid."""
    return builder.inttoptr(builder.sub(first_byte, INT64(8)), cgutils.voidptr_t.as_pointer())


@intrinsic
def release(typing: Typing, grids: Kind) -> Definition:
    """Free a tuple of grids that came from :func:`zeros`."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        for grid in cgutils.unpack_tuple(builder, args[0]):
            first_byte = builder.extract_value(grid, _PLACES["first_byte"])
            memory = builder.load(_allocation_of(builder, first_byte))
            _call_python(builder, "PyMem_RawFree", ir.VoidType(), memory)
        return context.get_dummy_value()

    return types.none(grids), lower


@intrinsic
def transpose(
    typing: Typing, source: Kind, i: Kind, j: Kind, target: Kind, r: Kind, c: Kind
) -> Definition:
    """Copy the ``LANES`` square at scalar ``source[i, j]``, flipped, to ``target[r, c]``."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        _, top, left, _, new_top, new_left = args
        reader = Cells(context, builder, source, args[0])
        writer = Cells(context, builder, target, args[3])
        rows = [reader.load(builder.add(top, INT64(a)), left, LANES) for a in range(LANES)]
        parts = [arithmetic.transpose(builder, list(part)) for part in zip(*rows, strict=True)]
        for a, row in enumerate(zip(*parts, strict=True)):
            writer.store(builder.add(new_top, INT64(a)), new_left, LANES, row)
        return context.get_dummy_value()

    index = types.int64
    return types.none(source, index, index, target, index, index), lower

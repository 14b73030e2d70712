"""Reads from raw addresses, so that one compiled loop serves every layout and dtype."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import arithmetic
from .grids import Cells
from .llvm import (
    CHECK_BOUNDS,
    DOUBLE,
    INT32,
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
from .numbers import LANES, Number, first_lanes, pack, unpack

DTYPES = tuple(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"]))
_VECTOR = Number(LANES, 1)


class Block(NamedTuple):
    """Where a 2-D array's numbers lie. Steps are in bytes."""

    address: int  # of row 0, which may be before the array if that starts at a later row
    row_step: int
    column_step: int
    columns: int
    itemsize: int
    dtype: int  # its place in DTYPES
    first_byte: int
    end_byte: int


def _signed_to_double(builder: Builder, x: Value) -> Value:
    """Convert int64 lanes by their two halves. Before AVX-512, x86 would take a lane at a time."""
    doubles = arithmetic.part_type(LANES)
    # With these exponents, the halves are the last digits of 2**52 and of 2**84 + 2**63.
    low = builder.or_(builder.and_(x, x.type([2**32 - 1] * LANES)), x.type([0x433 << 52] * LANES))
    high = builder.lshr(x, x.type([32] * LANES))
    high = builder.xor(high, x.type([(0x453 << 52) + 2**31] * LANES))
    bias = doubles([2.0**84 + 2.0**63 + 2.0**52] * LANES)
    unbiased = builder.fsub(builder.bitcast(high, doubles), bias)
    return builder.fadd(unbiased, builder.bitcast(low, doubles))


class _Reads:
    """Emits reads from one block."""

    def __init__(self, context: Context, builder: Builder, block: Value) -> None:
        self.context = context
        self.builder = builder
        self.block = Block(*cgutils.unpack_tuple(builder, block))

    def check(self, address: Value, count: Value) -> None:
        if CHECK_BOUNDS:
            size = self.builder.mul(count, self.block.itemsize)
            limits = self.block.first_byte, self.block.end_byte
            check_inside(self.context, self.builder, address, size, *limits)

    def load(self, address: Value, dtype: np.dtype[np.generic], lanes: int) -> Value:
        self.check(address, INT64(lanes))
        kind = _item_type(dtype) if lanes == 1 else ir.VectorType(_item_type(dtype), lanes)
        values = self.builder.load(self.builder.inttoptr(address, kind.as_pointer()), align=1)
        if dtype == np.int64 and lanes == 4:
            return _signed_to_double(self.builder, values)
        converters = {"f": self.builder.fpext, "i": self.builder.sitofp, "u": self.builder.uitofp}
        return converters[dtype.kind](values, arithmetic.part_type(lanes))

    def load_some(self, address: Value, dtype: np.dtype[np.generic], count: Value) -> Value:
        builder = self.builder
        if CHECK_BOUNDS:
            with builder.if_then(builder.icmp_signed(">", count, INT64(0))):
                self.check(address, count)
        vector = ir.VectorType(_item_type(dtype), LANES)
        pointer = builder.inttoptr(address, vector.as_pointer())
        operands = pointer, INT32(1), first_lanes(builder, count), vector(None)
        kind = ir.FunctionType(vector, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{LANES}f{8 * dtype.itemsize}.p0"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.fpext(builder.call(function, operands), arithmetic.part_type(LANES))

    def by_dtype(
        self,
        read: Callable[[np.dtype[np.generic]], list[Value]],
        dtypes: Sequence[np.dtype[np.generic]] = DTYPES,
    ) -> list[Value]:
        """Branch on the block's dtype. The branch never changes, so it is well predicted."""
        builder = self.builder
        done = builder.append_basic_block()
        branches = [builder.append_basic_block() for _ in dtypes]
        switch = builder.switch(self.block.dtype, branches[0])
        for code in range(1, len(dtypes)):
            switch.add_case(INT64(code), branches[code])
        arrivals = []
        for branch, dtype in zip(branches, dtypes, strict=True):
            builder.position_at_end(branch)
            arrivals.append((read(dtype), builder.block))
            builder.branch(done)
        builder.position_at_end(done)
        results = [builder.phi(value.type) for value in arrivals[0][0]]
        for values, origin in arrivals:
            for result, value in zip(results, values, strict=True):
                result.add_incoming(value, origin)
        return results


def _item_type(dtype: np.dtype[np.generic]) -> ir.Type:
    if dtype.kind == "f":
        return DOUBLE if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


@intrinsic
def read_scalar(typing: Typing, block: Kind, address: Kind) -> Definition:
    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        reads = _Reads(context, builder, args[0])
        return reads.by_dtype(lambda dtype: [reads.load(args[1], dtype, 1)])[0]

    return types.float64(block, types.int64), lower


@intrinsic
def read_vector(typing: Typing, block: Kind, address: Kind) -> Definition:
    """Read ``LANES`` adjacent numbers."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        reads = _Reads(context, builder, args[0])
        (values,) = reads.by_dtype(lambda dtype: [reads.load(args[1], dtype, LANES)])
        return pack(builder, _VECTOR, (values,))

    return _VECTOR(block, types.int64), lower


def _shifted(builder: Builder, values: Value, scale: Value, shift: Value) -> Value:
    return arithmetic.subtract(
        builder, arithmetic.multiply(builder, (values,), (scale,)), (shift,)
    )[0]


@intrinsic
def copy_column(
    typing: Typing, block: Kind, address: Kind, length: Kind, scale: Kind, shift: Kind, out: Kind
) -> Definition:
    """Write ``x * scale - shift`` to ``out``, for ``length`` vectors of adjacent numbers."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        reads = _Reads(context, builder, args[0])
        _, address, length, scale, shift, _ = args
        cells = Cells(context, builder, out, args[5])
        scale = arithmetic.broadcast(builder, scale, LANES)
        shift = arithmetic.broadcast(builder, shift, LANES)

        def copy(dtype: np.dtype[np.generic]) -> list[Value]:
            with cgutils.for_range(builder, length) as loop:
                row = builder.mul(loop.index, INT64(LANES))
                at = builder.add(address, builder.mul(row, INT64(dtype.itemsize)))
                values = _shifted(builder, reads.load(at, dtype, LANES), scale, shift)
                cells.store(INT64(0), row, LANES, (values,))
            return []

        reads.by_dtype(copy)
        return context.get_dummy_value()

    return types.none(block, types.int64, types.int64, types.float64, types.float64, out), lower


@intrinsic
def copy_squares(
    typing: Typing, block: Kind, address: Kind, length: Kind, columns: Kind, scale: Kind,
    shift: Kind, out: Kind,
) -> Definition:  # fmt: skip
    """The same for up to ``LANES`` columns that are adjacent in each row, with a lane of ``scale``
    and ``shift`` for each. It may read ``LANES`` numbers of a row, however few the columns.
    """

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        reads = _Reads(context, builder, args[0])
        _, address, length, columns, scale, shift, _ = args
        cells = Cells(context, builder, out, args[6])
        (scale,) = unpack(builder, _VECTOR, scale)
        (shift,) = unpack(builder, _VECTOR, shift)
        step = reads.block.row_step

        def copy(dtypes: Sequence[np.dtype[np.generic]], width: int) -> None:
            places = [i % width for i in range(LANES)]
            scales, shifts = (arithmetic.shuffle(builder, x, x, places) for x in (scale, shift))
            with cgutils.for_range(builder, length) as loop:
                top = builder.mul(loop.index, INT64(LANES))
                corner = builder.add(address, builder.mul(top, step))
                starts = [builder.add(corner, builder.mul(INT64(r), step)) for r in range(LANES)]
                rows = reads.by_dtype(
                    lambda dtype: [reads.load(a, dtype, width) for a in starts], dtypes
                )
                if width < LANES:
                    pairs = zip(rows[:width], rows[width:], strict=True)
                    rows = [arithmetic.shuffle(builder, *p, list(range(LANES))) for p in pairs]
                rows = [_shifted(builder, row, scales, shifts) for row in rows]
                for c, column in enumerate(arithmetic.transpose(builder, rows)):
                    with builder.if_then(builder.icmp_signed("<", INT64(c), columns)):
                        cells.store(INT64(c), top, LANES, (column,))

        # Float64 has loops to itself. The others share one, which saves compiling.
        is_double = builder.icmp_signed("==", reads.block.dtype, INT64(0))
        is_narrow = builder.icmp_signed("<=", columns, INT64(LANES // 2))
        with builder.if_else(is_double) as (doubles, others):
            with doubles, builder.if_else(is_narrow) as (narrow, whole):
                with narrow:  # two rows share a vector, which halves the shuffles
                    copy(DTYPES[:1], LANES // 2)
                with whole:
                    copy(DTYPES[:1], LANES)
            with others:
                copy(DTYPES, LANES)
        return context.get_dummy_value()

    count = types.int64
    return types.none(block, count, count, count, _VECTOR, _VECTOR, out), lower


@intrinsic
def read_floats(
    typing: Typing, block: Kind, address: Kind, count: Kind, single: Kind
) -> Definition:
    """Read up to ``count`` adjacent float32s or, if ``single`` is None, float64s.

    The other lanes are zero and touch no memory.
    """
    dtype = np.dtype(np.float64 if single == types.none else np.float32)

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        reads = _Reads(context, builder, args[0])
        _, address, count, _ = args
        values = cgutils.alloca_once(builder, arithmetic.part_type(LANES))
        # Masked loads are slow on long runs of memory, so only a tail uses one.
        with builder.if_else(builder.icmp_signed(">=", count, INT64(LANES))) as (whole, tail):
            with whole:
                builder.store(reads.load(address, dtype, LANES), values)
            with tail:
                builder.store(reads.load_some(address, dtype, count), values)
        return pack(builder, _VECTOR, (builder.load(values),))

    return _VECTOR(block, types.int64, types.int64, single), lower


@intrinsic
def read_float(typing: Typing, block: Kind, address: Kind, single: Kind) -> Definition:
    """The same for one number."""
    dtype = np.dtype(np.float64 if single == types.none else np.float32)

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return _Reads(context, builder, args[0]).load(args[1], dtype, 1)

    return types.float64(block, types.int64, single), lower


def emit_prefetch(builder: Builder, address: Value, level: int = 1) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    for_reading = INT32(0)
    locality = INT32(4 - level)
    as_data = INT32(1)
    builder.call(function, [pointer, for_reading, locality, as_data])


@intrinsic
def prefetch(typing: Typing, address: Kind) -> Definition:
    """Start fetching a line into the second cache, which long rows fit. Any address is safe."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        emit_prefetch(builder, args[0], level=2)
        return context.get_dummy_value()

    return types.none(types.int64), lower


@intrinsic
def call_at(typing: Typing, address: Kind, arguments: Kind) -> Definition:
    """Call a kernel that returns an integer by its address, so that it is not compiled in again."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        convention = context.call_conv
        kinds = list(arguments)
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        function = builder.inttoptr(args[0], pointer)
        values = cgutils.unpack_tuple(builder, args[1])
        status, result = convention.call_function(builder, function, types.int64, kinds, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, arguments), lower

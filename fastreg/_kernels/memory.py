"""Reads from raw addresses, so that one compiled loader serves every layout and float width."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .arithmetic import DOUBLE, INT32, broadcast, part_type
from .grids import INT64
from .numbers import LANES, Number, pack

LINE = 64  # bytes in a cache line
RUN = 16 * LINE  # bytes that are prefetched in a row


def _by_width(builder: Any, itemsize: Any, lanes: int, read: Any) -> Any:
    """Branch on the item size. The branch is loop-invariant, so it costs next to nothing."""
    result = cgutils.alloca_once(builder, part_type(lanes))
    with builder.if_else(builder.icmp_signed("==", itemsize, INT64(8))) as (double, single):
        with double:
            builder.store(read(DOUBLE, "f64"), result)
        with single:
            builder.store(builder.fpext(read(ir.FloatType(), "f32"), part_type(lanes)), result)
    return builder.load(result)


def _read_whole(builder: Any, address: Any, itemsize: Any, lanes: int) -> Any:
    def read(item: Any, name: str) -> Any:
        kind = item if lanes == 1 else ir.VectorType(item, lanes)
        return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)

    return _by_width(builder, itemsize, lanes, read)


@intrinsic
def read_scalar(typing: Any, address: Any, itemsize: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read_whole(builder, args[0], args[1], 1)

    return types.float64(types.int64, types.int64), lower


@intrinsic
def read_vector(typing: Any, address: Any, itemsize: Any, count: Any) -> Any:
    """Read up to ``count`` adjacent floats. The other lanes are zero and touch no memory."""
    result = Number(LANES, 1)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(INT64, LANES)(list(range(LANES)))
        mask = builder.icmp_signed("<", lanes, broadcast(builder, args[2], LANES))

        def read_some(item: Any, name: str) -> Any:
            vector = ir.VectorType(item, LANES)
            operands = builder.inttoptr(args[0], vector.as_pointer()), INT32(1), mask, vector(None)
            kind = ir.FunctionType(vector, [operand.type for operand in operands])
            name = f"llvm.masked.load.v{LANES}{name}.p0"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, name), operands
            )

        # Masked loads are slow on long runs of memory, so only a row's tail uses one.
        values = cgutils.alloca_once(builder, part_type(LANES))
        with builder.if_else(builder.icmp_signed(">=", args[2], INT64(LANES))) as (whole, tail):
            with whole:
                builder.store(_read_whole(builder, args[0], args[1], LANES), values)
            with tail:
                builder.store(_by_width(builder, args[1], LANES, read_some), values)
        return pack(builder, result, (builder.load(values),))

    return result(types.int64, types.int64, types.int64), lower


def emit_prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, into_level_one, as_data = INT32(0), INT32(3), INT32(1)
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    builder.call(function, [pointer, for_reading, into_level_one, as_data])


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start fetching a cache line. Any address is safe."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_prefetch(builder, args[0])
        return context.get_dummy_value()

    return types.none(types.int64), lower

"""The innermost loop for grids with a row of the data in each row: sums of outer products."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._kernels.simd import arithmetic
from ..._kernels.simd.grids import Cells
from ..._kernels.simd.llvm import (
    INT64,
    Builder,
    Context,
    Definition,
    Kind,
    Signature,
    Typing,
    Value,
    Values,
)
from ..._kernels.simd.numbers import LANES

# The most rows and vectors of a block of sums: as many as the registers hold.
BLOCK_HEIGHT = 4
BLOCK_WIDTH = 3
EXTENDED_BLOCK_WIDTH = 1


def _opaque(builder: Builder, pointer: Value) -> Value:
    """Hide a pointer's origin. LLVM would index it, which splits each FMA in two on Intel."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], False)


def _emit_block(
    context: Context, builder: Builder, signature: Signature, args: Values, height: int, width: int
) -> None:
    total, left, right = (Cells(context, builder, signature.args[i], args[i]) for i in range(3))
    zero = (arithmetic.part_type(LANES)(None),) * left.parts
    sums = {
        (a, b): [cgutils.alloca_once_value(builder, part) for part in zero]
        for a in range(height)
        for b in range(width)
    }
    left_row = cgutils.alloca_once_value(builder, left.data)
    with cgutils.for_range(builder, args[3]) as loop:
        rights = [right.load(loop.index, INT64(b * LANES), LANES) for b in range(width)]
        left.data = _opaque(builder, builder.load(left_row))
        for a in range(height):
            factor = arithmetic.convert(
                builder, left.load(INT64(0), INT64(a), 1), LANES, left.parts
            )
            for b, vector in enumerate(rights):
                old = tuple(map(builder.load, sums[a, b]))
                new = arithmetic.add(builder, old, arithmetic.multiply(builder, factor, vector))
                for value, slot in zip(new, sums[a, b], strict=True):
                    builder.store(value, slot)
        builder.store(left.pointer(INT64(1), INT64(0)), left_row)
    for (a, b), slots in sums.items():
        place = INT64(a), INT64(b * LANES), LANES
        block = tuple(map(builder.load, slots))
        total.store(*place, arithmetic.add(builder, total.load(*place), block))


@intrinsic
def add_block(
    typing: Typing, total: Kind, left: Kind, right: Kind, rows: Kind, height: Kind, width: Kind
) -> Definition:
    """Add ``left[:rows, :height].T @ right[:rows, :width]`` to ``total``.

    ``width`` counts vectors. ``height`` is cut to ``BLOCK_HEIGHT``, and rounded up to be even.
    """
    widest = BLOCK_WIDTH if left.parts == 1 else EXTENDED_BLOCK_WIDTH

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        is_low = builder.icmp_signed("<=", args[4], INT64(2))
        with builder.if_else(is_low) as branches:
            for branch, height in zip(branches, (2, BLOCK_HEIGHT), strict=True):
                with branch:
                    for width in range(1, widest + 1):
                        with builder.if_then(builder.icmp_signed("==", args[5], INT64(width))):
                            _emit_block(context, builder, signature, args, height, width)
        return context.get_dummy_value()

    count = types.int64
    return types.none(total, left, right, count, count, count), lower

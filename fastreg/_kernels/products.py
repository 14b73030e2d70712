"""The register-blocked inner loop that adds a tile's cross-products to a running sum."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import arithmetic
from .grids import INT64, Cells
from .memory import LINE, RUN, emit_prefetch
from .numbers import LANES

PACE_BITS = 16
ROWS_PER_RUN = RUN // LINE


def _least(builder: Any, x: Any, most: int) -> Any:
    return builder.select(builder.icmp_signed("<", x, INT64(most)), x, INT64(most))


def _opaque(builder: Any, pointer: Any) -> Any:
    """Hide a pointer's origin. LLVM would index it, which splits each FMA in two on Intel."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], False)


def _emit_block(builder: Any, kinds: Any, args: Any, height: int, width: int) -> None:
    total, left, right, runs = (Cells(builder, kinds[i], args[i]) for i in range(4))
    rows, cursor, pace = args[4:7]
    zero = arithmetic.part_type(LANES)(None)
    sums = {
        (a, b): [cgutils.alloca_once_value(builder, zero) for _ in range(left.parts)]
        for a in range(height)
        for b in range(width)
    }
    left_row = cgutils.alloca_once_value(builder, left.data)
    with cgutils.for_range_slice(builder, INT64(0), rows, INT64(ROWS_PER_RUN)) as (base, turn):
        place = builder.ashr(builder.add(cursor, builder.mul(turn, pace)), INT64(PACE_BITS))
        run = builder.fptosi(runs.load(INT64(0), place, 1)[0], INT64)
        count = _least(builder, builder.sub(rows, base), ROWS_PER_RUN)
        with cgutils.for_range(builder, count) as loop:
            emit_prefetch(builder, builder.add(run, builder.mul(loop.index, INT64(LINE))))
            row = builder.add(base, loop.index)
            vectors = [right.load(row, INT64(b * LANES), LANES) for b in range(width)]
            left.data = _opaque(builder, builder.load(left_row))
            for a in range(height):
                scalar = left.load(INT64(0), INT64(a), 1)
                spread = arithmetic.convert(builder, scalar, LANES, left.parts)
                for b, vector in enumerate(vectors):
                    product = arithmetic.multiply(builder, spread, vector)
                    new = arithmetic.add(builder, tuple(map(builder.load, sums[a, b])), product)
                    for value, slot in zip(new, sums[a, b], strict=True):
                        builder.store(value, slot)
            builder.store(builder.gep(left.data, [left.row_step]), left_row)
    for (a, b), slots in sums.items():
        cell, block = (INT64(a), INT64(b * LANES), LANES), tuple(map(builder.load, slots))
        total.store(*cell, arithmetic.add(builder, total.load(*cell), block))


@intrinsic
def add_block(
    typing: Any, total: Any, left: Any, right: Any, runs: Any, rows: Any, cursor: Any, pace: Any,
    height: Any, width: Any,
) -> Any:  # fmt: skip
    """Add the corner of ``left.T @ right`` to ``total``: up to ``LANES`` rows by three vectors.

    Meanwhile it prefetches ``runs`` from ``cursor`` on, at ``pace`` for each ``ROWS_PER_RUN``
    rows, both in fixed point. Left to itself, the memory bus would idle during the arithmetic.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        short = builder.icmp_signed("<=", args[7], INT64(LANES // 2))
        with builder.if_else(short) as branches:
            for branch, high in zip(branches, (LANES // 2, LANES), strict=True):
                with branch:
                    for wide in (1, 2, 3) if left.parts == 1 else (1,):
                        with builder.if_then(builder.icmp_signed("==", args[8], INT64(wide))):
                            _emit_block(builder, signature.args, args, high, wide)
        return context.get_dummy_value()

    return types.none(total, left, right, runs, *[types.int64] * 5), lower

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
    total, tile, runs, lefts = (Cells(builder, kinds[i], args[i]) for i in (0, 1, 2, 1))
    rows, first_row, first_vector, cursor, pace = args[3:8]
    zero = arithmetic.part_type(LANES)(None)
    along = [builder.mul(builder.add(first_vector, INT64(b)), INT64(LANES)) for b in range(width)]
    sums = {
        (a, b): [cgutils.alloca_once_value(builder, zero) for _ in range(tile.parts)]
        for a in range(height)
        for b in range(width)
    }
    left_row = cgutils.alloca_once_value(builder, builder.gep(tile.data, [first_row]))
    with cgutils.for_range_slice(builder, INT64(0), rows, INT64(ROWS_PER_RUN)) as (base, turn):
        place = builder.ashr(builder.add(cursor, builder.mul(turn, pace)), INT64(PACE_BITS))
        run = builder.fptosi(runs.load(INT64(0), place, 1)[0], INT64)
        count = _least(builder, builder.sub(rows, base), ROWS_PER_RUN)
        with cgutils.for_range(builder, count) as loop:
            emit_prefetch(builder, builder.add(run, builder.mul(loop.index, INT64(LINE))))
            rights = [tile.load(builder.add(base, loop.index), column, LANES) for column in along]
            lefts.data = _opaque(builder, builder.load(left_row))
            for (a, b), slots in sums.items():
                left = lefts.load(INT64(0), INT64(a), 1) if b == 0 else left  # noqa: F821
                spread = arithmetic.convert(builder, left, LANES, tile.parts)
                product = arithmetic.multiply(builder, spread, rights[b])
                new = arithmetic.add(builder, tuple(map(builder.load, slots)), product)
                for value, slot in zip(new, slots, strict=True):
                    builder.store(value, slot)
            builder.store(builder.gep(lefts.data, [tile.row_step]), left_row)
    for (a, b), slots in sums.items():
        cell = builder.add(first_row, INT64(a)), along[b], LANES
        total.store(
            *cell, arithmetic.add(builder, total.load(*cell), tuple(map(builder.load, slots)))
        )


@intrinsic
def add_block(
    typing: Any, total: Any, tile: Any, runs: Any, rows: Any, first_row: Any, first_vector: Any,
    cursor: Any, pace: Any, height: Any, width: Any,
) -> Any:  # fmt: skip
    """Add a block of ``tile.T @ tile`` to ``total``: up to ``LANES`` rows by three vectors.

    Meanwhile it prefetches ``runs`` from ``cursor`` on, at ``pace`` for each ``ROWS_PER_RUN``
    rows, both in fixed point. Left to itself, the memory bus would idle during the arithmetic.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        short = builder.icmp_signed("<=", args[8], INT64(LANES // 2))
        with builder.if_else(short) as branches:
            for branch, high in zip(branches, (LANES // 2, LANES), strict=True):
                with branch:
                    for wide in (1, 2, 3) if tile.parts == 1 else (1,):
                        with builder.if_then(builder.icmp_signed("==", args[9], INT64(wide))):
                            _emit_block(builder, signature.args, args, high, wide)
        return context.get_dummy_value()

    return types.none(total, tile, runs, *[types.int64] * 7), lower

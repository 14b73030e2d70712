"""The innermost loop: the products of a few columns of a tile, summed in registers."""

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import arithmetic
from .grids import LINE, Cells
from .llvm import INT64, Builder, Context, Definition, Kind, Signature, Typing, Value, Values
from .memory import emit_prefetch
from .numbers import LANES

BREADTH = 4  # columns on the right of a block of products
HEIGHT = 3 if LANES == 4 else 6  # and on its left: as many as the registers hold
EXTENDED_HEIGHT = 1
PACE_BITS = 16  # the binary places of a position in the queue of addresses to prefetch


def _emit_block(
    context: Context, builder: Builder, signature: Signature, args: Values, breadths: list[int]
) -> None:
    """Row ``a`` of the block has ``breadths[a]`` products."""
    total, left, right = (Cells(context, builder, signature.args[i], args[i]) for i in range(3))
    _, length, queue, cursor, pace = args[3:]
    zero = (arithmetic.part_type(LANES)(None),) * left.parts
    sums = {
        (a, b): [cgutils.alloca_once_value(builder, part) for part in zero]
        for a, breadth in enumerate(breadths)
        for b in range(breadth)
    }
    # Narrow rows need lines faster than the first cache can fetch them. Wide rows, which are mostly
    # full blocks, ask for each line many times over, and only the first cache answers that freely.
    level = 1 if sum(breadths) == HEIGHT * BREADTH else 2
    with cgutils.for_range(builder, length) as loop:
        place = builder.ashr(builder.add(cursor, builder.mul(loop.index, pace)), INT64(PACE_BITS))
        address = builder.load(builder.gep(queue, [place]))
        emit_prefetch(builder, address, level)
        emit_prefetch(builder, builder.add(address, INT64(LINE)), level)
        at = builder.mul(loop.index, INT64(LANES))
        lefts = [left.load(INT64(a), at, LANES) for a in range(len(breadths))]
        for b in range(max(breadths)):
            column = right.load(INT64(b), at, LANES)
            for a, row in enumerate(lefts):
                if (a, b) in sums:
                    old = tuple(map(builder.load, sums[a, b]))
                    new = arithmetic.add(builder, old, arithmetic.multiply(builder, row, column))
                    for value, slot in zip(new, sums[a, b], strict=True):
                        builder.store(value, slot)
    for a, breadth in enumerate(breadths):
        row_sums = [tuple(map(builder.load, sums[a, b])) for b in range(breadth)]
        row = arithmetic.sum_four(builder, row_sums + [zero] * (BREADTH - breadth))
        place = INT64(a), INT64(0), BREADTH
        total.store(*place, arithmetic.add(builder, total.load(*place), row))


def _definition(total: Kind, tile: Kind, queue: Kind, shapes: list[list[int]]) -> Definition:
    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        for breadths in shapes:
            with builder.if_then(builder.icmp_signed("==", args[3], INT64(len(breadths)))):
                _emit_block(context, builder, signature, args, breadths)
        return context.get_dummy_value()

    count = types.int64
    return types.none(total, tile, tile, count, count, queue, count, count), lower


@intrinsic
def add_rectangle(
    typing: Typing, total: Kind, left: Kind, right: Kind, height: Kind, length: Kind, queue: Kind,
    cursor: Kind, pace: Kind,
) -> Definition:  # fmt: skip
    """Add ``left[:height] @ right[:BREADTH].T`` to ``total``, over ``length`` vectors.

    Meanwhile it prefetches two lines at each address of ``queue``, from ``cursor`` on and at
    ``pace`` for each vector. Left to itself, the memory bus would idle during the arithmetic.
    """
    most = HEIGHT if left.parts == 1 else EXTENDED_HEIGHT
    return _definition(total, left, queue, [[BREADTH] * rows for rows in range(1, most + 1)])


@intrinsic
def add_triangle(
    typing: Typing, total: Kind, left: Kind, right: Kind, height: Kind, length: Kind, queue: Kind,
    cursor: Kind, pace: Kind,
) -> Definition:  # fmt: skip
    """The same for the lower triangle of up to ``BREADTH`` columns with themselves."""
    shapes = [list(range(1, rows + 1)) for rows in range(1, BREADTH + 1)]
    return _definition(total, left, queue, shapes)

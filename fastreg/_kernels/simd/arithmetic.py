"""LLVM instructions for float64 and double-double arithmetic, on scalars or vectors.

A value is a tuple of *parts*: one for float64, or a high and a low part whose sum holds about
32 digits. An operation is double-double if either operand is.
"""

from typing import TypeAlias

from llvmlite import ir
from numba.core import cgutils

from .llvm import DOUBLE, INT32, Builder, Value

Parts: TypeAlias = tuple[Value, ...]

_FUSE = ("contract",)


def part_type(lanes: int) -> ir.Type:
    return DOUBLE if lanes == 1 else ir.VectorType(DOUBLE, lanes)


def call(builder: Builder, name: str, *args: Value) -> Value:
    """Call an elementwise LLVM function such as ``fma`` or ``sqrt``."""
    kind = args[0].type
    suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def shuffle(builder: Builder, left: Value, right: Value, picks: list[int]) -> Value:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(picks))(picks))


def broadcast(builder: Builder, value: Value, lanes: int) -> Value:
    if lanes == 1 or isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return shuffle(builder, vector, vector, [0] * lanes)


def convert(builder: Builder, x: Parts, lanes: int, parts: int) -> Parts:
    if len(x) > parts:
        x = (builder.fadd(*x),)
    x = tuple(broadcast(builder, part, lanes) for part in x)
    return x + (part_type(lanes)(None),) * (parts - len(x))


def _normalise(builder: Builder, high: Value, low: Value) -> Parts:
    total = builder.fadd(high, low)
    return total, builder.fsub(low, builder.fsub(total, high))


def add(builder: Builder, x: Parts, y: Parts) -> Parts:
    if len(x) == len(y) == 1:
        return (builder.fadd(x[0], y[0], flags=_FUSE),)
    high = builder.fadd(x[0], y[0])
    taken = builder.fsub(high, x[0])
    low = builder.fadd(builder.fsub(x[0], builder.fsub(high, taken)), builder.fsub(y[0], taken))
    for part in y[1:] + x[1:]:
        low = builder.fadd(low, part)
    return _normalise(builder, high, low)


def subtract(builder: Builder, x: Parts, y: Parts) -> Parts:
    return add(builder, x, tuple(builder.fneg(part) for part in y))


def multiply(builder: Builder, x: Parts, y: Parts) -> Parts:
    if len(x) == len(y) == 1:
        return (builder.fmul(x[0], y[0], flags=_FUSE),)
    high = builder.fmul(x[0], y[0])
    low = call(builder, "fma", x[0], y[0], builder.fneg(high))
    for one, other in ((x, y), (y, x)):
        if len(one) == 2:
            low = call(builder, "fma", one[1], other[0], low)
    return high, low


def divide(builder: Builder, x: Parts, y: Parts) -> Parts:
    high = builder.fdiv(x[0], y[0])
    if len(x) == len(y) == 1:
        return (high,)
    rest = subtract(builder, x, multiply(builder, (high, high.type(None)), y))
    return _normalise(builder, high, builder.fdiv(rest[0], y[0]))


def square_root(builder: Builder, x: Parts) -> Parts:
    high = call(builder, "sqrt", x[0])
    if len(x) == 1:
        return (high,)
    rest = builder.fadd(call(builder, "fma", builder.fneg(high), high, x[0]), x[1])
    return high, builder.fdiv(rest, builder.fadd(high, high))


def _add_picks(builder: Builder, x: Parts, y: Parts, some: list[int], others: list[int]) -> Parts:
    """Add two selections from the lanes of ``x`` followed by those of ``y``."""
    pairs = list(zip(x, y, strict=True))
    first = tuple(shuffle(builder, *pair, some) for pair in pairs)
    second = tuple(shuffle(builder, *pair, others) for pair in pairs)
    return add(builder, first, second)


def _fold(builder: Builder, x: Parts, lanes: int) -> Parts:
    """Add a vector's halves until ``lanes`` are left."""
    while x[0].type.count > lanes:
        half = x[0].type.count // 2
        x = _add_picks(builder, x, x, list(range(half)), list(range(half, 2 * half)))
    return x


def sum_lanes(builder: Builder, x: Parts) -> Parts:
    return tuple(builder.extract_element(part, INT32(0)) for part in _fold(builder, x, 1))


def sum_four(builder: Builder, vectors: list[Parts]) -> Parts:
    """One vector of four lanes, with the sum of each of four vectors' lanes."""
    a, b, c, d = (_fold(builder, vector, 4) for vector in vectors)
    first = _add_picks(builder, a, b, [0, 4, 2, 6], [1, 5, 3, 7])
    second = _add_picks(builder, c, d, [0, 4, 2, 6], [1, 5, 3, 7])
    return _add_picks(builder, first, second, [0, 1, 4, 5], [2, 3, 6, 7])


def transpose(builder: Builder, rows: list[Value]) -> list[Value]:
    """Transpose a square of vectors by swapping ever larger off-diagonal blocks.

    Vectors that are longer than their count hold several squares side by side.
    """
    lanes = rows[0].type.count
    rows = list(rows)
    size = 1
    while size < len(rows):
        upper = [lanes + i - size if i & size else i for i in range(lanes)]
        lower = [lanes + i if i & size else i + size for i in range(lanes)]
        for i in range(len(rows)):
            if not i & size:
                pair = rows[i], rows[i + size]
                rows[i] = shuffle(builder, *pair, upper)
                rows[i + size] = shuffle(builder, *pair, lower)
        size *= 2
    return rows

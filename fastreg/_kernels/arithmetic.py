"""LLVM instructions for float64 and double-double arithmetic, on scalars or vectors.

A value is a tuple of *parts*: one for float64, or a high and a low part whose sum holds about
32 digits. An operation is double-double if either operand is.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

Parts = tuple[Any, ...]

DOUBLE = ir.DoubleType()
INT32 = ir.IntType(32)
_FUSE = ("contract",)


def part_type(lanes: int) -> Any:
    return DOUBLE if lanes == 1 else ir.VectorType(DOUBLE, lanes)


def call(builder: Any, name: str, *args: Any) -> Any:
    """Call an elementwise LLVM function such as ``fma`` or ``sqrt``."""
    kind = args[0].type
    suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(picks))(picks))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    if lanes == 1 or isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return shuffle(builder, vector, vector, [0] * lanes)


def convert(builder: Any, x: Parts, lanes: int, parts: int) -> Parts:
    if len(x) > parts:
        x = (builder.fadd(*x),)
    x = tuple(broadcast(builder, part, lanes) for part in x)
    return x + (part_type(lanes)(None),) * (parts - len(x))


def _normalise(builder: Any, high: Any, low: Any) -> Parts:
    total = builder.fadd(high, low)
    return total, builder.fsub(low, builder.fsub(total, high))


def add(builder: Any, x: Parts, y: Parts) -> Parts:
    if len(x) == len(y) == 1:
        return (builder.fadd(x[0], y[0], flags=_FUSE),)
    high = builder.fadd(x[0], y[0])
    taken = builder.fsub(high, x[0])
    low = builder.fadd(builder.fsub(x[0], builder.fsub(high, taken)), builder.fsub(y[0], taken))
    for part in y[1:] + x[1:]:
        low = builder.fadd(low, part)
    return _normalise(builder, high, low)


def subtract(builder: Any, x: Parts, y: Parts) -> Parts:
    return add(builder, x, tuple(builder.fneg(part) for part in y))


def multiply(builder: Any, x: Parts, y: Parts) -> Parts:
    if len(x) == len(y) == 1:
        return (builder.fmul(x[0], y[0], flags=_FUSE),)
    high = builder.fmul(x[0], y[0])
    low = call(builder, "fma", x[0], y[0], builder.fneg(high))
    for one, other in ((x, y), (y, x)):
        if len(one) == 2:
            low = call(builder, "fma", one[1], other[0], low)
    return high, low


def divide(builder: Any, x: Parts, y: Parts) -> Parts:
    high = builder.fdiv(x[0], y[0])
    if len(x) == len(y) == 1:
        return (high,)
    rest = subtract(builder, x, multiply(builder, (high, high.type(None)), y))
    return _normalise(builder, high, builder.fdiv(rest[0], y[0]))


def square_root(builder: Any, x: Parts) -> Parts:
    high = call(builder, "sqrt", x[0])
    if len(x) == 1:
        return (high,)
    rest = builder.fadd(call(builder, "fma", builder.fneg(high), high, x[0]), x[1])
    return high, builder.fdiv(rest, builder.fadd(high, high))


def sum_lanes(builder: Any, x: Parts) -> Parts:
    while half := x[0].type.count // 2:
        front, back = list(range(half)), list(range(half, 2 * half))
        x = add(
            builder,
            tuple(shuffle(builder, part, part, front) for part in x),
            tuple(shuffle(builder, part, part, back) for part in x),
        )
    return tuple(builder.extract_element(part, INT32(0)) for part in x)


def transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose a square of vectors by swapping ever larger off-diagonal blocks."""
    lanes, rows, size = len(rows), list(rows), 1
    while size < lanes:
        upper = [lanes + i - size if i & size else i for i in range(lanes)]
        lower = [lanes + i if i & size else i + size for i in range(lanes)]
        for i in range(lanes):
            if not i & size:
                pair = rows[i], rows[i + size]
                rows[i] = shuffle(builder, *pair, upper)
                rows[i + size] = shuffle(builder, *pair, lower)
        size *= 2
    return rows

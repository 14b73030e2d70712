"""A Numba number that is a SIMD vector, a double-double, or both.

It takes ``+ - * /`` and mixes with floats, so a kernel is written once as bare loops and
compiles for whichever kind of number its arrays hold.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from . import arithmetic
from .arithmetic import Parts

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# Four lanes fill an AVX2 register or two of Arm's, so both have room for sixteen vectors.
LANES = 8 if "+avx512f" in _FEATURES else 4


def padded(count: int) -> int:
    """Round up to whole vectors."""
    return -(-count // LANES) * LANES


class Number(types.Type):
    def __init__(self, lanes: int, parts: int) -> None:
        self.lanes, self.parts = lanes, parts
        super().__init__(f"Number({lanes}, {parts})")

    # These two let `total = 0.0` start a sum of any kind of number.
    def unify(self, context: Any, other: Any) -> Any:
        return widest(self, other) if _is_number(other) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if _is_number(other) and widest(self, other) == self else None


@register_model(Number)
class _NumberModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Number) -> None:
        super().__init__(manager, kind, ir.ArrayType(arithmetic.part_type(kind.lanes), kind.parts))


def _is_number(kind: Any) -> bool:
    return isinstance(kind, (Number, types.Float))


def lanes_of(kind: Any) -> int:
    return getattr(kind, "lanes", 1)


def parts_of(kind: Any) -> int:
    return getattr(kind, "parts", 1)


def number(lanes: int, parts: int) -> Any:
    return types.float64 if lanes == parts == 1 else Number(lanes, parts)


def widest(*kinds: Any) -> Any:
    return number(max(map(lanes_of, kinds)), max(map(parts_of, kinds)))


def unpack(builder: Any, kind: Any, value: Any, lanes: int = 1) -> Parts:
    parts: Parts = (value,)
    if isinstance(kind, Number):
        parts = tuple(builder.extract_value(value, i) for i in range(kind.parts))
    return tuple(arithmetic.broadcast(builder, part, lanes) for part in parts)


def pack(builder: Any, kind: Any, parts: Parts) -> Any:
    parts = arithmetic.convert(builder, parts, lanes_of(kind), parts_of(kind))
    if not isinstance(kind, Number):
        return parts[0]
    value = ir.ArrayType(parts[0].type, kind.parts)(None)
    for i, part in enumerate(parts):
        value = builder.insert_value(value, part, i)
    return value


def _lowering(emit: Callable[..., Parts]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = lanes_of(signature.return_type)
        operands = (unpack(builder, *arg, lanes) for arg in zip(signature.args, args, strict=True))
        return pack(builder, signature.return_type, emit(builder, *operands))

    return lower


def _operator_typer(context: Any) -> Callable[..., Any]:
    def typer(x: Any, y: Any) -> Any:
        ours = isinstance(x, Number) or isinstance(y, Number)
        return widest(x, y) if ours and _is_number(x) and _is_number(y) else None

    return typer


for _emit, *_operators in (
    (arithmetic.add, operator.add, operator.iadd),
    (arithmetic.subtract, operator.sub, operator.isub),
    (arithmetic.multiply, operator.mul, operator.imul),
    (arithmetic.divide, operator.truediv),
):
    for _operator in _operators:
        type_callable(_operator)(_operator_typer)
        for _operands in ((Number, Number), (Number, types.Float), (types.Float, Number)):
            lower_builtin(_operator, *_operands)(_lowering(_emit))


@lower_cast(types.Float, Number)
@lower_cast(Number, Number)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return pack(builder, target, unpack(builder, source, value))


@intrinsic
def zero_vector(typing: Any, extended: Any) -> Any:
    """A vector of float64 zeros if ``extended`` is ``None``, else of double-double zeros."""
    result = Number(LANES, 1 if extended == types.none else 2)
    return result(extended), lambda context, *_: context.get_constant_null(result)


@intrinsic
def unit_vector(typing: Any, lane: Any) -> Any:
    """One in ``lane``, if there is such a lane, and zero elsewhere."""
    result = Number(LANES, 1)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(args[0].type, LANES)(list(range(LANES)))
        chosen = builder.icmp_signed("==", lanes, arithmetic.broadcast(builder, args[0], LANES))
        return pack(builder, result, (builder.uitofp(chosen, arithmetic.part_type(LANES)),))

    return result(types.int64), lower


@intrinsic
def rounded(typing: Any, x: Any) -> Any:
    """The nearest float64, in each lane."""
    return number(lanes_of(x), 1)(x), _lowering(lambda builder, parts: parts)


@intrinsic
def as_precise_as(typing: Any, model: Any, x: Any) -> Any:
    """``x`` in the precision of ``model``, a number or a grid."""
    result = number(lanes_of(x), max(parts_of(model), parts_of(x)))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return pack(builder, result, unpack(builder, x, args[1]))

    return result(model, x), lower


@intrinsic
def is_extended(typing: Any, model: Any) -> Any:
    """Whether a number or a grid is double-double."""
    return types.boolean(model), lambda *_: ir.IntType(1)(parts_of(model) - 1)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return x(x), _lowering(arithmetic.square_root)


@intrinsic
def sum_lanes(typing: Any, x: Any) -> Any:
    if lanes_of(x) == 1:
        return x(x), _lowering(lambda builder, parts: parts)
    return number(1, x.parts)(x), _lowering(arithmetic.sum_lanes)


@intrinsic
def if_greater(typing: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """``then if x > y else otherwise``, in each lane."""
    result = number(lanes_of(widest(x, y, then, otherwise)), parts_of(widest(then, otherwise)))

    def emit(builder: Any, x: Parts, y: Parts, *choices: Parts) -> Parts:
        greater = builder.fcmp_ordered(">", x[0], y[0])
        both = (arithmetic.convert(builder, c, lanes_of(result), parts_of(result)) for c in choices)
        return tuple(builder.select(greater, *pair) for pair in zip(*both, strict=True))

    return result(x, y, then, otherwise), _lowering(emit)


@intrinsic
def has_nan(typing: Any, x: Any) -> Any:
    """Whether any lane is NaN."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        high = unpack(builder, x, args[0])[0]
        flags = builder.bitcast(builder.fcmp_unordered("uno", high, high), ir.IntType(lanes_of(x)))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(x), lower

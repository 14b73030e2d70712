"""A Numba number that is a SIMD vector, a double-double, or both.

It takes ``+ - * /`` and mixes with floats, so a kernel is written once as bare loops and
compiles for whichever kind of number its arrays hold.
"""

import operator
from collections.abc import Callable

from llvmlite import binding, ir
from numba import config, types
from numba.core.datamodel import DataModelManager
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
from .llvm import (
    INT64,
    Builder,
    Context,
    Definition,
    Kind,
    Lowering,
    Signature,
    Typing,
    Value,
    Values,
)

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# Four lanes fill an AVX2 register or two of Arm's, so both have room for sixteen vectors.
LANES = 8 if "+avx512f" in _FEATURES else 4


def padded(count: int) -> int:
    """Round up to whole vectors."""
    return -(-count // LANES) * LANES


def first_lanes(builder: Builder, count: Value) -> Value:
    """A mask of the first ``count`` lanes."""
    lanes = ir.VectorType(INT64, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, arithmetic.broadcast(builder, count, LANES))


class Number(types.Type):
    def __init__(self, lanes: int, parts: int) -> None:
        self.lanes = lanes
        self.parts = parts
        super().__init__(f"Number({lanes}, {parts})")

    # These two let `total = 0.0` start a sum of any kind of number.
    def unify(self, context: Typing, other: Kind) -> Kind | None:
        return widest(self, other) if _is_number(other) else None

    def can_convert_from(self, context: Typing, other: Kind) -> Conversion | None:
        return Conversion.safe if _is_number(other) and widest(self, other) == self else None


@register_model(Number)
class _NumberModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Number) -> None:
        super().__init__(manager, kind, ir.ArrayType(arithmetic.part_type(kind.lanes), kind.parts))


def _is_number(kind: Kind) -> bool:
    return isinstance(kind, (Number, types.Float))


def lanes_of(kind: Kind) -> int:
    return getattr(kind, "lanes", 1)


def parts_of(kind: Kind) -> int:
    return getattr(kind, "parts", 1)


def number(lanes: int, parts: int) -> Kind:
    return types.float64 if lanes == parts == 1 else Number(lanes, parts)


def widest(*kinds: Kind) -> Kind:
    return number(max(map(lanes_of, kinds)), max(map(parts_of, kinds)))


def unpack(builder: Builder, kind: Kind, value: Value, lanes: int = 1) -> Parts:
    parts: Parts = (value,)
    if isinstance(kind, Number):
        parts = tuple(builder.extract_value(value, i) for i in range(kind.parts))
    return tuple(arithmetic.broadcast(builder, part, lanes) for part in parts)


def pack(builder: Builder, kind: Kind, parts: Parts) -> Value:
    parts = arithmetic.convert(builder, parts, lanes_of(kind), parts_of(kind))
    if not isinstance(kind, Number):
        return parts[0]
    value = ir.ArrayType(parts[0].type, kind.parts)(None)
    for i, part in enumerate(parts):
        value = builder.insert_value(value, part, i)
    return value


def _lowering(emit: Callable[..., Parts]) -> Lowering:
    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        lanes = lanes_of(signature.return_type)
        operands = (unpack(builder, *arg, lanes) for arg in zip(signature.args, args, strict=True))
        return pack(builder, signature.return_type, emit(builder, *operands))

    return lower


def _operator_typer(context: Typing) -> Callable[[Kind, Kind], Kind | None]:
    def typer(x: Kind, y: Kind) -> Kind | None:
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
def _cast(context: Context, builder: Builder, source: Kind, target: Kind, value: Value) -> Value:
    return pack(builder, target, unpack(builder, source, value))


@intrinsic
def zero_vector(typing: Typing, extended: Kind) -> Definition:
    """A vector of float64 zeros if ``extended`` is ``None``, else of double-double zeros."""
    result = Number(LANES, 1 if extended == types.none else 2)
    return result(extended), lambda context, *_: context.get_constant_null(result)


@intrinsic
def lanes_under(typing: Typing, count: Kind) -> Definition:
    """One in the first ``count`` lanes, and zero in the others."""
    result = Number(LANES, 1)

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        ones = builder.uitofp(first_lanes(builder, args[0]), arithmetic.part_type(LANES))
        return pack(builder, result, (ones,))

    return result(types.int64), lower


@intrinsic
def rounded(typing: Typing, x: Kind) -> Definition:
    """The nearest float64, in each lane."""
    return number(lanes_of(x), 1)(x), _lowering(lambda builder, parts: parts)


@intrinsic
def as_precise_as(typing: Typing, model: Kind, x: Kind) -> Definition:
    """``x`` in the precision of ``model``, a number or a grid."""
    result = number(lanes_of(x), max(parts_of(model), parts_of(x)))

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return pack(builder, result, unpack(builder, x, args[1]))

    return result(model, x), lower


@intrinsic
def is_extended(typing: Typing, model: Kind) -> Definition:
    """Whether a number or a grid is double-double."""
    return types.boolean(model), lambda *_: ir.IntType(1)(parts_of(model) - 1)


@intrinsic
def sqrt(typing: Typing, x: Kind) -> Definition:
    return x(x), _lowering(arithmetic.square_root)


@intrinsic
def fused(typing: Typing, x: Kind, y: Kind, z: Kind) -> Definition:
    """``x * y + z`` in float64, with one rounding."""

    def emit(builder: Builder, *operands: Parts) -> Parts:
        return (arithmetic.call(builder, "fma", *(parts[0] for parts in operands)),)

    return widest(x, y, z)(x, y, z), _lowering(emit)


@intrinsic
def sum_lanes(typing: Typing, x: Kind) -> Definition:
    if lanes_of(x) == 1:
        return x(x), _lowering(lambda builder, parts: parts)
    return number(1, x.parts)(x), _lowering(arithmetic.sum_lanes)


def _choose(builder: Builder, result: Kind, mask: Value, then: Parts, otherwise: Parts) -> Parts:
    then = arithmetic.convert(builder, then, lanes_of(result), parts_of(result))
    otherwise = arithmetic.convert(builder, otherwise, lanes_of(result), parts_of(result))
    return tuple(builder.select(mask, *pair) for pair in zip(then, otherwise, strict=True))


def _choice_of(tested: Kind, then: Kind, otherwise: Kind) -> Kind:
    return number(lanes_of(widest(tested, then, otherwise)), parts_of(widest(then, otherwise)))


@intrinsic
def if_greater(typing: Typing, x: Kind, y: Kind, then: Kind, otherwise: Kind) -> Definition:
    """``then if x > y else otherwise``, in each lane."""
    result = _choice_of(widest(x, y), then, otherwise)

    def emit(builder: Builder, x: Parts, y: Parts, *choices: Parts) -> Parts:
        return _choose(builder, result, builder.fcmp_ordered(">", x[0], y[0]), *choices)

    return result(x, y, then, otherwise), _lowering(emit)


@intrinsic
def if_equal(typing: Typing, x: Kind, y: Kind, then: Kind, otherwise: Kind) -> Definition:
    """``then if x == y else otherwise``, in each lane. NaN does not equal itself."""
    result = _choice_of(widest(x, y), then, otherwise)

    def emit(builder: Builder, x: Parts, y: Parts, *choices: Parts) -> Parts:
        return _choose(builder, result, builder.fcmp_ordered("==", x[0], y[0]), *choices)

    return result(x, y, then, otherwise), _lowering(emit)


@intrinsic
def lane(typing: Typing, x: Kind, place: Kind) -> Definition:
    """One lane of a float64 vector."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.extract_element(unpack(builder, x, args[0])[0], args[1])

    return types.float64(x, types.int64), lower


@intrinsic
def has_nan(typing: Typing, x: Kind) -> Definition:
    """Whether any lane is NaN."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        high = unpack(builder, x, args[0])[0]
        flags = builder.bitcast(builder.fcmp_unordered("uno", high, high), ir.IntType(lanes_of(x)))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(x), lower


@intrinsic
def none_if_none(typing: Typing, model: Kind, value: Kind) -> Definition:
    """``value``, or None if ``model`` is. Numba can then drop the code for None as it compiles."""
    if model == types.none:
        return types.none(model, value), lambda context, *_: context.get_dummy_value()
    return value(model, value), lambda context, builder, signature, args: args[1]

"""``exp`` and ``log`` of a vector, to about one rounding. LLVM's own call C a lane at a time."""

import math
import struct

from llvmlite import ir
from numba.extending import intrinsic

from ...._kernels.simd import arithmetic
from ...._kernels.simd.llvm import (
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
from ...._kernels.simd.numbers import LANES, pack, unpack

_FLOATS = arithmetic.part_type(LANES)
_INTEGERS = ir.VectorType(INT64, LANES)
_LOG_2 = math.log(2)
_LOG_2_REST = 2.3190468138462996e-17  # which float64 leaves out of it
_BIAS = 1023
_ROUNDER = 1.5 * 2.0**52 + _BIAS  # adding it leaves a biased exponent in the lowest bits
_LEAST, _MOST = -708.0, 709.0  # past which `exp` gives 0 and infinity
_EXP_SERIES = [1 / math.factorial(power) for power in range(14)]
_ATANH_SERIES = [2 / (2 * power + 1) for power in range(11)]  # twice it, over s, in s**2


def _floats(value: float) -> Value:
    return _FLOATS([value] * LANES)


def _integers(value: int) -> Value:
    return _INTEGERS([value] * LANES)


def _bits(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


def _fused(builder: Builder, x: Value, y: Value, z: Value) -> Value:
    return arithmetic.call(builder, "fma", x, y, z)


def _polynomial(builder: Builder, x: Value, coefficients: list[float]) -> Value:
    total = _floats(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = _fused(builder, total, x, _floats(coefficient))
    return total


@intrinsic
def exp(typing: Typing, x: Kind) -> Definition:
    """``2**k * exp(r)``, for a whole k and ``|r| < 0.35``."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        (value,) = unpack(builder, x, args[0])
        biased = _fused(builder, value, _floats(1 / _LOG_2), _floats(_ROUNDER))
        k = builder.fsub(biased, _floats(_ROUNDER))
        rest = _fused(builder, k, _floats(-_LOG_2), value)
        rest = _fused(builder, k, _floats(-_LOG_2_REST), rest)
        power = builder.shl(builder.bitcast(biased, _INTEGERS), _integers(52))
        series = _polynomial(builder, rest, _EXP_SERIES)
        result = builder.fmul(series, builder.bitcast(power, _FLOATS))
        for test, end, limit in (("<", _LEAST, 0.0), (">", _MOST, math.inf)):
            is_past = builder.fcmp_ordered(test, value, _floats(end))
            result = builder.select(is_past, _floats(limit), result)
        return pack(builder, x, (result,))

    return x(x), lower


@intrinsic
def log(typing: Typing, x: Kind) -> Definition:
    """Of a positive ``2**k * f`` with f near 1: ``k log 2 + 2 atanh((f - 1) / (f + 1))``."""

    def lower(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        bits = builder.bitcast(unpack(builder, x, args[0])[0], _INTEGERS)
        moved = builder.add(bits, _integers(_bits(1.0) - _bits(math.sqrt(0.5))))
        biased = builder.lshr(moved, _integers(52))
        power = builder.shl(builder.sub(biased, _integers(_BIAS)), _integers(52))
        fraction = builder.bitcast(builder.sub(bits, power), _FLOATS)
        # Few processors convert a vector of integers, so k goes into the lowest bits of a float.
        raised = builder.bitcast(builder.or_(biased, _integers(_bits(2.0**52))), _FLOATS)
        k = builder.fsub(raised, _floats(2.0**52 + _BIAS))
        one = _floats(1.0)
        s = builder.fdiv(builder.fsub(fraction, one), builder.fadd(fraction, one))
        series = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), _ATANH_SERIES))
        return pack(builder, x, (_fused(builder, k, _floats(_LOG_2), series),))

    return x(x), lower

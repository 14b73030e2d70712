"""Names for the objects that Numba and llvmlite pass around while they generate code."""

import os
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import base, typing

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[Value]
Context: TypeAlias = base.BaseContext
Typing: TypeAlias = typing.Context
Signature: TypeAlias = typing.Signature
Kind: TypeAlias = types.Type  # what Numba knows of a value while it compiles
Lowering: TypeAlias = Callable[[Context, Builder, Signature, Values], Value]
Definition: TypeAlias = tuple[Signature, Lowering]  # what an intrinsic returns

DOUBLE = ir.DoubleType()
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)

# For debugging: check each index of an array or a grid, and each read of the user's data.
CHECK_BOUNDS = os.environ.get("FASTREG_CHECK_BOUNDS", "0") != "0"


def check_inside(
    context: Context, builder: Builder, address: Value, size: Value, first: Value, end: Value
) -> None:
    """Raise IndexError unless ``size`` bytes at ``address`` lie from ``first`` up to ``end``."""
    before = builder.icmp_signed("<", address, first)
    after = builder.icmp_signed(">", builder.add(address, size), end)
    with builder.if_then(builder.or_(before, after), likely=False):
        context.call_conv.return_user_exc(builder, IndexError, ("A kernel left its memory.",))

"""Run a program's steps on a tile's slots."""

import math

import numpy as np

from .._source import program as op
from .._source.expressions import PIECE_HEAD
from .._types import Array
from .compiler import helper, kernel
from .reader import Reader, length_of
from .simd.grids import Grid, below, high_parts, scalars
from .simd.numbers import if_greater


@helper
def _apply(operation: int, left: float, right: float) -> float:
    if operation == op.LOG:
        return math.log(left)
    if operation == op.QUOTIENT:
        return left / right
    if operation == op.GREATER:
        return 1.0 if left > right else 0.0
    if operation == op.SAME:
        return 1.0 if left == right else 0.0
    if operation == op.ABS:
        return abs(left)
    if operation == op.EXP:
        return math.exp(left)
    if operation == op.LOG1P:
        return math.log1p(left)
    if operation == op.LOG2:
        return np.log2(left)
    if operation == op.LOG10:
        return math.log10(left)
    if operation == op.FLOORED:
        return left // right
    if operation == op.MODULO:
        return left % right
    return left**right


@helper
def _piecewise(table: Array, start: int, stop: int, length: int, x: Grid, out: Grid) -> None:
    """Every piece is worked out in every lane, which is quicker than looking each one up."""
    size = PIECE_HEAD + int(table[start])
    for piece in range(start + 1, stop, size):
        begins = scalars(table)[piece]
        origin = scalars(table)[piece + 1]
        scale = scalars(table)[piece + 2]
        for v in range(length):
            local = (x[v] - origin) * scale
            total = local * 0.0
            for place in range(piece + PIECE_HEAD, piece + size):
                total = total * local + scalars(table)[place]
            out[v] = if_greater(begins, x[v], out[v], total)


@kernel
def run_formula_step(reader: Reader, place: int, rows: int, slots: Grid) -> int:
    """One of the steps that only formulas have, which other terms then need not compile."""
    step = reader.steps[place]
    result = reader.raw_columns + 1 + place
    length = length_of(rows)
    high = high_parts(slots)
    if step.operation == op.SUM:
        for v in range(length):
            slots[result, v] = slots[step.left, v] + slots[step.right, v] * step.number
    elif step.operation == op.CONSTANT:
        for v in range(length):
            high[result, v] = step.number
    elif step.operation == op.PIECEWISE:
        x = below(high, step.left)
        _piecewise(reader.numbers, step.right, int(step.number), length, x, below(high, result))
    else:
        values = scalars(high)
        for r in range(rows):
            left = values[step.left, r]
            right = values[step.right, r]
            spoiled = left * 0.0 + right * 0.0
            values[result, r] = _apply(step.operation, left, right) + spoiled
    return rows

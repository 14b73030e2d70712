"""Run a program's steps in NumPy, as ``expand_columns`` in the kernels does."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .._double_double import DoubleDouble, halves, product_error
from .._types import Array
from . import program as op
from .expressions import PIECE_HEAD

_MOST_CELLS = 2**22  # in all the slots at once
_OF_TWO: dict[int, Callable[[Array, Array], Array]] = {
    op.QUOTIENT: np.divide,
    op.FLOORED: np.floor_divide,
    op.MODULO: np.mod,
    op.RAISED: np.power,
    op.GREATER: np.greater,
    op.SAME: np.equal,
}
_OF_ONE: dict[int, Callable[[Array], Array]] = {
    op.LOG: np.log,
    op.LOG1P: np.log1p,
    op.LOG2: np.log2,
    op.LOG10: np.log10,
    op.EXP: np.exp,
    op.ABS: np.abs,
}


def _piecewise(x: Array, table: Array) -> Array:
    pieces = table[1:].reshape(-1, PIECE_HEAD + int(table[0])).T
    own = (np.searchsorted(pieces[0], x, side="right") - 1).clip(0)
    local = (x - pieces[1][own]) * pieces[2][own]
    total = local * 0
    for coefficients in pieces[PIECE_HEAD:]:
        total = total * local + coefficients[own]
    return total


def _in_float64(operation: int, left: Array, right: Array, number: float) -> Array:
    if operation == op.CONSTANT:
        return np.full(len(left), number)
    if operation == op.EQUALS:
        return (left == number) + left * 0
    if operation == op.POWER:
        return np.sqrt(left) if number == 0.5 else left**number + left * 0
    if operation in _OF_ONE:
        return _OF_ONE[operation](left) + left * 0
    return _OF_TWO[operation](left, right) + (left * 0 + right * 0)


def _run(program: op.Program, raw: Array, out: Array, rounding: Array) -> None:
    zeros = np.zeros(raw.shape[1])
    slots = [DoubleDouble(column, zeros) for column in (*raw, zeros)]
    halves_of = cache(lambda slot: halves(slots[slot].high))  # most factors recur
    for operation, left, right, number in program.steps.tolist():
        if operation == op.PRODUCT:
            a, b = slots[left], slots[right]
            high = a.high * b.high
            low = product_error(high, halves_of(left), halves_of(right))
            if a.low is not zeros or b.low is not zeros:
                low += a.high * b.low + a.low * b.high
            slots.append(DoubleDouble(high, low))
        elif operation == op.SUM:
            other = _finite_low(slots[right])
            slots.append(_finite_low(slots[left]) + (other if number > 0 else -other))
        elif operation == op.PIECEWISE:
            values = _piecewise(slots[left].high, program.numbers[right : int(number)])
            slots.append(DoubleDouble(values, zeros))
        else:
            values = _in_float64(operation, slots[left].high, slots[right].high, number)
            slots.append(DoubleDouble(values, zeros))
    for j, slot in enumerate(program.slots):
        out[j] = slots[slot].high
        if slots[slot].low is not zeros:
            rounding[j] = slots[slot].low


def _finite_low(values: DoubleDouble) -> DoubleDouble:
    """Splitting a factor near the end of float64 overflows, although the product need not."""
    finite = np.isfinite(values.low)
    return values if finite.all() else DoubleDouble(values.high, np.where(finite, values.low, 0.0))


def run_program(program: op.Program, raw: Array, out: Array) -> Array:
    """From the raw columns, as rows of an array, to the features and the targets in ``out``.

    Returns what float64 lost from them.
    """
    rounding = np.zeros(out.shape)
    size = max(64, _MOST_CELLS // (len(program.steps) + 1))
    for start in range(0, raw.shape[1], size):
        some = np.s_[:, start : start + size]
        _run(program, raw[some], out[some], rounding[some])
    return _finite_low(DoubleDouble(out, rounding)).low

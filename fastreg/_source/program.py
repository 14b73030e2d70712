"""A model's terms as steps on whole columns, which both NumPy and the kernels can run.

Columns lie in numbered *slots*: X's, then y's, then the weights, then each step's result. Every
step passes on NaN and infinity, as one or the other, so that no fault in the data is hidden.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array
from .expressions import Expression, column

# These two are in double-double.
PRODUCT = 0  # left * right
SUM = 1  # left + right * number, where the number is 1 or -1
# The rest are in float64.
EQUALS = 2  # left == number, as 0 or 1. NaN and infinity stay as they are
CONSTANT = 3  # number
PIECEWISE = 4  # of left, by the pieces in the program's numbers from `right` up to `number`
POWER = 5  # left ** number
QUOTIENT, FLOORED, MODULO, RAISED, GREATER, SAME = range(6, 12)  # of left and right
LOG, LOG1P, LOG2, LOG10, EXP, ABS = range(12, 18)  # of left

_OPERATIONS = {
    "/": QUOTIENT,
    "//": FLOORED,
    "%": MODULO,
    "**": RAISED,
    ">": GREATER,
    "==": SAME,
    "log": LOG,
    "log1p": LOG1P,
    "log2": LOG2,
    "log10": LOG10,
    "exp": EXP,
    "abs": ABS,
}

STEP = np.dtype([("operation", "i8"), ("left", "i8"), ("right", "i8"), ("number", "f8")])
_EXACT_POWERS = range(1, 65)  # formed by products, which double-doubles keep whole


class Term(NamedTuple):
    """A product of ``(column, exponent)`` factors, or one column's indicator of a level.

    A formula's term has a name, and may be an expression of the factors' columns instead.
    """

    factors: tuple[tuple[int, float], ...]
    level: int | None = None
    expression: Expression | None = None
    name: str | None = None
    group: str | None = None  # the formula's own term, which may make several of these

    @staticmethod
    def of(expression: Expression, name: str | None = None, group: str | None = None) -> "Term":
        factors = tuple((place, 1) for place in expression.columns())
        if expression.operation == "column":
            return Term(factors, None, None, name, group)
        return Term(factors, None, expression, name, group)

    @property
    def is_rounded(self) -> bool:
        """Whether float64 would round it before it could be shifted."""
        if self.expression is not None:
            return self.expression.operation in ("*", "+", "-", "power")
        return sum(power for _, power in self.factors) > 1

    def moved(self, skip: int) -> "Term":
        """The same term, with ``skip`` more columns before its own."""

        def move(node: Expression) -> Expression:
            return column(int(node.numbers[0]) + skip) if node.operation == "column" else node

        factors = tuple((place + skip, power) for place, power in self.factors)
        expression = self.expression and self.expression.rewritten(move)
        return self._replace(factors=factors, expression=expression)


class Program(NamedTuple):
    steps: Array  # of STEP
    slots: Array  # where each feature ends, and then each target
    numbers: Array  # for PIECEWISE

    @property
    def has_formula_steps(self) -> bool:
        return not set(self.steps["operation"].tolist()) <= {PRODUCT, EQUALS, POWER}


class _Writer:
    """Writes each distinct step once, and gives the slot of its result."""

    def __init__(self, first_slot: int) -> None:
        self.first_slot = first_slot
        self.steps: dict[tuple[int, int, int, float], int] = {}
        self.numbers: list[float] = []
        self._tables: dict[tuple[float, ...], int] = {}

    def step(self, operation: int, left: int, right: int = 0, number: float = 0.0) -> int:
        step = (operation, left, right, number)
        return self.steps.setdefault(step, self.first_slot + len(self.steps))

    def product(self, slots: Sequence[int]) -> int:
        """From the product with a factor fewer, which is usually a term already."""
        result = slots[0]
        for slot in slots[1:]:
            result = self.step(PRODUCT, result, slot)
        return result

    def power(self, slot: int, exponent: float) -> int:
        if exponent in _EXACT_POWERS:
            return self.product([slot] * int(exponent))
        return self.step(POWER, slot, number=exponent)

    def _piecewise(self, slot: int, table: tuple[float, ...]) -> int:
        if table not in self._tables:
            self._tables[table] = len(self.numbers)
            self.numbers += table
        start = self._tables[table]
        return self.step(PIECEWISE, slot, start, start + len(table))

    def expression(self, expression: Expression) -> int:
        operation, operands, numbers = expression
        slots = [self.expression(operand) for operand in operands]
        if operation == "column":
            return int(numbers[0])
        if operation == "constant":
            return self.step(CONSTANT, 0, number=numbers[0])
        if operation == "level":
            return self.step(EQUALS, slots[0], number=numbers[0])
        if operation == "power":
            return self.power(slots[0], numbers[0])
        if operation == "piecewise":
            return self._piecewise(slots[0], numbers)
        if operation == "*":
            return self.product(slots)
        if operation in ("+", "-"):
            return self.step(SUM, slots[0], slots[1], 1.0 if operation == "+" else -1.0)
        return self.step(_OPERATIONS[operation], slots[0], slots[-1])

    def term(self, term: Term) -> int:
        if term.expression is not None:
            return self.expression(term.expression)
        place, exponent = term.factors[0]
        if term.level is not None:
            return self.step(EQUALS, place, number=term.level)
        if len(term.factors) == 1:
            return self.power(place, exponent)
        return self.product([j for j, power in term.factors for _ in range(int(power))])


def write_program(
    terms: Sequence[Term], width: int, targets: int, categories: Iterable[int]
) -> Program:
    writer = _Writer(first_slot=width + targets + 1)
    slots = [writer.term(term) for term in terms] + list(range(width, width + targets))
    # A category of one level has no term, so its faults reach the first through a factor of 1.
    unused = set(categories) - {j for term in terms for j, _ in term.factors}
    for place in unused if slots else ():
        slots[0] = writer.product([slots[0], writer.step(EQUALS, place)])
    steps = np.array(list(writer.steps), STEP)
    return Program(steps, np.array(slots, np.int64), np.array(writer.numbers, np.float64))

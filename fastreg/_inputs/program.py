"""A model's terms as steps on whole columns, which both NumPy and the kernels can run.

Columns lie in numbered *slots*: X's, then y's, then the weights, then each step's result.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array

PRODUCT = 0  # left * right
POWER = 1  # left ** number
EQUALS = 2  # left == number, as 0 or 1. NaN and infinity stay as they are

STEP = np.dtype([("operation", "i8"), ("left", "i8"), ("right", "i8"), ("number", "f8")])
_EXACT_POWERS = range(1, 65)  # formed by products, which double-doubles keep whole


class Term(NamedTuple):
    """A product of ``(column, exponent)`` factors, or one column's indicator of a level."""

    factors: tuple[tuple[int, float], ...]
    level: int | None = None


class Program(NamedTuple):
    steps: Array  # of STEP
    slots: Array  # where each feature ends, and then each target


def write_program(
    terms: Sequence[Term], width: int, targets: int, categories: Iterable[int]
) -> Program:
    steps: list[tuple[int, int, int, float]] = []
    products: dict[tuple[int, ...], int] = {(j,): j for j in range(width)}

    def step(operation: int, left: int, right: int = 0, number: float = 0.0) -> int:
        steps.append((operation, left, right, number))
        return width + targets + len(steps)

    def product(columns: tuple[int, ...]) -> int:
        """Form a product from the one with a factor fewer, which is usually a term already."""
        if columns not in products:
            products[columns] = step(PRODUCT, product(columns[:-1]), columns[-1])
        return products[columns]

    slots = []
    for term in terms:
        column, exponent = term.factors[0]
        if term.level is not None:
            slots.append(step(EQUALS, column, number=term.level))
        elif exponent in _EXACT_POWERS:
            slots.append(product(tuple(j for j, power in term.factors for _ in range(int(power)))))
        else:
            slots.append(step(POWER, column, number=exponent))
    # A category of one level has no term, so its faults reach the first through a factor of 1.
    unused = set(categories) - {j for term in terms for j, _ in term.factors}
    for column in unused if slots else ():
        slots[0] = step(PRODUCT, slots[0], step(EQUALS, column))
    slots += range(width, width + targets)
    return Program(np.array(steps, STEP), np.array(slots, np.int64))

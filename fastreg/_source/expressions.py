"""A formula's terms as trees of arithmetic. They are data, and a saved fit holds them as such."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

PIECE_HEAD = 3  # numbers before a piece's coefficients


class Expression(NamedTuple):
    operation: str
    operands: tuple["Expression", ...] = ()
    numbers: tuple[float, ...] = ()

    def nodes(self) -> Iterator["Expression"]:
        yield self
        for operand in self.operands:
            yield from operand.nodes()

    def columns(self) -> list[int]:
        """Those that it reads, once each."""
        found = (int(node.numbers[0]) for node in self.nodes() if node.operation == "column")
        return list(dict.fromkeys(found))

    def rewritten(self, change: Callable[["Expression"], "Expression"]) -> "Expression":
        """Apply a change to every node, from the leaves up."""
        operands = tuple(operand.rewritten(change) for operand in self.operands)
        return change(self._replace(operands=operands))


def column(place: int) -> Expression:
    return Expression("column", (), (place,))


def constant(value: float) -> Expression:
    return Expression("constant", (), (float(value),))


def level(place: int, code: int) -> Expression:
    return Expression("level", (column(place),), (code,))


def apply(operation: str, *operands: Expression) -> Expression:
    return Expression(operation, operands)


class Piece(NamedTuple):
    """From ``start`` until the next piece, a polynomial in ``(x - origin) * scale``."""

    start: float
    origin: float
    scale: float
    coefficients: tuple[float, ...]  # the highest power's first


def piecewise(argument: Expression, pieces: list[Piece]) -> Expression:
    """The pieces are in order, and the first starts at minus infinity."""
    length = max(len(piece.coefficients) for piece in pieces)
    numbers = [float(length)]
    for *head, coefficients in pieces:
        numbers += [*head, *[0.0] * (length - len(coefficients)), *coefficients]
    return Expression("piecewise", (argument,), tuple(map(float, numbers)))

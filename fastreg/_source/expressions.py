"""A formula's terms as trees of arithmetic. They are data, and a saved fit holds them as such."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._types import Json

# Each operation's count of operands, and of numbers if that is fixed.
_SHAPES: dict[str, tuple[int, int | None]] = {
    "column": (0, 1),  # the model's column of that number
    "constant": (0, 1),
    "level": (1, 1),  # 1 where a column of codes has that one, and otherwise 0
    "power": (1, 1),
    "piecewise": (1, None),  # see `Piece`
    **dict.fromkeys(("log", "log1p", "log2", "log10", "exp", "abs"), (1, 0)),
    **dict.fromkeys(("+", "-", "*", "/", "//", "%", "**", ">", "=="), (2, 0)),
}
PIECE_HEAD = 3  # numbers before a piece's coefficients
MOST_DEPTH = 200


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


def encode_expression(expression: Expression) -> Json:
    """JSON has no NaN or infinity, so those become text."""
    numbers = [x if abs(x) < float("inf") else str(x) for x in expression.numbers]
    return [expression.operation, list(map(encode_expression, expression.operands)), numbers]


def decode_expression(encoded: Json, width: int, depth: int = 0) -> Expression:
    """Check all that the kernels will trust."""
    operation, operands, given = encoded
    numbers = tuple(map(float, given))
    count, length = _SHAPES[operation]
    sound = len(operands) == count and length in (None, len(numbers)) and depth < MOST_DEPTH
    if sound and operation == "column":
        sound = numbers[0] in range(width)
    if sound and operation == "piecewise":
        sound = numbers[0] in range(1, 100) and (len(numbers) - 1) % (PIECE_HEAD + numbers[0]) == 0
    if not sound:
        raise ValueError("a term's expression is not valid")
    decoded = tuple(decode_expression(operand, width, depth + 1) for operand in operands)
    return Expression(operation, decoded, numbers)

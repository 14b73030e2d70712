"""A formula as sums of products of factors, and the algebra that multiplies it out.

The rules are those of formulaic's operators. A few characters can ask for billions of products,
so they are counted as they are formed.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from ..._errors import SizeError
from ..plan import MOST_TERMS

# A name in backticks, which is the group, or text in quotes, which may hold backticks.
# Quotes need not be closed, or each one would start a search to the end.
QUOTED = re.compile(r"""`([^`]*)`|'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?""")
MOST_FACTORS = 50  # in one product
_MOST_WORK = 200_000  # products that are formed, with repeats
_SHOWN = 36  # characters on each side of a mistake


def without_quoted(formula: str) -> str:
    """With blanks inside quotes: the brackets in a level such as '(0, 5]' are no syntax."""

    def blank(quoted: re.Match[str]) -> str:
        text = quoted[0]
        return text if len(text) < 3 else text[0] + "_" * (len(text) - 2) + text[-1]

    return QUOTED.sub(blank, formula)


class Factor(NamedTuple):
    """A column's name, a number, or code in Python's syntax, which is read and never run."""

    text: str  # as terms are named
    kind: str  # "lookup", "literal", "python", or "slopes" for the brackets of firm[t]
    start: int  # in the formula
    stop: int


Product: TypeAlias = tuple[Factor, ...]


def name_of(product: Product) -> str:
    return ":".join(factor.text for factor in product if factor.kind != "literal")


class Side(NamedTuple):
    """A sum of products, such as the right side of a formula."""

    products: tuple[Product, ...] = ()  # in the order of their terms, without the intercept
    intercept: bool = True


class Formula(NamedTuple):
    text: str
    targets: tuple[Product, ...] | None
    features: Side
    endogenous: tuple[Product, ...] = ()  # these are among the features too
    instruments: tuple[Product, ...] = ()
    effects: tuple[Product, ...] = ()
    slopes: tuple[Product, ...] = ()  # for each set of effects, the columns in its brackets
    removed: tuple[Product, ...] = ()  # by a minus
    has_dot: bool = False


def mistake(formula: str, start: int, stop: int, problem: str) -> ValueError:
    """An error with the formula under it, and a mark under the place."""
    stop = min(max(stop, start + 1), start + 2 * _SHOWN)
    first = max(0, start - _SHOWN)
    before = "..." * (first > 0) + formula[first:start]
    line = before + formula[start : stop + _SHOWN] + "..." * (stop + _SHOWN < len(formula))
    line = "".join(character if character.isprintable() else " " for character in line)
    return ValueError(f"{problem}\n    {line}\n    {' ' * len(before)}{'^' * (stop - start)}")


# Products in order, by the set of their factors, so that a:b is b:a.
Sum: TypeAlias = dict[frozenset[tuple[str, bool]], Product]


class Node(NamedTuple):
    """An operator, and its place in the formula."""

    symbol: str
    operands: list["Node | Factor"]
    start: int
    stop: int


def sum_of(products: Iterable[Product]) -> Sum:
    found: Sum = {}
    for product in products:
        # A column may be named 1, and is then not the intercept.
        key = frozenset((factor.text, factor.kind == "literal") for factor in product)
        found.setdefault(key, product)
    return found


def nodes_under(root: Node | Factor) -> list[Node | Factor]:
    """Each before its operands. A long sum is too deep for recursion."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, Node):
            nodes += node.operands
    return nodes


def holds(root: Node | Factor, *symbols: str) -> bool:
    return any(isinstance(node, Node) and node.symbol in symbols for node in nodes_under(root))


def _too_many() -> SizeError:
    return SizeError(
        f"The formula's products are too many to list: a model may have {MOST_TERMS:,} terms. "
        "Lower its powers, or cross fewer factors."
    )


def _times(left: Product, right: Product) -> Product:
    known = {(factor.text, factor.kind == "literal") for factor in left}
    new = [factor for factor in right if (factor.text, factor.kind == "literal") not in known]
    if len(left) + len(new) > MOST_FACTORS:
        raise SizeError(f"A product may have at most {MOST_FACTORS} factors.")
    return (*left, *new)


def _extend(total: Sum, more: Sum) -> Sum:
    for key, product in more.items():
        total.setdefault(key, product)
    return total


class Algebra:
    """The arithmetic of one formula. ``others`` are the columns that a dot stands for, if any."""

    def __init__(self, text: str, others: Sequence[str] | None) -> None:
        self.text = text
        self.others = others
        self.removed: list[Product] = []  # all that follows a minus
        self._work = 0

    def mistake(self, place: Node | Factor, problem: str) -> ValueError:
        return mistake(self.text, place.start, place.stop, problem)

    def expand(self, root: Node | Factor) -> Sum:
        sums: dict[int, Sum] = {}
        for node in reversed(nodes_under(root)):
            if isinstance(node, Factor):
                sums[id(node)] = sum_of([(node,)])
            else:
                operands = [sums.pop(id(operand)) for operand in node.operands]
                sums[id(node)] = self._apply(node, operands)
            if len(sums[id(node)]) > MOST_TERMS + 1:
                raise _too_many()
        return sums[id(root)]

    def _apply(self, node: Node, operands: list[Sum]) -> Sum:
        """The operands are used up."""
        if node.symbol == ".":
            self._charge(len(self.others or ()))
            factors = (Factor(name, "lookup", node.start, node.stop) for name in self.others or ())
            return sum_of((factor,) for factor in factors)
        left, right = operands if len(operands) == 2 else ({}, operands[0])
        if node.symbol == "+":
            return _extend(left, right)
        if node.symbol == "-":
            return self._without(left, right)
        if node.symbol in ("**", "^"):
            return self._power(node, left)
        if node.symbol == "/":
            return self._nested(left, right)
        if node.symbol == "in":
            return self._nested(right, left)
        if left.keys() == right.keys():
            self._check_not_a_square(node, left)
        crossed = self._crossed(left, right)
        return crossed if node.symbol == ":" else _extend(_extend(left, right), crossed)

    def _charge(self, products: int) -> None:
        self._work += products
        if self._work > _MOST_WORK:
            raise _too_many()

    def _crossed(self, left: Sum, right: Sum) -> Sum:
        self._charge(len(left) * len(right))
        crossed: Sum = {}
        for left_key, one in left.items():
            for right_key, other in right.items():
                key = left_key | right_key
                if key not in crossed:
                    crossed[key] = _times(one, other)
            if len(crossed) > MOST_TERMS + 1:
                raise _too_many()
        return crossed

    def _nested(self, outer: Sum, inner: Sum) -> Sum:
        self._charge(len(outer))
        common: Product = ()
        for product in outer.values():
            common = _times(common, product)
        return _extend(outer, self._crossed(sum_of([common]), inner))

    def _without(self, left: Sum, right: Sum) -> Sum:
        terms = {key: product for key, product in right.items() if name_of(product)}
        # With a dot, it is natural to remove a column that the dot leaves out anyway.
        if terms and self.others is None and not any(key in left for key in terms):
            raise self.mistake(
                next(iter(terms.values()))[0],
                "A minus removes terms, and this is not among those before it. For a difference, "
                "write I(a - b).",
            )
        self.removed += terms.values()
        for key in right:
            left.pop(key, None)
        return left

    def _check_not_a_square(self, node: Node, base: Sum) -> None:
        if len(base) == 1 and any(map(name_of, base.values())) and not holds(node, "."):
            raise self.mistake(
                node, "A term crossed with itself is only itself. For a power, write I(x**2)."
            )

    def _power(self, node: Node, base: Sum) -> Sum:
        exponent = node.operands[1]
        digits = ""
        if isinstance(exponent, Factor) and exponent.kind == "literal":
            digits = exponent.text.lstrip("0")
        if not digits.isdecimal():
            raise self.mistake(
                node,
                f"After {node.symbol} comes a positive whole number, as in (a + b + c)**2. For "
                "combined keys or products, write a:b, and for a power I(x**0.5).",
            )
        if digits != "1":
            self._check_not_a_square(node, base)
        result = base
        # Once every term can be in one product, a higher power adds nothing.
        for _ in range(min(int(digits[:6]), len(base)) - 1):
            result = self._crossed(result, base)
        return result

"""A parsed formula, as plain values, and the errors that point into its text."""

import re
from typing import NamedTuple, TypeAlias

# A name in backticks, which is the group, or text in quotes, which may hold backticks.
# Quotes need not be closed, or each one would start a search to the end.
QUOTED = re.compile(r"""`([^`]*)`|'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?""")
_SHOWN = 36  # characters on each side of a mistake


class Factor(NamedTuple):
    """A column's name, a number, or code in Python's syntax, which is read and never run."""

    text: str  # as terms are named
    kind: str  # "lookup", "literal" or "python"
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

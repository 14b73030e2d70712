"""Decide which factors of each product leave out a base, so that no term repeats others.

A category's indicators span two things: the constant, and their differences from the base. So a
product with k categories spans 2**k *pieces*, one for each subset of them. A product gets the
pieces that no earlier one has, joined again wherever a category's two parts are both its own.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress, product
from typing import NamedTuple, TypeAlias

from ..._errors import SizeError

MOST_CROSSED = 8  # categories in one product


class Use(NamedTuple):
    factor: str
    reduced: bool  # whether it leaves out its base


Piece: TypeAlias = tuple[Use, ...]


def _pieces(factors: Sequence[str], categories: Collection[str]) -> Iterable[Piece]:
    uses = [Use(factor, factor in categories) for factor in factors]
    if sum(use.reduced for use in uses) > MOST_CROSSED:
        raise SizeError(f"A product may cross at most {MOST_CROSSED} categories.")
    choices = [(True, False) if use.reduced else (True,) for use in uses]
    return (tuple(compress(uses, present)) for present in product(*choices))


def _joined(piece: Piece, smaller: Piece) -> Piece | None:
    """The two as one, if they differ only in that ``piece`` has one more reduced category."""
    extra = set(piece) - set(smaller)
    if len(piece) != len(smaller) + 1 or len(extra) != 1 or not min(extra).reduced:
        return None
    return tuple(use._replace(reduced=False) if use in extra else use for use in piece)


def _simplest(pieces: Iterable[Piece]) -> list[Piece]:
    kept: list[Piece] = []
    for piece in sorted(pieces, key=len):
        for smaller in kept:
            whole = _joined(piece, smaller)
            if whole is not None:
                kept.remove(smaller)
                kept = _simplest([*kept, whole])
                break
        else:
            kept.append(piece)
    return kept


class Coder:
    """Codes the products in turn."""

    def __init__(self, categories: Collection[str], intercept: bool) -> None:
        self._categories = categories
        self._spanned: set[frozenset[Use]] = {frozenset()} if intercept else set()

    def new_pieces(self, factors: Sequence[str]) -> list[Piece]:
        pieces = _pieces(factors, self._categories)
        new = [piece for piece in pieces if frozenset(piece) not in self._spanned]
        self._spanned.update(map(frozenset, new))
        return _simplest(new)

"""The brackets of ``| firm[t, u]``, which give each level of a set of effects its own slopes.

They are parsed as one more factor of the keys' product, so ``(a + b)[t]`` is ``a[t] + b[t]``.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .syntax import Factor, Product, mistake, without_quoted

_BRACKETS = re.compile(r"\[([^\[\]~]*)\]")  # those of [d ~ z] are refused elsewhere
_NAME = re.compile(r"`_+`|(?!\d)\w[\w.]*")


def _bar(masked: str) -> int:
    """Where the effects start, or else the formula's end."""
    depths = accumulate((c in "([{") - (c in ")]}") for c in masked)
    bars = (i for i, depth in enumerate(depths) if masked[i] == "|" and not depth)
    return next(bars, len(masked))


def hide_slopes(text: str, masked: str) -> tuple[str, dict[int, Factor]]:
    """Put ``:`` and ``_`` in place of each [ and ]. Also those factors, by the place of the _."""
    bar = _bar(masked)
    if (double := masked.find("[[", bar)) >= 0:
        problem = (
            "Slopes cannot be absorbed without their levels' intercepts. Write firm[t] for both, "
            "or put C(firm):t among the features."
        )
        raise mistake(text, double, double + 2, problem)
    characters = list(masked)
    factors = {}
    for found in _BRACKETS.finditer(masked, bar):
        start, stop = found.span()
        follows_keys = re.search(r"[\w`)]\s*$", masked[bar:start])
        if not (found[1].strip() and follows_keys) or re.match(r"[\w`.(\[{]", masked[stop:]):
            problem = "Slopes are written as keys and then columns, as in firm[t] or firm[t, u]."
            raise mistake(text, start, stop, problem)
        characters[start:stop] = ":" + "_".rjust(stop - start - 1)
        factors[stop - 1] = Factor(text[start:stop], "slopes", start, stop)
    return "".join(characters), factors


def _columns(text: str, brackets: Factor) -> Iterator[Factor]:
    place = brackets.start + 1
    for piece in without_quoted(brackets.text)[1:-1].split(","):
        start = place + len(piece) - len(piece.lstrip())
        stop = start + len(piece.strip())
        if not _NAME.fullmatch(piece.strip()):
            problem = (
                "A set's slopes are on columns, by name and with commas between, as in firm[t, u]. "
                "Compute any other column first, and put a name with spaces in backticks."
            )
            raise mistake(text, start, stop, problem)
        yield Factor(text[start:stop].strip("`"), "lookup", start, stop)
        place += len(piece) + 1


def split_slopes(
    text: str, products: Sequence[Product]
) -> tuple[tuple[Product, ...], tuple[Product, ...]]:
    """The sets' keys, and the columns of each one's slopes. ``a + a[t] + a[u]`` is ``a[t, u]``."""
    sets: dict[frozenset[str], tuple[Product, dict[str, Factor]]] = {}

    def keys_of(product: Product) -> Product:
        return tuple(factor for factor in product if factor.kind != "slopes")

    if any(keys_of(product) != product for product in products):  # brackets add no degree
        products = sorted(products, key=lambda one: (len(keys_of(one)), one[0].start))
    for product in products:
        keys = keys_of(product)
        _, columns = sets.setdefault(frozenset(key.text for key in keys), (keys, {}))
        for brackets in (factor for factor in product if factor.kind == "slopes"):
            columns |= {column.text: column for column in _columns(text, brackets)}
    effects = tuple(keys for keys, _ in sets.values())
    return effects, tuple(tuple(columns.values()) for _, columns in sets.values())

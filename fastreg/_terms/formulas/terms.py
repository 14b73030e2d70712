"""`Terms`, the expansion that a formula describes, coded so that no term repeats others.

A category's indicators span two things: the constant, and their differences from the base. So a
product with k categories spans 2**k *subterms*, one for each subset of them. A product gets the
subterms that no earlier one has, joined again wherever a category's two parts are both its own.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import compress
from itertools import product as combinations
from typing import NamedTuple, TypeAlias

from ..._errors import SizeError
from ..._source.expressions import Expression, apply, constant
from ..._source.program import Term
from ..expansions import Expansion
from ..plan import Block, Plan, PlannedBase, check_term_count
from .code import Code
from .factors import Coded, code_factor
from .numbers import find_column
from .parse import parse
from .syntax import Factor, Product, Side, name_of

MOST_CROSSED = 8  # categories in one product


class Use(NamedTuple):
    factor: str
    reduced: bool  # whether it leaves out its base


Subterm: TypeAlias = tuple[Use, ...]


def _subterms(factors: Sequence[str], categories: Collection[str]) -> Iterable[Subterm]:
    uses = [Use(factor, factor in categories) for factor in factors]
    if sum(use.reduced for use in uses) > MOST_CROSSED:
        raise SizeError(f"A product may cross at most {MOST_CROSSED} categories.")
    choices = [(True, False) if use.reduced else (True,) for use in uses]
    return (tuple(compress(uses, present)) for present in combinations(*choices))


def _joined(subterm: Subterm, smaller: Subterm) -> Subterm | None:
    """The two as one, if they differ only in that ``subterm`` has one more reduced category."""
    extra = set(subterm) - set(smaller)
    if len(subterm) != len(smaller) + 1 or len(extra) != 1 or not min(extra).reduced:
        return None
    return tuple(use._replace(reduced=False) if use in extra else use for use in subterm)


def _simplest(subterms: Iterable[Subterm]) -> list[Subterm]:
    kept: list[Subterm] = []
    for subterm in sorted(subterms, key=len):
        for smaller in kept:
            whole = _joined(subterm, smaller)
            if whole is not None:
                kept.remove(smaller)
                kept = _simplest([*kept, whole])
                break
        else:
            kept.append(subterm)
    return kept


class Coder:
    """Codes the products in turn."""

    def __init__(self, categories: Collection[str], intercept: bool) -> None:
        self._categories = categories
        self._spanned: set[frozenset[Use]] = {frozenset()} if intercept else set()

    def new_subterms(self, factors: Sequence[str]) -> list[Subterm]:
        subterms = _subterms(factors, self._categories)
        new = [subterm for subterm in subterms if frozenset(subterm) not in self._spanned]
        self._spanned.update(map(frozenset, new))
        return _simplest(new)


def _variables(product: Product) -> list[Factor]:
    return [factor for factor in product if factor.kind != "literal"]


def codes_of(formula: str, products: Iterable[Product]) -> list[Code]:
    """Each distinct factor once."""
    factors = {factor.text: factor for own in products for factor in _variables(own)[::-1]}
    return [Code.of(formula, factor) for factor in sorted(factors.values(), key=_start)]


def _start(factor: Factor) -> int:
    return factor.start


def _multiplier(product: Product) -> float:
    """What any numbers in a product, as in 2:x, multiply it by."""
    return math.prod(float(factor.text) for factor in product if factor.kind == "literal")


def _multiplied(factors: Sequence[Expression]) -> Expression:
    return reduce(partial(apply, "*"), factors) if factors else constant(1)


def _term(
    parts: Sequence[tuple[str, Expression]], multiplier: float, group: str, plan: Plan
) -> Term:
    name = ":".join(name for name, _ in parts)
    factors = [expression for _, expression in parts]
    if multiplier != 1:
        factors.append(constant(multiplier))
    whole = _multiplied(factors)
    if whole.operation == "level" and whole.operands[0].operation == "column":
        (place,) = whole.columns()
        if place in plan.levels:  # a plain indicator, which can be summed by level
            return Term(((place, 1),), int(whole.numbers[0]), None, name, group)
    return Term.of(whole, name, group)


def _columns(subterm: Subterm, coded: dict[str, Coded]) -> list[dict[str, Expression]]:
    return [
        (coded[use.factor].reduced or {}) if use.reduced else coded[use.factor].full
        for use in subterm
    ]


def _bases(
    subterm: Subterm, coded: dict[str, Coded], terms: dict[tuple[str, ...], Term], is_implied: bool
) -> Iterator[PlannedBase]:
    """The sums of a subterm's terms over the levels of any of its categories that keep their base.

    ``terms`` are by their factors' names. A subterm that *is implied* has fewer factors than its
    product, and only completes it, so each of its terms is needless by itself if it is spanned.
    """
    columns = _columns(subterm, coded)
    bases = [None if use.reduced else coded[use.factor].base for use in subterm]
    for summed in combinations(*((False, True) if base else (False,) for base in bases)):
        if not (any(summed) or is_implied):
            continue
        over = [use.factor for use in compress(subterm, summed)]
        factor = over[0] if len(over) == 1 and coded[over[0]].is_category else None
        fixed = [not one for one in summed]
        sums: dict[tuple[str, ...], list[Term]] = {}
        for names, term in terms.items():
            own = sums.setdefault(tuple(compress(names, fixed)), [])
            is_base = list(compress(names, summed)) == list(compress(bases, summed))
            own.insert(0 if is_base else len(own), term)
        for names, own in sums.items():
            rest = zip(compress(columns, fixed), names, strict=True)
            yield PlannedBase(own, _multiplied([each[name] for each, name in rest]), factor)


class Beside(NamedTuple):
    """What is in the model already. It decides the coding of further terms."""

    side: Side
    categories: frozenset[str]  # its factors whose columns add up to a constant


@dataclass(frozen=True, init=False)
class Terms(Expansion):
    """The terms of a formula's right side, in formulaic's grammar and under its names.

    The formula is only ever read as text. As with any expansion, columns that it does not name
    pass through, and the terms are made as the rows are loaded. It needs the ``formula`` extra.

    Parameters
    ----------
    formula : str
        Sums and products (``+ - : * / **``) of factors. A factor may use columns, numbers,
        arithmetic, comparisons, ``I``, ``Q``, ``C``, ``log``, ``log1p``, ``log2``, ``log10``,
        ``exp``, ``sqrt``, ``abs``, ``center``, ``scale``, ``poly`` and ``bs``. Text columns are
        categories. An array's columns are ``x1``, ``x2`` and so on.

    Notes
    -----
    Levels, knots, centres and scales are learned from the rows that are fitted, and kept for
    ``predict``. An `Accumulator` needs them written out. A category leaves out its base only
    where the intercept, other terms or absorbed effects span it.

    Examples
    --------
    >>> fr.Terms("x1 * log2(x2)").transform([[3, 4], [5, 8]])
    array([[ 3.,  2.,  6.],
           [ 5.,  3., 15.]])
    """

    _turn = 1

    formula: str
    _side: Side = field(compare=False, repr=False)
    _beside: Beside | None = field(compare=False, repr=False)

    def __init__(self, formula: str) -> None:
        parsed = parse(formula)
        if parsed.effects or parsed.endogenous or parsed.targets is not None:
            raise ValueError(
                "Terms takes only a formula's right side, with no target, | or [...]. For those, "
                "use fr.fit_formula."
            )
        vars(self).update(vars(Terms._of(formula, parsed.features)))
        used = set(self._names())
        for code in codes_of(formula, parsed.removed):
            if not used.issuperset(code.names()):
                raise code.mistake(
                    "A column with no term would pass through, so a minus cannot remove it. Leave "
                    "it out of X, or use fr.fit_formula."
                )

    @staticmethod
    def _of(formula: str, side: Side, beside: Beside | None = None) -> "Terms":
        """From a part of a formula that has been parsed."""
        terms = object.__new__(Terms)
        vars(terms).update(formula=formula, _side=side, _beside=beside)
        terms._names()  # what a formula may not hold is refused before any data is seen
        return terms

    def _names(self) -> list[str]:
        """The columns that it reads."""
        codes = codes_of(self.formula, self._side.products)
        return list(dict.fromkeys(name for code in codes for name in code.names()))

    def _intercept(self, plan: Plan) -> bool:
        if plan.intercept and not self._side.intercept:
            raise ValueError(
                f"The formula {self.formula[:200]!r} has no intercept, but the fit has one. Pass "
                "intercept=False, or leave the 0 or - 1 out."
            )
        return self._side.intercept if plan.intercept is None else plan.intercept

    def _terms(self, plan: Plan, coded: dict[str, Coded]) -> Iterator[Term]:
        categories = {text for text, columns in coded.items() if columns.reduced is not None}
        beside = self._beside or Beside(Side((), self._intercept(plan)), frozenset())
        coder = Coder(categories | beside.categories, beside.side.intercept)
        for product in beside.side.products:
            coder.new_subterms([factor.text for factor in _variables(product)])
        count = 0
        for product in self._side.products:
            multiplier = _multiplier(product)
            factors = [factor.text for factor in _variables(product)]
            for subterm in coder.new_subterms(factors):
                columns = _columns(subterm, coded)
                count += math.prod(map(len, columns))
                check_term_count(count)
                terms = {}
                # The first factor's columns change fastest.
                for parts in combinations(*(own.items() for own in reversed(columns))):
                    names = tuple(name for name, _ in parts[::-1])
                    terms[names] = _term(parts[::-1], multiplier, name_of(product), plan)
                plan.bases += _bases(subterm, coded, terms, len(subterm) < len(factors))
                yield from terms.values()

    def _add_to(self, plan: Plan) -> None:
        coded = {}
        codes = codes_of(self.formula, self._side.products)
        for code in codes:
            with plan.deferring():
                coded[code.factor.text] = code_factor(code, plan)
        if len(coded) == len(codes):
            terms = list(self._terms(plan, coded))
            places = [find_column(code, plan.X, name) for code in codes for name in code.names()]
            plan.blocks[len(plan.blocks)] = Block(min(places, default=0), len(terms), terms)

"""Refuse what a model learns from all the rows, wherever that could change a window's forecast.

Without a penalty or a constraint, a forecast depends only on what the terms span, and a row that
its window does not determine is NaN. So whatever leaves that span as it is, is harmless.
"""

import ast
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple, NoReturn

import numpy as np

from .._data.columns import Columns
from .._problem.options import Options
from .._source.design import Design, Layout
from .._source.source import Source
from .._terms.base_levels import without_spanned_bases
from .._terms.expansions import OneHot
from .._terms.formulas.code import Code, function_of
from .._terms.formulas.factors import spans_constant
from .._terms.formulas.terms import Terms, codes_of
from .._terms.plan import lay_out
from .._terms.training import TrainingRows, UnlearnedError

_CURES = {
    "center": "Give it the value, as in I(x - 10).",
    "scale": (
        "Give it the values, as in scale(x, center=10, scale=2). For a penalty, use x itself with "
        "standardize=True, which scales within each window."
    ),
    "poly": "Pass raw=True, for plain powers.",
    "bs": "Give it the values, as in bs(x, knots=[3, 5], lower_bound=0, upper_bound=9).",
}


class _Questions(TrainingRows):
    """Notes what the expansions ask to learn, and answers nothing."""

    def __init__(self, X: Columns) -> None:
        super().__init__(X)
        self.asked: set[Hashable] = set()

    def learn(
        self, key: Hashable, observe: object, conclude: Callable[..., object], cure: str
    ) -> NoReturn:
        self.asked.add(key)
        raise UnlearnedError({})


def _asked(source: Source, options: Options) -> set[Hashable]:
    """The keys of all that was learned from the source's rows."""
    questions = _Questions(source.origin.X)
    if options.expand:
        with suppress(UnlearnedError):
            lay_out(questions, options.expand, options.intercept)
    return questions.asked


def learned_categories(source: Source, options: Options) -> list[int]:
    """The model's columns whose levels came from the rows."""
    layout = source.layout
    if not layout.levels:
        return []
    asked = _asked(source, options)
    places = layout.places or range(layout.width)
    subjects = [key[-1] for key in asked if isinstance(key, tuple) and key[0] in ("C", "OneHot")]
    return [j for j in layout.levels if layout.computed.get(j, places[j]) in subjects]


class _Model(NamedTuple):
    """A formula's products, each as the set of its factors."""

    products: list[frozenset[str]]
    categories: set[str]
    intercept: bool

    def spans(self, factors: frozenset[str]) -> bool:
        if not factors and self.intercept:
            return True
        return any(factors <= own and own - factors <= self.categories for own in self.products)

    def absorbs_shift(self, factor: str) -> bool:
        """Whether adding a constant to the factor only adds what other terms span."""
        return all(self.spans(own - {factor}) for own in self.products if factor in own)

    def stands_alone(self, factor: str) -> bool:
        return all(len(own) == 1 for own in self.products if factor in own)


def _is_harmless(code: Code, model: _Model, options: Options) -> bool:
    """For a factor that is one call of a function that learns."""
    function = function_of(code.tree)
    factor = code.factor.text
    if function == "bs":
        return False
    if not (options.ridge or options.constraints):
        return model.absorbs_shift(factor)
    # The intercept takes up a shift at no cost, and a standardised penalty undoes a scale.
    unit_free = (
        options.standardize
        and options.constraints.bounds is None
        and options.constraints.sum_to is None
    )
    keeps_penalty = function == "center" or (function == "scale" and unit_free)
    return keeps_penalty and model.intercept and model.stands_alone(factor)


def _check_terms(terms: Terms, X: Columns, asked: set[Hashable], options: Options) -> None:
    codes = codes_of(terms.formula, terms._side.products)
    products = [
        frozenset(factor.text for factor in product if factor.kind != "literal")
        for product in terms._side.products
    ]
    categories = {code.factor.text for code in codes if spans_constant(code, X)}
    model = _Model(products, categories, options.intercept)
    for code in codes:
        for node in ast.walk(code.tree):
            function = function_of(node)
            if function not in _CURES or (ast.dump(node), *code.quoted) not in asked:
                continue
            if node is not code.tree or not _is_harmless(code, model, options):
                raise code.mistake(
                    f"{function} learns from all the rows, so here a window's forecast would "
                    f"depend on later ones. {_CURES[function]}",
                    function,
                )


def check_learned_numbers(source: Source, options: Options) -> None:
    """Raise for centres, scales, polynomials and knots that are not harmless."""
    formulas = [item for item in options.expand if isinstance(item, Terms)]
    asked = _asked(source, options) if formulas else set()
    for terms in formulas if asked else ():
        _check_terms(terms, source.origin.X, asked, options)


def parameters_without(columns: list[int], layout: Layout, intercept: bool) -> int:
    """The count of parameters that do not come with the levels of some categories."""
    terms = layout.terms or ()
    theirs = sum(any(j in columns for j, _ in term.factors) for term in terms)
    return max(1, intercept + layout.features - theirs)


def _treats_features_alike(options: Options, features: int) -> bool:
    settings = (
        options.penalties(features),
        options.constraints.l1_for(features),
        *options.constraints.bounds_for(features),
    )
    return options.constraints.sum_to is None and all(
        len(np.unique(values)) == 1 for values in settings
    )


def later_level_matters(column: int, level: int, layout: Layout, options: Options) -> bool:
    """Whether a window's forecast could change because only later rows have some levels.

    ``level`` is the first of those.
    """
    if options.collinear == "raise":  # it would make the window redundant, and so NaN
        return True
    terms = [term for term in layout.terms or () if any(j == column for j, _ in term.factors)]
    indicated = [term.level for term in terms]
    levels = list(range(len(layout.levels[column])))
    # Unless it is the base, a level of plain indicators only adds a column of zeros.
    adds_zeros = indicated == levels or (indicated == levels[1:] and level > 0)
    if adds_zeros and _treats_features_alike(options, layout.features):
        return False
    if indicated == levels or options.ridge or options.constraints:
        return True
    forces_base = any(isinstance(item, OneHot) and item.base for item in options.expand)
    return forces_base and not options.intercept


def check_base_levels(first_window: Source, options: Options) -> None:
    """Raise if only later rows show that a base level is not spanned, and that could matter."""
    layout = first_window.layout
    if not (
        layout.bases and (options.ridge or options.constraints or options.collinear == "raise")
    ):
        return
    alone, _ = without_spanned_bases(Design(layout, options.intercept), first_window)
    if alone.layout.features < layout.features:
        name = next(name for name in layout.names if name not in alone.layout.names)
        raise ValueError(
            f"The other features span the base level {name!r} in the first window but not in later "
            "rows, so with these options a forecast would depend on those. Say which levels get "
            "a slope, with OneHot(column, base=True) or base=False, or compute their columns first."
        )


def later_level_error(column: int, level: int, layout: Layout) -> ValueError:
    name = layout.column_name(column)
    return ValueError(
        f"The levels of {name!r} are learned from all the rows, and the first window lacks "
        f"{layout.levels[column][level]!r}, so with these options a forecast would depend on later "
        f"rows. Give the levels, as in OneHot(column, levels=[...]) or C({name}, levels=[...])."
    )

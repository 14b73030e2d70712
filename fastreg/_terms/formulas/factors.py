"""Each factor's columns, in full and without a base, named as formulaic names them."""

import ast
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.columns import Columns
from ..._data.labels import Label, distinct_labels, match, plain_labels
from ..._data.zones import clock_text
from ..._errors import listing
from ..._source.expressions import Expression, level
from ..._types import Array
from ..plan import Plan, check_level_count
from ..training import Levels, holds_categories
from .code import Code, function_of
from .numbers import Numbers, find_column, spline_spans_constant

_TREATMENTS = ("contr.treatment", "Treatment")


class Coded(NamedTuple):
    """A factor's columns by name."""

    full: dict[str, Expression]
    reduced: dict[str, Expression] | None = None  # if the full ones add up to a constant
    base: str | None = None  # the full one that the reduced ones lack
    is_category: bool = False


class _Known(NamedTuple):
    """A category's levels, in order."""

    labels: list[Label]
    texts: list[str]
    counts: Array | None = None


def _text(value: object) -> str:
    if isinstance(value, np.datetime64):
        return clock_text(value)
    if isinstance(value, np.timedelta64):
        return str(plain_labels([value])[0])
    return str(value)


def _in_order(levels: Levels) -> _Known:
    """As they are declared, or else sorted."""
    check_level_count(len(levels.values), levels.where)
    order = np.arange(len(levels.values))
    if levels.declared is not None:
        order = np.argsort(match(levels.values, plain_labels(levels.declared)), kind="stable")
    values = levels.values[order]
    labels = distinct_labels(values, levels.where)
    return _Known(labels, list(map(_text, values)), levels.counts[order])


def _given_levels(code: Code, node: ast.expr) -> _Known:
    given = code.literal(node)
    if not isinstance(given, list) or not all(isinstance(v, (str, int, float)) for v in given):
        raise code.mistake("levels must be a list of text or numbers.", "levels")
    labels = plain_labels(given)
    if not labels or len(set(labels)) < len(labels):
        raise code.mistake("levels must have at least one level, and none twice.", "levels")
    return _Known(labels, list(map(str, given)))


def _base(code: Code, contrasts: ast.expr | None, known: _Known) -> int:
    """The place of the level that gets no indicator."""
    if contrasts is None or code.column_name(contrasts) in _TREATMENTS:
        return 0
    if not isinstance(contrasts, ast.Call) or function_of(contrasts) not in _TREATMENTS:
        raise code.mistake(
            "The only coding of categories is contr.treatment(base). For another, compute its "
            "columns first."
        )
    given = [*contrasts.args, *(keyword.value for keyword in contrasts.keywords)]
    if not given:
        return 0
    if any(keyword.arg not in ("base", "reference") for keyword in contrasts.keywords):
        raise code.mistake("contr.treatment takes only the base.", contrasts.keywords[-1].arg)
    base = code.literal(given[0])
    if len(given) > 1 or isinstance(base, list) or plain_labels([base])[0] not in known.labels:
        raise code.mistake(f"The base must be one of the levels {listing(known.labels)}.")
    return known.labels.index(plain_labels([base])[0])


def _indicators(name: str, known: _Known, base: int, columns: list[Expression]) -> Coded:
    pairs = list(zip(known.texts, columns, strict=True))
    if len(set(known.texts)) < len(pairs):
        raise ValueError(f"{name} has different levels that print alike. Use text or numbers.")
    others = pairs[:base] + pairs[base + 1 :]
    full = {f"{name}[{text}]": column for text, column in pairs}
    reduced = {f"{name}[T.{text}]": column for text, column in others}
    return Coded(full, reduced, f"{name}[{known.texts[base]}]" if pairs else None, True)


def _coded_at(
    place: int, code: Code, plan: Plan, known: _Known, options: dict[str, ast.expr]
) -> Coded:
    """``place`` is the model's column that holds the codes."""
    check_level_count(len(known.labels), code.factor.text)
    plan.set_levels(place, known.labels, known.counts)
    columns = [level(place, k) for k in range(len(known.labels))]
    base = _base(code, options.get("contrasts"), known)
    return _indicators(code.factor.text, known, base, columns)


def _category(code: Code, plan: Plan, name: str, options: dict[str, ast.expr]) -> Coded:
    j = find_column(code, plan.X, name)
    place = plan.claim(j, (code.formula, code.factor.text))
    if "levels" in options:
        known = _given_levels(code, options["levels"])
        known = known._replace(counts=plan.training.counts(j, known.labels))
    else:
        written = name if name.isidentifier() else f"`{name}`"
        cure = f"A batch may lack some levels of {name!r}, so write C({written}, levels=[...])."
        known = plan.training.learn(("C", j), partial(plan.training.levels, j), _in_order, cure)
    return _coded_at(place, code, plan, known, options)


def _integers_in_order(levels: Levels) -> _Known:
    known = _in_order(levels)
    return known._replace(texts=list(map(str, known.labels)))


def _computed_category(
    code: Code, plan: Plan, expression: Expression, options: dict[str, ast.expr]
) -> Coded:
    text = code.factor.text
    names = code.names()
    if not names:
        raise code.mistake("C needs a column.", "C")
    place = plan.claim(find_column(code, plan.X, names[0]), (code.formula, text))
    plan.computed[place] = expression

    def observe() -> Levels:
        return plan.training.computed_levels(plan.evaluate(expression), text)

    if "levels" in options:
        known = _given_levels(code, options["levels"])
        if any(isinstance(label, str) for label in known.labels):
            raise code.mistake("This category's levels are numbers, and not text.", "levels")
        if plan.training.has_all_rows:
            seen = observe()
            places = match(seen.values, known.labels) + 1
            known = known._replace(
                counts=np.bincount(places, seen.counts, len(known.labels) + 1)[1:]
            )
    else:
        conclude = _integers_in_order if Numbers(code, plan).is_integer(options["x"]) else _in_order
        cure = f"A batch may lack some levels, so write {text[:-1]}, levels=[...])."
        known = plan.training.learn(("C", text, expression), observe, conclude, cure)
    return _coded_at(place, code, plan, known, options)


def _declared_category(code: Code, plan: Plan, call: ast.Call) -> Coded:
    options = code.arguments(call, ("x", "contrasts", "levels"))
    name = code.column_name(options["x"])
    if name is not None:
        return _category(code, plan, name, options)
    numbers = Numbers(code, plan)
    expression = numbers.expression(options["x"])
    if not numbers.is_condition(options["x"]) or "levels" in options or not expression.columns():
        return _computed_category(code, plan, expression, options)
    known = _Known([False, True], ["False", "True"])
    columns = [Expression("level", (expression,), (truth,)) for truth in (0, 1)]
    return _indicators(
        code.factor.text, known, _base(code, options.get("contrasts"), known), columns
    )


def spans_constant(code: Code, X: Columns) -> bool:
    """Whether `code_factor` would find a base to leave out."""
    name = code.column_name(code.tree)
    if name is not None:
        return holds_categories(X, find_column(code, X, name))
    return function_of(code.tree) == "C" or spline_spans_constant(code)


def code_factor(code: Code, plan: Plan) -> Coded:
    tree = code.tree
    text = code.factor.text
    function = function_of(tree)
    name = code.column_name(tree)
    if name is not None and holds_categories(plan.X, find_column(code, plan.X, name)):
        return _category(code, plan, name, {})
    if isinstance(tree, ast.Call) and function == "C":
        return _declared_category(code, plan, tree)
    numbers = Numbers(code, plan)
    if isinstance(tree, ast.Call) and function in ("poly", "bs"):
        basis = numbers.splines(tree) if function == "bs" else numbers.polynomials(tree)
        full = {f"{text}[{i}]": column for i, column in basis.columns.items()}
        if not basis.spans_constant:
            return Coded(full)
        return Coded(full, dict(list(full.items())[1:]), next(iter(full)))
    expression = numbers.expression(tree)
    if not expression.columns():
        raise code.mistake("This factor uses no column. The intercept is a constant already.")
    return Coded({text: expression})

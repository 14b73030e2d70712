"""A layout as a file holds it. Reading one checks all that the kernels will trust."""

from .._source.design import BaseLevel, Layout
from .._source.expressions import decode_expression, encode_expression
from .._source.program import Term
from .._types import Json


def _encode_term(term: Term) -> list[Json]:
    if term.name is None:
        return [term.factors, term.level]
    expression = term.expression and encode_expression(term.expression)
    return [term.factors, term.level, expression, term.name, term.group]


def encode_layout(layout: Layout) -> dict[str, Json]:
    encoded = {
        "width": layout.width,
        "columns": layout.columns,
        "terms": None if layout.terms is None else list(map(_encode_term, layout.terms)),
        "levels": list(layout.levels.items()),
        "microsecond_levels": layout.microsecond_levels,
        "utc_levels": layout.utc_levels,
    }
    seldom = {
        "copies": layout.copies,
        "compared": list(layout.compared.items()),
        "shares": list(layout.shares.items()),
        "computed": [[j, encode_expression(own)] for j, own in layout.computed.items()],
        "bases": [[own, encode_expression(total), factor] for own, total, factor in layout.bases],
    }
    return encoded | {name: value for name, value in seldom.items() if value}


def decode_names(encoded: Json) -> tuple[str, ...] | None:
    return None if encoded is None else tuple(map(str, encoded))


def _decode_term(encoded: Json, width: int, levels: dict[int, Json]) -> Term:
    factors, level, *of_formula = encoded
    term = Term(tuple(map(tuple, factors)), level)
    inside = factors and all(column in range(width) for column, _ in factors)
    whole = len(factors) == 1 or all(power in range(1, 65) for _, power in factors)
    if not (inside and whole and (level is None or level in range(len(levels[factors[0][0]])))):
        raise ValueError("a term does not fit the columns")
    if not of_formula:
        return term
    expression, name, group = of_formula
    expression = None if expression is None else decode_expression(expression, width)
    return term._replace(expression=expression, name=str(name), group=group and str(group))


def _decode_base(encoded: Json, width: int, features: int) -> BaseLevel:
    terms, total, factor = encoded
    if not terms or not all(j in range(features) for j in terms):
        raise ValueError("a base level does not fit the terms")
    return BaseLevel(tuple(map(int, terms)), decode_expression(total, width), factor)


def decode_layout(encoded: Json) -> Layout:
    width = int(encoded["width"])
    terms = encoded["terms"]
    levels = dict(encoded["levels"])
    layout = Layout(
        width,
        decode_names(encoded["columns"]),
        None if terms is None else tuple(_decode_term(term, width, levels) for term in terms),
        levels,
        microsecond_levels=bool(encoded.get("microsecond_levels", True)),  # version 1 lacks it
        utc_levels=bool(encoded.get("utc_levels", True)),  # versions 1 to 3 lack it
        copies=tuple(map(int, encoded.get("copies", ()))),
        compared=dict(encoded.get("compared", ())),
        shares={j: tuple(map(float, shares)) for j, shares in encoded.get("shares", ())},
        computed={j: decode_expression(own, width) for j, own in encoded.get("computed", ())},
        bases=tuple(_decode_base(base, width, len(terms)) for base in encoded.get("bases", ())),
    )
    copied = all(j in range(width - len(layout.copies)) for j in layout.copies)
    shared = all(len(shares) == len(levels[j]) for j, shares in layout.shares.items())
    if width < 0 or len(layout.columns or range(width)) != width or not (copied and shared):
        raise ValueError("the names do not fit the columns")
    inputs = {j for expression in layout.computed.values() for j in expression.columns()}
    if inputs & levels.keys() or not layout.computed.keys() <= levels.keys():
        raise ValueError("a computed category does not fit the columns")
    return layout

"""A design in a file: columns, terms, levels, instruments and effects.

Reading one checks all that the kernels will trust.
"""

import math

import numpy as np

from .._data.labels import Label
from .._data.panel import EffectSet
from .._source.design import BaseLevel, Design, Instruments, Layout, NamedWeights, Response
from .._source.expressions import PIECE_HEAD, Expression
from .._source.program import Term
from .._types import Json

# Each operation's count of operands, and of numbers if that is fixed.
_ARITIES: dict[str, tuple[int, int | None]] = {
    "column": (0, 1),
    "constant": (0, 1),
    "level": (1, 1),
    "power": (1, 1),
    "piecewise": (1, None),
    **dict.fromkeys(("log", "log1p", "log2", "log10", "exp", "abs"), (1, 0)),
    **dict.fromkeys(("+", "-", "*", "/", "//", "%", "**", ">", "=="), (2, 0)),
}
_MOST_DEPTH = 200


def _encode_expression(expression: Expression) -> Json:
    """JSON has no NaN or infinity, so those become text."""
    numbers = [x if math.isfinite(x) else str(x) for x in expression.numbers]
    return [expression.operation, list(map(_encode_expression, expression.operands)), numbers]


def _decode_expression(encoded: Json, width: int, depth: int = 0) -> Expression:
    operation, operands, given = encoded
    numbers = tuple(map(float, given))
    count, length = _ARITIES[operation]
    sound = len(operands) == count and length in (None, len(numbers)) and depth < _MOST_DEPTH
    if sound and operation == "column":
        sound = numbers[0] in range(width)
    if sound and operation == "piecewise":
        sound = numbers[0] in range(1, 100) and (len(numbers) - 1) % (PIECE_HEAD + numbers[0]) == 0
    if not sound:
        raise ValueError("a term's expression is not valid")
    decoded = tuple(_decode_expression(operand, width, depth + 1) for operand in operands)
    return Expression(operation, decoded, numbers)


def _encode_term(term: Term) -> list[Json]:
    if term.name is None:
        return [term.factors, term.level]
    expression = term.expression and _encode_expression(term.expression)
    return [term.factors, term.level, expression, term.name, term.group]


def _encode_layout(layout: Layout) -> dict[str, Json]:
    encoded = {
        "width": layout.width,
        "columns": layout.columns,
        "terms": None if layout.terms is None else list(map(_encode_term, layout.terms)),
        "levels": list(layout.levels.items()),
    }
    optional = {  # each is left out if it is empty
        "casts": list(layout.casts.items()),
        "copies": layout.copies,
        "compared": list(layout.compared.items()),
        "shares": list(layout.proportions.items()),
        "computed": [[j, _encode_expression(own)] for j, own in layout.computed.items()],
        "bases": [[own, _encode_expression(total), factor] for own, total, factor in layout.bases],
    }
    return encoded | {name: value for name, value in optional.items() if value}


def _decode_names(encoded: Json) -> tuple[str, ...] | None:
    return None if encoded is None else tuple(map(str, encoded))


def _decode_term(encoded: Json, width: int, levels: dict[int, list[Label]]) -> Term:
    factors, level, *of_formula = encoded
    term = Term(tuple(map(tuple, factors)), level)
    inside = factors and all(column in range(width) for column, _ in factors)
    whole = len(factors) == 1 or all(power in range(1, 65) for _, power in factors)
    if not (inside and whole and (level is None or level in range(len(levels[factors[0][0]])))):
        raise ValueError("a term does not fit the columns")
    if not of_formula:
        return term
    expression, name, group = of_formula
    expression = None if expression is None else _decode_expression(expression, width)
    return term._replace(expression=expression, name=str(name), group=group and str(group))


def _decode_base(encoded: Json, width: int, features: int) -> BaseLevel:
    terms, total, factor = encoded
    if not terms or not all(j in range(features) for j in terms):
        raise ValueError("a base level does not fit the terms")
    return BaseLevel(tuple(map(int, terms)), _decode_expression(total, width), factor)


def _decode_layout(encoded: Json) -> Layout:
    width = int(encoded["width"])
    terms = encoded["terms"]
    levels = dict(encoded["levels"])
    layout = Layout(
        width,
        _decode_names(encoded["columns"]),
        None if terms is None else tuple(_decode_term(term, width, levels) for term in terms),
        levels,
        casts=dict(encoded.get("casts", ())),
        copies=tuple(map(int, encoded.get("copies", ()))),
        compared=dict(encoded.get("compared", ())),
        proportions={j: tuple(map(float, own)) for j, own in encoded.get("shares", ())},
        computed={j: _decode_expression(own, width) for j, own in encoded.get("computed", ())},
        bases=tuple(_decode_base(base, width, len(terms)) for base in encoded.get("bases", ())),
    )
    copied = all(j in range(width - len(layout.copies)) for j in layout.copies)
    complete = all(len(own) == len(levels[j]) for j, own in layout.proportions.items())
    if width < 0 or len(layout.columns or range(width)) != width or not (copied and complete):
        raise ValueError("the names do not fit the columns")
    if not set(layout.casts.values()) <= {"M8", "m8[us]", "i8"}:
        raise ValueError("a column's keys have an unknown cast")
    inputs = {j for expression in layout.computed.values() for j in expression.columns()}
    if inputs & levels.keys() or not layout.computed.keys() <= levels.keys():
        raise ValueError("a computed category does not fit the columns")
    return layout


def _encode_instruments(instruments: Instruments) -> dict[str, Json]:
    roles = {"endogenous": instruments.endogenous, "in_X": instruments.in_X}
    return _encode_layout(instruments.layout) | roles


def _encode_effect_set(keys: EffectSet) -> dict[str, Json]:
    """Numbers and times keep their dtype. Other levels become labels."""
    named: dict[str, Json] = {"name": keys.name, "kinds": keys.kinds}
    if keys.variables:
        named |= {"slopes": keys.variables, "slopes_in_X": keys.in_X}
    if keys.levels.dtype.kind in "Mm":
        ticks = keys.levels.astype(np.int64).tolist()
        return named | {"dtype": keys.levels.dtype.str, "levels": ticks}
    dtype = keys.levels.dtype.str if keys.levels.dtype.kind in "biuf" else None
    return named | {"dtype": dtype, "levels": keys.labels}


def encode_design(design: Design) -> dict[str, Json]:
    encoded = _encode_layout(design.layout) | {
        "intercept": design.intercept,
        "drop": design.drop,
        "targets": design.targets,
        "backend": design.backend,
        "named_targets": design.named_targets,
    }
    if design.offset is not False:
        encoded["offset"] = design.offset
    if design.instruments is not None:
        encoded["instruments"] = _encode_instruments(design.instruments)
    if design.absorbed:
        encoded["absorbed"] = [_encode_effect_set(keys) for keys in design.absorbed]
    name, are_counts = design.weights or (None, False)
    weights = {"weights": name, "has_counts": are_counts}
    if design.response is not None:
        layout, joined = design.response
        encoded["response"] = _encode_layout(layout) | weights | {"joined": joined}
    elif design.weights is not None:
        encoded |= weights
    return encoded


def _decode_instruments(encoded: Json, features: int) -> Instruments:
    endogenous = tuple(map(int, encoded["endogenous"]))
    if not all(j in range(features) for j in endogenous):
        raise ValueError("an endogenous feature is not among the features")
    return Instruments(_decode_layout(encoded), endogenous, bool(encoded["in_X"]))


def _decode_effect_set(encoded: Json) -> EffectSet:
    levels = np.array(encoded["levels"], encoded["dtype"] or object)
    if levels.ndim != 1 or not len(levels):
        raise ValueError("a set of effects has no levels")
    kinds = tuple(
        tuple(map(str, kind)) if isinstance(kind, list) else kind and str(kind)
        for kind in encoded["kinds"]
    )
    variables = tuple(map(str, encoded.get("slopes", ())))
    in_X = bool(encoded.get("slopes_in_X"))
    return EffectSet(str(encoded["name"]), levels, None, kinds, variables, in_X)


def _decode_response(encoded: Json) -> Response:
    joined = {str(name): list(map(str, parts)) for name, parts in encoded["joined"].items()}
    return Response(_decode_layout(encoded), joined)


def _decode_weights(encoded: Json) -> NamedWeights | None:
    name = encoded.get("weights")
    return None if name is None else NamedWeights(str(name), bool(encoded["has_counts"]))


def decode_design(encoded: Json) -> Design:
    layout = _decode_layout(encoded)
    if encoded["targets"] == []:
        raise ValueError("the names do not fit the columns")
    instruments = None
    if "instruments" in encoded:
        instruments = _decode_instruments(encoded["instruments"], layout.features)
    offset = encoded.get("offset", False)
    return Design(
        layout,
        intercept=bool(encoded["intercept"]),
        drop=bool(encoded["drop"]),
        targets=_decode_names(encoded["targets"]),
        backend=encoded["backend"],
        named_targets=bool(encoded["named_targets"]),
        instruments=instruments,
        response=_decode_response(encoded["response"]) if "response" in encoded else None,
        absorbed=tuple(map(_decode_effect_set, encoded.get("absorbed", ()))),
        offset=offset if isinstance(offset, bool) else str(offset),
        weights=_decode_weights(encoded.get("response", encoded)),
    )

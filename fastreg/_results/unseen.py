"""Predict rows whose categories have levels that were not fitted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._inputs.design import Design, Layout
from .._inputs.expressions import Expression, apply, constant, level
from .._inputs.program import Term
from .._inputs.source import Source
from .._types import Array, Record, Unseen


def _shares(design: Design, record: Record, column: int) -> Array:
    """Each level's share of the fitted rows, or equal shares if the fit cannot tell."""
    layout = design.layout
    shares = np.full(len(layout.levels[column]), np.nan)
    if design.intercept or design.absorbed:  # the centre then has the indicators' weighted means
        for term, mean in zip(layout.terms or (), record["centre"], strict=True):
            if term.level is not None and term.factors[0][0] == column:
                shares[term.level] = mean
    unknown = np.isnan(shares)
    if unknown.sum() <= 1 and np.nansum(shares) > 0:
        return np.where(unknown, 1 - np.nansum(shares), shares)
    return np.array(layout.shares.get(column, np.full(len(shares), 1 / len(shares))))


def averaging_layout(design: Design, record: Record) -> Layout:
    """The layout with one more code for each category, in which every level has its share.

    A prediction is linear in a category's indicators, so that gives its mean over the levels.
    """
    layout = design.layout
    shares = {column: _shares(design, record, column) for column in layout.levels}

    def average(node: Expression) -> Expression:
        if node.operation != "level" or node.operands[0].operation != "column":
            return node
        (column,) = node.columns()
        if column not in shares:
            return node
        unseen = level(column, len(shares[column]))
        return apply("+", node, apply("*", unseen, constant(shares[column][int(node.numbers[0])])))

    def rewrite(term: Term, name: str) -> Term:
        expression = term.expression
        if term.level is not None:
            expression = level(term.factors[0][0], term.level)
        return term if expression is None else Term.of(expression.rewritten(average), name)

    terms = tuple(map(rewrite, layout.terms or (), layout.names))
    return replace(layout, terms=terms, levels={}, compared=layout.compared | layout.levels)


def _code_parts(source: Source) -> dict[int, int]:
    """For each column of categories, its place among the source's parts."""
    starts = np.cumsum([0, *(part.shape[1] for part in source.inputs)]).tolist()
    return {column: starts.index(column) for column in source.layout.levels}


def _unseen_rows(source: Source) -> Array | None:
    """Mark the rows with an unseen level, if there are any."""
    unseen = np.zeros(source.rows, bool)
    for place in _code_parts(source).values():
        unseen |= np.isinf(source.inputs[place][0 : source.rows][:, 0])
    return unseen if unseen.any() else None


def _recoded(source: Source, code_for: Callable[[int], int]) -> Source:
    parts = list(source.inputs)
    for column, place in _code_parts(source).items():
        codes = parts[place][0 : source.rows]
        parts[place] = np.where(np.isinf(codes), np.float32(code_for(column)), codes)
    return source.replace(parts, source.outputs, source.weights)


def set_aside(source: Source, unseen: Unseen) -> tuple[Source, Array | None]:
    """The rows with first levels in place of any unseen ones that may pass, and marks for those.

    Any level will do to check such rows, and it keeps the others on the quick way.
    """
    strangers = None if unseen == "raise" else _unseen_rows(source)
    return (source if strangers is None else _recoded(source, lambda _: 0)), strangers


def as_last_level(source: Source, averaging: Layout) -> Source:
    """The rows in an `averaging_layout`, with its extra code in place of unseen levels."""
    recoded = _recoded(source, lambda column: len(source.layout.levels[column]))
    recoded.layout = averaging
    return recoded

"""Predict rows whose categories have levels that were not fitted."""

from dataclasses import replace

import numpy as np

from .._inputs.design import Design, Layout
from .._inputs.expressions import Expression, apply, constant, level
from .._inputs.program import Term
from .._inputs.source import Source
from .._types import Array, Record

CHOICES = ("raise", "nan", "average")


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


def admit_unseen(source: Source) -> tuple[Source, Array]:
    """Give unseen levels the code after the last, and mark their rows."""
    unseen = np.zeros(source.rows, bool)
    parts = []
    column = 0
    for part in source.inputs:
        if column in source.layout.levels:
            codes = part[0 : source.rows]
            unseen |= np.isinf(codes[:, 0])
            part = np.where(np.isinf(codes), np.float32(len(source.layout.levels[column])), codes)
        parts.append(part)
        column += part.shape[1]
    return source.replace(parts, source.outputs, source.weights), unseen

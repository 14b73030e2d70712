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


def _averaging_layout(layout: Layout, shares: dict[int, Array]) -> Layout:
    """The layout with one more code for some categories, in which every level has its share.

    A prediction is linear in a category's indicators, so that gives its mean over the levels.
    """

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
        if term.level is not None and term.factors[0][0] in shares:
            expression = level(term.factors[0][0], term.level)
        return term if expression is None else Term.of(expression.rewritten(average), name)

    terms = tuple(map(rewrite, layout.terms or (), layout.names))
    levels = {column: own for column, own in layout.levels.items() if column not in shares}
    compared = layout.compared | {column: layout.levels[column] for column in shares}
    return replace(layout, terms=terms, levels=levels, compared=compared)


def _code_parts(source: Source) -> dict[int, int]:
    """For each column of categories, its place among the source's parts."""
    starts = np.cumsum([0, *(part.shape[1] for part in source.inputs)]).tolist()
    return {column: starts.index(column) for column in source.layout.levels}


def _is_unseen(source: Source, place: int) -> Array:
    return np.isinf(source.inputs[place][0 : source.rows][:, 0])


def _unseen_rows(source: Source) -> Array | None:
    """Mark the rows with an unseen level, if there are any."""
    unseen = np.zeros(source.rows, bool)
    for place in _code_parts(source).values():
        unseen |= _is_unseen(source, place)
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


def _in_products(layout: Layout) -> set[int]:
    """The columns that some term other than an indicator reads."""
    others = (term for term in layout.terms or () if term.level is None)
    return {column for term in others for column, _ in term.factors}


class Averages:
    """Predictions that are averaged over the levels of each category whose own is unseen.

    A category that only has indicators moves every such row by the same *step* from its first
    level, however many levels it has. The others need their terms to be rewritten.
    """

    def __init__(self, design: Design, record: Record) -> None:
        layout = design.layout
        shares = {column: _shares(design, record, column) for column in layout.levels}
        rewritten = shares.keys() & _in_products(layout)
        self._layout = _averaging_layout(layout, {column: shares[column] for column in rewritten})
        slopes = record["theta"][int(design.intercept) :]
        self._steps = {column: np.zeros(slopes.shape[1]) for column in shares.keys() - rewritten}
        for term, slope in zip(layout.terms or (), slopes, strict=True):
            if term.level is not None and (column := term.factors[0][0]) in self._steps:
                self._steps[column] += (shares[column][term.level] - (term.level == 0)) * slope

    def of_rows(self, source: Source, rows: Array, predict: Callable[[Source], Array]) -> Array:
        levels = source.layout.levels
        recoded = _recoded(source, lambda j: 0 if j in self._steps else len(levels[j]))
        recoded.layout = self._layout
        predictions = predict(recoded.take(rows))
        places = _code_parts(source)
        for column, step in self._steps.items():
            predictions[_is_unseen(source, places[column])[rows]] += step
        return predictions

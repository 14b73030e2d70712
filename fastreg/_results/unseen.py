"""Predict rows with levels that were not fitted, of categories or of effects."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._effects.limits import limits_of_rows
from .._effects.result import AbsorbedEffects
from .._effects.rows import (
    CONNECTED,
    MISSING,
    UNSEEN,
    RowKeys,
    add_up_averaging_lines,
    averaged_over_sets,
    warn_of_disconnected,
)
from .._model import Model
from .._passes.sweep import predict
from .._source.design import Design, Layout
from .._source.expressions import Expression, apply, constant, level
from .._source.program import Term
from .._source.source import Source
from .._types import Array, Unseen
from .estimable import MARGIN, beyond_rounding

_SAME_CHANGE = 1e-10  # of the largest, within which the null vector changes two levels alike


def _shares(design: Design, centre: Array, column: int) -> Array:
    """Each level's share of the fitted rows, or equal shares if the fit cannot tell."""
    layout = design.layout
    shares = np.full(len(layout.levels[column]), np.nan)
    if design.intercept or design.absorbed:  # the centre then has the indicators' weighted means
        for term, mean in zip(layout.terms or (), centre, strict=True):
            if term.level is not None and term.factors[0][0] == column:
                shares[term.level] = mean
    unknown = np.isnan(shares)
    if unknown.sum() <= 1 and np.nansum(shares) > 0:
        return np.where(unknown, 1 - np.nansum(shares), shares)
    return np.array(layout.proportions.get(column, np.full(len(shares), 1 / len(shares))))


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
    novel = None if unseen == "raise" else _unseen_rows(source)
    return (source if novel is None else _recoded(source, lambda _: 0)), novel


def _in_products(layout: Layout) -> set[int]:
    """The columns that some term other than an indicator reads."""
    others = (term for term in layout.terms or () if term.level is None)
    return {column for term in others for column, _ in term.factors}


class _LevelOffsets(NamedTuple):
    """A category or a set of effects that only adds a number for each level."""

    offsets: Array  # of shape (levels, outputs), from their mean
    shares: Array

    def steps_to_cancel(self, changes: Array) -> Array:
        """For each change, the mean offset of the levels whose own cancels it, or NaN if none."""
        order = np.argsort(self.offsets[:, -1])
        order = order[self.shares[order] > 0]  # a level may only have been listed
        offsets = self.offsets[order]
        own = offsets[:, -1]
        slack = MARGIN + _SAME_CHANGE * np.abs(own).max()
        starts = np.flatnonzero(np.diff(own, prepend=-np.inf) > slack)
        shares = self.shares[order, None]
        means = np.add.reduceat(offsets * shares, starts) / np.add.reduceat(shares, starts)
        nearest = (np.searchsorted(own[starts], slack - changes) - 1).clip(0)
        steps = means[nearest]
        steps[~(np.abs(steps[:, -1] + changes) <= slack)] = np.nan
        return steps


class Averages:
    """Predictions that are averaged over the levels of each factor whose own is unseen.

    A category that only has indicators moves every such row by the same *step* from its first
    level, however many levels it has. The others need their terms to be rewritten.

    Where features are redundant, as when one category is nested in another, only some levels go
    with the rest of a row. So the *outputs* are the targets and then what the null vector changes,
    and a row that it does change is averaged over the levels at which it would not.
    """

    def __init__(self, model: Model) -> None:
        self._design = design = model.design
        self._centre = centre = model.estimates.centre
        self._null_vector = model.null_vector
        self._absorbed = model.effects
        layout = design.layout
        self._shares = {column: _shares(design, centre, column) for column in layout.levels}
        self._rewritten = self._shares.keys() & _in_products(layout)
        self._layout = _averaging_layout(layout, {j: self._shares[j] for j in self._rewritten})
        slopes = model.estimates.slopes
        null_vector = np.zeros(len(slopes)) if model.null_vector is None else model.null_vector
        self._slopes = np.column_stack([slopes, null_vector])
        self._level = np.append(model.estimates.level, 0.0)
        tables = {
            column: np.zeros((len(shares), len(self._level)))
            for column, shares in self._shares.items()
            if column not in self._rewritten
        }
        for term, slope in zip(layout.terms or (), self._slopes, strict=False):
            if term.level is not None and term.factors[0][0] in tables:
                tables[term.factors[0][0]][term.level] += slope
        self._categories = {
            column: _LevelOffsets(table - self._shares[column] @ table, self._shares[column])
            for column, table in tables.items()
        }
        self._tables: dict[tuple[int, ...], tuple[Array, Array]] = {}

    def _averaging(self, source: Source, fixed: dict[int, int]) -> Source:
        """``fixed`` has a level for some rewritten categories, in place of the average."""
        levels = source.layout.levels
        codes = {j: len(levels[j]) for j in self._rewritten} | fixed
        recoded = _recoded(source, lambda j: codes.get(j, 0))
        if self._rewritten:
            recoded.layout = self._layout
        return recoded

    def _of_features(self, source: Source, recoded: Source, rows: Array) -> Array:
        slopes = self._slopes.T.copy()
        outputs = predict(recoded.take(rows), self._centre, slopes, self._level, allow_nan=None)
        for column, place in _code_parts(source).items():
            if column in self._categories:
                outputs[_is_unseen(source, place)[rows]] -= self._categories[column].offsets[0]
        return outputs

    def _table(self, absorbed: AbsorbedEffects) -> Array:
        """Each level's entry of ``dummy_null_vector``, and its outputs."""
        null_vector = self._null_vector
        zeros = np.zeros(len(absorbed.values))
        changes = zeros if null_vector is None else -absorbed.of_null_vector(null_vector)
        disconnected = zeros if absorbed.dummy_null_vector is None else absorbed.dummy_null_vector
        return np.column_stack([disconnected, absorbed.values, changes])

    def _effects_without(
        self, absorbed: AbsorbedEffects, unseen: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """That table with some sets averaged, and what all rows get too."""
        if unseen not in self._tables:
            sets = self._design.absorbed
            table, common = averaged_over_sets(sets, absorbed, self._table(absorbed), unseen)
            common[1:-1] *= absorbed.level_parts is not None  # as fitted, each set averages zero
            self._tables[unseen] = table, common
        return self._tables[unseen]

    def _of_intercepts(
        self, absorbed: AbsorbedEffects, codes: Array, spans: list[slice]
    ) -> tuple[Array, list[tuple[Array, _LevelOffsets]]]:
        outputs = np.empty((codes.shape[1], 1 + len(self._level)))
        factors = []
        left = np.ones(len(outputs), bool)
        while left.any():
            pattern = codes[:, left.argmax()] == UNSEEN
            alike = ((codes == UNSEEN) == pattern[:, None]).all(axis=0)
            left &= ~alike
            unseen = tuple(np.flatnonzero(pattern).tolist())
            table, common = self._effects_without(absorbed, unseen)
            outputs[alike] = common
            for span, own, is_unseen in zip(spans, codes, pattern, strict=True):
                if not is_unseen:
                    outputs[alike] += table[span][own[alike].clip(0)]
                elif self._null_vector is not None:
                    shares = absorbed.relative_weights[span]
                    factors.append((alike, _LevelOffsets(table[span, 1:], shares)))
        return outputs, factors

    def _of_effects(
        self, keys: RowKeys, rows: Array
    ) -> tuple[Array, list[tuple[Array, _LevelOffsets]]]:
        """The rows' outputs, and each unseen set with marks for the rows that lack it."""
        absorbed = self._absorbed
        assert absorbed is not None
        codes = keys.levels.codes[:, rows]
        if absorbed.centres is None:
            outputs, factors = self._of_intercepts(absorbed, codes, keys.levels.spans)
        else:
            sets, table = self._design.absorbed, self._table(absorbed)
            outputs, factors = add_up_averaging_lines(sets, absorbed, table, keys, rows), []
        if absorbed.limits is not None:
            added = limits_of_rows(absorbed.limits, keys.levels._replace(codes=codes))
            outputs[added != 0, 0] = 0.0  # they settle a row, whatever its other levels
            outputs[:, 1:-1] += added[:, None]
        outputs[(codes == MISSING).any(axis=0)] = np.nan
        disconnected = np.zeros(keys.levels.codes.shape[1], bool)
        disconnected[rows] = np.abs(outputs[:, 0]) > CONNECTED
        warn_of_disconnected(absorbed, disconnected)
        outputs[disconnected[rows]] = np.nan
        return outputs[:, 1:], factors

    def _are_open(self, recoded: Source, rows: Array, outputs: Array) -> Array:
        """Mark the rows that the null vector changes."""
        marks = np.zeros(len(rows), bool)
        marks[beyond_rounding(self._slopes[:, -1], recoded.take(rows), outputs[:, -1])] = True
        return marks

    def _by_trial(self, source: Source, rows: Array, column: int, effects: Array) -> Array:
        """The outputs, averaged over those of a rewritten category's levels that go with a row."""
        sums = np.zeros(effects.shape)
        totals = np.zeros((len(rows), 1))
        for code, share in enumerate(self._shares[column]):
            recoded = self._averaging(source, {column: code})
            outputs = self._of_features(source, recoded, rows) + effects
            fitting = ~self._are_open(recoded, rows, outputs)
            sums[fitting] += share * outputs[fitting]
            totals[fitting] += share
        return sums / np.where(totals > 0, totals, np.nan)

    def of_rows(self, source: Source, keys: RowKeys | None, rows: Array) -> tuple[Array, Array]:
        """Some rows' predictions, and the numbers of those that redundant features leave open."""
        recoded = self._averaging(source, {})
        outputs = self._of_features(source, recoded, rows)
        effects = np.zeros(outputs.shape)
        factors: list[tuple[Array, _LevelOffsets]] = []
        if keys is not None:
            effects, factors = self._of_effects(keys, rows)
        outputs += effects
        if self._null_vector is None:
            return outputs[:, :-1], rows[:0]

        open_rows = self._are_open(recoded, rows, outputs)

        def settle(some: Array, found: Array) -> None:
            settled = ~np.isnan(found[:, -1])
            outputs[some[settled]] = found[settled]
            open_rows[some[settled]] = False

        unseen_in = {j: _is_unseen(source, place)[rows] for j, place in _code_parts(source).items()}
        factors += [(unseen_in[column], factor) for column, factor in self._categories.items()]
        for marks, factor in factors:
            if len(some := np.flatnonzero(marks & open_rows)):
                settle(some, outputs[some] + factor.steps_to_cancel(outputs[some, -1]))
        for column in sorted(self._rewritten):
            if len(some := np.flatnonzero(unseen_in[column] & open_rows)):
                settle(some, self._by_trial(source, rows[some], column, effects[some]))
        return outputs[:, :-1], rows[open_rows]

"""Predict one row from a dict, in plain Python.

For so little, arrays cost a hundred times the arithmetic. Whatever is unusual about a row is left
to the general way, which also has the messages.
"""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.keys import joined_key
from .._data.labels import NUMBERS, TEXT, ZONED, Label
from .._data.panel import slope_blocks, spans_of
from .._data.values import EXACT_INTEGERS
from .._effects.rows import CONNECTED
from .._model import Model
from .._source import program as op
from .._source.expressions import PIECE_HEAD
from .._types import Array, Data

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_PLAIN_KINDS = {str: TEXT, int: NUMBERS}
_MOST_CANCELLED = 1e3  # past this, products need the general way's double-doubles
_FUNCTIONS: dict[int, Callable[[float, float], float]] = {
    op.PRODUCT: operator.mul,
    op.QUOTIENT: operator.truediv,
    op.FLOORED: operator.floordiv,
    op.MODULO: operator.mod,
    op.RAISED: math.pow,
    op.GREATER: operator.gt,
    op.SAME: operator.eq,
    op.LOG: lambda x, _: math.log(x),
    op.LOG1P: lambda x, _: math.log1p(x),
    op.LOG2: lambda x, _: math.log2(x),
    op.LOG10: lambda x, _: math.log10(x),
    op.EXP: lambda x, _: math.exp(x),
    op.ABS: lambda x, _: abs(x),
}


class _Step(NamedTuple):
    function: Callable[[float, float], float]
    left: int
    right: int


class Evaluated(NamedTuple):
    prediction: Array  # for each target
    slots: list[float]  # the columns, with categories as codes, and then the steps' results
    numbers: Array  # the features that are no indicators
    places: list[int]  # of its effects, one for each set


def _piecewise(starts: list[float], pieces: list[list[float]], x: float, _: float) -> float:
    _, origin, scale, *coefficients = pieces[bisect_right(starts, x) - 1]
    local = (x - origin) * scale
    total = 0.0
    for coefficient in coefficients:
        total = total * local + coefficient
    return total


def _as_step(numbers: Array, operation: int, left: int, right: int, number: float) -> _Step:
    if operation == op.PIECEWISE:
        pieces = numbers[right + 1 : int(number)].reshape(-1, PIECE_HEAD + int(numbers[right]))
        return _Step(partial(_piecewise, pieces[:, 0].tolist(), pieces.tolist()), left, left)
    with_number: dict[int, Callable[[float, float], float]] = {
        op.SUM: lambda x, y: x + y * number,
        op.EQUALS: lambda x, _: x == number,
        op.CONSTANT: lambda *_: number,
        op.POWER: lambda x, _: math.pow(x, number),
    }
    return _Step(with_number.get(operation) or _FUNCTIONS[operation], left, right)


def _codes(labels: list[Label]) -> dict[Hashable, int]:
    return {label: code for code, label in enumerate(labels)}


def _label(value: Data) -> Hashable:
    if not isinstance(value, (str, *_NUMBERS)) or isinstance(value, np.timedelta64):
        raise TypeError("The general way knows which other values are the same level.")
    return value


def _number(value: Data) -> float:
    if not isinstance(value, _NUMBERS) or isinstance(value, np.timedelta64):
        raise TypeError("The general way converts other values.")
    if not isinstance(value, float) and abs(float(value)) > EXACT_INTEGERS:
        raise ValueError("The general way warns of lost digits.")
    return float(value)


def _add_up(table: Array, places: list[int], slopes: Sequence[tuple[int, float]]) -> Array:
    total = table[places].sum(axis=0)
    for place, loading in slopes:
        total += table[place] * loading
    return total


class OneRow:
    """A fit, arranged for single rows. Indicators and effects are looked up, not multiplied."""

    def __init__(self, model: Model) -> None:
        design = model.design
        layout = design.layout
        terms = layout.terms or [op.Term(((j, 1),)) for j in range(layout.width)]
        slopes = model.estimates.slopes
        centre = model.estimates.centre
        self._names = layout.columns or layout.places or range(layout.width)
        self._width = len(terms)
        self._levels = {j: _codes(labels) for j, labels in layout.levels.items()}
        self._compared = {j: _codes(labels) for j, labels in layout.compared.items()}

        self._by_level = {
            j: np.zeros((len(own), slopes.shape[1])) for j, own in layout.levels.items()
        }
        indicators = [j for j, term in enumerate(terms) if term.level is not None]
        self._indicators: dict[tuple[int, float | None], list[int]] = {}  # by column and code
        for j in indicators:
            column = terms[j].factors[0][0]
            self._by_level[column][terms[j].level] += slopes[j]
            self._indicators.setdefault((column, terms[j].level), []).append(j)
        self._level = model.estimates.level - centre[indicators] @ slopes[indicators]

        others = [j for j, term in enumerate(terms) if term.level is None]
        program = op.write_program([terms[j] for j in others], layout.width, 0, ())
        self._steps = [_as_step(program.numbers, *step) for step in program.steps.tolist()]
        self._slots = program.slots.tolist()
        self._others = np.array(others, int)
        self._centre = centre[others]
        self._slopes = slopes[others]
        self._rounded = np.abs(self._slopes) * np.isin(others, layout.products)[:, None]
        self._has_products = bool(layout.products)

        spans = spans_of([len(keys.levels) for keys in design.absorbed])
        pairs = zip(design.absorbed, spans, strict=True)
        self._sets = [(keys.name, _codes(keys.labels), span.start) for keys, span in pairs]
        self._joined = design.response.joined if design.response else {}
        self._kinds = {keys.name: keys.kinds for keys in design.absorbed}
        self._effects = None if model.effects is None else model.effects.values
        self._disconnected = None if model.effects is None else model.effects.dummy_null_vector
        self._limits = None if model.effects is None else model.effects.limits
        centres = None if model.effects is None else model.effects.centres
        self._variables = [
            (s, design.absorbed[s].variables[v], span.start, centres[own].tolist())
            for s, v, span, own in slope_blocks(design.absorbed)
            if centres is not None
        ]

    def _read(self, column: int, value: Data) -> float:
        if column in self._levels:
            return self._levels[column][_label(value)]
        if column in self._compared:
            codes = self._compared[column]
            return codes.get(value, len(codes)) if type(value) is str else codes[_label(value)]
        return _number(value)

    def _key(self, row: Mapping[Hashable, Data], name: str) -> Hashable:
        if name not in self._joined:
            return _label(row[name])
        parts = [row[part] for part in self._joined[name]]
        kinds = tuple(_PLAIN_KINDS[type(part)] for part in parts)
        if kinds != self._kinds[name]:
            raise TypeError("The general way knows which kinds match, and how they are spelled.")
        return joined_key(parts)

    def _level_slopes(
        self, row: Mapping[Hashable, Data], places: list[int]
    ) -> list[tuple[int, float]]:
        """The place of each of its levels' slopes, and the variable less that level's centre."""
        slopes = []
        for s, name, first, centres in self._variables:
            code = places[s] - self._sets[s][2]
            loading = _number(row[name]) - centres[code]
            if not math.isfinite(loading):
                raise ValueError("The general way drops such a row, or says what is wrong.")
            slopes.append((first + code, loading))
        return slopes

    def _evaluate(self, row: Mapping[Hashable, Data]) -> Evaluated | None:
        slots = [self._read(j, row[name]) for j, name in enumerate(self._names)]
        slots.append(1.0)  # where the weights would be
        for function, left, right in self._steps:
            slots.append(function(slots[left], slots[right]))
        if not math.isfinite(sum(slots)):
            return None
        features = np.array([slots[slot] for slot in self._slots], np.float64)
        prediction = self._level + (features - self._centre) @ self._slopes
        for column, table in self._by_level.items():
            prediction += table[int(slots[column])]
        places = []
        if self._effects is not None:
            places = [first + codes[self._key(row, name)] for name, codes, first in self._sets]
            if self._limits is not None and self._limits[places].any():
                return None
            slopes = self._level_slopes(row, places) if self._variables else ()
            null = self._disconnected
            if null is not None and abs(_add_up(null, places, slopes)) > CONNECTED:
                return None
            prediction += _add_up(self._effects, places, slopes)
        if self._has_products:
            sizes = np.abs(features) @ self._rounded
            if (sizes > _MOST_CANCELLED * np.abs(prediction)).any():
                return None
        return Evaluated(prediction, slots, features, places)

    def evaluate(self, row: Mapping[Hashable, Data]) -> Evaluated | None:
        """None for a row that needs the general way."""
        try:
            return self._evaluate(row)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return None

    def features(self, rows: list[Evaluated]) -> Array:
        """All the features of some rows, with their indicators."""
        features = np.zeros((len(rows), self._width))
        for own, row in zip(features, rows, strict=True):
            own[self._others] = row.numbers
            for column in self._levels:
                for j in self._indicators.get((column, row.slots[column]), ()):
                    own[j] = 1.0
        return features


def one_row_of(model: Model) -> OneRow | None:
    """None for a fit whose every row needs the general way."""
    design = model.design
    if design.layout.computed:  # its categories are not columns of the row
        return None
    if any(ZONED in keys.kinds for keys in design.absorbed):  # text could pass for their labels
        return None
    if any(keys.variables and not keys.in_X for keys in design.absorbed):
        return None
    if design.absorbed and model.null_vector is not None:  # the effects share in the dependency
        return None
    return OneRow(model) if design.layout.width or design.absorbed else None

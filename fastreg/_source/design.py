"""How the user's columns become a model's features: names, expanded terms and levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .._data.columns import Columns, Part, near_miss
from .._data.encoding import Categories, Encoding, factorise_array
from .._data.labels import Label, cast_times, match_same_kind
from .._data.panel import EffectSet
from .._errors import listing
from .._types import Array, Data
from .expressions import Expression
from .program import Program, Term, write_program
from .steps import run_program

_FEW_LEVELS = 16  # whose indicators cost no more as ordinary columns
_CHUNK = 2**15  # rows of an expression that are evaluated at once


class BaseLevel(NamedTuple):
    """A base level's term, which is redundant if the rest of the model spans ``total``."""

    terms: tuple[int, ...]  # the places of the base's term, and then of the other levels'
    total: Expression  # their sum
    factor: str | None = None  # the formula's category, whose other levels are then contrasts

    @property
    def is_constant(self) -> bool:
        return not self.total.columns()

    def moved(self, terms: int, columns: int = 0) -> "BaseLevel":
        """The same, with so many more terms and columns before its own."""
        total = Term((), expression=self.total).moved(columns).expression
        return BaseLevel(tuple(j + terms for j in self.terms), total or self.total, self.factor)


def _as_contrast(term: Term, factor: str) -> Term:
    """``town[Rye]`` becomes ``town[T.Rye]``."""
    return term._replace(name=f":{term.name}".replace(f":{factor}[", f":{factor}[T.", 1)[1:])


def _renumbering(columns: list[int]) -> Callable[[Expression], Expression]:
    def renumber(node: Expression) -> Expression:
        is_column = node.operation == "column"
        return node._replace(numbers=(columns.index(int(node.numbers[0])),)) if is_column else node

    return renumber


@dataclass(frozen=True)
class Layout:
    """The features that a model makes from ``width`` columns."""

    width: int
    columns: tuple[str, ...] | None = None
    terms: tuple[Term, ...] | None = None  # None if the columns are the features
    levels: dict[int, list[Label]] = field(default_factory=dict)
    # By column, the dtype of `cast_times` that keys take before they are matched with the labels.
    casts: dict[int, str] = field(default_factory=dict, compare=False)
    # A formula may read a column in several ways. The last columns then repeat those at `copies`.
    copies: tuple[int, ...] = ()
    compared: dict[int, list[Label]] = field(default_factory=dict)  # text that terms look for
    # Each level's proportion of the fitted rows, where the features' means may not tell.
    proportions: dict[int, tuple[float, ...]] = field(default_factory=dict, compare=False)
    # The categories that are computed from other columns, as C(age // 10) is. Each is a copy.
    computed: dict[int, Expression] = field(default_factory=dict)
    # Base levels that keep their terms unless the rows show them to be spanned.
    bases: tuple[BaseLevel, ...] = field(default=(), compare=False)

    @property
    def features(self) -> int:
        return self.width if self.terms is None else len(self.terms)

    def column_name(self, column: int) -> str:
        if self.columns:
            return self.columns[column]
        return f"x{(self.places[column] if self.places else column) + 1}"

    @cached_property
    def places(self) -> list[int] | None:
        """Where each column is among those that were fitted, unless they are just those."""
        return [*range(self.width - len(self.copies)), *self.copies] if self.copies else None

    def _name(self, term: Term) -> str:
        def factor(column: int, exponent: float) -> str:
            name = self.column_name(column)
            if term.level is not None:
                return f"{name}={self.levels[column][term.level]}"
            return {1: name, 0.5: f"sqrt({name})"}.get(exponent, f"{name}^{exponent:g}")

        return term.name or "*".join(factor(*pair) for pair in term.factors)

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.terms is None:
            return self.columns or tuple(map(self.column_name, range(self.width)))
        return tuple(map(self._name, self.terms))

    @cached_property
    def products(self) -> list[int]:
        """The features that are products, which float64 rounds before it can shift them."""
        return [j for j, term in enumerate(self.terms or ()) if term.is_rounded]

    @cached_property
    def summed_by_level(self) -> int:
        """The number of indicators, if they are so many that their products are sums by level."""
        if sum(map(len, self.levels.values())) <= _FEW_LEVELS:
            return 0
        return sum(term.level is not None for term in self.terms or ())

    @cached_property
    def formula_steps(self) -> int:
        """About the work of a row, beyond that of reading its features."""
        expressions = (term.expression for term in self.terms or () if term.expression)
        return sum(1 for expression in expressions for _ in expression.nodes())

    def without(self, bases: Sequence[BaseLevel]) -> "Layout":
        """The layout in which those base levels have no terms."""
        if not bases:
            return self
        terms = list(self.terms or ())
        for j, factor in {(j, base.factor) for base in bases for j in base.terms[1:]}:
            if factor is not None:
                terms[j] = _as_contrast(terms[j], factor)
        gone = {base.terms[0] for base in bases}
        places = {j: place for place, j in enumerate(j for j in range(len(terms)) if j not in gone)}
        others = tuple(
            base._replace(terms=tuple(places[j] for j in base.terms))
            for base in self.bases
            if gone.isdisjoint(base.terms)
        )
        return replace(self, terms=tuple(terms[j] for j in places), bases=others)

    def program(self, targets: int) -> Program | None:
        """The steps that make the terms, if there are any."""
        if self.terms is None:
            return None
        if targets not in self._programs:
            self._programs[targets] = write_program(self.terms, self.width, targets, self.levels)
        return self._programs[targets]

    @cached_property
    def _programs(self) -> dict[int, Program]:
        return {}

    def match(self, X: Columns) -> Sequence[int] | None:
        """Where each of the model's columns is in ``X``, or None if ``X`` is just those."""
        if not self.width:  # y ~ 1 takes any rows
            return []
        if X.by_name and self.columns is not None:
            places = {str(label): j for j, label in enumerate(X.labels or ())}
            absent = [name for name in dict.fromkeys(self.columns) if name not in places]
            if absent:
                unused = [name for name in places if name not in self.columns]
                raise ValueError(
                    f"{X.argument} lacks the columns {listing(absent)}, which the model uses."
                    f"{near_miss(absent[0], unused)}"
                )
            return [places[name] for name in self.columns]
        width = self.width - len(self.copies)
        if X.shape[1] != width:
            hint = " A 1-D X is one feature: pass one row as [[...]]." if X.ndim == 1 else ""
            raise ValueError(
                f"{X.argument} has {X.shape[1]} columns but the model has {width}.{hint}"
            )
        return self.places

    def is_coded(self, column: int) -> bool:
        return column in self.levels or column in self.compared

    def evaluate(
        self, expression: Expression, X: Columns, places: Sequence[int], found: Categories
    ) -> tuple[Array, Array]:
        """Its value in every row, and marks for the rows that lack one of its columns.

        The values are read only: they may be the user's own array.
        """
        used = expression.columns()
        parts = [self.part(X, j, places, found) for j in used]
        rows = X.shape[0]
        if expression.operation == "column":
            values = np.asarray(parts[0][0:rows][:, 0], np.float64)
            return values, np.isnan(values)
        term = Term.of(expression.rewritten(_renumbering(used)))
        program = write_program([term], len(used), 0, ())
        values = np.empty(rows)
        absent = np.empty(rows, bool)
        for start in range(0, rows, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, rows))
            raw = np.array([part[chunk][:, 0] for part in parts], np.float64)
            absent[chunk] = np.isnan(raw).any(axis=0)
            with np.errstate(all="ignore"):
                run_program(program, raw, values[None, chunk])
        return values, absent

    def factorised(
        self, X: Columns, column: int, places: Sequence[int], found: Categories
    ) -> Encoding:
        """A category's levels in X, and each row's place among them, or -1.

        Where a computed one has no finite value, its level is infinity, which no model knows.
        """
        if column not in self.computed:
            return found.factorised(places[column])
        values, absent = self.evaluate(self.computed[column], X, places, found)
        values = np.where(np.isfinite(values), values, np.where(absent, np.nan, np.inf))
        return factorise_array(values, X.where(places[column]))

    def part(self, X: Columns, column: int, places: Sequence[int], found: Categories) -> Part:
        """One of the model's columns, which lie at ``places`` in X.

        An unseen level is infinite, so it is an error exactly when its row counts. Text that is
        only compared may be anything, and all that is not looked for has the next code.
        """
        if not self.is_coded(column):
            return X.parts([places[column]])[0]
        labels = self.levels[column] if column in self.levels else self.compared[column]
        levels, codes = self.factorised(X, column, places, found)
        if column in self.casts:
            levels = cast_times(levels, self.casts[column])
        known = match_same_kind(levels, labels, X.where(places[column]))
        numbers = np.where(known < 0, np.inf if column in self.levels else len(labels), known)
        numbers = np.append(numbers, np.nan).astype(np.float32)  # for the missing code, -1
        return numbers.take(codes)[:, None]

    def parts(
        self, X: Columns, places: Sequence[int] | None, found: Categories | None = None
    ) -> list[Part]:
        """The columns to load, with categories as codes."""
        if not self.levels and not self.compared:
            return X.parts(places) if self.width else [np.empty((X.shape[0], 0))]
        parts: list[Part] = []
        places = places or range(self.width)
        found = found or Categories(X)
        for are_coded, run in groupby(range(self.width), self.is_coded):
            columns = list(run)
            if are_coded:
                parts += [self.part(X, column, places, found) for column in columns]
            else:
                parts += X.parts(places[columns[0] : columns[-1] + 1])
        return parts


def default_targets(count: int) -> tuple[str, ...]:
    return tuple(f"y{t + 1}" for t in range(count))


class Instruments(NamedTuple):
    """What stands in for a model's endogenous features, besides its other ones."""

    layout: Layout
    endogenous: tuple[int, ...]  # places among the model's features
    in_X: bool  # whether the instruments' columns were all among X's

    @staticmethod
    def column_names(layout: Layout) -> tuple[str, ...]:
        return layout.columns or tuple(f"z{j + 1}" for j in range(layout.width))

    @property
    def names(self) -> tuple[str, ...]:
        return replace(self.layout, columns=self.column_names(self.layout)).names


class Response(NamedTuple):
    """Where a formula's frame has the rest of a fit's data."""

    layout: Layout  # which makes the targets
    joined: dict[str, list[str]]  # the columns of each set of effects that combines several


class NamedWeights(NamedTuple):
    """The column that a fit's weights came from, in which later calls find them again."""

    name: str
    are_counts: bool


class Design(NamedTuple):
    """All that a fit remembers about the data that it was given."""

    layout: Layout
    intercept: bool
    drop: bool = False
    targets: tuple[str, ...] | None = None  # None for a 1-D y
    backend: str | None = None  # the frame library
    named_targets: bool = False  # tells a frame's own y1 and y2 from the default names
    instruments: Instruments | None = None
    absorbed: tuple[EffectSet, ...] = ()
    response: Response | None = None
    offset: str | bool = False  # its column's name, or whether one was given as data
    weights: NamedWeights | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return ("intercept",) * self.intercept + self.layout.names

    def match_targets(self, y: Columns) -> Columns:
        """``y`` with its columns in the order of the model's targets."""
        targets = self.targets or ("y",)
        if y.shape[1] != len(targets):
            raise ValueError(f"y has {y.shape[1]} targets but the model has {len(targets)}.")
        if not y.by_name or len(targets) == 1:
            return y
        places = {str(label): j for j, label in enumerate(y.labels or ())}
        absent = [name for name in targets if name not in places]
        if not absent:
            ordered = y.select([places[name] for name in targets])
            ordered.index = y.index
            return ordered
        named = self.named_targets or targets != default_targets(len(targets))
        moved = any(places.get(name, t) != t for t, name in enumerate(targets))
        if named or moved:
            unused = [name for name in places if name not in targets]
            raise ValueError(
                f"y has the columns {tuple(places)} but the model has {targets}."
                f"{near_miss(absent[0], unused)} Rename them, or pass an array."
            )
        return y

    def mirror(self, values: Array) -> Data:
        """Drop the last axis, over the targets, if y was 1-D."""
        if self.targets is not None:
            return values
        return float(values[0]) if values.ndim == 1 else values[..., 0]

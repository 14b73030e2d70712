"""Resolve expansions against the columns of X, into a layout."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple, Protocol

from .._data.columns import Columns, near_miss
from .._data.labels import Label
from .._data.readers.sparse import SparseColumns
from .._errors import SizeError, gibibytes, listing
from .._source.design import BaseLevel, Layout
from .._source.expressions import Expression
from .._source.program import Term
from .._types import Array
from .base_levels import spanned_by_features
from .training import PendingStatistics, TrainingRows, UnlearnedError

MOST_TERMS = 20_000
MOST_LEVELS = 5_000


def place_of(X: Columns, name: Hashable) -> int:
    if X.labels is not None and name in X.labels:
        return X.labels.index(name)
    if isinstance(name, Integral) and -X.shape[1] <= int(name) < X.shape[1]:
        return int(name) % X.shape[1]
    known = listing(X.labels) if X.labels else f"known by position, 0 to {X.shape[1] - 1}"
    raise ValueError(
        f"expand names the column {name!r}, but X's columns are {known}.{near_miss(name, X.labels)}"
    )


def check_level_count(count: int, where: str) -> None:
    if count > MOST_LEVELS:
        raise SizeError(
            f"{where} has {count:,} levels, and the limit for OneHot or a formula's term is "
            f"{MOST_LEVELS:,}. They would need {gibibytes(24 * count**2)}. Pass that column as "
            "absorb= instead, or after a formula's |, which takes millions of levels. Or merge "
            "the rare ones."
        )


def check_term_count(count: int) -> None:
    if count > MOST_TERMS:
        raise SizeError(
            f"expand would make {count:,} features, and the limit is {MOST_TERMS:,}. A fit would "
            f"need {gibibytes(24 * count**2)} of memory. Lower the degree, narrow the expansion "
            "with columns= or interactions=False, or use fewer products of categories."
        )


class Block(NamedTuple):
    """The terms of one expansion, which are not made until their count is known to be safe."""

    first_column: int
    size: int
    terms: Iterable[Term]


class PlannedBase(NamedTuple):
    """A `BaseLevel` whose terms have no places yet."""

    terms: Sequence[Term]
    total: Expression
    factor: str | None = None


class Plan:
    """A layout in the making.

    Each of the model's columns reads one of X's in one way: as numbers, as a category's codes, or
    as text to compare. One that is wanted in a second way gets a *copy*, after the others.
    """

    def __init__(self, training: TrainingRows, intercept: bool | None) -> None:
        self.training = training
        self.X = training.X
        self.intercept = intercept  # None if no fit says
        self.blocks: dict[Hashable, Block] = {}
        self.levels: dict[int, list[Label]] = {}
        self.proportions: dict[int, tuple[float, ...]] = {}
        self.compared: dict[int, list[Label]] = {}
        self.computed: dict[int, Expression] = {}
        self.bases: list[PlannedBase] = []
        self.copies: list[int] = []
        self.claimed: set[int] = set()  # by a category or a formula
        self.expanded: set[int] = set()  # by a polynomial or powers
        self._ways: dict[tuple[int, Hashable], int] = {}
        self._pending: PendingStatistics = {}

    def claim(self, j: int, way: Hashable) -> int:
        """The model's column that reads X's column ``j`` in some way."""
        if (j, way) not in self._ways:
            place = j
            if j in self.claimed:
                place = self.X.shape[1] + len(self.copies)
                self.copies.append(j)
            self.claimed.add(j)
            self._ways[j, way] = place
        return self._ways[j, way]

    def set_levels(self, place: int, labels: Sequence[Label], counts: Array | None) -> None:
        self.levels[place] = list(labels)
        if counts is not None and counts.sum():
            self.proportions[place] = tuple((counts / counts.sum()).tolist())

    def layout(self, terms: tuple[Term, ...] | None) -> Layout:
        labels = self.X.labels or ()
        places = (*range(len(labels)), *self.copies) if labels else ()
        names = tuple(str(labels[j]) for j in places)
        return Layout(
            self.X.shape[1] + len(self.copies),
            names or None,
            terms,
            self.levels,
            copies=tuple(self.copies),
            compared=self.compared,
            proportions=self.proportions,
            computed=self.computed,
        )

    def evaluate(self, expression: Expression) -> Array:
        """Its value in every row. Read only: it may be the user's own array."""
        whole = self.layout(terms=None)
        places = whole.places or range(whole.width)
        return whole.evaluate(expression, self.X, places, self.training.categories)[0]

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Go on past what is not learned yet, so that one pass over the partitions learns all."""
        try:
            yield
        except UnlearnedError as error:
            self._pending |= error.pending

    def check_learned(self) -> None:
        if self._pending:
            raise UnlearnedError(self._pending)


class Planner(Protocol):
    """An expansion."""

    @property
    def _turn(self) -> int:
        """Categories claim their columns first, then formulas, and the rest expand what is left."""

    def _add_to(self, plan: Plan) -> None: ...


def _are_the_columns(layout: Layout) -> bool:
    """Whether a formula only lists the columns, in their order."""
    terms = layout.terms or ()
    plain = (Term(((j, 1),), name=layout.column_name(j)) for j in range(layout.width))
    return len(terms) == layout.width and all(
        term._replace(group=None) == own for term, own in zip(terms, plain, strict=True)
    )


def _with_bases(layout: Layout, planned: list[PlannedBase]) -> Layout:
    """Of several categories that each span the constant, a formula's keeps its base first."""
    places = {term: j for j, term in enumerate(layout.terms or ())}
    bases = dict.fromkeys(
        BaseLevel(tuple(places[term] for term in terms), total, factor)
        for terms, total, factor in sorted(planned, key=lambda base: base.terms[0].name is None)
    )
    layout = replace(layout, bases=tuple(bases))
    return layout.without(spanned_by_features(layout, range(layout.features), lambda _: False))


def lay_out(
    training: TrainingRows, expansions: Sequence[Planner], intercept: bool | None = True
) -> Layout:
    """Each expansion's terms stand where its first column did, and other columns pass through."""
    X = training.X
    plan = Plan(training, intercept)
    if not expansions:
        return plan.layout(terms=None)
    if isinstance(X, SparseColumns):
        raise TypeError("expand= cannot take a sparse X. Add the terms to the matrix instead.")
    for expansion in sorted(expansions, key=lambda item: item._turn):
        with plan.deferring():
            expansion._add_to(plan)
    plan.check_learned()
    untouched = set(range(X.shape[1])) - plan.claimed - plan.expanded
    blocks = [*plan.blocks.values(), *(Block(j, 1, [Term(((j, 1),))]) for j in untouched)]
    check_term_count(sum(block.size for block in blocks))
    blocks.sort(key=lambda block: block.first_column)
    layout = plan.layout(tuple(dict.fromkeys(term for block in blocks for term in block.terms)))
    if plan.bases:
        return _with_bases(layout, plan.bases)
    return plan.layout(terms=None) if _are_the_columns(layout) else layout

"""The feature expansions that ``expand=`` takes."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from numbers import Integral
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from .._data.checks import check_count, check_flag, check_numbers
from .._data.containers import as_columns
from .._data.labels import Label, distinct_labels, plain_labels
from .._errors import SizeError
from .._source.design import Design
from .._source.expressions import constant
from .._source.faults import raise_on_non_finite
from .._source.program import Term
from .._source.source import Origin, Source, all_features
from .._types import Array, Data
from .base_levels import without_spanned_bases
from .plan import Block, Plan, PlannedBase, check_level_count, lay_out, place_of
from .training import Levels, TrainingRows

MOST_DEGREE = 64
LEVELS_CURE = "A batch may lack some levels, so pass OneHot(column, levels=[...])."


Column: TypeAlias = Hashable  # a name or a position
ColumnChoice: TypeAlias = Column | Iterable[Column] | None


def _as_tuple(columns: Data) -> tuple[Column, ...] | None:
    if columns is None:
        return None
    listed: Data = (columns,) if isinstance(columns, (str, Integral)) else columns
    return tuple(column.item() if isinstance(column, np.generic) else column for column in listed)


class Expansion(ABC):
    """What ``expand=`` takes."""

    _turn: ClassVar[int]

    @abstractmethod
    def _add_to(self, plan: Plan) -> None: ...

    @abstractmethod
    def _names(self) -> Sequence[Column]:
        """The columns that it names."""

    def transform(self, X: Data) -> Array:
        """Build the expanded matrix, which a fit with ``expand=`` never needs.

        Parameters
        ----------
        X : array-like or frame of shape (m, n)

        Returns
        -------
        ndarray of shape (m, terms)
            The terms in the order of a fit's ``names``, with no column of ones. Categories are
            coded as for a fit with an intercept, unless a formula says ``0 +``.
        """
        training = TrainingRows(as_columns(X, "X"))
        layout = lay_out(training, [self], intercept=None)
        parts = layout.parts(training.X, layout.places, training.categories)
        source = Source(layout, parts, [], None, False, Origin(training.X, layout.places))
        _, source = without_spanned_bases(Design(layout, intercept=False), source)
        terms = all_features(source)
        if not np.isfinite(terms).all():
            raise_on_non_finite(source, droppable=False)
        return terms


class _OfNumbers(Expansion):
    _turn = 2

    columns: tuple[Column, ...] | None

    @abstractmethod
    def _count(self, columns: int) -> int: ...

    @abstractmethod
    def _terms(self, columns: Sequence[int]) -> Iterator[Term]: ...

    def _names(self) -> Sequence[Column]:
        return self.columns or ()

    def _add_to(self, plan: Plan) -> None:
        X = plan.X
        columns = [j for j in range(X.shape[1]) if j not in plan.claimed]
        if self.columns is not None:
            columns = [place_of(X, column) for column in self.columns]
        categories = set(columns) & {*plan.levels, *plan.compared}
        if categories:
            raise ValueError(f"{X.where(min(categories))} cannot be both a category and a number.")
        plan.expanded.update(columns)
        size = self._count(len(columns))
        plan.blocks[len(plan.blocks)] = Block(min(columns, default=0), size, self._terms(columns))


@dataclass(frozen=True, init=False)
class Polynomial(_OfNumbers):
    """Powers and products of columns, up to a degree.

    Parameters
    ----------
    degree : int
        The highest total degree, from 1 to 64.
    columns : name, position or a list of them, optional
        The columns to expand; the others pass through. By default, all that no `OneHot` or
        `Terms` names.
    interactions : bool, default True
        Whether to include products of different columns.

    Examples
    --------
    >>> fr.Polynomial(2).transform([[2, 3]])
    array([[2., 3., 4., 6., 9.]])
    """

    degree: int
    columns: tuple[Column, ...] | None
    interactions: bool

    def __init__(
        self, degree: int, *, columns: ColumnChoice = None, interactions: bool = True
    ) -> None:
        if check_count("degree", degree, 1) > MOST_DEGREE:
            raise SizeError(f"degree must be at most {MOST_DEGREE}; got {degree}.")
        vars(self).update(
            degree=int(degree),
            columns=_as_tuple(columns),
            interactions=check_flag("interactions", interactions),
        )

    def _count(self, columns: int) -> int:
        if self.interactions:
            return math.comb(columns + self.degree, self.degree) - 1
        return columns * self.degree

    def _terms(self, columns: Sequence[int]) -> Iterator[Term]:
        for degree in range(1, self.degree + 1):
            if self.interactions:
                for factors in combinations_with_replacement(columns, degree):
                    yield Term(tuple(sorted(Counter(factors).items())))
            else:
                yield from (Term(((column, degree),)) for column in columns)


@dataclass(frozen=True, init=False)
class Powers(_OfNumbers):
    """Each column to each exponent.

    Parameters
    ----------
    *exponents : float
        Any but zero. Include 1 to keep the column itself.
    columns : name, position or a list of them, optional
        The columns to expand; the others pass through. By default, all that no `OneHot` or
        `Terms` names.

    Examples
    --------
    >>> fr.Powers(1, 0.5).transform([4, 9])
    array([[4., 2.],
           [9., 3.]])
    """

    exponents: tuple[float, ...]
    columns: tuple[Column, ...] | None

    def __init__(self, *exponents: float, columns: ColumnChoice = None) -> None:
        values = check_numbers("exponents", exponents)
        if values.ndim != 1 or not values.size or not values.all():
            raise ValueError(
                f"Powers takes one or more exponents other than 0, which would repeat the "
                f"intercept, as in Powers(1, 0.5); got {exponents}."
            )
        vars(self).update(exponents=tuple(values.tolist()), columns=_as_tuple(columns))

    def _count(self, columns: int) -> int:
        return columns * len(self.exponents)

    def _terms(self, columns: Sequence[int]) -> Iterator[Term]:
        return (Term(((column, power),)) for column in columns for power in self.exponents)


@dataclass(frozen=True, init=False, eq=False)
class OneHot(Expansion):
    """An indicator for each level of a column, but for the first if the model spans that base.

    Parameters
    ----------
    column : name or position
    levels : list, optional
        The levels, base first. By default they are learned from the rows that are fitted, and
        sorted. There can be at most 5,000.
    base : bool, optional
        Whether the first level is a base, with no indicator. By default it is one only if
        something stands in for it: the intercept, absorbed effects, another category with all
        its levels, a constant column, or columns that add up to a constant.

    Examples
    --------
    >>> fr.OneHot(0).transform(["b", "a", "c"])
    array([[1., 0.],
           [0., 0.],
           [0., 1.]])
    >>> fr.fit(list("aabb"), [9, 11, 19, 21], intercept=False, expand=fr.OneHot(0)).theta
    array([10., 20.])
    """

    _turn = 0

    column: str | int
    levels: tuple[Label, ...] | None
    base: bool | None

    def __init__(
        self, column: str | int, *, levels: Iterable[object] | None = None, base: bool | None = None
    ) -> None:
        if not isinstance(column, (str, Integral)):
            raise TypeError(f"OneHot takes one column; for {column!r}, pass a list of OneHots.")
        vars(self).update(
            column=column if isinstance(column, str) else int(column),
            levels=None if levels is None else _check_levels(levels),
            base=None if base is None else check_flag("base", base),
        )

    def _key(self) -> Hashable:
        """Beside an intercept the default is ``base=True``, so their accumulators may merge."""
        return self.column, self.levels, self.base is False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OneHot) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _names(self) -> Sequence[Column]:
        return [self.column]

    def _add_to(self, plan: Plan) -> None:
        j = plan.claim(place_of(plan.X, self.column), "OneHot")
        found = _Found(self.levels or (), None)
        if self.levels is None:
            observe = partial(plan.training.levels, j)
            found = plan.training.learn(("OneHot", j), observe, _sorted_levels, LEVELS_CURE)
        check_level_count(len(found.labels), plan.X.where(j))
        if found.counts is None and not plan.intercept:
            found = found._replace(counts=plan.training.counts(j, found.labels))
        # With an intercept, the indicators' means are the shares.
        plan.set_levels(j, found.labels, None if plan.intercept else found.counts)
        is_open = self.base is None and plan.intercept is False
        codes = range(0 if is_open or self.base is False else 1, len(found.labels))
        terms = [Term(((j, 1),), code) for code in codes]
        plan.blocks["OneHot", j] = Block(j, len(terms), terms)
        if is_open and terms:
            plan.bases.append(PlannedBase(terms, constant(1)))


class _Found(NamedTuple):
    labels: Sequence[Label]
    counts: Array | None


def _sorted_levels(levels: Levels) -> _Found:
    check_level_count(len(levels.values), levels.where)
    return _Found(distinct_labels(levels.values, levels.where), levels.counts)


def _check_levels(levels: Data) -> tuple[Label, ...]:
    given = levels.to_pylist() if hasattr(levels, "to_pylist") else levels  # not Arrow's scalars
    labels = tuple(plain_labels(given))
    if not labels or len(set(labels)) < len(labels):
        raise ValueError("levels must have at least one level, and none twice.")
    return labels


Expand: TypeAlias = Expansion | Sequence[Expansion] | None


def check_expand(expand: Expand) -> list[Expansion]:
    if expand is None:
        return []
    expansions: list[Data] = list(expand) if isinstance(expand, (list, tuple)) else [expand]
    if not all(isinstance(item, Expansion) for item in expansions):
        raise TypeError(
            f"expand takes a Polynomial, Powers, OneHot, Terms or a list; got {expand!r}."
        )
    return expansions


def learns_levels(expansion: Expansion) -> bool:
    return isinstance(expansion, OneHot) and expansion.levels is None

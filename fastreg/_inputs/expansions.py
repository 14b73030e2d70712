"""The feature expansions that ``expand=`` takes."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from .._errors import SizeError, gibibytes, listing
from .._types import Array, Data
from .checks import check_count, check_flag, check_numbers
from .columns import Columns, near_miss
from .containers import as_columns
from .design import Layout
from .faults import raise_on_non_finite
from .labels import Categories, Label, distinct_labels, plain_labels
from .program import Term
from .rows import load
from .source import Origin, Source
from .sparse import SparseColumns

MOST_TERMS = 20_000
MOST_LEVELS = 5_000
MOST_DEGREE = 64


Column: TypeAlias = Hashable  # a name or a position
ColumnChoice: TypeAlias = Column | Iterable[Column] | None


def _as_tuple(columns: Data) -> tuple[Column, ...] | None:
    if columns is None:
        return None
    listed: Data = (columns,) if isinstance(columns, (str, Integral)) else columns
    return tuple(column.item() if isinstance(column, np.generic) else column for column in listed)


class _Expansion:
    def transform(self, X: Data) -> Array:
        """Build the expanded matrix, which a fit with ``expand=`` never needs.

        Parameters
        ----------
        X : array-like or frame of shape (m, n)

        Returns
        -------
        ndarray of shape (m, terms)
            The terms in the order of a fit's ``names``, with no column of ones.
        """
        columns = as_columns(X, "X")
        found = Categories(columns)
        layout = lay_out(columns, [self], None, found)  # type: ignore[list-item]
        parts = layout.parts(columns, None, found)
        source = Source(layout, parts, [], None, False, Origin(columns))
        terms = np.empty((source.rows, source.features))
        for start, stop in source.chunks():
            terms[start:stop] = load(source, start, stop).values.T
        if not np.isfinite(terms).all():
            raise_on_non_finite(source, droppable=False)
        return terms


@dataclass(frozen=True, init=False)
class Polynomial(_Expansion):
    """Powers and products of columns, up to a degree.

    Parameters
    ----------
    degree : int
        The highest total degree, from 1 to 64.
    columns : name, position or a list of them, optional
        The columns to expand; the others pass through. By default, all but those of a `OneHot`.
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
class Powers(_Expansion):
    """Each column to each exponent.

    Parameters
    ----------
    *exponents : float
        Any but zero. Include 1 to keep the column itself.
    columns : name, position or a list of them, optional
        The columns to expand; the others pass through. By default, all but those of a `OneHot`.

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


@dataclass(frozen=True, init=False)
class OneHot(_Expansion):
    """An indicator for each level of a column, by default without the first, which is the base.

    Parameters
    ----------
    column : name or position
    levels : list, optional
        The levels, base first. By default they are learned from the rows that are fitted, and
        sorted. There can be at most 5,000.
    base : bool, default True
        Whether the first level is a base, with no indicator. Pass False if the model has no
        intercept, so that every level has its own coefficient.

    Examples
    --------
    >>> fr.OneHot(0).transform(["b", "a", "c"])
    array([[1., 0.],
           [0., 0.],
           [0., 1.]])
    >>> every_level = fr.OneHot(0, base=False)
    >>> fr.fit(list("aabb"), [9, 11, 19, 21], intercept=False, expand=every_level).theta
    array([10., 20.])
    """

    column: str | int
    levels: tuple[Label, ...] | None
    base: bool = True

    def __init__(
        self, column: str | int, *, levels: Iterable[object] | None = None, base: bool = True
    ) -> None:
        if not isinstance(column, (str, Integral)):
            raise TypeError(f"OneHot takes one column; for {column!r}, pass a list of OneHots.")
        vars(self).update(
            column=column if isinstance(column, str) else int(column),
            levels=None if levels is None else _check_levels(levels),
            base=check_flag("base", base),
        )

    def _indicators(self, column: int, levels: int) -> list[Term]:
        first = 1 if self.base else 0
        factors = ((column, 1),)
        return [Term(factors, level) for level in range(first, levels)]


def _check_levels(levels: Data) -> tuple[Label, ...]:
    given = levels.to_pylist() if hasattr(levels, "to_pylist") else levels  # not Arrow's scalars
    labels = tuple(plain_labels(given))
    if not labels or len(set(labels)) < len(labels):
        raise ValueError("levels must have at least one level, and none twice.")
    return labels


Expansion: TypeAlias = Polynomial | Powers | OneHot
Expand: TypeAlias = Expansion | Sequence[Expansion] | None


def check_expand(expand: Expand) -> list[Expansion]:
    if expand is None:
        return []
    expansions: list[Data] = list(expand) if isinstance(expand, (list, tuple)) else [expand]
    if not all(isinstance(item, _Expansion) for item in expansions):
        raise TypeError(f"expand takes a Polynomial, Powers, OneHot or a list; got {expand!r}.")
    return expansions


def learns_levels(expansion: Expansion) -> bool:
    return isinstance(expansion, OneHot) and expansion.levels is None


def place_of(X: Columns, column: Column) -> int:
    if X.labels is not None and column in X.labels:
        return X.labels.index(column)
    if isinstance(column, Integral) and -X.shape[1] <= int(column) < X.shape[1]:
        return int(column) % X.shape[1]
    known = listing(X.labels) if X.labels else f"known by position, 0 to {X.shape[1] - 1}"
    raise ValueError(
        f"expand names the column {column!r}, but X's columns are {known}."
        f"{near_miss(column, X.labels)}"
    )


def found_levels(X: Columns, j: int, kept: Array | None) -> Array:
    """The sorted values of a column, in the kept rows."""
    return Categories(X).levels(j, kept)


def _levels(found: Categories, j: int, category: OneHot, kept: Array | None) -> list[Label]:
    X = found.X
    levels = found.levels(j, kept) if category.levels is None else category.levels
    if len(levels) > MOST_LEVELS:
        raise SizeError(
            f"{X.where(j)} has {len(levels):,} levels, and OneHot's limit is {MOST_LEVELS:,}. They "
            f"would need {gibibytes(24 * len(levels) ** 2)}. Pass that column as absorb= instead, "
            "which takes millions of levels. Or merge the rare ones."
        )
    return distinct_labels(levels, X.where(j))


class _Block(NamedTuple):
    """The terms of one expansion, which are not made until their count is known to be safe."""

    first_column: int
    size: int
    terms: Iterable[Term]


def _numeric_blocks(
    X: Columns, expansions: Sequence[Expansion], numeric: list[int]
) -> list[_Block]:
    blocks = []
    untouched = set(numeric)
    for expansion in expansions:
        if isinstance(expansion, OneHot):
            continue
        columns = numeric
        if expansion.columns is not None:
            columns = [place_of(X, column) for column in expansion.columns]
        categories = set(columns).difference(numeric)
        if categories:
            raise ValueError(f"{X.where(min(categories))} cannot be both a category and a number.")
        untouched -= set(columns)
        size = expansion._count(len(columns))
        blocks.append(_Block(min(columns, default=0), size, expansion._terms(columns)))
    return blocks + [_Block(j, 1, [Term(((j, 1),))]) for j in untouched]


def lay_out(
    X: Columns,
    expansions: Sequence[Expansion],
    kept: Array | None = None,
    found: Categories | None = None,
) -> Layout:
    """Resolve expansions against the columns of ``X``. Each stands where its first column did."""
    width = X.shape[1]
    names = tuple(map(str, X.labels)) if X.labels else None
    if not expansions:
        return Layout(width, names)
    if isinstance(X, SparseColumns):
        raise TypeError("expand= cannot take a sparse X. Add the terms to the matrix instead.")
    categories = {place_of(X, item.column): item for item in expansions if isinstance(item, OneHot)}
    levels = {}
    blocks = []
    for j, category in categories.items():
        levels[j] = _levels(found or Categories(X), j, category, kept)
        indicators = category._indicators(j, len(levels[j]))
        blocks.append(_Block(j, len(indicators), indicators))
    blocks += _numeric_blocks(X, expansions, [j for j in range(width) if j not in levels])
    count = sum(block.size for block in blocks)
    if count > MOST_TERMS:
        raise SizeError(
            f"expand would make {count:,} features, and the limit is {MOST_TERMS:,}. A fit would "
            f"need {gibibytes(24 * count**2)} of memory. Lower the degree, or narrow the expansion "
            "with columns= or interactions=False."
        )
    blocks.sort(key=lambda block: block.first_column)
    terms = tuple(dict.fromkeys(term for block in blocks for term in block.terms))
    return Layout(width, names, terms, levels)

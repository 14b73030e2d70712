"""The sets of effects that a model absorbs, and each row's level in them."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from .._types import Array
from .columns import NativeType
from .labels import Label, Lookup, check_kinds


@dataclass(frozen=True, eq=False)
class EffectSet:
    """What a model remembers of one column of keys."""

    name: str
    levels: Array  # sorted
    native: NativeType | None = None
    # The keys' kind, or that of each column which they join. A tuple allows any of several.
    kinds: tuple[str | tuple[str, ...] | None, ...] = ()
    variables: tuple[str, ...] = ()  # the names of those on which each level has slopes
    in_X: bool = False  # whether those were columns of X, where new rows then have them too

    def __reduce__(self) -> tuple[object, ...]:
        return EffectSet, (
            self.name,
            self.levels,
            self.native,
            self.kinds,
            self.variables,
            self.in_X,
        )

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.levels, f"absorb column {self.name!r}")

    @property
    def labels(self) -> list[Label]:
        return self.lookup.labels

    @cached_property
    def possible_kinds(self) -> list[set[str]]:
        """For the keys, or for each column that they join. A set is empty if nothing is known."""
        return [{kind} if isinstance(kind, str) else set(kind or ()) for kind in self.kinds]

    def check_kinds(self, kinds: Sequence[str | None], where: str, all_found: bool) -> None:
        """Refuse new keys of other ``kinds``. Joined ones may also be given as their text."""
        if len(kinds) == len(self.possible_kinds):
            for fitted, kind in zip(self.possible_kinds, kinds, strict=True):
                check_kinds(fitted, {kind} if kind else set(), where, all_found)


def first_levels(sizes: Sequence[int] | Array) -> Array:
    """Where each set starts in a table with a row for every level, and where the last ends."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def spans_of(sizes: Sequence[int] | Array) -> list[slice]:
    """Each set's rows in such a table."""
    firsts = first_levels(sizes).tolist()
    return [slice(first, first + size) for first, size in zip(firsts, sizes, strict=False)]


class SlopeBlock(NamedTuple):
    """One set's slopes on one variable. In a table, they follow all the sets' intercepts."""

    set: int
    variable: int  # among the set's
    span: slice  # in the table
    among_slopes: slice  # in an array that has no intercepts


def slope_blocks(sets: Sequence[EffectSet]) -> list[SlopeBlock]:
    pairs = [(s, v) for s, keys in enumerate(sets) for v in range(len(keys.variables))]
    sizes = [len(keys.levels) for keys in sets]
    own = [sizes[s] for s, _ in pairs]
    spans = zip(spans_of(sizes + own)[len(sets) :], spans_of(own), strict=True)
    return [SlopeBlock(*pair, *where) for pair, where in zip(pairs, spans, strict=True)]


class RowLevels(NamedTuple):
    """Each row's level in several sets. A row that does not count has level 0."""

    codes: Array  # int32, of shape (sets, rows)
    sizes: tuple[int, ...]  # the levels in each set

    @property
    def firsts(self) -> Array:
        return first_levels(self.sizes)

    @property
    def spans(self) -> list[slice]:
        return spans_of(self.sizes)

    @property
    def loadings(self) -> Array:
        """None of these sets is one of slopes."""
        return np.zeros((0, self.codes.shape[1]))

    def take(self, rows: Array | slice) -> "RowLevels":
        return RowLevels(self.codes[:, rows], self.sizes)


class SlopedLevels(NamedTuple):
    """The same, followed by a set again for each variable on which its levels have slopes.

    In those last sets, a row gets its level's effect times its own *loading*.
    """

    codes: Array
    sizes: tuple[int, ...]
    loadings: Array  # (last sets, rows), after an axis of high and low parts if it has them

    @property
    def firsts(self) -> Array:
        return first_levels(self.sizes)

    @property
    def spans(self) -> list[slice]:
        return spans_of(self.sizes)

    def take(self, rows: Array | slice) -> "SlopedLevels":
        loadings = np.ascontiguousarray(self.loadings[..., rows])
        return SlopedLevels(self.codes[:, rows], self.sizes, loadings)


Levels: TypeAlias = RowLevels | SlopedLevels


class Effects(NamedTuple):
    """An effect of every level on each of a source's columns."""

    levels: Levels
    table: Array  # as wide as the engine's own, after an axis of high and low parts if it has them

    def of_each_set(self, rows: Array | slice) -> Iterator[Array]:
        """What it adds to some rows, in float64. Each is of shape (rows, the table's width)."""
        levels = self.levels
        plain = len(levels.sizes) - len(levels.loadings)
        for s, span in enumerate(levels.spans):
            effects = self.table[span].take(levels.codes[s, rows], axis=0)
            if s >= plain:
                effects *= levels.loadings[s - plain, rows, None]
            yield effects

    def at(self, rows: Array | slice) -> Array:
        """What they add together."""
        return reduce(operator.iadd, self.of_each_set(rows))


class Panel(NamedTuple):
    """The keys of the rows that are being fitted."""

    sets: tuple[EffectSet, ...]
    levels: RowLevels
    counts: tuple[Array, ...]  # the kept rows of each set's levels
    kept: Array | None  # marks the rows that count, unless all do
    # For each set, what its levels have slopes on: (variables, rows), and 0 in the other rows.
    variables: tuple[Array, ...] = ()  # empty if no set has any

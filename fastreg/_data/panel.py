"""The sets of effects that a model absorbs, and each row's level in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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


class Effects(NamedTuple):
    """An effect of every level on each of a source's columns."""

    levels: RowLevels
    table: Array  # as wide as the engine's own, after an axis of high and low parts if it has them


class Panel(NamedTuple):
    """The keys of the rows that are being fitted."""

    sets: tuple[EffectSet, ...]
    levels: RowLevels
    counts: tuple[Array, ...]  # the kept rows of each set's levels
    kept: Array | None  # marks the rows that count, unless all do
    # For each set, what its levels have slopes on: (variables, rows), and 0 in the other rows.
    variables: tuple[Array, ...] = ()  # empty if no set has any

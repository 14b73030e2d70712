"""Turn the columns that ``absorb=`` gives into each row's levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.columns import Columns
from .._data.encoding import Encoding, factorise
from .._data.keys import key_kinds
from .._data.labels import PLAIN_KINDS
from .._data.panel import EffectSet, Panel, RowLevels
from .._errors import SizeError
from .._threads import run_blocks
from .._types import Array
from .passes.engine import Engine
from .passes.shapes import Numbered

_MOST_ROWS = 2**29  # so that codes, and the slots of their hash table, fit 32 bits
_THREADED = 50_000  # rows


class KeyCodes(NamedTuple):
    """Columns of keys, numbered. A missing key has the code -1."""

    codes: Array  # int32, of shape (columns, rows)
    found: list[Numbered]
    kinds: list[tuple[str | None, ...]]  # of each column, or of each that it joins

    def incomplete(self) -> Array | None:
        """Mark the rows that lack a key, if any do."""
        if all(found.counts.sum() == self.codes.shape[1] for found in self.found):
            return None
        return self.codes.min(axis=0) < 0


def _number(engine: Engine, data: Columns, j: int, codes: Array, sort: bool) -> Numbered:
    """Write a column's codes to ``codes``."""

    def encode_integers(keys: Array) -> Encoding:
        own = codes[: len(keys)]
        levels, counts = engine.number_integers(keys, own)
        return Encoding(levels, own, counts)

    found = factorise(data, j, sort=sort, encode_integers=encode_integers)
    codes[:] = found.codes  # which costs nothing if they are there already
    return Numbered(found.levels, found.counts)


def number_keys(
    engine: Engine, columns: Sequence[tuple[Columns, int]], sort: bool = True
) -> KeyCodes:
    """Without ``sort``, text keeps the order in which it came, which is quicker."""
    rows = columns[0][0].shape[0]
    if rows > _MOST_ROWS:
        raise SizeError(
            f"absorb= takes at most {_MOST_ROWS:,} rows at once; got {rows:,}. For one set of "
            "effects, feed an Accumulator batches."
        )
    codes = np.empty((len(columns), rows), np.int32)

    def task(first: int, stop: int) -> list[Numbered]:
        return [_number(engine, *columns[s], codes[s], sort) for s in range(first, stop)]

    edges = range(len(columns) + 1) if rows > _THREADED else (0, len(columns))
    found = run_blocks(task, edges, list.__add__)
    kinds = [key_kinds(*column, own.levels) for column, own in zip(columns, found, strict=True)]
    return KeyCodes(codes, found, kinds)


def set_names(columns: Sequence[tuple[Columns, int]]) -> list[str]:
    """The columns' own names. One that has none, or shares it, is key1 or key2 by its place."""
    own = [str(data.labels[j]) if data.labels else "" for data, j in columns]
    by_place = ["key"] if len(own) == 1 else [f"key{s + 1}" for s in range(len(own))]
    names = [name if name and own.count(name) == 1 else by_place[s] for s, name in enumerate(own)]
    return names if len(set(names)) == len(names) else by_place


def _among_kept(codes: Array, levels: Array, kept: Array) -> Numbered:
    """Renumber in place, without the levels that only dropped rows have."""
    counts = np.bincount(codes[kept], minlength=len(levels))
    present = counts > 0
    if not present.all():
        codes[:] = (np.cumsum(present, dtype=np.int32) - 1)[codes]
    codes *= kept
    return Numbered(levels[present], counts[present])


def missing_key(data: Columns, j: int, row: int, cure: str) -> ValueError:
    return ValueError(f"{data.where(j)} has a missing key in row {row}. {cure}")


def as_panel(columns: Sequence[tuple[Columns, int]], keys: KeyCodes, kept: Array | None) -> Panel:
    """``kept`` marks the rows that count, none of which may lack a key."""
    sets = []
    counts = []
    for s, name in enumerate(set_names(columns)):
        data, j = columns[s]
        found = keys.found[s]
        if kept is not None:
            found = _among_kept(keys.codes[s], found.levels, kept)
        kinds = tuple(PLAIN_KINDS.get(kind, kind) for kind in keys.kinds[s])
        sets.append(EffectSet(name, found.levels, data.native_type(j), kinds))
        counts.append(found.counts)
    levels = RowLevels(keys.codes, tuple(map(len, counts)))
    return Panel(tuple(sets), levels, tuple(counts), kept)


def with_fewer_rows(panel: Panel, kept: Array) -> Panel:
    codes = panel.levels.codes.copy()
    found = [_among_kept(codes[s], keys.levels, kept) for s, keys in enumerate(panel.sets)]
    sets = (replace(keys, levels=own.levels) for keys, own in zip(panel.sets, found, strict=True))
    counts = tuple(own.counts for own in found)
    return Panel(tuple(sets), RowLevels(codes, tuple(map(len, counts))), counts, kept)

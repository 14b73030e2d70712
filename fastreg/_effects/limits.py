"""Levels whose effects are infinite, since all their rows have y at one end of its range.

Such a level fits its rows exactly, whatever the slopes. Taking those rows away can leave another
level so, in a later *round*. A level's *limit* is its round, with the sign of its effect: 0 for an
ordinary level, and NaN for one that lost all its rows to others. Where a row has infinite effects
of both signs, that of the earliest round prevails.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from .._data.panel import Panel, RowLevels
from .._types import Array
from .passes.engine import Engine


def _count(levels: RowLevels, rows: Array) -> Array:
    """How many of the marked rows each level has."""
    places = np.flatnonzero(rows)
    sets = zip(levels.codes, levels.sizes, strict=True)
    return np.concatenate([np.bincount(codes[places], minlength=size) for codes, size in sets])


def _row_finder(engine: Engine, levels: RowLevels, kept: Array) -> Callable[[Array], Array]:
    """From some levels to their kept rows, in no more time than those take: rounds can be many."""
    places = levels.codes + levels.firsts[:-1, None].astype(np.int32)
    counts = _count(levels, kept)
    bounds = np.append(0, counts.cumsum())
    order = engine.order_by_group(places.ravel(), np.tile(kept, len(places)), bounds)

    def rows_of(some: Array) -> Array:
        ends = counts[some].cumsum()
        at = np.arange(ends[-1]) + (bounds[some + 1] - ends).repeat(counts[some])
        return np.unique(order[at] % len(kept))

    return rows_of


def find_limits(engine: Engine, panel: Panel, ends: Array) -> tuple[Array, Array] | None:
    """Each level's limit, and marks for the rows that are left. None if all effects are finite.

    ``ends`` is -1 where y is the least that it can be, 1 where it is the most, and otherwise 0.
    """
    levels = panel.levels
    kept = np.ones(len(ends), bool) if panel.kept is None else panel.kept.copy()
    counts = np.concatenate(panel.counts)
    lows, highs = (_count(levels, (ends == end) & kept) for end in (-1, 1))
    limits = np.zeros(len(counts))
    found = np.flatnonzero((lows == counts) | (highs == counts))
    if not len(found):
        return None
    finder = cache(lambda: _row_finder(engine, levels, kept))
    turn = 1
    while len(found):
        limits[found] = np.where(lows[found] > 0, -turn, turn)
        if turn == 1:
            sets = zip(levels.spans, levels.codes, strict=True)
            marks = [(limits[span] != 0).take(codes) for span, codes in sets]
            rows = np.flatnonzero(np.any(marks, axis=0))
        else:
            rows = finder()(found)
        rows = rows[kept[rows]]
        kept[rows] = False
        places = levels.codes[:, rows] + levels.firsts[:-1, None]
        np.subtract.at(counts, places.ravel(), 1)
        np.subtract.at(lows, places[:, ends[rows] < 0].ravel(), 1)
        np.subtract.at(highs, places[:, ends[rows] > 0].ravel(), 1)
        left = counts[places]
        found = np.unique(places[(left > 0) & ((lows[places] == left) | (highs[places] == left))])
        turn += 1
    limits[(counts == 0) & (limits == 0)] = np.nan
    return limits, kept


def as_effects(limits: Array) -> Array:
    """What each limit adds to an effect: an infinity, NaN or nothing."""
    return np.where(np.abs(limits) > 0, np.copysign(np.inf, limits), limits)


def limits_of_rows(limits: Array, levels: RowLevels) -> Array:
    """The same for each row. A negative code, which is no level, adds nothing."""
    sets = zip(levels.spans, levels.codes, strict=True)
    own = np.array([np.append(limits[span], [0.0, 0.0])[codes] for span, codes in sets])
    added = np.zeros(own.shape[1])
    rows = np.flatnonzero((own != 0).any(axis=0))
    own = own[:, rows]
    rounds = np.where(np.abs(own) > 0, np.abs(own), np.inf)
    prevails = rounds == rounds.min(axis=0)
    with np.errstate(invalid="ignore"):
        added[rows] = np.where(prevails, as_effects(own), 0.0).sum(axis=0)
    return added

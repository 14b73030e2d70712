"""Find the separated rows of a fit without effects, exactly and in a few passes.

Rows that are tied among a few are tied among all. So solve for a small working set, look for rows
that its direction neither raises nor is bound to leave alone, add some of those, and repeat.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ..._moments.solution import generic
from ..._passes.sweep import in_chunks, predict
from ..._problem.losses import Likelihood
from ..._problem.options import Options
from ..._source.source import Source, kept_rows
from ..._types import Array
from .cone import widest_cone

Found = TypeVar("Found")

_DATA_ROUNDING = 2.0**-52
_LEAST_SPREAD = 2.0**-30  # of a column's centre, so that its rounding is never enlarged to matter


class Scan(Protocol):
    """One pass over all the rows, which may lie in several sources."""

    def __call__(
        self, task: Callable[[Source], Found], merge: Callable[[Found, Found], Found]
    ) -> Found: ...


def scan_of(source: Source) -> Scan:
    return lambda task, merge: task(source)


def sides_of(loss: Likelihood, y: Array) -> Array:
    """-1 or 1 where y is at its lower or upper limit, which h reaches at that infinity. Else 0."""
    return (y == loss.highest).astype(np.float64) - (y == 0)


class Freedom(NamedTuple):
    """The ways in which the slopes can grow for ever at no cost."""

    features: Array  # those with no penalty, and an open end
    sides: Array  # of each: 1 or -1 if it may only rise or only fall, else 0

    @staticmethod
    def of(options: Options, features: int) -> "Freedom":
        low, high = map(np.isfinite, options.constraints.bounds_for(features))
        penalised = options.penalties(features) + options.constraints.l1_for(features) > 0
        free = np.flatnonzero(~penalised & ~(low & high))
        return Freedom(free, low[free].astype(np.float64) - high[free])


def _chunks(source: Source, features: Array, loss: Likelihood) -> Iterator[tuple[Array, Array]]:
    """The numbers of some rows that count, and a table of them: the features, then the sides."""
    if source.sparse is None and len(features):
        wanted = np.append(features, source.features)
        for place, (values, weights, _) in in_chunks(source):
            table = values if len(wanted) == len(values) else values[wanted]
            table[-1] = sides_of(loss, table[-1])
            kept = np.flatnonzero(weights)
            yield kept + place.start, table if len(kept) == len(weights) else table[:, kept]
        return
    sides = sides_of(loss, source.target_values()[:, 0])
    kept = np.flatnonzero(kept_rows(source))
    if not len(features):
        yield kept, sides[None, kept]
        return
    matrix = source.sparse[:, features].tocsr()
    size = max(1, 2**18 // (len(features) + 1))
    for start in range(0, len(kept), size):
        rows = kept[start : start + size]
        yield rows, np.vstack([matrix[rows].toarray().T, sides[rows]])


class _Frame(NamedTuple):
    """Coordinates in which the free features are near 1, whatever their units."""

    centre: Array
    spread: Array
    intercept: bool

    @staticmethod
    def of(table: Array, intercept: bool) -> "_Frame":
        """By medians, so that one outlier does not shrink the other rows to rounding."""
        values = np.sort(table[:-1], axis=1)
        centre = values[:, values.shape[1] // 2] * intercept
        gaps = np.abs(values - centre[:, None])
        spread = [np.median(gap[gap > 0]) if gap.any() else 1.0 for gap in gaps]
        return _Frame(centre, np.maximum(spread, _LEAST_SPREAD * np.abs(centre)), intercept)

    @property
    def noise(self) -> Array:
        return np.append(0.0, _DATA_ROUNDING * np.abs(self.centre) / self.spread)

    def place(self, table: Array) -> tuple[Array, Array]:
        """A column for each row, with the constant first, and each one's length."""
        placed = np.empty(table.shape)
        placed[0] = self.intercept
        np.subtract(table[:-1], self.centre[:, None], out=placed[1:])
        placed[1:] /= self.spread[:, None]
        lengths = np.sqrt(np.einsum("ji,ji->i", placed, placed))
        return placed, lengths + (lengths == 0)


class Direction(NamedTuple):
    """A change of the parameters that takes some rows towards their y, and moves no others."""

    loss: Likelihood
    features: Array  # the free ones
    frame: _Frame
    vectors: Array  # (2, 1 + free): it, and one that moves any row outside the tied rows' span
    tolerance: float
    undetermined: Array  # the features whose slopes the other rows leave open
    moves_intercept: bool  # whether they leave that open too

    def judge(self, table: Array) -> tuple[Array, Array]:
        """Each row's rise, over its length, and marks for those that refute the direction."""
        placed, lengths = self.frame.place(table)
        changes = np.einsum("vj,ji->vi", self.vectors, placed) / lengths
        rises = changes[0] * table[-1]
        return rises, (rises <= self.tolerance) & (np.abs(changes) > self.tolerance).any(axis=0)

    def moved_rows(self, source: Source) -> Iterator[tuple[Array, Array]]:
        """As `_chunks`, but it may skip the rows that neither vector moves."""
        centre, *slopes = np.zeros((3, source.features))
        centre[self.features] = self.frame.centre
        for own, vector in zip(slopes, self.vectors, strict=True):
            own[self.features] = vector[1:] / self.frame.spread
        features = source.replace(source.inputs, [], None)
        changes = predict(features, centre, np.array(slopes), self.vectors[:, 0], allow_nan=None)
        is_still = np.abs(changes) <= self.tolerance / 2 * self.frame.intercept
        moved = np.flatnonzero(~(is_still[:, 0] & is_still[:, 1]))
        if len(moved) > source.rows / 4:
            yield from _chunks(source, self.features, self.loss)
        elif len(moved):
            for rows, table in _chunks(source.take(moved), self.features, self.loss):
                yield moved[rows], table

    def marks(self, source: Source) -> Array:
        """Mark the separated rows."""
        marks = np.zeros(source.rows, bool)
        for rows, table in self.moved_rows(source):
            marks[rows] = self.judge(table)[0] > self.tolerance
        return marks

    @property
    def separating(self) -> Array:
        """The features that it moves."""
        return self.features[np.abs(self.vectors[0, 1:]) > self.tolerance]

    def slopes(self, features: int) -> Array:
        """In the user's units."""
        slopes = np.zeros(features)
        slopes[self.features] = self.vectors[0, 1:] / self.frame.spread
        return slopes


class Separation(NamedTuple):
    direction: Direction
    rows: int  # that are separated, with any counts
    others: int
    sides: Array  # the distinct ones, of all the rows


def _evenly(count: int, most: int) -> Array:
    """Spread out, but with no stride that a period in the data could match."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * 0.6180339887498949 % 1 * count).astype(int)


def _thinned(most: int, *tables: Array) -> Array:
    """Some of the rows, among them the least and the greatest in each respect."""
    table = np.hstack(tables) if tables[1:] else tables[0]
    if table.shape[1] <= most:
        return table
    chosen = [_evenly(table.shape[1], most), table.argmin(axis=1), table.argmax(axis=1)]
    return table[:, np.unique(np.concatenate(chosen))]


def _batch(features: Array) -> int:
    return 200 + 4 * len(features)


def _first_rows(loss: Likelihood, features: Array, source: Source) -> Array:
    most = _batch(features)
    share = max(most * 2**20 // (source.rows * (len(features) + 1) + 1), 16)
    tables = [_thinned(min(share, most), table) for _, table in _chunks(source, features, loss)]
    return _thinned(most, np.zeros((len(features) + 1, 0)), *tables)


class _Trial(NamedTuple):
    """What all the rows say of a direction."""

    refuting: Array  # a table of some of those that refute it, above a row of their rises
    separated: int
    others: int

    def merge(self, other: "_Trial") -> "_Trial":
        both = np.hstack([self.refuting, other.refuting])
        most = _batch(both[2:])
        if both.shape[1] > most:  # the worst settle a boundary, and a spread finds rare levels
            worst = np.argsort(both[-1], kind="stable")[: most // 2]
            both = both[:, np.union1d(worst, _evenly(both.shape[1], most // 2))]
        return _Trial(both, self.separated + other.separated, self.others + other.others)


def _try(direction: Direction, source: Source) -> _Trial:
    counts = source.weight_values() if source.has_counts else np.broadcast_to(1, source.rows)
    observations = int(counts.sum(where=kept_rows(source)))
    trial = _Trial(np.zeros((len(direction.features) + 2, 0)), 0, observations)
    for rows, table in direction.moved_rows(source):
        rises, refutes = direction.judge(table)
        separated = int(counts[rows[rises > direction.tolerance]].sum())
        refuting = np.vstack([table[:, refutes], rises[refutes]])
        trial = trial.merge(_Trial(refuting, separated, -separated))
    return trial


def _direction_for(
    table: Array, loss: Likelihood, freedom: Freedom, intercept: bool
) -> Direction | None:
    """None if these rows alone leave no direction open."""
    frame = _Frame.of(table, intercept)
    placed, lengths = frame.place(table)
    # A bound is one more row that must not fall, and a missing intercept one that must not move.
    sides = np.append(0.0, freedom.sides)
    limited = np.flatnonzero(np.append(not intercept, freedom.sides))
    sides = np.append(table[-1], sides[limited])
    rows = np.vstack([(placed / lengths).T, np.eye(len(placed))[limited]])
    rows[sides < 0] *= -1
    tied = sides == 0
    vector, null_space, tolerance = widest_cone(rows, tied, frame.noise)
    if not null_space.size:
        return None
    is_open = np.abs(null_space).max(axis=1) > tolerance
    probe = null_space @ generic(null_space.shape[1])
    vectors = np.array([vector, probe / np.linalg.norm(probe)]) * is_open
    tolerance = max(tolerance, 2 * np.abs(rows[tied] @ vectors.T).max(initial=0.0))
    undetermined = freedom.features[is_open[1:]]
    origin = np.append(intercept, -frame.centre / frame.spread) * is_open
    moves_intercept = np.abs(origin @ null_space).max() > tolerance * np.linalg.norm(origin)
    features = freedom.features
    return Direction(loss, features, frame, vectors, tolerance, undetermined, bool(moves_intercept))


def find_separation(
    scan: Scan, loss: Likelihood, options: Options, features: int
) -> Separation | None:
    """All the rows that can be predicted perfectly, or None if the likelihood has a maximum."""
    freedom = Freedom.of(options, features)
    thin = partial(_thinned, _batch(freedom.features))
    table = np.unique(scan(partial(_first_rows, loss, freedom.features), thin), axis=1)
    while direction := _direction_for(table, loss, freedom, options.intercept):
        trial = scan(partial(_try, direction), _Trial.merge)
        larger = np.unique(np.hstack([table, trial.refuting[:-1]]), axis=1)
        if larger.shape == table.shape:
            found = Separation(direction, trial.separated, trial.others, np.unique(table[-1]))
            return found if found.rows else None
        table = larger
    return None

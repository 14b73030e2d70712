"""A source: checked data that can give any range of its rows, and copies none of them whole."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._data.columns import Columns, Deferred, Gathered, Part, Rows
from .._double_double import DoubleDouble
from .._route import Route, choose_route
from .._types import Array, Matrix
from .design import Layout
from .steps import run_program


class Origin(NamedTuple):
    """The user's own data, for messages and for keys."""

    X: Columns
    places: Sequence[int] | None = None  # of the model's columns in X, if not all of X in order
    y: Columns | None = None


class Coordinates(NamedTuple):
    """A value ``x`` is read as ``x * scale - shift``.

    Each has an entry for every feature and target, and a last one for the weights. Scales are
    powers of two, and nearly always 1.
    """

    shift: Array
    scale: Array


def _take(part: Part, rows: Rows) -> Part:
    if not isinstance(part, Deferred):
        return part[rows] if isinstance(rows, slice) else Gathered.of(part, rows)
    if isinstance(part, Gathered):
        return Gathered.of(part.array, part.rows[rows])
    if not isinstance(rows, slice):
        return Deferred(lambda some: part[rows[some]], (len(rows), part.shape[1]))
    whole = range(part.shape[0])[rows]

    def read(some: Rows) -> Array:
        if not isinstance(some, slice):
            return part[some + whole.start]
        return part[whole[some].start : whole[some].stop]

    return Deferred(read, (len(whole), part.shape[1]))


class Source:
    """Rows of features, then targets, with their weights."""

    sparse: Matrix = None  # the features as a sparse matrix, if they came as one
    positions: range | Array | None = None  # each row's number in the user's data, if that differs
    base = 0.0  # a part of the intercept that has joined the offset, to cancel its size
    first_target = 0  # the place in the user's y of the first target here
    has_counts = False  # whether a weight is the number of observations that its row stands for
    counts: Part | None = None  # those numbers, where the weights are a likelihood's working ones
    offset: Part | None = None  # (m, 1): added to a likelihood's hypothesis, and always finite

    def __init__(
        self,
        layout: Layout,
        inputs: list[Part],
        outputs: list[Part],
        weights: Part | None,
        drop: bool,
        origin: Origin,
        route: Route | None = None,
    ) -> None:
        self.layout = layout
        self.drop = drop
        self.origin = origin
        self.features = layout.features
        self.name_row: Callable[[int], str] = str  # how messages show a row's number
        self._hold(inputs, outputs, weights)
        # A source that is made from another keeps its route, so a call chooses only once.
        self.route = route or choose_route(self.numbers)

    def _hold(self, inputs: list[Part], outputs: list[Part], weights: Part | None) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.weights = weights
        self.rows: int = inputs[0].shape[0]
        self.targets: int = sum([part.shape[1] for part in outputs])
        self.columns = self.features + self.targets
        self.screened = self.drop or weights is not None  # whether some rows may not count

    @property
    def numbers(self) -> int:
        """The size that decides the route. An indicator among many counts as a quarter."""
        indicators = self.layout.summed_by_level if self.layout.levels else 0
        return self.rows * (self.columns - indicators * 3 // 4)

    @property
    def has_flat_y(self) -> bool:
        """Whether the user's y was 1-D."""
        return self.origin.y is not None and self.origin.y.ndim == 1

    @property
    def is_wide(self) -> bool:
        """More features than rows, and over the 128 whose moments cost little even so."""
        return self.features > max(self.rows, 128)

    @property
    def mostly_zeros(self) -> bool:
        """Whether visiting a sparse X's entries is faster than reading its rows in full."""
        return self.sparse is not None and self.sparse.nnz < self.rows * self.features / 12

    def replace(
        self, inputs: list[Part], outputs: list[Part], weights: Part | None, drop: bool = False
    ) -> "Source":
        other = copy.copy(self)
        other.drop |= drop
        other._hold(inputs, outputs, weights)
        return other

    def take(self, rows: Rows) -> "Source":
        """A source of some of the rows."""
        other = self.replace(
            [_take(part, rows) for part in self.inputs],
            [_take(part, rows) for part in self.outputs],
            None if self.weights is None else _take(self.weights, rows),
        )
        positions = range(self.rows) if self.positions is None else self.positions
        if isinstance(positions, range) and not isinstance(rows, slice):
            other.positions = rows + positions.start if positions.start else rows
        else:
            other.positions = positions[rows]  # type: ignore[index,assignment]
        other.counts = None if self.counts is None else _take(self.counts, rows)
        other.offset = None if self.offset is None else _take(self.offset, rows)
        other.sparse = None if self.sparse is None else self.sparse[rows]
        return other

    def chunks(self, cells: int = 2**18) -> Iterator[tuple[int, int]]:
        """Ranges of rows with about so many numbers."""
        size = max(1, cells // (self.columns + 1))
        return ((start, min(start + size, self.rows)) for start in range(0, self.rows, size))

    def identity(self) -> Coordinates:
        """The coordinates that leave every column as it is."""
        scale = np.empty(self.columns + 1)
        scale.fill(1.0)
        return Coordinates(np.zeros(self.columns + 1), scale)

    def target_values(self, start: int = 0, stop: int | None = None) -> Array:
        """Read only: it may be the user's own array."""
        parts = [part[start:stop] for part in self.outputs]
        return np.asarray(np.hstack(parts) if parts[1:] else parts[0], dtype=np.float64)

    def weight_values(self) -> Array:
        if self.weights is None:
            return np.ones(self.rows)
        return np.array(self.weights[0 : self.rows][:, 0], dtype=np.float64)


class Loaded(NamedTuple):
    """Rows that do not count are all zeros. A weight that is not valid is not finite."""

    values: Array  # (features + targets, rows)
    weights: Array
    rounding: Array | None = None  # what float64 lost from the values, if that was asked for


def _read_raw(source: Source, start: int, stop: int, raw: Array) -> Array:
    """Copy X's and y's own columns into the rows of ``raw``, and return the weights."""
    first = 0
    for part in source.inputs + source.outputs:
        raw[first : first + part.shape[1]] = part[start:stop].T
        first += part.shape[1]
    weights = np.empty(stop - start)
    if source.weights is None:
        weights.fill(1.0)
    else:
        weights[:] = source.weights[start:stop][:, 0]
    if source.drop:
        weights[np.isnan(weights) | np.isnan(raw).any(axis=0)] = 0.0
    if source.weights is not None:
        weights[weights < 0] = np.inf
    return weights


def load(
    source: Source,
    start: int,
    stop: int,
    coordinates: Coordinates | None = None,
    precise: bool = False,
    out: Array | None = None,
) -> Loaded:
    """Some rows, whose values go into ``out`` if that is given."""
    shift, scale = coordinates or source.identity()
    values = np.empty((source.columns, stop - start)) if out is None else out
    rounding = None
    with np.errstate(all="ignore"):
        program = source.layout.program(source.targets)
        if program is None:
            weights = _read_raw(source, start, stop, values)
        else:
            raw = np.empty((source.layout.width + source.targets, stop - start))
            weights = _read_raw(source, start, stop, raw)
            rounding = run_program(program, raw, values)
        if scale.tolist().count(1.0) < len(scale):
            values *= scale[:-1, None]
            weights *= scale[-1]
            rounding = None if rounding is None else rounding * scale[:-1, None]
        if precise:
            exact = DoubleDouble.sum_of(values, -shift[:-1, None])
            exact = exact if rounding is None else exact + rounding
            values[:] = exact.high
            rounding = exact.low
        else:
            if np.count_nonzero(shift):
                values -= shift[:-1, None]
            if rounding is not None:
                values += rounding
            rounding = None
    if source.screened and not weights.all():
        absent = np.flatnonzero(weights == 0)
        for array in (values,) if rounding is None else (values, rounding):
            array[:, absent] = 0.0
    return Loaded(values, weights, rounding)


def all_features(source: Source) -> Array:
    """A new array of shape (rows, features), whatever they hold."""
    features = np.empty((source.rows, source.features))
    for start, stop in source.chunks(2**16):
        features[start:stop] = load(source, start, stop).values.T
    return features


def kept_rows(source: Source) -> Array:
    """Mark the rows that count."""
    weights = source.weight_values()
    kept = weights != 0
    if not source.drop:
        return kept
    kept &= ~np.isnan(weights)
    for part in source.inputs + source.outputs:
        if isinstance(part, np.ndarray) and part.dtype.kind != "f":
            continue
        size = max(1, 2**18 // part.shape[1])
        for start in range(0, source.rows, size):
            absent = np.isnan(part[start : start + size])
            if absent.any():  # far quicker than looking along each short row
                kept[start + np.flatnonzero(absent) // part.shape[1]] = False
    return kept


def row_counts(source: Source) -> Array:
    """The observations that each kept row of a source with counts stands for."""
    if source.counts is None:
        return source.weight_values()
    return np.asarray(source.counts[0 : source.rows][:, 0], np.float64)


def observations(source: Source) -> int:
    """What the kept rows of a source with counts stand for."""
    return int(row_counts(source).sum(where=kept_rows(source)))


def repeated_rows(source: Source) -> Array | None:
    """Mark the rows that stand for several observations, if the source has counts."""
    return row_counts(source) > 1 if source.has_counts else None

"""A source: checked data that can give any range of its rows, and copies none of them whole."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array, Matrix
from .columns import Columns, Deferred, Gathered, Part, Rows
from .design import Layout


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
    first_target = 0  # the place in the user's y of the first target here
    has_counts = False  # whether a weight is the number of observations that its row stands for

    def __init__(
        self,
        layout: Layout,
        inputs: list[Part],
        outputs: list[Part],
        weights: Part | None,
        drop: bool,
        origin: Origin,
    ) -> None:
        self.layout = layout
        self.drop = drop
        self.origin = origin
        self.features = layout.features
        self.name_row: Callable[[int], str] = str  # how messages show a row's number
        self._hold(inputs, outputs, weights)

    def _hold(self, inputs: list[Part], outputs: list[Part], weights: Part | None) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.weights = weights
        self.rows: int = inputs[0].shape[0]
        self.targets: int = sum([part.shape[1] for part in outputs])
        self.columns = self.features + self.targets
        self.screened = self.drop or weights is not None  # whether some rows may not count

    @property
    def has_flat_y(self) -> bool:
        """Whether the user's y was 1-D."""
        return self.origin.y is not None and self.origin.y.ndim == 1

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

"""Read the keys that put rows into groups."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._errors import listing
from .._kernels.bounds import sort_by_code
from .._types import Array, Data
from .arrays import ArrayColumns
from .containers import as_columns, check_aligned
from .labels import factorise, factorise_array, look_up, plain_labels


class Keys(NamedTuple):
    """Sorted distinct keys, and either each row's code or, for rows in key order, their bounds."""

    levels: Array
    names: tuple[str, ...]
    row_codes: Array | None = None  # -1 for a missing key
    bounds: Array | None = None

    def codes(self) -> Any:
        if self.bounds is None:
            return self.row_codes
        return np.repeat(np.arange(len(self.levels)), np.diff(self.bounds))

    def _columns(self) -> list[Array]:
        return [self.levels[name] for name in self.levels.dtype.names or ()] or [self.levels]

    def named_columns(self) -> list[tuple[str, Array]]:
        return list(zip(self.names, self._columns(), strict=True))

    def grouped(self, drop: bool) -> tuple[Array | None, Array]:
        """The rows in key order, or None if they are already so, and each group's bounds."""
        if self.bounds is not None:
            return None, self.bounds
        codes = self.codes()
        if (absent := codes.min(initial=0) < 0) and not drop:
            raise ValueError(
                f'by has a missing key in row {codes.argmin()}. Fill it in, or pass missing="drop".'
            )
        if not len(self.levels):
            raise ValueError("by has no keys: all are missing.")
        sizes = np.bincount(codes[codes >= 0] if absent else codes, minlength=len(self.levels))
        bounds = np.concatenate([[0], sizes.cumsum()])
        order = np.empty(bounds[-1], np.int64)
        sort_by_code(codes, bounds[:-1].copy(), order)
        return order, bounds

    def find(self, other: "Keys", allow_missing: bool) -> Array:
        """The place here of each of the other's rows, or -1 for a missing key."""
        if len(other.names) != len(self.names):
            raise ValueError(
                f"by has {len(other.names)} columns but the keys have {len(self.names)}."
            )
        theirs, codes = dict(other.named_columns()), other.codes()
        names = self.names if set(theirs) == set(self.names) else other.names
        labels = list(zip(*(plain_labels(theirs[name]) for name in names), strict=True))
        places = look_up(labels, zip(*map(plain_labels, self._columns()), strict=True))
        if unseen := [labels[i] for i in np.flatnonzero(places[:-1] < 0)]:
            shown = listing([label if len(label) > 1 else label[0] for label in unseen])
            raise ValueError(f"by has the keys {shown}, which were not fitted. Remove those rows.")
        if not allow_missing and codes.min(initial=0) < 0:
            raise ValueError(f"by has a missing key in row {codes.argmin()}.")
        return places[codes]


def _pieces(X: ArrayColumns, by: Any) -> list[Any]:
    """Split ``by`` into names of columns of X, and data with a value for each row."""
    labels = X.labels if X.by_name and X.labels else ()
    listed = isinstance(by, (list, tuple)) and len(by) > 0
    if listed and len(by) == X.shape[0]:  # a value for each row, unless they are clearly columns
        listed = all(
            p in labels
            if isinstance(p, str)
            else hasattr(p, "__array__") and np.shape(p) == X.shape[:1]
            for p in by
        )
    elif listed:
        listed = all(bool(labels) if isinstance(p, str) else np.shape(p) == X.shape[:1] for p in by)
        listed &= not all(isinstance(p, str) and p not in labels for p in by)
    pieces = list(by) if listed else [by]
    if unknown := [p for p in pieces if isinstance(p, str) and p not in labels]:
        raise ValueError(f"X has no column {unknown[0]!r}. Name one, or pass a value for each row.")
    return pieces


def split_off_keys(X: Data, *keys: Any) -> tuple[ArrayColumns, Any]:
    """All of X, and X without the columns that the keys name."""
    whole: Any = as_columns(X, "X")
    if names := {p for by in keys for p in _pieces(whole, by) if isinstance(p, str)}:
        features = [j for j, label in enumerate(whole.labels) if label not in names]
        return whole, type(whole)(whole.data[:, features], "X")
    return whole, whole


def key_columns(
    by: Any, X: ArrayColumns, argument: str, y: ArrayColumns | None = None
) -> list[tuple[ArrayColumns, int]]:
    columns = []
    for piece in _pieces(X, by):
        if isinstance(piece, str):
            columns.append((X, (X.labels or ()).index(piece)))
        else:
            check_aligned(X, y, data := as_columns(piece, argument))
            columns += [(data, j) for j in range(data.shape[1])]
    if not columns:
        raise ValueError(f"{argument} is empty: it has no columns.")
    return columns


def _runs(columns: ArrayColumns, j: int) -> tuple[Array, Array] | None:
    """The levels and bounds of keys that are already sorted, which then need no codes."""
    if columns.is_text(j):
        return None
    values, absent = columns.values(j)
    with suppress(TypeError):  # objects that do not compare
        head = values[:256]
        if absent is None and len(values) and (head[1:] >= head[:-1]).all():
            edges = np.flatnonzero(values[1:] != values[:-1]) + 1
            bounds = np.concatenate([[0], edges, [len(values)]])
            levels = values[bounds[:-1]]
            if (levels[1:] > levels[:-1]).all() and levels[0] >= levels[0]:
                return levels, bounds
    return None


def read_keys(by: Any, X: ArrayColumns, y: Any = None, argument: str = "by") -> Keys:
    columns = key_columns(by, X, argument, y)
    names = [str(c.labels[j]) if c.labels else "" for c, j in columns]
    if len(columns) == 1:
        if runs := _runs(*columns[0]):
            return Keys(runs[0], (names[0] or "key",), None, runs[1])
        levels, codes = factorise(*columns[0])
        return Keys(levels, (names[0] or "key",), codes)
    if "" in names or len(set(names)) < len(names):
        names = [f"key{i + 1}" for i in range(len(names))]
    factors = [factorise(*column) for column in columns]
    present = np.flatnonzero(np.all([codes >= 0 for _, codes in factors], axis=0))
    joint = np.zeros(len(present), np.int64)
    for levels, codes in factors:
        distinct, joint = factorise_array(joint * len(levels) + codes[present], argument)
    examples, every = np.empty(len(distinct), np.int64), np.full(X.shape[0], -1)
    examples[joint], every[present] = present, joint
    fields = {
        name: levels[codes[examples]] for name, (levels, codes) in zip(names, factors, strict=True)
    }
    table = np.empty(len(examples), [(name, field.dtype) for name, field in fields.items()])
    for name, field in fields.items():
        table[name] = field
    return Keys(table, tuple(names), every)

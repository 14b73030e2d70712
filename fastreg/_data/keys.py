"""Read the keys that put rows into groups."""

from typing import NamedTuple

import numpy as np

from .._errors import listing
from .._types import Array, Data
from .columns import Columns, NativeType, near_miss
from .containers import as_columns, check_aligned
from .kinds import TEXT, check_kinds, kinds_of, kinds_of_labels
from .labels import distinct_labels, factorise, factorise_array, match, plain_labels
from .missing import is_absent
from .zones import declared_zone

_NUMPY_TIMES = frozenset({np.datetime64, np.timedelta64})


class KeyColumn(NamedTuple):
    """A column of keys, and the dtype that it was given in."""

    values: Array
    native: NativeType | None


class Grouping(NamedTuple):
    """Rows sorted by group."""

    order: Array | None  # None if they already are
    bounds: Array  # of the groups, among the sorted rows

    @staticmethod
    def of_equal(groups: int, rows: int) -> "Grouping":
        """Groups of so many rows each, one after another."""
        return Grouping(None, np.arange(groups + 1) * rows)

    def sort(self, values: Array) -> Array:
        return values if self.order is None else values[self.order]


class Keys(NamedTuple):
    """Sorted distinct keys, and either each row's code or, for rows in key order, their bounds."""

    levels: Array  # a structured array if there are several columns
    names: tuple[str, ...]
    row_codes: Array | None = None  # -1 for a missing key
    bounds: Array | None = None
    native_types: tuple[NativeType | None, ...] = ()

    def codes(self) -> Array:
        if self.bounds is not None:
            return np.repeat(np.arange(len(self.levels)), np.diff(self.bounds))
        assert self.row_codes is not None
        return self.row_codes

    def _columns(self) -> list[Array]:
        fields = self.levels.dtype.names
        return [self.levels[field] for field in fields] if fields else [self.levels]

    def named_columns(self) -> list[tuple[str, Array]]:
        return list(zip(self.names, self._columns(), strict=True))

    def frame_columns(self) -> list[tuple[str, KeyColumn]]:
        """Copies of the columns, which ``display.to_frame`` turns back into their own dtypes."""
        natives = self.native_types or (None,) * len(self.names)
        return [
            (name, KeyColumn(values.copy(), native))
            for (name, values), native in zip(self.named_columns(), natives, strict=True)
        ]

    def count_bounds(self, drop: bool) -> Array:
        """Where each group would start if the rows were in key order, and where the last ends."""
        codes = self.codes()
        some_missing = codes.min(initial=0) < 0
        if some_missing and not drop:
            raise ValueError(
                f'by has a missing key in row {codes.argmin()}. Fill it in, or pass missing="drop".'
            )
        if not len(self.levels):
            raise ValueError("by has no keys: all are missing.")
        present = codes[codes >= 0] if some_missing else codes
        sizes = np.bincount(present, minlength=len(self.levels))
        return np.concatenate([[0], sizes.cumsum()])

    def _kinds(self) -> list[set[str]]:
        natives = self.native_types or (None,) * len(self.names)
        pairs = zip(self._columns(), natives, strict=True)
        return [kinds_of(values, declared_zone(native) is not None) for values, native in pairs]

    def _counterparts(self, other: "Keys") -> list[int]:
        """The other's columns in the order of these: by name if they have the same names."""
        if len(other.names) != len(self.names):
            raise ValueError(
                f"by has {len(other.names)} columns but the keys have {len(self.names)}."
            )
        theirs = {name: j for j, name in enumerate(other.names)}
        if set(theirs) == set(self.names):
            return [theirs[name] for name in self.names]
        for name, their_name in zip(self.names, other.names, strict=True):
            if name != their_name and name in theirs:
                raise ValueError(
                    f"by has the columns {listing(other.names)} but the keys have "
                    f"{listing(self.names)}. Rename them, or put them in that order."
                )
        return list(range(len(self.names)))

    def find(self, other: "Keys", allow_missing: bool, allow_unseen: bool = False) -> Array:
        """The place here of each of the other's rows, or -1 for a missing or unseen key."""
        order = self._counterparts(other)
        counterparts = [other._columns()[j] for j in order]
        their_kinds = other._kinds()
        our_codes = []
        their_codes = []
        for ours, kinds, theirs, j in zip(
            self._columns(), self._kinds(), counterparts, order, strict=True
        ):
            levels, codes = factorise_array(ours, "by")
            labels = distinct_labels(levels, "by")
            found = match(theirs, labels)
            if kinds == {TEXT} and their_kinds[j] != kinds:  # as a file keeps some objects
                kinds = kinds_of_labels(labels)
            where = f"by column {other.names[j]!r}" if order[1:] else "by"
            check_kinds(kinds, their_kinds[j], where, all_found=bool((found >= 0).all()))
            our_codes.append(codes.tolist())
            their_codes.append(found.tolist())
        fitted = {key: place for place, key in enumerate(zip(*our_codes, strict=True))}
        places = np.array([fitted.get(key, -1) for key in zip(*their_codes, strict=True)], np.int64)
        if (places < 0).any() and not allow_unseen:
            columns = [plain_labels(column[places < 0]) for column in counterparts]
            unseen = list(zip(*columns, strict=True)) if len(columns) > 1 else columns[0]
            raise ValueError(
                f"by has the keys {listing(unseen)}, which were not fitted. Remove those rows, "
                'or predict with unseen="nan".'
            )
        codes = other.codes()
        if not allow_missing and codes.min(initial=0) < 0:
            raise ValueError(f"by has a missing key in row {codes.argmin()}.")
        return np.append(places, -1)[codes]


def _lists_columns(X: Columns, by: Data, labels: tuple[object, ...]) -> bool:
    """Whether ``by`` is a list of columns and their names, and not a key for each row."""
    if not isinstance(by, (list, tuple)) or not by:
        return False
    rows = X.shape[0]

    def clearly_a_column(piece: Data) -> bool:
        if isinstance(piece, str):
            return piece in labels
        return hasattr(piece, "__array__") and np.shape(piece) == (rows,)

    def possibly_a_column(piece: Data) -> bool:
        return bool(labels) if isinstance(piece, str) else np.shape(piece) == (rows,)

    if len(by) == rows:
        return all(map(clearly_a_column, by))
    if all(isinstance(piece, str) and piece not in labels for piece in by):
        return bool(near_miss(by[0], labels))  # misspelt names, or else too few keys
    return all(map(possibly_a_column, by))


def _pieces(X: Columns, by: Data) -> list[Data]:
    """Split ``by`` into names of columns of X, and data with a value for each row."""
    labels = X.labels if X.by_name and X.labels else ()
    pieces = list(by) if _lists_columns(X, by, labels) else [by]
    for piece in pieces:
        if isinstance(piece, str) and piece not in labels:
            raise ValueError(
                f"X has no column {piece!r}.{near_miss(piece, labels)} Name one, or pass a value "
                "for each row."
            )
    return pieces


def split_off_keys(X: Data, *keys: Data) -> tuple[Columns, Columns]:
    """All of X, and X without the columns that the keys name, both as `Columns`."""
    whole = as_columns(X, "X")
    names = {piece for by in keys for piece in _pieces(whole, by) if isinstance(piece, str)}
    if not names:
        return whole, whole
    features = [j for j, label in enumerate(whole.labels or ()) if label not in names]
    if not features:
        raise ValueError(
            f"X has no columns left for features, since {listing(sorted(names))} are keys. Add "
            "at least one."
        )
    return whole, whole.select(features)


def key_columns(
    by: Data, X: Columns, argument: str, y: Columns | None = None
) -> list[tuple[Columns, int]]:
    """Each column of keys, as its container and its place there."""
    columns = []
    for piece in _pieces(X, by):
        if isinstance(piece, str):
            columns.append((X, (X.labels or ()).index(piece)))
        else:
            data = as_columns(piece, argument)
            check_aligned(X, y, data)
            columns += [(data, j) for j in range(data.shape[1])]
    if not columns:
        raise ValueError(f"{argument} is empty: it has no columns.")
    return columns


def _runs(columns: Columns, j: int) -> tuple[Array, Array] | None:
    """The levels and bounds of keys that are already sorted, which then need no codes."""
    if columns.is_text(j):
        return None
    values, absent = columns.values(j)
    if absent is not None or not len(values):
        return None
    if values.dtype == object and not _NUMPY_TIMES.isdisjoint(map(type, values)):
        return None  # they would take other objects for times without a unit, which is deprecated
    try:
        with np.errstate(invalid="ignore"):  # from NaN among objects
            head = values[:256]
            if not (head[1:] >= head[:-1]).all():
                return None
            # A missing value equals nothing, so it starts a run, and then is not in order.
            edges = np.flatnonzero(~(values[1:] == values[:-1])) + 1
            bounds = np.concatenate([[0], edges, [len(values)]])
            levels = values[bounds[:-1]]
            in_order = (levels[1:] > levels[:-1]).all()
    except (TypeError, ValueError, ArithmeticError):  # objects that do not compare
        return None
    return (levels, bounds) if in_order and not is_absent(levels[0]) else None


def _combinations(factors: dict[str, tuple[Array, Array]], argument: str) -> tuple[Array, Array]:
    """The sorted combinations of several columns' levels that occur, and each row's code."""
    complete = np.all([codes >= 0 for _, codes in factors.values()], axis=0)
    rows = np.flatnonzero(complete)
    joint = np.zeros(len(rows), np.int64)
    for levels, codes in factors.values():
        distinct, joint = factorise_array(joint * len(levels) + codes[rows], argument)
    examples = np.empty(len(distinct), np.int64)
    examples[joint] = rows
    fields = [(name, levels.dtype) for name, (levels, _) in factors.items()]
    table = np.empty(len(examples), fields)
    for name, (levels, codes) in factors.items():
        table[name] = levels[codes[examples]]
    row_codes = np.full(len(complete), -1)
    row_codes[rows] = joint
    return table, row_codes


def read_keys(by: Data, X: Columns, y: Columns | None = None, argument: str = "by") -> Keys:
    columns = key_columns(by, X, argument, y)
    names = tuple(str(data.labels[j]) if data.labels else "" for data, j in columns)
    native_types = tuple(data.native_type(j) for data, j in columns)
    if len(columns) == 1:
        names = (names[0] or "key",)
        runs = _runs(*columns[0])
        if runs is not None:
            levels, bounds = runs
            return Keys(levels, names, bounds=bounds, native_types=native_types)
        levels, codes = factorise(*columns[0])
    else:
        if "" in names or len(set(names)) < len(names):
            names = tuple(f"key{i + 1}" for i in range(len(names)))
        factors = {name: factorise(*column) for name, column in zip(names, columns, strict=True)}
        levels, codes = _combinations(factors, argument)
    return Keys(levels, names, row_codes=codes, native_types=native_types)

"""Read the keys that ``by=``, ``absorb=`` and their like give: by name, as data, or as ``a:b``."""

from collections.abc import Container, Hashable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._errors import listing
from .._types import Array, Data
from .columns import Columns, NativeType, Part, PickedColumns, near_miss
from .containers import as_columns, check_aligned
from .encoding import Encoding, combine, count_codes, factorise, factorise_array
from .labels import (
    PLAIN_KINDS,
    TEXT,
    ZONED,
    ZONED_TEXT,
    Lookup,
    check_kinds,
    kinds_of_column,
    kinds_of_labels,
    one_kind,
    plain_labels,
    with_numpy_times,
)
from .zones import zone_name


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
        return Encoding(self.levels, self.row_codes, bounds=self.bounds).codes

    def _columns(self) -> list[Array]:
        fields = self.levels.dtype.names
        return [self.levels[field] for field in fields] if fields else [self.levels]

    def named_columns(self) -> list[tuple[str, Array]]:
        return list(zip(self.names, self._columns(), strict=True))

    def zones(self) -> list[str | None]:
        """The name of each column's time zone."""
        return list(map(zone_name, self.native_types or (None,) * len(self.names)))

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
        sizes = count_codes(codes, len(self.levels))
        if sizes.sum() < len(codes) and not drop:
            raise ValueError(
                f'by has a missing key in row {codes.argmin()}. Fill it in, or pass missing="drop".'
            )
        if not len(self.levels):
            raise ValueError("by has no keys: all are missing.")
        return np.concatenate([[0], sizes.cumsum()])

    def _kinds(self) -> list[set[str]]:
        natives = self.native_types or (None,) * len(self.names)
        pairs = zip(self._columns(), natives, strict=True)
        return [kinds_of_column(values, native) for values, native in pairs]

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
        stacked = []  # for each column, our keys' codes and then theirs
        for ours, kinds, theirs, j in zip(
            self._columns(), self._kinds(), counterparts, order, strict=True
        ):
            levels, codes = factorise_array(ours, "by")
            lookup = Lookup(levels, "by")
            found = lookup.find(theirs)
            kinds = {PLAIN_KINDS.get(kind, kind) for kind in kinds}
            if kinds == {TEXT} and their_kinds[j] != kinds:  # as a file keeps some objects
                kinds = kinds_of_labels(lookup.labels)
            where = f"by column {other.names[j]!r}" if order[1:] else "by"
            check_kinds(kinds, their_kinds[j], where, all_found=bool((found >= 0).all()))
            stacked.append(Encoding(levels, np.concatenate([codes, found])))
        joint = combine(stacked)
        count = len(self.levels)
        fitted = np.full(len(joint.levels) + 1, -1)  # the last is for the code -1
        fitted[joint.codes[:count]] = np.arange(count)
        places = fitted[joint.codes[count:]]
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
            return joined_names(piece, labels)[0] in labels
        return hasattr(piece, "__array__") and np.shape(piece) == (rows,)

    def possibly_a_column(piece: Data) -> bool:
        return bool(labels) if isinstance(piece, str) else np.shape(piece) == (rows,)

    if len(by) == rows:
        return all(map(clearly_a_column, by))
    if all(isinstance(piece, str) and not clearly_a_column(piece) for piece in by):
        return bool(near_miss(by[0], labels))  # misspelt names, or else too few keys
    return all(map(possibly_a_column, by))


def _pieces(X: Columns, by: Data) -> list[Data]:
    """Split ``by`` into names of columns of X, and data with a value for each row."""
    labels = X.labels if X.by_name and X.labels else ()
    pieces = list(by) if _lists_columns(X, by, labels) else [by]
    for piece in pieces:
        if isinstance(piece, str) and joined_names(piece, labels)[0] not in labels:
            parts = [part.strip() for part in piece.split(":")]
            absent = [part for part in parts if part not in labels]
            name = absent[0] if len(absent) < len(parts) else piece
            raise ValueError(
                f"X has no column {name!r}.{near_miss(name, labels)} Name one, or pass a value "
                "for each row."
            )
    return pieces


def listed_keys(X: Data, by: Data) -> Data:
    """``"state:year"`` as the list of those names, unless it names one column."""
    if not isinstance(by, str) or ":" not in by or by in (as_columns(X, "X").labels or ()):
        return by
    return [name.strip() for name in by.split(":")]


def split_off_keys(X: Data, *keys: Data) -> tuple[Columns, Columns]:
    """All of X, and X without the columns that the keys name, both as `Columns`."""
    whole = as_columns(X, "X")
    pieces = [piece for by in keys for piece in _pieces(whole, by) if isinstance(piece, str)]
    names = {name for piece in pieces for name in joined_names(piece, whole.labels or ())}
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
    """Each column of keys, as its container and its place there. ``"a:b"`` is one of pairs."""
    columns: list[tuple[Columns, int]] = []
    for piece in _pieces(X, by):
        if isinstance(piece, str):
            labels = X.labels or ()
            places = [labels.index(name) for name in joined_names(piece, labels)]
            columns.append((JoinedKeys(X, places, piece), 0) if places[1:] else (X, places[0]))
        else:
            data = as_columns(piece, argument)
            check_aligned(X, y, data)
            columns += [(data, j) for j in range(data.shape[1])]
    if not columns:
        raise ValueError(f"{argument} is empty: it has no columns.")
    return columns


def read_keys(by: Data, X: Columns, y: Columns | None = None, argument: str = "by") -> Keys:
    columns = key_columns(by, X, argument, y)
    names = tuple(str(data.labels[j]) if data.labels else "" for data, j in columns)
    native_types = tuple(data.native_type(j) for data, j in columns)
    each = [factorise(*column) for column in columns]
    if len(columns) == 1:
        names = (names[0] or "key",)
        (found,) = each
    else:
        if "" in names or len(set(names)) < len(names):
            names = tuple(f"key{i + 1}" for i in range(len(names)))
        found = combine(each)
        fields = [(name, own.levels.dtype) for name, own in zip(names, each, strict=True)]
        table = np.empty(len(found.levels), fields)
        for name, own, places in zip(names, each, found.levels.T, strict=True):
            table[name] = own.levels[places]
        found = found.relabelled(table)
    codes = found.codes if found.bounds is None else None
    return Keys(found.levels, names, codes, found.bounds, native_types)


def _escaped(label: object) -> str:
    return str(label).replace("\\", "\\\\").replace(":", "\\:")


def joined_key(labels: Sequence[object]) -> str:
    """One row's key."""
    return ":".join(map(_escaped, labels))


def joined_names(name: str, labels: Container[Hashable]) -> list[str]:
    """The columns that a name such as ``"firm:year"`` joins. One that joins none is itself."""
    parts = [part.strip() for part in name.split(":")]
    return parts if name not in labels and all(part in labels for part in parts) else [name]


class JoinedKeys(Columns):
    """One column of text such as ``"acme:2020"``, which is missing wherever any part is.

    The text cannot tell 1 from "1", so each part must have one kind, which `encode` notes.
    """

    ndim = 1

    def __init__(self, X: Columns, places: Sequence[int], name: str) -> None:
        self.X = X
        self.places = places
        self.argument = X.argument
        self.labels = (name,)
        self.shape = (X.shape[0], 1)
        self.kinds: list[str | None] = [None] * len(places)

    def parts(self, columns: Sequence[int] | None = None) -> list[Part]:
        raise TypeError(f"{self.where(0)} holds keys, and not numbers.")

    def is_text(self, j: int) -> bool:
        return True

    def encode(self, j: int) -> tuple[Array, Array]:
        each = []
        for position, place in enumerate(self.places):
            found = factorise(self.X, place, sort=False)
            levels = found.levels
            (kind,) = key_kinds(self.X, place, levels)
            self.kinds[position] = TEXT if kind == ZONED_TEXT else kind  # it is joined as it is
            if kind == ZONED:  # so that the text is the same in every zone
                levels = with_numpy_times(levels)
            words = [":" * bool(position) + _escaped(label) for label in plain_labels(levels)]
            each.append(found.relabelled(np.array(words, object)))
        joint = combine(each)
        words_of = (own.levels[places] for own, places in zip(each, joint.levels.T, strict=True))
        return reduce(np.add, words_of), joint.codes


def key_kinds(data: Columns, j: int, levels: Array) -> tuple[str | None, ...]:
    """The kind of a column's ``levels``, or that of each column which it joins."""
    while isinstance(data, PickedColumns):
        data, j = data.picks[j]
    if isinstance(data, JoinedKeys):
        return tuple(data.kinds)
    return (one_kind(levels, data.native_type(j), data.where(j)),)

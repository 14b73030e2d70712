"""The one key encoder, for categories, groups, effects, clusters and folds alike.

`factorise` numbers a column, `combine` numbers several together, and `Lookup` finds new keys among
fitted levels. Values are compared in their own type, never through float64. A model remembers each
level as a *label*, which JSON holds exactly, and which is the same in every container.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._types import Array, Data
from .columns import Columns
from .kinds import (
    DURATIONS,
    NAIVE,
    NUMBERS,
    TEXT,
    ZONED,
    ZONED_TEXT,
    check_date_formats,
    check_kinds,
    kinds_of,
    kinds_of_column,
    kinds_of_labels,
)
from .missing import is_absent
from .zones import ZonedTime, declared_zone, in_zone, instant_of, zoned_time

Label: TypeAlias = str | int | float

_NUMPY_TIMES = frozenset({np.datetime64, np.timedelta64})
_SAMPLE = 128  # keys at the start, and as many throughout, which expose most that are not sorted


class Encoding:
    """Keys as their distinct levels and a code for each row. It unpacks as ``levels, codes``.

    Rows in key order give the ``bounds`` of each level's run, and make codes only if asked.
    """

    def __init__(
        self,
        levels: Array,
        codes: Array | None = None,
        counts: Array | None = None,
        bounds: Array | None = None,
    ) -> None:
        self.levels = levels
        self.bounds = bounds
        self._codes = codes
        self._counts = counts

    @property
    def codes(self) -> Array:
        """Each row's place among the levels, or -1 for a missing key."""
        if self._codes is None:
            self._codes = np.repeat(np.arange(len(self.levels)), self.counts)
        return self._codes

    @property
    def counts(self) -> Array:
        """The rows of each level."""
        if self._counts is not None:
            return self._counts
        if self.bounds is not None:
            return np.diff(self.bounds)
        return count_codes(self.codes, len(self.levels))

    def __iter__(self) -> Iterator[Array]:
        return iter((self.levels, self.codes))

    def __getitem__(self, place: int) -> Array:
        return (self.levels, self.codes)[place]

    def relabelled(self, levels: Array) -> "Encoding":
        return Encoding(levels, self._codes, self._counts, self.bounds)

    def with_missing(self, absent: Array | None) -> "Encoding":
        """The same among more rows, of which ``absent`` marks those that have no key."""
        if absent is None:
            return self
        codes = np.full(len(absent), -1)
        codes[~absent] = self.codes
        return Encoding(self.levels, codes, self._counts)


IntegerEncoder: TypeAlias = Callable[[Array], Encoding]


def count_codes(codes: Array, levels: int) -> Array:
    """How often each of so many levels occurs. The code -1 is not counted."""
    if codes.min(initial=0) >= 0:
        return np.bincount(codes, minlength=levels)
    return np.bincount(codes + 1, minlength=levels + 1)[1:]


def _objects(items: Sequence[object]) -> Array:
    return np.fromiter(items, object, len(items))  # np.array would unpack tuples


def distinct_objects(values: Array, where: str) -> tuple[Array, Array]:
    """The distinct objects as they first appear, and each one's place among them, or -1."""
    items = values.tolist()
    try:
        places = dict.fromkeys(items, -1)
    except TypeError:  # not every missing value can be hashed
        items = [None if is_absent(item) else item for item in items]
        try:
            places = dict.fromkeys(items, -1)
        except TypeError as error:
            raise TypeError(f"{where} cannot be labels ({error}). Use text or numbers.") from error
    present = [item for item in places if not is_absent(item)]
    places.update(zip(present, range(len(present)), strict=True))
    return _objects(present), np.fromiter(map(places.__getitem__, items), np.int64, len(items))


def _unsortable(items: Sequence[object], where: str, kinds: str = "") -> TypeError:
    types = " and ".join(sorted({type(item).__name__ for item in items}))
    return TypeError(
        f"{where} has labels that cannot be sorted, of type {types}{kinds}. Give them one type or, "
        "for OneHot, pass levels=."
    )


def _sort_objects(values: Array, where: str) -> Encoding:
    distinct, codes = distinct_objects(values, where)
    items = distinct.tolist()
    kinds = sorted(kinds_of(distinct))
    if kinds[1:]:  # some of which would sort, as NumPy's durations do among integers
        raise _unsortable(items, where, f": {' and '.join(kinds)}")
    try:
        order = sorted(range(len(items)), key=items.__getitem__)
    except TypeError as error:
        raise _unsortable(items, where) from error
    ranks = np.full(len(items) + 1, -1)
    ranks[order] = np.arange(len(items))
    return Encoding(distinct[order], ranks[codes])


def _may_be_sorted(values: Array) -> bool:
    sample = np.concatenate([values[:_SAMPLE], values[_SAMPLE :: len(values) // _SAMPLE + 1]])
    if values.dtype != object:
        return bool((sample[1:] >= sample[:-1]).all())
    hash(sample[0])  # a list is no key, sorted or not
    # NumPy's times would take other objects for times without a unit, which is deprecated.
    return bool(
        _NUMPY_TIMES.isdisjoint(map(type, sample))
        and (sample[1:] >= sample[:-1]).all()
        and _NUMPY_TIMES.isdisjoint(map(type, values))
    )


def _find_runs(values: Array) -> Encoding | None:
    """Keys that are already sorted, and none missing. Others give None."""
    try:
        with np.errstate(invalid="ignore"):  # from NaN among objects
            if not _may_be_sorted(values):
                return None
            # A missing value equals nothing, so it starts a run, and then is not in order.
            edges = np.flatnonzero(~(values[1:] == values[:-1])) + 1
            bounds = np.concatenate([[0], edges, [len(values)]])
            levels = values[bounds[:-1]]
            in_order = (levels[1:] > levels[:-1]).all()
    except (TypeError, ValueError, ArithmeticError):  # objects that do not compare
        return None
    if not in_order or is_absent(levels[0]):
        return None
    return Encoding(levels + 0 if levels.dtype.kind == "f" else levels, bounds=bounds)  # no -0


def _encode_integers(values: Array) -> Encoding:
    if (runs := _find_runs(values)) is not None:
        return runs
    low = int(values.min())
    high = int(values.max())
    if high - low >= 4 * len(values) or high >= 2**63:  # otherwise counting beats sorting
        return Encoding(*np.unique(values, return_inverse=True))
    codes = np.subtract(values, low, dtype=np.int64, casting="unsafe")
    present = np.zeros(high - low + 1, bool)
    present[codes] = True
    levels = (np.flatnonzero(present) + low).astype(values.dtype)
    return Encoding(levels, codes if present.all() else (np.cumsum(present) - 1)[codes])


def _as_integers(values: Array) -> tuple[Array, Array | None] | None:
    """The keys that are not missing as integers, if they are whole, and marks for the others."""
    kind = values.dtype.kind
    if kind == "b":
        return values.astype(np.uint8), None
    if kind not in "fMm":
        return None
    absent = np.isnan(values)
    gaps = absent if absent.any() else None
    present = values if gaps is None else values[~absent]
    if not len(present) or (kind == "f" and (np.rint(present) != present).any()):
        return None
    if kind == "f" and max(-float(present.min()), float(present.max())) >= 2**52:
        return None
    return present.astype(np.int64), gaps


def factorise_array(
    values: Array, where: str, sort: bool = True, encode_integers: IntegerEncoder = _encode_integers
) -> Encoding:
    """`factorise` for a 1-D array, which ``where`` names in messages."""
    if not len(values):
        return Encoding(values.copy(), np.zeros(0, np.int64))
    if values.dtype.kind in "iu":
        return encode_integers(values)
    if values.dtype == object and not sort:
        return Encoding(*distinct_objects(values, where))
    if (runs := _find_runs(values)) is not None:
        return runs
    if values.dtype == object:
        return _sort_objects(values, where)
    if (whole := _as_integers(values)) is not None:
        integers, absent = whole
        found = encode_integers(integers)
        return found.relabelled(found.levels.astype(values.dtype)).with_missing(absent)
    levels, codes = np.unique(values, return_inverse=True)
    count = np.count_nonzero(levels == levels)  # NaN and NaT sort last
    codes[codes >= count] = -1
    return Encoding(levels[:count], codes)


def factorise(
    columns: Columns,
    j: int,
    *,
    sort: bool = True,
    encode_integers: IntegerEncoder = _encode_integers,
) -> Encoding:
    """A column's sorted levels, and each row's place among them.

    Without ``sort``, text and objects keep any order, which is quicker, and may mix types.
    Dates and whole floats are encoded as integers, for which a compiled way may be passed.
    """
    if not columns.is_text(j):
        values, absent = columns.values(j)
        return factorise_array(values, columns.where(j), sort, encode_integers).with_missing(absent)
    distinct, codes = columns.encode(j)
    levels, places = factorise_array(distinct, columns.where(j), sort)
    if np.array_equal(places, np.arange(len(places))):
        return Encoding(levels, codes.astype(np.int64, copy=False))
    return Encoding(levels, np.append(places, -1)[codes])


def combine(columns: Sequence[Encoding]) -> Encoding:
    """The combinations of several columns that occur. A row that lacks any key has none.

    The levels have shape (combinations, columns): places among each column's own, sorted by row.
    """
    absent = np.any([column.codes < 0 for column in columns], axis=0)
    gaps = absent if absent.any() else None
    first, *others = (own.codes if gaps is None else own.codes[~absent] for own in columns)
    joint = Encoding(np.arange(len(columns[0].levels))[:, None], first)
    for column, codes in zip(columns[1:], others, strict=True):
        size = np.int64(max(1, len(column.levels)))
        pairs = factorise_array(joint.codes * size + codes, "")
        earlier, latest = np.divmod(pairs.levels, size)
        joint = pairs.relabelled(np.column_stack([joint.levels[earlier], latest]))
    return joint.with_missing(gaps)


class Categories:
    """The columns of ``X`` as categories, each of which is factorised only once."""

    def __init__(self, X: Columns) -> None:
        self.X = X
        self._found: dict[int, Encoding] = {}

    def factorised(self, j: int) -> Encoding:
        """With the levels in any order, and times in their own zone."""
        if j not in self._found:
            found = factorise(self.X, j, sort=False)
            zone = declared_zone(self.X.native_type(j)) if found.levels.dtype.kind == "M" else None
            self._found[j] = found.relabelled(in_zone(found.levels, zone)) if zone else found
        return self._found[j]

    def tally(self, j: int, kept: Array | None) -> tuple[Array, Array]:
        """The sorted values of a column in the kept rows, and how often each occurs."""
        found = self.factorised(j)
        counts = found.counts if kept is None else count_codes(found.codes[kept], len(found.levels))
        present = counts > 0
        ordered, places = factorise_array(found.levels[present], self.X.where(j))
        return ordered, np.bincount(places, counts[present], len(ordered))


def unite_levels(parts: Iterable[Array], where: str) -> Array:
    """The sorted levels of a column, from those of its parts."""
    return factorise_array(_objects([level for part in parts for level in part]), where).levels


def as_numpy_time(value: Data) -> Data:
    """A date, time or duration as NumPy's, in UTC. Anything else is returned as it is."""
    if isinstance(value, ZonedTime):
        return value.utc
    if not isinstance(value, (date, timedelta)):
        return value
    if hasattr(value, "asm8"):  # pandas' own kinds, which have nanoseconds
        return value.asm8
    if isinstance(value, timedelta):
        return np.timedelta64(value)
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(timezone.utc).replace(tzinfo=None)
    return np.datetime64(value)


def with_numpy_times(levels: Array) -> Array:
    """Dates and durations that are objects become NumPy's, in UTC."""
    if levels.dtype != object or kinds_of(levels[:1]).isdisjoint({NAIVE, ZONED, DURATIONS}):
        return levels
    return np.array([as_numpy_time(level) for level in levels])


def cast_times(levels: Array, dtype: str) -> Array:
    """Times or durations in a dtype of NumPy's. Keys of any other kind are left as they are.

    With "i8", durations become counts of nanoseconds.
    """
    suitable = ({NAIVE}, {ZONED}, {NAIVE, ZONED}) if dtype == "M8" else ({DURATIONS},)
    if kinds_of(levels) not in suitable:
        return levels
    times = with_numpy_times(levels)
    return (times.astype("m8[ns]") if dtype == "i8" else times).astype(dtype)


def _duration_label(duration: np.timedelta64) -> str:
    whole = duration.astype("m8[us]")
    text = str(whole.item())
    unit = np.datetime_data(duration.dtype)[0]
    if unit not in ("ns", "ps", "fs", "as") or duration == whole:
        return text
    attoseconds = int((duration - whole).astype("m8[as]").astype(np.int64))
    microseconds = "" if "." in text else ".000000"
    return f"{text}{microseconds}{attoseconds:012}".rstrip("0")


def _label(value: Data) -> Label:
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        value = zoned_time(as_numpy_time(value), offset)
    if isinstance(value, ZonedTime):
        return value.label
    value = as_numpy_time(value)
    if isinstance(value, np.timedelta64):
        return _duration_label(value)
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, (np.bool_, np.integer, np.floating, np.str_)):
        value = value.item()
    if isinstance(value, float):
        if value.is_integer():
            return int(value)
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, (str, int)) else str(value)


def plain_labels(levels: Iterable[object]) -> list[Label]:
    """Levels as values that JSON holds exactly. Dates and other objects become text."""
    if isinstance(levels, np.ndarray) and levels.dtype.kind in "biufUO":
        levels = levels.tolist()
    return [
        level if type(level) in (str, int) else _label(level)  # type: ignore[misc]
        for level in levels
    ]


def distinct_labels(levels: Iterable[object], where: str) -> list[Label]:
    """The labels of distinct levels, which must tell them apart."""
    labels = plain_labels(levels)
    if len(set(labels)) < len(labels):
        raise ValueError(f"{where} has different labels that print alike. Use text or numbers.")
    return labels


def _other_precisions(number: float) -> list[float]:
    """The same decimal in other floats: float32's 0.1 is not float64's, but both mean 0.1."""
    others = []
    for kind in (np.float32, np.float16):
        with np.errstate(over="ignore"):
            narrow = kind(number)
        exact = float(narrow)
        printed = float(str(narrow))
        if number == exact:
            others.append(printed)
        elif number == printed:
            others.append(exact)
    return [other for other in others if not other.is_integer()]


def _by_decimal_value(known: Sequence[Label]) -> dict[Decimal, int]:
    """Decimals are remembered as text, whose trailing zeros depend on the column's scale."""
    places = {}
    for place, label in enumerate(known):
        try:
            number = Decimal(str(label))
        except InvalidOperation:
            continue
        if number.is_finite():
            places[number] = place
    return places


class Lookup:
    """Finds new keys among fitted levels. It is worth keeping where those are many.

    ``known`` has their labels, or is the array of the sorted levels themselves.
    """

    def __init__(self, known: Sequence[Label] | Array, where: str = "") -> None:
        self._known = known
        self._where = where

    @cached_property
    def labels(self) -> list[Label]:
        known = self._known
        return distinct_labels(known, self._where) if isinstance(known, np.ndarray) else list(known)

    @cached_property
    def _places(self) -> dict[Label, int]:
        return {label: place for place, label in enumerate(self.labels)}

    @cached_property
    def _decimals(self) -> dict[Decimal, int]:
        return _by_decimal_value(self.labels)

    @cached_property
    def _instants(self) -> dict[Label, int]:
        """The places by the labels of UTC, so that times match across zones."""
        pairs = ((instant_of(label), place) for place, label in enumerate(self.labels))
        return self._places | {_label(utc): place for utc, place in pairs if utc is not None}

    @cached_property
    def _holds_times(self) -> bool:
        """Whether the levels are known to be times, and not text that only spells some."""
        known = self._known
        return isinstance(known, np.ndarray) and not kinds_of(known[:1]).isdisjoint({NAIVE, ZONED})

    def find(self, levels: Array) -> Array:
        """Each level's place among those that are known, or -1."""
        known = self._known
        alike = isinstance(known, np.ndarray) and known.dtype == levels.dtype and len(known)
        if alike and levels.dtype.kind in "iuMm":  # which are searched without making labels
            if np.array_equal(levels, known):
                return np.arange(len(levels))
            nearest = np.searchsorted(known, levels).clip(max=len(known) - 1)
            return np.where(np.take(known, nearest) == levels, nearest, -1)
        places = self._places
        labels = plain_labels(levels)
        if self._holds_times and kinds_of_column(levels, None) == {ZONED_TEXT}:
            return np.array([self._instants.get(_label(instant_of(text)), -1) for text in labels])
        found = np.array([places.get(label, -1) for label in labels], np.int64)
        for i in np.flatnonzero(found < 0).tolist():
            label = labels[i]
            if isinstance(label, float):
                near = (places[other] for other in _other_precisions(label) if other in places)
                found[i] = next(near, -1)
            elif isinstance(levels[i], Decimal):
                found[i] = self._decimals.get(levels[i], -1)
            elif isinstance(levels[i], (date, np.datetime64, ZonedTime)):
                found[i] = self._instants.get(_label(as_numpy_time(levels[i])), -1)
        return found


def match(levels: Array, known: Sequence[Label]) -> Array:
    """Each level's place among the known labels, or -1."""
    return Lookup(known).find(levels)


def match_same_kind(levels: Array, known: Sequence[Label], where: str) -> Array:
    """As `match`, but a level of another kind than the labels is an error."""
    places = match(levels, known)
    given = kinds_of(levels)
    if (places < 0).any() or given - {NUMBERS, TEXT}:
        check_kinds(kinds_of_labels(known), given, where)
        check_date_formats(levels[places < 0], known, where)
    return places

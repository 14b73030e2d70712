"""The one rule for what a key or a level is: which values are distinct, and which match.

Values are compared in their own type, never through float64. A model remembers each as a *label*,
which JSON holds exactly, and which is the same in every container.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._types import Array, Data
from .columns import Columns
from .kinds import NUMBERS, TEXT, check_kinds, kinds_of, kinds_of_labels
from .missing import is_absent
from .zones import ZonedTime, declared_zone, in_zone, instant_of, zoned_time

Label: TypeAlias = str | int | float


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


def _factorise_objects(values: Array, where: str) -> tuple[Array, Array]:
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
    return distinct[order], ranks[codes]


def _factorise_by_counting(values: Array, low: int, high: int) -> tuple[Array, Array]:
    codes = np.subtract(values, low, dtype=np.int64, casting="unsafe")
    present = np.zeros(high - low + 1, bool)
    present[codes] = True
    levels = (np.flatnonzero(present) + low).astype(values.dtype)
    if present.all():
        return levels, codes
    return levels, (np.cumsum(present) - 1)[codes]


def _factorise_whole_floats(values: Array) -> tuple[Array, Array] | None:
    """Count floats that hold integers of a small range or NaN. Others give None."""
    low = float(np.fmin.reduce(values))
    high = float(np.fmax.reduce(values))
    if not (high - low < 4 * len(values) and max(-low, high) < 2**52):
        return None
    absent = np.isnan(values)
    gaps = absent.any()
    filled = np.where(absent, values.dtype.type(low), values) if gaps else values
    if (np.rint(filled) != filled).any():
        return None
    levels, codes = _factorise_by_counting(filled, int(low), int(high))
    if gaps:
        codes[absent] = -1
    return levels, codes


def factorise_array(values: Array, where: str) -> tuple[Array, Array]:
    """The sorted levels, and each value's place among them, or -1 for a missing one."""
    if values.dtype == object:
        return _factorise_objects(values, where)
    if values.dtype.kind in "iu" and len(values):
        low = int(values.min())
        high = int(values.max())
        if high - low < 4 * len(values) and high < 2**63:  # counting beats sorting
            return _factorise_by_counting(values, low, high)
    if values.dtype.kind == "b":
        levels, codes = _factorise_by_counting(values.astype(np.uint8), 0, 1)
        return levels.astype(bool), codes
    if values.dtype.kind == "f" and len(values):
        counted = _factorise_whole_floats(values)
        if counted is not None:
            return counted
    levels, codes = np.unique(values, return_inverse=True)
    count = np.count_nonzero(levels == levels)  # NaN and NaT sort last
    codes[codes >= count] = -1
    return levels[:count], codes


def factorise(columns: Columns, j: int, *, sort: bool = True) -> tuple[Array, Array]:
    """A column's levels and each row's place among them, or -1. Unsorted, they may mix types."""

    def split(values: Array) -> tuple[Array, Array]:
        if values.dtype == object and not sort:
            return distinct_objects(values, columns.where(j))
        return factorise_array(values, columns.where(j))

    if columns.is_text(j):
        distinct, codes = columns.encode(j)
        levels, places = split(distinct)
        if not sort and np.array_equal(places, np.arange(len(places))):
            return levels, codes.astype(np.int64, copy=False)
        return levels, np.append(places, -1)[codes]
    values, absent = columns.values(j)
    levels, codes = split(values)
    if absent is None:
        return levels, codes
    every = np.full(len(absent), -1)
    every[~absent] = codes
    return levels, every


class Categories:
    """The columns of ``X`` as categories, each of which is factorised only once."""

    def __init__(self, X: Columns) -> None:
        self.X = X
        self._found: dict[int, tuple[Array, Array]] = {}

    def factorised(self, j: int) -> tuple[Array, Array]:
        """A column's levels in any order, and each row's place among them, or -1."""
        if j not in self._found:
            levels, codes = factorise(self.X, j, sort=False)
            zone = declared_zone(self.X.native_type(j)) if levels.dtype.kind == "M" else None
            self._found[j] = levels if zone is None else in_zone(levels, zone), codes
        return self._found[j]

    def tally(self, j: int, kept: Array | None) -> tuple[Array, Array]:
        """The sorted values of a column in the kept rows, and how often each occurs."""
        levels, codes = self.factorised(j)
        if kept is None and codes.min(initial=0) >= 0:
            counts = np.bincount(codes, minlength=len(levels))
        else:
            counted = codes if kept is None else codes[kept]
            counts = np.bincount(counted + 1, minlength=len(levels) + 1)[1:]
        present = counts > 0
        ordered, places = factorise_array(levels[present], self.X.where(j))
        return ordered, np.bincount(places, counts[present], len(ordered))


def unite_levels(parts: Iterable[Array], where: str) -> Array:
    """The sorted levels of a column, from those of its parts."""
    return factorise_array(_objects([level for part in parts for level in part]), where)[0]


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


def _duration_label(duration: np.timedelta64, microseconds_only: bool) -> str:
    whole = duration.astype("m8[us]")
    text = str(whole.item())
    unit = np.datetime_data(duration.dtype)[0]
    if microseconds_only or unit not in ("ns", "ps", "fs", "as") or duration == whole:
        return text
    attoseconds = int((duration - whole).astype("m8[as]").astype(np.int64))
    microseconds = "" if "." in text else ".000000"
    return f"{text}{microseconds}{attoseconds:012}".rstrip("0")


def _label(value: Data, microseconds_only: bool = False) -> Label:
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        value = zoned_time(as_numpy_time(value), offset)
    if isinstance(value, ZonedTime):
        return value.label
    value = as_numpy_time(value)
    if isinstance(value, np.timedelta64):
        return _duration_label(value, microseconds_only)
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, (np.bool_, np.integer, np.floating, np.str_)):
        value = value.item()
    if isinstance(value, float):
        if value.is_integer():
            return int(value)
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, (str, int)) else str(value)


def plain_labels(levels: Iterable[object], microseconds_only: bool = False) -> list[Label]:
    """Levels as values that JSON holds exactly. Dates and other objects become text."""
    if isinstance(levels, np.ndarray) and levels.dtype.kind in "biufUO":
        levels = levels.tolist()
    return [
        level if type(level) in (str, int) else _label(level, microseconds_only)  # type: ignore[misc]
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
    """Finds levels among known labels. It is worth keeping where those are many."""

    def __init__(self, known: Sequence[Label], microseconds_only: bool = False) -> None:
        self._known = known
        self._microseconds_only = microseconds_only
        self._places = {label: place for place, label in enumerate(known)}

    @cached_property
    def _decimals(self) -> dict[Decimal, int]:
        return _by_decimal_value(self._known)

    @cached_property
    def _instants(self) -> dict[Label, int]:
        """The places by the labels of UTC, so that times match across zones."""
        pairs = ((instant_of(label), place) for place, label in enumerate(self._known))
        return self._places | {_label(utc): place for utc, place in pairs if utc is not None}

    def find(self, levels: Array) -> Array:
        """Each level's place among the labels, or -1."""
        places = self._places
        labels = plain_labels(levels, self._microseconds_only)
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


def match(levels: Array, known: Sequence[Label], *, microseconds_only: bool = False) -> Array:
    """Each level's place among the known labels, or -1."""
    return Lookup(known, microseconds_only).find(levels)


def match_same_kind(
    levels: Array,
    known: Sequence[Label],
    where: str,
    *,
    microseconds_only: bool = False,
    may_be_utc: bool = False,
) -> Array:
    """As `match`, but a level of another kind than the labels is an error."""
    places = match(levels, known, microseconds_only=microseconds_only)
    given = kinds_of(levels)
    if (places < 0).any() or given - {NUMBERS, TEXT}:
        check_kinds(kinds_of_labels(known, may_be_utc), given, where)
    return places

"""How a model remembers levels, and which new keys match them.

A level is kept as a *label*, which JSON holds exactly, and which is the same in every container.
Keys of different *kinds* never match: 2 is not "2", and a clock's time is no instant. One of the
wrong kind is refused, since it would otherwise pass for a new level, or for the wrong one.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._types import Array, Data
from .columns import NativeType
from .zones import ZONED_LABEL, ZonedTime, declared_zone, instant_of, zoned_time

NUMBERS = "numbers"
TEXT = "text"
NAIVE = "dates or times without a zone"
ZONED = "times with a zone"
DURATIONS = "durations"
PERIODS = "periods"

# Two kinds that only new keys have. A model remembers them as plain times and as text.
NUMPY_TIMES = "NumPy's times"  # which cannot carry a zone, so results give zoned keys so, in UTC
ZONED_TEXT = "text that spells times with a zone"
PLAIN_KINDS: dict[str | None, str] = {NUMPY_TIMES: NAIVE, ZONED_TEXT: TEXT}

_TYPES: dict[str, tuple[type, ...]] = {
    DURATIONS: (timedelta, np.timedelta64),  # first, since NumPy's count as integers
    ZONED: (ZonedTime,),
    NAIVE: (date, np.datetime64),
    NUMBERS: (int, float, np.number, np.bool_),
    TEXT: (str,),
}
_TIME_LABEL = re.compile(r"-?\d{4,}-\d\d-\d\d(T[\d:.]+)?")
_PERIOD_LABEL = re.compile(r"\d{4}(Q\d|-\d\d(-\d\d( [\d:.]+|/[\d-]+)?)?)?")
_ANY_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d+")
_DURATION_LABEL = re.compile(r"(-?\d+ days?, )?\d+:\d\d:\d\d(\.\d+)?")


def kinds_of(levels: Array) -> set[str]:
    """Those that some levels have."""
    types = set(map(type, levels if levels.dtype == object else levels[:1]))
    kinds = set()
    for own in types:
        kind = next((kind for kind, some in _TYPES.items() if issubclass(own, some)), None)
        if issubclass(own, datetime):
            kinds |= {ZONED if time.tzinfo else NAIVE for time in levels if type(time) is own}
        elif kind is not None:
            kinds.add(kind)
        elif own.__name__ == "Period":  # of pandas, which is optional
            kinds.add(PERIODS)
    return kinds


def kinds_of_column(levels: Array, native: NativeType | None) -> set[str]:
    """The same for a column's levels, with what its own dtype and its spelling add."""
    kinds = kinds_of(levels)
    if kinds and levels.dtype.kind == "M":
        return {ZONED if declared_zone(native) else NAIVE if native else NUMPY_TIMES}
    if kinds == {TEXT} and all(ZONED_LABEL.fullmatch(str(text)) for text in levels):
        return {ZONED_TEXT}
    return kinds


def kinds_of_labels(labels: Sequence[object]) -> set[str]:
    """Those that remembered levels may have had: their text may stand for a time."""
    texts = [label for label in labels if isinstance(label, str)]
    kinds = {NUMBERS} if len(texts) < len(labels) else set()
    if texts:
        kinds.add(TEXT)
    patterns = {
        NAIVE: _TIME_LABEL,
        ZONED: ZONED_LABEL,
        DURATIONS: _DURATION_LABEL,
        PERIODS: _PERIOD_LABEL,
    }
    return kinds | {
        kind for kind, pattern in patterns.items() if texts and all(map(pattern.fullmatch, texts))
    }


def _cure(kinds: Collection[str]) -> str:
    if NAIVE in kinds and ZONED in kinds:
        return (
            "Give all the times a zone or none, as with .dt.tz_localize(zone) or "
            ".dt.tz_localize(None) in pandas, or .dt.replace_time_zone in Polars."
        )
    return "Give them one type, as with dtype= when reading them, or with astype or cast."


def mixed_kinds(kinds: Sequence[str], where: str) -> TypeError:
    return TypeError(
        f"{where} has keys that are {kinds[0]} in some rows and {kinds[1]} in others. "
        f"{_cure(kinds[:2])}"
    )


def one_kind(levels: Array, native: NativeType | None, where: str) -> str | None:
    """The kind of all the levels, or None for objects of no kind that is known."""
    kinds = sorted(kinds_of_column(levels, native))
    if kinds[1:]:
        raise mixed_kinds(kinds, where)
    return kinds[0] if kinds else None


def check_kinds(fitted: set[str], given: set[str], where: str, all_found: bool = False) -> None:
    """Refuse keys of a kind that was not fitted. No fitted kinds means that they are not known.

    JSON has no times, durations or periods, so text may stand for those if it spells fitted ones.
    """
    taken_as = {
        NUMPY_TIMES: ZONED if ZONED in fitted else NAIVE,
        ZONED_TEXT: ZONED if ZONED in fitted or NAIVE in fitted else TEXT,
    }
    given = {taken_as.get(kind, kind) for kind in given}
    strange = sorted(given - fitted)
    if not fitted or not strange:
        return
    if all_found and fitted | given in ({TEXT, NAIVE}, {TEXT, DURATIONS}, {TEXT, PERIODS}):
        return
    known = min(fitted - {TEXT} or fitted)  # text that spells times is taken for them
    if known == PERIODS and TEXT in fitted:  # but "2020" is as likely to be text
        known = f"{TEXT} or {PERIODS}"
    raise TypeError(
        f"{where} has keys that are {strange[0]}, but those that were fitted are {known}. "
        f"{_cure({strange[0], known})}"
    )


def check_date_formats(unseen: Array, labels: Sequence[object], where: str) -> None:
    """Refuse dates as text in another format than the labels', which would pass for new levels."""
    dates = [text for text in unseen.tolist() if isinstance(text, str) and _ANY_DATE.match(text)]
    if not dates or kinds_of_labels(labels).isdisjoint({NAIVE, ZONED}):
        return
    formats = {re.sub(r"\d", "0", str(label)) for label in labels}
    for text in dates:
        if re.sub(r"\d", "0", text) not in formats:
            raise TypeError(
                f"{where} has keys that are text, such as {text!r}, but those that were fitted "
                f"are dates or times, such as {labels[0]!r}. Convert the text to dates first."
            )


Label: TypeAlias = str | int | float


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

"""The kinds of key, which never match each other: 2 is not "2", and a clock's time is no instant.

A key of the wrong kind would otherwise pass for a new level, or for the wrong one.
"""

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta

import numpy as np

from .._types import Array
from .columns import NativeType
from .zones import ZONED_LABEL, ZonedTime, declared_zone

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

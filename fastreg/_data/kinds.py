"""The kinds of key, which never match each other: 2 is not "2", and a clock's time is no instant.

A key of the wrong kind would otherwise pass for a new level, or for the wrong one.
"""

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta

import numpy as np

from .._types import Array
from .zones import ZONED_LABEL, ZonedTime

NUMBERS = "numbers"
TEXT = "text"
NAIVE = "dates or times without a zone"
ZONED = "times with a zone"
DURATIONS = "durations"

_TYPES: dict[str, tuple[type, ...]] = {
    DURATIONS: (timedelta, np.timedelta64),  # first, since NumPy's count as integers
    ZONED: (ZonedTime,),
    NAIVE: (date, np.datetime64),
    NUMBERS: (int, float, np.number, np.bool_),
    TEXT: (str,),
}
_TIME_LABEL = re.compile(r"-?\d{4,}-\d\d-\d\d(T[\d:.]+)?")
_DURATION_LABEL = re.compile(r"(-?\d+ days?, )?\d+:\d\d:\d\d(\.\d+)?")


def kinds_of(levels: Array, zoned: bool = False) -> set[str]:
    """Those that some levels have. ``zoned`` says that NumPy's times came from a zone."""
    types = set(map(type, levels if levels.dtype == object else levels[:1]))
    kinds = set()
    for own in types:
        kind = next((kind for kind, some in _TYPES.items() if issubclass(own, some)), None)
        if issubclass(own, datetime):
            kinds |= {ZONED if time.tzinfo else NAIVE for time in levels if type(time) is own}
        elif kind is not None:
            kinds.add(ZONED if zoned and kind == NAIVE else kind)
    return kinds


def kinds_of_labels(labels: Sequence[object]) -> set[str]:
    """Those that remembered levels may have had: their text may stand for a time."""
    texts = [label for label in labels if isinstance(label, str)]
    kinds = {NUMBERS} if len(texts) < len(labels) else set()
    if texts:
        kinds.add(TEXT)
    patterns = {NAIVE: _TIME_LABEL, ZONED: ZONED_LABEL, DURATIONS: _DURATION_LABEL}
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


def one_kind(levels: Array, zoned: bool, where: str) -> str | None:
    """The kind of all the levels, or None for objects of no kind that is known."""
    kinds = sorted(kinds_of(levels, zoned))
    if kinds[1:]:
        raise mixed_kinds(kinds, where)
    return kinds[0] if kinds else None


def check_kinds(fitted: set[str], given: set[str], where: str, all_found: bool = False) -> None:
    """Refuse keys of a kind that was not fitted. No fitted kinds means that they are not known.

    JSON has no dates or durations, so text may stand for those if it spells fitted ones.
    """
    strange = sorted(given - fitted)
    if not fitted or not strange:
        return
    both = fitted | given
    if all_found and both in ({TEXT, NAIVE}, {TEXT, DURATIONS}):
        return
    known = min(fitted - {TEXT} or fitted)  # text that spells times is taken for them
    raise TypeError(
        f"{where} has keys that are {strange[0]}, but those that were fitted are {known}. "
        f"{_cure({strange[0], known})}"
    )

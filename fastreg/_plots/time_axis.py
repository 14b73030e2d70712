"""Where each of a table's fits, or each level of a category, lies on a plot's axis of time."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .._data.containers import as_columns
from .._data.encoding import factorise
from .._data.labels import DURATIONS, NAIVE, Label, as_numpy_time, kinds_of_labels, plain_labels
from .._data.zones import ZONED_LABEL, zone_name
from .._results.table import FitTable
from .._types import Array, Data

_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "ms": 1e-3, "µs": 1e-6}
_POSITIONS = {"windows": "row", "stacks": "layer", "targets": "target"}


class TimeAxis(NamedTuple):
    places: Array  # floats, with NaN for a missing time
    name: str
    dated: bool = False  # whether the places are Matplotlib's days
    zone: str | None = None
    labels: Array | None = None  # of the places 0, 1, 2 and so on

    def _tick(self, place: float, _: int) -> str:
        if self.labels is None or place != int(place) or not 0 <= place < len(self.labels):
            return ""
        key = self.labels[int(place)]
        parts = [key[field] for field in self.labels.dtype.names or ()] or [key]
        text = ", ".join(map(str, plain_labels(parts)))
        return text.replace("$", r"\$")  # ticks are made later, so cannot be told to stay text

    def mark(self, ax: Axes) -> None:
        ax.set_xlabel(self.name, parse_math=False, usetex=False)
        if self.dated:
            ax.xaxis_date(self.zone)
            locator = mdates.AutoDateLocator(self.zone)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator, self.zone))
        elif self.labels is not None:
            ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
            ax.xaxis.set_major_formatter(FuncFormatter(self._tick))
        elif (self.places == self.places.round()).all():
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _as_times(values: Array) -> Array:
    """Dates, periods and durations that are objects as NumPy's. Anything else stays as it is."""
    if values.dtype != object or not len(values):
        return values
    if hasattr(values[0], "start_time"):
        return np.array([period.start_time.asm8 for period in values])
    if isinstance(values[0], (date, timedelta)):
        return np.array([as_numpy_time(value) for value in values])
    return values


def _of_values(values: Array, name: str, zone: str | None) -> TimeAxis:
    """``values`` are distinct, and none is missing."""
    values = _as_times(values)
    if values.dtype.kind == "M":
        return TimeAxis(mdates.date2num(values), name, dated=True, zone=zone)
    if values.dtype.kind == "m":
        values = values.astype("m8[us]") if np.datetime_data(values.dtype)[0] in "YM" else values
        seconds = values / np.timedelta64(1, "s")
        longest = np.abs(seconds).max(initial=0)
        unit = next((unit for unit, length in _SECONDS.items() if longest >= 3 * length), "µs")
        return TimeAxis(seconds / _SECONDS[unit], f"{name} ({unit})")
    if values.dtype.kind in "iuf":
        return TimeAxis(values.astype(float), name)
    return TimeAxis(np.arange(len(values), dtype=float), name, labels=values)


def _of_column(times: Data, count: int, default_name: str) -> TimeAxis:
    name = getattr(times, "name", None)
    if str(getattr(times, "dtype", "")).startswith("period"):
        times = times.dt.to_timestamp() if hasattr(times, "dt") else times.to_timestamp()
    if hasattr(times, "to_series") and hasattr(times, "nlevels"):  # a zoned index gives objects
        times = times.to_series()
    column = as_columns(times, "times")
    if column.shape != (count, 1):
        raise ValueError(
            f"times needs one value for each of the {count:,} fits; got shape {column.shape}."
        )
    levels, codes = factorise(column, 0, sort=False)
    zone = zone_name(column.native_type(0))
    axis = _of_values(levels, str(name or default_name), zone)
    if axis.labels is not None:  # text has no order in time but the one that it comes in
        first_rows = np.unique(codes[codes >= 0], return_index=True)[1]
        order = first_rows.argsort()
        axis = axis._replace(places=order.argsort().astype(float), labels=levels[order])
    return axis._replace(places=np.append(axis.places, np.nan)[codes])


def _time_level(index: Data) -> Data:
    """The last level that holds times, or else the last of all."""
    for j in reversed(range(index.nlevels)):
        level = index.get_level_values(j)
        if level.dtype.kind in "Mm" or hasattr(level, "to_timestamp"):
            return level
    return index.get_level_values(-1)


def time_axis(table: FitTable, times: Data) -> TimeAxis:
    """By ``times``, or else by the table's index, its keys or its positions."""
    if times is not None:
        return _of_column(times, len(table), "time")
    if table._row_labels is not None:
        level = _time_level(table._row_labels)
        return _of_column(level, len(table), "row" if level.dtype.kind == "i" else "")
    keys = table._keys
    if keys is None:
        return _of_values(table.keys, _POSITIONS[table._kind], None)
    zone = keys.zones()[0]
    return _of_values(keys.levels, ", ".join(keys.names), zone)


def _duration(label: str) -> timedelta:
    days, _, clock = label.rpartition(", ")
    hours, minutes, seconds = map(float, clock.split(":"))
    return timedelta(int(days.split()[0]) if days else 0, 3600 * hours + 60 * minutes + seconds)


def _places_of_text(texts: list[str]) -> Array:
    """By the numbers in text such as "t-2", "week 10" or "2020Q3", or else in the order given."""
    if all(re.fullmatch(r"\d{4}-?Q[1-4]", text) for text in texts):
        return np.array([4.0 * int(text[:4]) + int(text[-1]) for text in texts])
    if all(re.fullmatch(r"\d{4}(\D+\d+)+", text) for text in texts):  # a year, and its parts
        parts = [list(map(int, re.findall(r"\d+", text))) for text in texts]
        return np.argsort(sorted(range(len(texts)), key=parts.__getitem__)).astype(float)
    words = {"".join(filter(str.isalpha, text)) for text in texts}
    found = [re.findall(r"-?\d+(?:\.\d+)?", text) or ["0"] for text in texts]
    numbers = np.array([float(own[0]) for own in found])
    if len(words) > 1 or len(set(numbers)) < len(texts):
        return np.arange(len(texts), dtype=float)
    are_hyphens = all(re.search(r"\w\w-\d", text) for text in texts)  # as in "week-2"
    return -numbers if are_hyphens else numbers


def axis_of_levels(labels: Sequence[Label], name: str) -> TimeAxis:
    """A model remembers times as text. Those with a zone are drawn by their own clock."""
    if not any(isinstance(label, str) for label in labels):
        return TimeAxis(np.array(labels, float), name)
    texts = list(map(str, labels))
    clocks = [match[1] if (match := ZONED_LABEL.fullmatch(text)) else text for text in texts]
    kinds = kinds_of_labels(clocks)
    if NAIVE in kinds or all(re.fullmatch(r"\d{4}-(0[1-9]|1[012])", text) for text in texts):
        return _of_values(np.array(clocks, "M8[us]"), name, None)
    if DURATIONS in kinds:
        return _of_values(np.array([_duration(text) for text in texts]), name, None)
    return TimeAxis(_places_of_text(texts), name, labels=np.array(texts))

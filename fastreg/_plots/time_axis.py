"""Where each of a table's fits lies on a plot's axis."""

from datetime import date, timedelta
from typing import NamedTuple

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .._data.containers import as_columns
from .._data.encoding import factorise
from .._data.labels import as_numpy_time, plain_labels
from .._data.zones import zone_name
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

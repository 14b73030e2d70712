"""The pandas index that a table of windows keeps, and its form in a file."""

from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.labels import Label, plain_labels
from .._types import Array, Data, Json
from .table_keys import decode_column, encode_column, zone_of

RowLabels: TypeAlias = Data  # a pandas index


def check_order(fitted: RowLabels | None, given: RowLabels, argument: str) -> None:
    if fitted is None or given.equals(fitted):
        return
    same_labels = given.isin(fitted).all() and fitted.isin(given).all()
    # Indexes in the same order are unequal too, if their dtypes or zones differ.
    if same_labels and not given.astype(object).equals(fitted.astype(object)):
        raise ValueError(
            f"{argument} has the index that was fitted, but in another order, so its rows could "
            "belong to the windows by label or by position. Pass "
            f"{argument}.loc[table.to_frame().index] for the first, or "
            f"{argument}.set_axis(table.to_frame().index) for the second."
        )


class _Level(NamedTuple):
    name: Label | None
    values: Array  # in UTC if they have a zone, and ordinals for periods
    zone: str | None
    period: str | None  # the dtype, such as "period[M]"

    def restore(self) -> RowLabels:
        import pandas as pd

        if self.period is not None:
            dtype = pd.api.types.pandas_dtype(self.period)
            return pd.Index(pd.arrays.PeriodArray(self.values, dtype=dtype), name=self.name)
        index = pd.Index(self.values, name=self.name)
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)


class SavedIndex(NamedTuple):
    """An index that was loaded, which needs pandas only when it is used."""

    levels: tuple[_Level, ...]

    def restore(self) -> RowLabels:
        import pandas as pd

        levels = [level.restore() for level in self.levels]
        return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _encode_level(level: RowLabels) -> Json:
    import pandas as pd

    zone = None
    period = None
    if isinstance(level, pd.PeriodIndex):
        period = str(level.dtype)
        values = level.asi8
    elif level.dtype.kind == "M" and zone_of(level.dtype):
        zone = zone_of(level.dtype)
        values = pd.DatetimeIndex(level).tz_convert(None).to_numpy()
    elif level.dtype.kind in "iu" and level.hasnans:  # which would make them floats
        values = level.to_numpy(object)
    else:
        values = np.asarray(level)
    name = None if level.name is None else plain_labels([level.name])[0]
    return {"name": name, "zone": zone, "period": period, **encode_column(values)}


def encode_index(index: RowLabels) -> list[Json]:
    return [_encode_level(index.get_level_values(j)) for j in range(index.nlevels)]


def decode_index(encoded: Json, count: int) -> SavedIndex:
    levels = tuple(
        _Level(level["name"], decode_column(level, count), level["zone"], level["period"])
        for level in encoded
    )
    if not levels:
        raise ValueError("the index has no levels")
    for level in levels:
        kind = level.values.dtype.kind
        if (level.zone is not None and kind != "M") or (level.period is not None and kind != "i"):
            raise ValueError("the index has the wrong type")
    return SavedIndex(levels)

"""A table's keys and pandas index in a file. Reading them needs no frame library."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import NamedTuple, TypeAlias

import numpy as np

from .._data.columns import NativeType
from .._data.keys import Keys
from .._data.labels import ZONED, Label, as_numpy_time, distinct_labels, kinds_of, plain_labels
from .._data.values import is_absent
from .._data.zones import SAVED_ZONE, zone_name
from .._types import Array, Data, Json
from .storage import PACKED_KINDS, pack, unpack

RowLabels: TypeAlias = Data  # a pandas index

# The objects that JSON lacks but that text holds exactly, by the names of their types.
_READERS: dict[str, Callable[[str], object]] = {
    "float": float,
    "Decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "bytes": bytes.fromhex,
}


def _encode_object(value: Data) -> Json:
    """An object of any other type becomes its label, which still matches it."""
    if type(value) in (str, int, bool):
        return value
    if is_absent(value):
        return None
    if isinstance(value, (np.number, np.bool_)) and not isinstance(value, np.timedelta64):
        return _encode_object(float(value) if isinstance(value, np.floating) else value.item())
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) in (float, Decimal, date, time):
        return {type(value).__name__: str(value)}
    return plain_labels([value])[0]


def _decode_object(encoded: Json) -> object:
    if encoded is None or isinstance(encoded, (str, int)):
        return encoded
    ((kind, text),) = encoded.items()
    try:
        return _READERS[kind](text)
    except InvalidOperation as error:
        raise ValueError("a key is not a decimal") from error


def _encode_column(values: Array) -> dict[str, Json]:
    if values.dtype == object and all(isinstance(item, (datetime, timedelta)) for item in values):
        times = [as_numpy_time(item) for item in values]
        if len({item.dtype for item in times}) == 1:
            values = np.array(times)
    if values.dtype.kind in PACKED_KINDS:
        return pack(values)
    return {"objects": [_encode_object(item) for item in values.tolist()]}


def _decode_column(encoded: Json, count: int) -> Array:
    if "objects" not in encoded:
        return unpack(encoded, (count,))
    if len(encoded["objects"]) != count:
        raise ValueError("the keys do not fit the table")
    return np.fromiter(map(_decode_object, encoded["objects"]), object, count)


def encode_keys(keys: Keys) -> list[Json]:
    encoded = []
    for (name, values), zone in zip(keys.named_columns(), keys.zones(), strict=True):
        if values.dtype == object:
            distinct_labels(set(values.tolist()), "by")  # or a loaded table would confuse them
            if zone is None and kinds_of(values) == {ZONED}:
                zone = "UTC"
        encoded.append({"name": name, "zone": zone, **_encode_column(values)})
    return encoded


def decode_keys(encoded: Json, count: int) -> Keys:
    columns = {str(column["name"]): _decode_column(column, count) for column in encoded}
    if not columns or len(columns) != len(encoded):
        raise ValueError("the keys need distinct names")
    if len(columns) == 1:
        (levels,) = columns.values()
    else:
        levels = np.empty(count, [(name, values.dtype) for name, values in columns.items()])
        for name, values in columns.items():
            levels[name] = values
    zones = [column["zone"] for column in encoded]
    natives = tuple(NativeType(SAVED_ZONE, str(zone)) if zone else None for zone in zones)
    return Keys(levels, tuple(columns), native_types=natives)


def _zoned_type(values: Array, zone: str, backend: str) -> NativeType:
    import narwhals.stable.v2 as nw

    unit = np.datetime_data(values.dtype)[0]
    dtype = nw.Datetime(unit if unit in ("us", "ns") else "ms", zone)  # type: ignore[arg-type]
    empty = nw.new_series("", [], dtype, backend=backend).to_native()  # type: ignore[arg-type]
    return NativeType(backend, empty.type if backend == "pyarrow" else empty.dtype)


def with_zones(keys: Keys, backend: str | None) -> Keys:
    """Turn the zones that were loaded into dtypes, now that a frame is to be made."""
    natives = list(keys.native_types)
    for j, native in enumerate(natives):
        _, values = keys.named_columns()[j]
        if native is not None and native.backend == SAVED_ZONE and values.dtype.kind == "M":
            natives[j] = _zoned_type(values, native.dtype, backend or "pandas")
    return keys._replace(native_types=tuple(natives))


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
    elif level.dtype.kind == "M" and (zone := zone_name(NativeType("pandas", level.dtype))):
        values = pd.DatetimeIndex(level).tz_convert(None).to_numpy()
    elif level.dtype.kind in "iu" and level.hasnans:  # which would make them floats
        values = level.to_numpy(object)
    else:
        values = np.asarray(level)
    name = None if level.name is None else plain_labels([level.name])[0]
    return {"name": name, "zone": zone, "period": period, **_encode_column(values)}


def encode_index(index: RowLabels) -> list[Json]:
    return [_encode_level(index.get_level_values(j)) for j in range(index.nlevels)]


def decode_index(encoded: Json, count: int) -> SavedIndex:
    levels = tuple(
        _Level(level["name"], _decode_column(level, count), level["zone"], level["period"])
        for level in encoded
    )
    if not levels:
        raise ValueError("the index has no levels")
    for level in levels:
        kind = level.values.dtype.kind
        if (level.zone is not None and kind != "M") or (level.period is not None and kind != "i"):
            raise ValueError("the index has the wrong type")
    return SavedIndex(levels)

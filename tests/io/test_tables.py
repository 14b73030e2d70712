"""Saved tables: their keys, indexes and packed arrays."""

import json
from datetime import date, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from fastreg._io import storage
from tests import key_columns
from tests.problems import close

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")


def problem(rows=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, X @ [1, 0.3, 0] + rng.normal(size=rows), rng.uniform(1, 3, rows)


def reloaded(fits, folder):
    fits.save(folder / "table.json")
    return fr.load(folder / "table.json")


KEYS = key_columns.SERIES | key_columns.OTHERS
KEYS["mixed numbers"] = pd.Series(key_columns.rows(Decimal("1.5"), np.inf), dtype=object)
KEYS["times of day"] = key_columns.rows(time(1), time(2))
KEYS["dates"] = key_columns.rows(date(1, 1, 1), date(9999, 1, 1))
KEYS["fixed offset"] = KEYS["pandas zoned"].dt.tz_convert(timezone(timedelta(hours=2), "mine"))


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("several", [False, True])
def test_loaded_keys_find_their_groups(kind, several, tmp_path):
    X, Y = key_columns.X, key_columns.Y
    by = [KEYS[kind], np.array(["$"] * 5)] if several else KEYS[kind]
    loaded = reloaded(fr.fit_groups(X, Y, by, missing="drop"), tmp_path)
    close(reloaded(loaded, tmp_path).predict(X, by), [10, 1, np.nan, 30, 3])
    assert len(loaded.to_frame()) == 2


@pytest.mark.parametrize("kind", ["pandas zoned", "polars zoned", "arrow zoned", "polars dates"])
def test_loaded_times_keep_their_zone(kind, tmp_path):
    frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[kind.split()[0]]
    data = frame({"x": key_columns.X, "at": KEYS[kind]})
    fits = fr.fit_groups(data, key_columns.Y, "at", missing="drop")
    assert reloaded(fits, tmp_path).to_frame()["at"].equals(fits.to_frame()["at"])


DAYS = pd.date_range("2024-03-25", periods=20, name="day")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(20),
        DAYS.tz_localize("Europe/Oslo"),
        DAYS.tz_localize("dateutil/Europe/Oslo"),
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        pd.Index([*"abcdefghijklmnopqrs", None]),
        pd.CategoricalIndex(list("abcdefghijklmnopqrst")),
        pd.MultiIndex.from_product([["a", "b"], DAYS[:10]]),
    ],
)
def test_loaded_windows_keep_their_index(index, tmp_path):
    X, y, _ = problem()
    X = pd.DataFrame(X, index)
    loaded = reloaded(fr.fit_rolling(X, y, 9), tmp_path)
    found = loaded.to_frame().index
    assert found.astype(object).equals(index.astype(object)) and found.names == index.names
    loaded.predict(X)
    with pytest.raises(ValueError, match="another order"):
        loaded.predict(X[::-1])


@given(st.lists(st.floats(), min_size=1))
def test_any_floats_are_packed_exactly(values):
    values = np.array(values)
    text = json.dumps(storage.pack(values), allow_nan=False)
    assert storage.unpack(json.loads(text), values.shape).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda c: c["arrays"]["theta"].update(shape=[4, 2, 1]),
        lambda c: c["arrays"]["theta"].update(dtype="<i8"),
        lambda c: c["arrays"]["theta"].update(dtype="O"),
        lambda c: c["arrays"]["theta"].update(base64="AAAAAAAAAAA="),
        lambda c: c["arrays"]["r2"].update(base64="é"),
        lambda c: c["arrays"].update(status=storage.pack(np.int8([0, 9]))),
        lambda c: c["arrays"].pop("remainder"),
        lambda c: c["design"].update(width=4),
        lambda c: c["keys"][0].update(objects=["a", "b", "c"]),
        lambda c: c["keys"][0].update(objects=["a", {"Decimal": "x"}]),
        lambda c: c.update(keys=None),
        lambda c: c.update(index=[]),
        lambda c: c.update(of="things"),
    ],
)
def test_damaged_files_are_refused(spoil, tmp_path):
    X, y, _ = problem()
    path = tmp_path / "table.json"
    fr.fit_groups(X, y, np.arange(20) % 2).save(path)
    content = storage.read(path)[1]
    spoil(content)
    storage.write(path, "table", content)
    with pytest.raises(ValueError, match="damaged"):
        fr.load(path)

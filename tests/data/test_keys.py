"""One rule for what a key or a level is, and names of columns."""

import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from fastreg import _display as display
from tests.problems import close

BIG = 2**60
TIMES = pd.to_datetime(["2024-03-31 00:30", "2024-03-31 01:30"], utc=True).tz_convert("Europe/Oslo")
TEXT = pa.array(["a", "b"])


def rows(low, high):
    return [high, low, None, high, low]


def arrow(values):
    return values.take(pa.array(rows(0, 1)))


def pandas(values):
    return pd.Series(values).reindex(rows(0, 1)).reset_index(drop=True)


SERIES = {
    "arrow int": pa.array(rows(BIG, BIG + 1)),
    "arrow unsigned": pa.array(rows(2**64 - 2, 2**64 - 1), pa.uint64()),
    "arrow large": arrow(TEXT).cast(pa.large_string()),
    "arrow view": pa.array(rows("a", "b"), getattr(pa, "string_view", pa.string)()),
    "arrow bytes": pa.array(rows(b"a", b"b")),
    "arrow dictionary": arrow(TEXT).dictionary_encode(null_encoding="encode"),
    "arrow dictionaries": pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (["b"], ["a", None, "b", "a"])]
    ),
    "arrow dictionary of int": pa.array(rows(BIG, BIG + 1)).dictionary_encode(),
    "arrow zoned": arrow(pa.array(TIMES)),
    "arrow dates": pa.array(rows(date(2024, 1, 1), date(2024, 1, 2))),
    "arrow durations": pa.array(rows(1, 2), pa.duration("ns")),
    "arrow decimals": pa.array(rows(Decimal("0.10"), Decimal("0.20"))),
    "polars int128": pl.Series(rows(2**100, 2**100 + 1), dtype=pl.Int128),
    "polars int8": pl.Series(rows(1, 2), dtype=pl.Int8),
    "polars text": pl.Series(rows("a", "b")),
    "polars categorical": pl.Series(rows("a", "b"), dtype=pl.Categorical),
    "polars enum": pl.Series(rows("a", "b"), dtype=pl.Enum(["z", "b", "a"])),
    "polars zoned": pl.from_arrow(arrow(pa.array(TIMES))),
    "polars dates": pl.Series(rows(date(2024, 1, 1), date(2024, 1, 2))),
    "polars durations": pl.Series(rows(1, 2)).cast(pl.Duration("ns")),
    "polars flags": pl.Series(rows(False, True)),
    "polars decimals": pl.Series(rows(Decimal("0.10"), Decimal("0.20"))),
    "pandas int": pd.Series(pd.array(rows(BIG, BIG + 1), "Int64")),
    "pandas flags": pd.Series(rows(False, True), dtype="boolean"),
    "pandas text": pd.Series(rows("a", "b"), dtype="string"),
    "pandas categorical": pd.Series(pd.Categorical(rows("a", "b"), ["z", "b", "a"], ordered=True)),
    "pandas zoned": pandas(TIMES),
    "pandas zoned categories": pandas(TIMES).astype("category"),
    "pandas periods": pandas(pd.period_range("2024-09", periods=2, freq="M")),
    "pandas intervals": pandas(pd.IntervalIndex.from_breaks([2, 10, 11])),
    "pandas cut": pd.cut(pd.Series(rows(5, 20)), [2, 10, 30]),
    "pandas durations": pandas(pd.to_timedelta([1, 2], "ns")),
    "pandas arrow zoned": pd.Series(pd.arrays.ArrowExtensionArray(arrow(pa.array(TIMES)))),
    "pandas arrow dictionary": pd.Series(
        pd.arrays.ArrowExtensionArray(arrow(TEXT).dictionary_encode())
    ),
}
OTHERS = {
    "list with NaN": [BIG + 1, BIG, np.nan, BIG + 1, BIG],
    "list beyond int64": rows(2**70, 2**70 + 1),
    "durations": np.array([2, 1, "NaT", 2, 1], "m8[ns]"),
    "infinities": np.array(rows(-np.inf, np.inf), float),
    "pandas array": pd.array(rows(BIG, BIG + 1), "Int64"),
    "pandas index": pd.Index(pd.array(rows(BIG, BIG + 1), "Int64")),
    "pandas categories": pd.Categorical(
        [BIG + 1, BIG, BIG + 2, BIG + 1, BIG], [BIG, BIG + 1, BIG + 2]
    ).remove_categories(BIG + 2),
}
X = np.array([0.0, 0, 0, 1, 1])
Y = np.array([10.0, 1, 99, 30, 3])


@pytest.mark.parametrize("kind", SERIES | OTHERS)
def test_distinct_keys_stay_distinct(kind, tmp_path):
    keys = (SERIES | OTHERS)[kind]
    table = pickle.loads(pickle.dumps(fr.fit_groups(X, Y, keys, missing="drop")))
    close(table.theta, [[1, 2], [10, 20]])
    close(table.predict(X, keys), [10, 1, np.nan, 30, 3])
    fr.fit(keys, Y, expand=fr.OneHot(0), missing="drop").save(tmp_path / "fit.json")
    close(fr.load(tmp_path / "fit.json").predict(keys), [20, 2, np.nan, 20, 2])


@pytest.mark.parametrize("kind", SERIES)
@pytest.mark.parametrize("several", [False, True])
def test_keys_return_in_the_dtype_given(kind, several):
    keys = SERIES[kind]
    table = fr.fit_groups(X, Y, [keys, np.zeros(5)] if several else keys, missing="drop")
    columns = pickle.loads(pickle.dumps(table))._keys.frame_columns()
    backend = kind.split()[0].replace("arrow", "pyarrow")
    name = columns[0][0]
    found = display.to_frame(columns, backend)[name]
    if backend == "pyarrow":
        assert found.type == keys.type
        assert found.to_pylist() == keys.to_pylist()[1::-1]
    else:
        assert found.dtype == keys.dtype
        assert found.to_list() == keys.to_list()[1::-1]
    assert (
        len(
            display.to_frame(
                columns, "polars" if backend == "pandas" and "text" in kind else "pandas"
            )
        )
        == 2
    )


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=6, unique=True))
def test_any_integers_and_durations_find_their_own_group(values):
    values = [value for value in values if value > -(2**63) + 1000] or [0]
    y = np.arange(len(values), dtype=float)
    ones = np.ones(len(values))
    for keys in (values, pl.Series(values), np.array(values, "m8[ns]")):
        close(fr.fit_groups(ones, y, keys, intercept=False).predict(ones, keys), y)


def test_a_decimal_fraction_matches_in_any_precision():
    keys = [0.1, 0.1, 0.7, 0.7]
    forms = [np.float32(keys), np.float64(keys)]
    for fitted in forms:
        table = fr.fit_groups([0, 1, 0, 1], [1, 1, 5, 5], fitted)
        fit = fr.fit(fitted, [1, 1, 5, 5], expand=fr.OneHot(0))
        for asked in forms:
            close(table.predict([0] * 4, asked), [1, 1, 5, 5])
            close(fit.predict(asked), [1, 1, 5, 5])
        with pytest.raises(ValueError, match="not fitted"):
            table.predict([0], [0.1 + 1e-12])
    decimals = fr.fit([Decimal("1.50"), Decimal("2.00")], [1, 5], expand=fr.OneHot(0))
    close(decimals.predict([Decimal("2"), Decimal("1.5")]), [5, 1])


@pytest.mark.parametrize("container", [list, pd.Series])
def test_given_levels_may_mix_types(container):
    rooms = container([101, "7B", 101, "7B"])
    fit = fr.fit(rooms, [1, 5, 1, 5], expand=fr.OneHot(0, levels=["7B", 101]))
    close(fit.theta, [5, -4])
    with pytest.raises(ValueError, match="unseen level '101'"):
        fit.predict(container([101, "101"]))
    with pytest.raises(TypeError, match=r"int and str.*levels="):
        fr.fit(rooms, [1, 5, 1, 5], expand=fr.OneHot(0))


def records(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


NAMED = [pd.DataFrame, pl.DataFrame, pa.table, pa.RecordBatch.from_pydict, records]


@pytest.mark.parametrize("fitted", NAMED)
@pytest.mark.parametrize("asked", NAMED)
def test_features_and_targets_go_by_name(fitted, asked):
    a, b = np.array([[0, 1, 0, 2], [0, 0, 1, 1]])
    first = fitted({"a": a, "b": b}), fitted({"u": a + 10 * b, "v": a - b})
    swapped = asked({"b": b, "a": a}), asked({"v": a - b, "u": a + 10 * b})
    fit = fr.fit(*first)
    close(fit.predict(asked({"b": [2], "a": [1]})), [[21, -1]])
    assert np.abs(fit.residuals(*swapped)).max() < 1e-12
    theta = [[0, 0], [1, 1], [10, -1]]
    total = fr.Accumulator().update(*first).update(*swapped)
    close(total.merge(fr.Accumulator().update(*swapped)).solve().theta, theta)
    unnamed = fr.Accumulator().update(np.column_stack([a, b]), np.column_stack([a + 10 * b, a - b]))
    close(unnamed.update(*first).update(*swapped).solve().theta, theta)
    table = fr.fit_groups(fitted({"g": [7] * 4, "a": a}), 2 * a, "g")
    close(table.predict(asked({"a": [3], "g": [7]}), "g"), [6])


@pytest.mark.parametrize("names", [["z", "y1"], ["y1", "z"], ["p", "q"]])
def test_other_targets_are_refused(names):
    x, Y = [0, 1, 2], pd.DataFrame({"y1": [1, 2, 4], "y2": [0, 5, 1]})
    total = fr.Accumulator().update(x, Y)
    for call in (total.update, total.solve().residuals):
        with pytest.raises(ValueError, match="y has the columns"):
            call(x, Y.set_axis(names, axis=1))
    single = fr.Accumulator().update(x, Y[["y2"]])
    with pytest.warns(fr.FastregWarning, match="earlier batches had 'y2'"):
        single.update(x, Y[["y1"]])


def test_a_near_miss_is_offered():
    frame = pd.DataFrame({"x": [1, 2, 4, 8], " age": [1, 1, 2, 2]})
    y = [1, 2, 3, 5]
    clean = frame.rename(columns=str.strip)
    for call in (
        lambda: fr.fit(clean, y).predict(frame),
        lambda: fr.fit(frame, y, expand=fr.OneHot("age")),
        lambda: fr.fit_groups(frame, y, "age"),
        lambda: fr.fit_groups(frame, y, ["age"]),
        lambda: fr.fit_rolling(frame, y, 2, times="age"),
        lambda: fr.fit(y, clean).residuals(y, frame),
    ):
        with pytest.raises(ValueError, match="closest to 'age' is ' age'"):
            call()

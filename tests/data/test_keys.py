"""One rule for what a key or a level is, and names of columns."""

import pickle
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
from tests.key_columns import OTHERS, SERIES, X, Y
from tests.problems import close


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

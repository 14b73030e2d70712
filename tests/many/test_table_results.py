"""A table's tests, residuals and files."""

import json
import pickle
import warnings
from datetime import date, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import fastreg as fr
from fastreg._io import storage
from tests.data import test_keys
from tests.many.test_tables import few_and_many, kinds
from tests.problems import close

pytestmark = pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")
ARRAYS = ["theta", "stderr", "tvalues", "pvalues", "r2", "sigma", "n_samples", "df_resid", "status"]


def problem(rows=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, X @ [1, 0.3, 0] + rng.normal(size=rows), rng.uniform(1, 3, rows)


def single(*data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fr.fit(*data, **options)


def reloaded(fits, folder):
    fits.save(folder / "table.json")
    return fr.load(folder / "table.json")


@kinds
@few_and_many
def test_tests_match_statsmodels(kind, copies):
    X, y, weights = problem()
    fits = kind(X, y, copies, weights=weights)[0]
    expected = sm.WLS(y, sm.add_constant(X), weights).fit()
    close(fits.tvalues[-1], expected.tvalues)
    close(fits.pvalues[-1], expected.pvalues)
    assert fits.df_resid[-1] == expected.df_resid
    assert np.array_equal(np.isnan(fits.df_resid), fits.status == "too few rows")


@kinds
@few_and_many
@pytest.mark.parametrize("rows", [2, 4, 20])
@pytest.mark.parametrize("redundant", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"collinear": "drop"}, {"l2": 2.0}, {"l1": 0.3}]
)
def test_tests_match_a_single_fit(kind, copies, rows, redundant, options):
    X, y, _ = problem(rows)
    if redundant:
        X[:, 2] = 2 * X[:, 1]
    fits = kind(X, y, copies, **options)[0]
    fit = single(X, y, **options)
    assert fits.df_resid[-1] == fit.df_resid
    close(fits.tvalues[-1], fit.tvalues)
    close(fits.pvalues[-1], fit.pvalues)


@kinds
@few_and_many
@pytest.mark.parametrize(("unit", "mix"), [(1e-200, 0), (1e200, 0), (1, 1e8)])
def test_a_fit_that_is_redone_forgets_its_first_rank(kind, copies, unit, mix):
    X, y, _ = problem()
    X[:, 2] = X[:, 2] * unit + X[:, 1] * mix
    assert kind(X, y, copies)[0].df_resid[-1] == 16


def test_targets_under_limits_have_their_own_freedom():
    X, y, _ = problem()
    Y = np.column_stack([y, y / 100])
    expected = [single(X, column, l1=0.1).df_resid for column in Y.T]
    assert fr.fit_each(X, Y, l1=0.1).df_resid.tolist() == expected


def test_many_targets_under_limits_share_their_freedom():
    X, y, _ = problem()
    Y = np.column_stack([y, np.zeros((20, 149))])
    assert fr.fit_groups(X, Y, np.zeros(20), l1=0.1).df_resid[0] == single(X, Y, l1=0.1).df_resid


def of_each_kind(y, **options):
    """Each table, with its arguments for residuals."""
    X = problem(40)[0]
    by = np.arange(40) % 2
    stack = X.reshape(2, 20, 3), y.reshape(2, 20, *y.shape[1:])
    yield fr.fit_groups(X, y, by, **options), (X, y, by)
    yield fr.fit_stacked(*stack, **options), stack
    yield fr.fit_rolling(X, y, 10, min_rows=8, **options), (X, y)
    yield fr.fit_each(X, y.reshape(40, -1), **options), (X, y.reshape(40, -1))


@pytest.mark.parametrize("shape", [(40,), (40, 2)])
def test_residuals_and_files_of_each_kind(shape, tmp_path):
    y = np.random.default_rng(1).normal(size=shape)
    y[25] = np.nan
    for fits, (X, observed, *by) in of_each_kind(y, missing="drop"):
        expected = observed - fits.predict(X, *by)
        loaded = reloaded(fits, tmp_path)
        for copy in (fits, loaded, pickle.loads(pickle.dumps(loaded))):
            np.testing.assert_array_equal(copy.residuals(X, observed, *by), expected, strict=True)
            for name in [*ARRAYS, "keys"]:
                np.testing.assert_array_equal(getattr(copy, name), getattr(fits, name), strict=True)
            assert copy.to_frame().equals(fits.to_frame())


@pytest.mark.parametrize(("fault", "missing"), [(np.nan, "raise"), (np.inf, "drop")])
def test_residuals_refuse_bad_targets(fault, missing):
    for fits, (X, y, *by) in of_each_kind(problem(40)[1], missing=missing):
        spoilt = y.copy()
        spoilt.flat[3] = fault
        with pytest.raises(ValueError, match=r"y.* in row 3"):
            fits.residuals(X, spoilt, *by)
        with pytest.raises(ValueError, match="y"):
            fits.residuals(X, y[1:], *by)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_residuals_match_targets_by_name(frame):
    X, y, other = problem()
    fits = fr.fit_each(X, frame({"a": y, "b": other}))
    expected = np.column_stack([sm.OLS(t, sm.add_constant(X)).fit().resid for t in (y, other)])
    close(fits.residuals(X, frame({"b": other, "note": ["x"] * 20, "a": y})), expected)
    with pytest.raises(ValueError, match="lacks the targets"):
        fits.residuals(X, frame({"a": y, "c": other}))


def test_residuals_mind_the_index():
    X, y, _ = problem()
    data = pd.DataFrame({"x": X[:, 0], "key": np.arange(20) % 2})
    backwards = pd.Series(y)[::-1]
    with pytest.raises(ValueError, match="different pandas indexes"):
        fr.fit_groups(data, y, "key").residuals(data, backwards, "key")
    with pytest.raises(ValueError, match="y has the index"):
        fr.fit_rolling(data, y, 9).residuals(data.to_numpy(), backwards)


KEYS = test_keys.SERIES | test_keys.OTHERS
KEYS["mixed numbers"] = pd.Series(test_keys.rows(Decimal("1.5"), np.inf), dtype=object)
KEYS["times of day"] = test_keys.rows(time(1), time(2))
KEYS["dates"] = test_keys.rows(date(1, 1, 1), date(9999, 1, 1))
KEYS["fixed offset"] = KEYS["pandas zoned"].dt.tz_convert(timezone(timedelta(hours=2), "mine"))


@pytest.mark.one_route
@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("several", [False, True])
def test_loaded_keys_find_their_groups(kind, several, tmp_path):
    X, Y = test_keys.X, test_keys.Y
    by = [KEYS[kind], np.array(["$"] * 5)] if several else KEYS[kind]
    loaded = reloaded(fr.fit_groups(X, Y, by, missing="drop"), tmp_path)
    close(reloaded(loaded, tmp_path).predict(X, by), [10, 1, np.nan, 30, 3])
    assert len(loaded.to_frame()) == 2


@pytest.mark.parametrize("kind", ["pandas zoned", "polars zoned", "arrow zoned", "polars dates"])
def test_loaded_times_keep_their_zone(kind, tmp_path):
    frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[kind.split()[0]]
    data = frame({"x": test_keys.X, "at": KEYS[kind]})
    fits = fr.fit_groups(data, test_keys.Y, "at", missing="drop")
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


def test_unseen_keys_and_levels_can_predict_nan():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=24), "town": list("abc") * 8})
    y = rng.normal(size=24)
    by = np.repeat([1, 2], 12)
    new = X.assign(town=X.town.mask(X.index == 20, "z"))
    expand = fr.OneHot("town")
    groups = fr.fit_groups(X, y, by, expand=expand)
    windows = fr.fit_rolling(X, y, 9, expand=expand)
    targets = fr.fit_each(X, np.column_stack([y, -y]), expand=expand)
    for fits, keys in ((groups, by), (windows, None), (targets, None)):
        expected = fits.predict(X, keys)
        expected[20] = np.nan
        np.testing.assert_array_equal(fits.predict(new, keys, unseen="nan"), expected)
        with pytest.raises(ValueError, match="unseen level 'z' in row 20"):
            fits.predict(new, keys)

    assert np.isnan(groups.predict(X[:2], [3, 1], unseen="nan")).tolist() == [True, False]
    with pytest.raises(ValueError, match=r'not fitted.*unseen="nan"'):
        groups.predict(X[:2], [3, 1])
    with pytest.raises(ValueError, match="missing key"):
        groups.predict(X[:2], [np.nan, 1], unseen="nan")
    with pytest.raises(ValueError, match="unseen must be"):
        groups.predict(X, by, unseen="average")

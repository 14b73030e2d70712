"""Rolling windows."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.regression.rolling import RollingOLS

import fastreg as fr
from tests import reference
from tests.many.tables import assert_is_single_fit
from tests.problems import OPTIONS, close, noting_warnings, problem, some_weights


@pytest.mark.parametrize("window", [8, 64, 250, 777])
def test_windows_agree_with_statsmodels(window):
    X, y = problem(1500, 3)
    table, expected = (
        fr.fit_rolling(X, y, window),
        RollingOLS(y, reference.with_ones(X), window).fit(),
    )
    close(table.theta, expected.params, 1e-8)
    close(table.stderr, expected.bse, 1e-7)
    close(table.r2, expected.rsquared, 1e-8)


@settings(max_examples=150)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 3, 8]),
    st.sampled_from([None, 2]),
    st.sampled_from([30, 131, 900, None]),
    st.sampled_from([0, 1, 7]),
    st.sampled_from([None, 40]),
    st.sampled_from(OPTIONS),
    st.sets(st.sampled_from(["by", "times", "weights", "missing"])),
)
def test_each_window_is_its_single_fit(seed, n, k, window, gap, half_life, options, extras):
    rng, m = np.random.default_rng(seed), 2500
    X, y = problem(m, n, k, seed)
    by = rng.integers(0, 2 if "by" in extras else 1, m)
    times, weights = (
        rng.integers(0, 3, m).cumsum(),
        some_weights(m) if "weights" in extras else np.ones(m),
    )
    X[rng.random(m) < 0.1 * ("missing" in extras), 0] = np.nan
    given = {
        name: value
        for name, value in {"by": by, "times": times, "weights": weights, "missing": "drop"}.items()
        if name in extras
    }
    table, _ = noting_warnings(
        fr.fit_rolling, X, y, window, gap=gap, half_life=half_life, min_rows=12, **given, **options
    )
    for i in (3, 40, m - 1, *rng.integers(0, m, 6)):
        rows = np.flatnonzero(by[: i + 1] == by[i])
        if gap and "times" in extras:
            rows = rows[np.isin(times[rows], np.unique(times[rows])[:-gap])]
        elif gap:
            rows = rows[:-gap]
        clock = times[rows] if "times" in extras else np.arange(len(rows))
        ages = clock[-1:] - clock
        kept = (ages < (window or np.inf)) & (weights[rows] > 0) & ~np.isnan(X[rows, 0])
        if kept.sum() < 12:
            assert np.isnan(table.theta[i]).all() and table.status[i] == "too few rows"
        else:
            faded = (weights[rows] * 0.5 ** (ages / (half_life or np.inf)))[kept]
            data = X[rows[kept]], y[rows[kept]]
            statistics = ("r2",) if half_life else ("stderr", "r2", "sigma")
            assert_is_single_fit(table, i, *data, statistics, weights=faded, **options)


@pytest.mark.parametrize("window", [3, 100, 1000, 20_000])
@pytest.mark.parametrize("outlier", [1e10, 1e70, 1e200])
def test_an_outlier_affects_only_its_own_windows(window, outlier, single_fits):
    x = np.arange(1.0, 2 * window + 100)
    y = 1 + 2 * x
    place = window + 20
    x[place] = outlier
    y[place] = 0
    theta = fr.fit_rolling(x, y, window).theta
    clean = np.delete(theta, np.s_[place : place + window], axis=0)[window - 1 :]
    close(clean, np.tile([1.0, 2.0], (len(clean), 1)))
    rows = slice(place + 2 - window, place + 2)
    np.testing.assert_allclose(theta[place + 1], reference.solve_exactly(x[rows], y[rows])[0], 1e-9)
    assert len(single_fits) < 100


@pytest.mark.pairwise
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("half_life", [None, 20])
@pytest.mark.parametrize("outlier", [1e70, 1e200])
def test_expanding_windows_past_an_outlier(column, half_life, outlier, single_fits):
    data = np.column_stack(problem(3000, 2))
    data[100, column] = outlier
    X, y = data[:, :2], data[:, 2]
    table = fr.fit_rolling(X, y, None, half_life=half_life)
    for stop in (50, 101, 3000):
        weights = 0.5 ** (np.arange(stop)[::-1] / (half_life or np.inf))
        expected = reference.solve_exactly(X[:stop], y[:stop] / 2.0**300, weights=weights)[0]
        np.testing.assert_allclose(table.theta[stop - 1] / 2.0**300, expected, 1e-6)
    assert len(single_fits) < 100


def test_a_huge_outlier_fades_away():
    X, y = problem(2500, 2)
    X[100, 0] = 1e200
    table, _ = noting_warnings(fr.fit_rolling, X, y, None, half_life=1)
    weights = 0.5 ** np.arange(100)[::-1]
    close(table.theta[-1], reference.solve(X[-100:], y[-100:], weights=weights))


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_feature_whose_rows_fade_away(order):
    x, y = problem(25_000, 1)
    X = np.column_stack([x, np.arange(25_000) < 10])[:, order]
    with pytest.warns(fr.FitStatusWarning, match="redundant"):
        table = fr.fit_rolling(X, y, None, half_life=20)
    assert np.isfinite(table.theta[2:]).all()
    weights = 0.5 ** (np.arange(1500)[::-1] / 20)
    for stop in range(15_000, 25_000, 500):
        expected = reference.solve(x[stop - 1500 : stop], y[stop - 1500 : stop], weights=weights)
        close(table.theta[stop - 1, [0, 1 + order[0]]], expected)


def test_predicting_the_same_rows_in_another_order_is_refused():
    X, y = problem(30, 2)
    X = pd.DataFrame(X)
    table = fr.fit_rolling(X, y, 10)
    with pytest.raises(ValueError, match="another order"):
        table.predict(X[::-1])
    close(table.predict(X[::-1].loc[table.to_frame().index]), table.predict(X.to_numpy()))
    close(
        table.predict(X[::-1].set_axis(table.to_frame().index)), table.predict(X.to_numpy()[::-1])
    )
    close(table.predict(X.set_axis(X.index + 1)), table.predict(X))


def test_huge_counts():
    X, y = problem(9, 1)
    huge = 10**400
    expanding = fr.fit_rolling(X, y, None).theta
    close(fr.fit_rolling(X, y, huge, min_rows=2, half_life=huge).theta, expanding)
    close(fr.fit_rolling(X, y, huge, times=np.arange(9) - 5).theta, expanding)
    for options in ({"window": huge}, {"min_rows": huge}, {"gap": huge}):
        with pytest.warns(fr.FitStatusWarning, match="9 too few rows.*min_rows"):
            fr.fit_rolling(X, y, **{"window": None} | options)


def test_a_timestamp_over_a_million_windows():
    steps = np.arange(1_000_000)
    x, y = 1.7e9 + 60 * steps, 5 + 0.5 * steps + np.sin(steps)
    table = fr.fit_rolling(x, y, 100)
    for i in (99, 500_001, 999_999):
        close(
            table.theta[i, 1],
            reference.solve_exactly(x[i - 99 : i + 1], y[i - 99 : i + 1])[0][1],
            1e-11,
        )


def test_long_expanding_and_fading_windows():
    X, y = problem(100_000, 2)
    assert_is_single_fit(fr.fit_rolling(X, y, None), 99_998, X[:-1], y[:-1])
    faded = fr.fit_rolling(X, y, None, half_life=3)
    close(
        faded.theta[-1],
        reference.solve(X[-300:], y[-300:], weights=0.5 ** (np.arange(300)[::-1] / 3)),
    )


def test_a_gap_makes_predictions_out_of_sample():
    X, y = problem(60, 2)
    forecasts = fr.fit_rolling(X, y, 20, gap=1).predict(X)
    assert np.isnan(forecasts[:20]).all()
    close(forecasts[20:21], fr.fit(X[:20], y[:20]).predict(X[20:21]))


@pytest.mark.parametrize(
    "window", ["5d", timedelta(days=5), np.timedelta64(120, "h"), pd.Timedelta("5D")]
)
@pytest.mark.parametrize(
    "convert",
    [np.asarray, pl.Series, np.ndarray.tolist, lambda t: pd.Series(t).dt.tz_localize("Asia/Tokyo")],
)
def test_durations(window, convert):
    times = np.datetime64("2024-01-01") + np.array([0, 1, 2, 5, 6, 7, 8, 20])
    table, _ = noting_warnings(fr.fit_rolling, *problem(8, 1), window, times=convert(times))
    assert table.n_samples.tolist() == [1, 2, 3, 3, 3, 3, 4, 1]


def test_a_frame_keeps_its_index():
    X = pd.DataFrame({"x": [1, 2, 4.0]}, index=[7, 8, 9])
    assert fr.fit_rolling(X, X.x, 2).to_frame().index.tolist() == [7, 8, 9]


def test_a_window_longer_than_the_data_warns():
    with pytest.warns(fr.FitStatusWarning, match="5 too few rows"):
        assert np.isnan(fr.fit_rolling(*problem(5, 1), 9).theta).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window"),
        ({"window": 2.5}, "window"),
        ({"window": "3d"}, "times"),
        ({"min_rows": 9}, "min_rows"),
        ({"gap": -1}, "gap"),
        ({"half_life": 0}, "half_life"),
        ({"times": [1, 3, 2, 4]}, "decreases at row 2"),
        ({"times": [1, 2]}, "times has 2"),
        ({"times": np.arange(4).astype("M8[D]")}, "duration"),
        ({"times": np.array([0, "NaT", 2, 3], "M8[D]"), "window": "2d"}, "row 1"),
        ({"X": [1, 2, 3, np.nan], "gap": 1}, "row 3"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.fit_rolling(**{"X": [1, 2, 4, 8], "y": [1, 2, 3, 4], "window": 3} | options)


@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_rows_that_have_faded_to_nothing(precision):
    options = {"times": [0, 1, 2, 2000, 2001, 2002], "half_life": 1, "precision": precision}
    table, _ = noting_warnings(fr.fit_rolling, [1, 2, 3] * 2, [9, 0, -9, 3, 5, 7], None, **options)
    close(table.theta[-1], [1, 2])
    X, y = problem(6000, 2)
    table = fr.fit_rolling(X, y, 3000, half_life=0.9, precision=precision)
    for i in range(3000, 6000, 97):
        weights = 0.5 ** (np.arange(100)[::-1] / 0.9)
        close(
            table.theta[i], reference.solve(X[i - 99 : i + 1], y[i - 99 : i + 1], weights=weights)
        )

"""Windows on the calendar, and gaps that are durations."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import fastreg as fr
from tests import reference
from tests.problems import close, noting_warnings, problem

DAYS = np.datetime64("2024-01-01") + np.array([0, 0, 1, 1, 2, 2])
PANEL = np.arange(1.0, 7), np.array([2, 4, 6, 8, 50, 60])


def lengths(window, times, **options):
    data = problem(len(times), 1)
    return noting_warnings(fr.fit_rolling, *data, window, times=times, **options)[0].n_samples


@given(
    st.integers(0, 10**6),
    st.sampled_from(["1mo", "3mo", "1q", "1y", "1mo2d", "1y6mo", "2mo12h"]),
    st.sampled_from([None, "UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Tokyo"]),
    st.sampled_from([6, 24]),
    st.sampled_from(["ms", "ns"]),
    st.sampled_from([lambda s: s, pl.Series.to_pandas, pl.Series.to_arrow, pl.Series.to_list]),
)
def test_calendar_windows_agree_with_polars(seed, window, zone, hours, unit, convert):
    if pl.__version__.startswith("1.") and window == "1mo2d":
        assume(zone is None)  # in zoned times, Polars 1.20 moves by the days and forgets the month
    steps = np.random.default_rng(seed).integers(1, 3, 1200).cumsum() * hours
    times = pl.Series("t", (np.datetime64("2023-01-01T00") + steps).astype(f"M8[{unit}]"))
    times = times.dt.replace_time_zone(zone)
    expected = times.to_frame().rolling("t", period=window).agg(pl.len())["len"]
    assert lengths(window, convert(times)).tolist() == expected.to_list()


@pytest.mark.parametrize(
    ("window", "times"),
    [
        ("3mo", np.arange(30).astype("M8[M]")),
        ("1q", pd.date_range("2020-01-01", periods=30, freq="MS", tz="Europe/Paris")),
        ("3mo", pd.period_range("2020-01", periods=30, freq="M")),
        ("3y", pd.Series(pd.period_range("1990", periods=30, freq="Y"))),
        ("0.75y", pd.Series(pd.period_range("1990Q1", periods=30, freq="Q"))),
        (np.timedelta64(3, "M"), np.arange(30).astype("M8[M]").tolist()),
        (pd.DateOffset(months=3), pd.date_range("2020-01-01", periods=30, freq="MS")),
        (
            pd.offsets.MonthEnd(3),
            pd.date_range("2020-01-31", periods=30, freq=pd.offsets.MonthEnd()),
        ),
        (pd.offsets.BDay(3), pd.bdate_range("2020-01-01", periods=30)),
        (pd.offsets.Day(3), pd.date_range("2024-03-20", periods=30, tz="Europe/Paris")),
        (pd.offsets.Hour(72), pd.date_range("2024-03-20", periods=30)),
        ("3i", np.arange(1990, 2020)),
    ],
)
def test_three_rows_a_window(window, times):
    assert lengths(window, times).tolist() == [1, 2] + [3] * 28


@pytest.mark.pairwise
@pytest.mark.parametrize("gap", ["1d", timedelta(days=1), pd.offsets.Day(), "1ns"])
@pytest.mark.parametrize("window", ["9d", "1mo", 2, None])
@pytest.mark.parametrize("half_life", [None, "2d"])
def test_a_gap_of_time_keeps_a_day_out_of_its_own_forecasts(gap, window, half_life):
    table = fr.fit_rolling(*PANEL, window, times=DAYS, gap=gap, half_life=half_life)
    close(table.predict(PANEL[0]), [np.nan, np.nan, 6, 8, 10, 12])


@pytest.mark.parametrize("gap", [1, "1i"])
def test_a_gap_of_integer_times_keeps_a_time_out_of_its_own_forecasts(gap):
    table = fr.fit_rolling(*PANEL, 9, times=[7, 7, 8, 8, 9, 9], gap=gap)
    close(table.predict(PANEL[0])[-2:], [10, 12])


@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 1, 5]),
    st.sampled_from(["20d", 25, None]),
    st.sampled_from([None, 6]),
)
def test_each_window_after_a_gap_is_its_own_fit(seed, gap, window, half_life):
    rng = np.random.default_rng(seed)
    X, y = problem(300, 2, seed=seed)
    days = np.sort(rng.integers(0, 90, 300))
    by = rng.integers(0, 2, 300)
    options = {"gap": f"{gap}d", "half_life": half_life and f"{half_life}d", "min_rows": 5}
    table = fr.fit_rolling(X, y, window, by=by, times=days.astype("M8[D]"), l2=1.0, **options)
    for i in (150, 222, 299):
        ages = days[i] - gap - days
        rows = np.flatnonzero((by == by[i]) & (ages >= 0) & ((ages < 20) | (window != "20d")))
        rows = rows[-25:] if window == 25 else rows
        weights = 0.5 ** (ages[rows] / (half_life or np.inf))
        assert table.n_samples[i] == len(rows)
        close(table.theta[i], reference.solve(X[rows], y[rows], weights=weights, l2=1.0))


def test_a_gap_of_a_day_reaches_yesterday_when_the_clocks_change():
    times = pd.date_range("2024-03-01", periods=280, tz="Europe/Paris")
    assert lengths(None, times, gap="1d").tolist() == list(range(280))


def test_monthly_rows_fade_by_the_month():
    X, y = problem(30, 1)
    times = pd.date_range("2020-01-31", periods=30, freq=pd.offsets.MonthEnd())
    table = fr.fit_rolling(X, y, None, times=times, half_life="1q")
    close(table.theta[-1], reference.solve(X, y, weights=0.5 ** (np.arange(30)[::-1] / 3)))


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("huge", ["1000y", f"{10**400}mo", f"{10**400}d", timedelta.max])
def test_huge_durations(huge, zone):
    times = pd.date_range("2024-01-01", periods=4, tz=zone, unit="ns")
    assert lengths(huge, times).tolist() == [1, 2, 3, 4]
    assert lengths("1mo", times, gap=huge).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "3M"}, "3mo"),
        ({"window": "1.5mo"}, "positive duration"),
        ({"window": "0mo"}, "positive duration"),
        ({"window": pd.DateOffset(months=-1)}, "must be positive"),
        ({"gap": timedelta(days=-1)}, "gap must be a positive"),
        ({"half_life": "1mo"}, '"90d"'),
        ({"times": DAYS - DAYS[0]}, "not timedeltas"),
        ({"times": None, "window": 3, "gap": "1d"}, "needs times="),
        ({"times": np.arange(6), "window": 3, "gap": "1d"}, '"3i"'),
    ],
)
def test_bad_durations_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.fit_rolling(*PANEL, **{"window": "1mo", "times": DAYS} | options)

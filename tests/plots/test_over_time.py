"""The plot of a table's coefficients."""

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import fastreg as fr
from fastreg.plot import over_time
from tests.problems import close

DAYS = pd.date_range("2024-01-01", periods=40, name="day")
X = np.random.default_rng(0).normal(size=(40, 2))
Y = X @ [1, -1] + np.random.default_rng(1).normal(size=40)


def test_a_band_is_each_windows_interval():
    table = fr.fit_rolling(pd.DataFrame(X, DAYS, ["a", "b"]), Y, 10)
    ax = over_time(table, "b", level=0.9)
    close(ax.lines[0].get_ydata(), table.theta[:, 2])
    corners = ax.collections[0].get_paths()[0].vertices
    last = corners[corners[:, 0] == mdates.date2num(DAYS[-1]), 1]
    close([last.min(), last.max()], sm.OLS(Y[30:], sm.add_constant(X[30:])).fit().conf_int(0.1)[2])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "b")


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.to_period("D"),
        pd.Series(DAYS.to_period("D")),
        DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pl.Series(DAYS.to_numpy()).dt.replace_time_zone("UTC"),
        list(DAYS.date),
    ],
)
def test_times_of_any_type(times):
    ax = over_time(fr.fit_rolling(X, Y, 10), times=times)
    ax.figure.canvas.draw()
    close(ax.lines[1].get_xdata(), mdates.date2num(DAYS))


def test_keys_are_the_axis_and_stay_text():
    by = np.repeat(["$a^$", "b"], 20)
    for keys, first in ((by, r"\$a^\$"), ([by, np.ones(40)], r"\$a^\$, 1")):
        ax = over_time(fr.fit_groups(pd.DataFrame(X, columns=["$_^$", "_b"]), Y, keys))
        ax.figure.canvas.draw()
        assert first in [tick.get_text() for tick in ax.get_xticklabels()]
        assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$_^$", "_b"]
    ax = over_time(fr.fit_groups(X, Y, np.repeat([0, 5], 20).astype("m8[h]")))
    assert ax.get_xlabel() == "key (hours)" and ax.lines[0].get_xdata().tolist() == [0, 5]


@pytest.mark.parametrize("container", [list, np.array, pl.Series, pd.Categorical])
def test_times_that_are_text_keep_their_order(container):
    table = fr.fit_rolling(X, Y, 10)
    ax = over_time(table, times=container([f"week {i}" for i in range(40)]))
    close(ax.lines[0].get_ydata(), table.theta[:, 1])
    assert ax.xaxis.get_major_formatter()(12, 0) == "week 12"


def test_a_panel_is_drawn_one_group_at_a_time(tmp_path):
    index = pd.MultiIndex.from_product([DAYS[:20], ["a", "b"]])
    stock = index.get_level_values(1)
    fr.fit_rolling(pd.DataFrame(X, index), Y, 8, by=stock).save(tmp_path / "table.json")
    table = fr.load(tmp_path / "table.json")
    with pytest.raises(ValueError, match="2 groups"):
        over_time(table)
    line = over_time(table, rows=stock == "b").lines[0]
    close(line.get_xdata(), mdates.date2num(DAYS[:20]))
    close(line.get_ydata(), table.theta[1::2, 1])


def test_thinning_keeps_the_extremes():
    x, y = np.random.default_rng(0).normal(size=(2, 30_000))
    table = fr.fit_rolling(x, y, 20, l2=1.0)
    ax = over_time(table)
    drawn = ax.lines[0].get_ydata()
    assert len(drawn) <= 4000 and not ax.collections
    assert np.nanmax(drawn) == np.nanmax(table.theta[:, 1])
    assert np.nanmin(drawn) == np.nanmin(table.theta[:, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"names": "x11"}, "closest"), ({"level": 95}, "between"), ({"times": [1]}, "40 fits")],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        over_time(fr.fit_rolling(X, Y, 10), **options)

"""Event studies."""

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastreg as fr
from fastreg import plot
from tests.problems import close

pytestmark = pytest.mark.numpy_route

TIMES = [-6, -2, -1, 0, 10]
DATES = pd.Timestamp("2020-03-01") + pd.to_timedelta(TIMES, "D")


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


def panel(times=TIMES):
    unit, period = np.divmod(np.arange(100), 5)
    data = pd.DataFrame({"unit": unit, "t": pd.Series(times)[period].array, "treated": unit % 2})
    data["y"] = period * data["treated"] + np.random.default_rng(0).normal(size=100)
    return data


def test_estimates_intervals_and_the_base(ax, tmp_path):
    term = "C(t, Treatment(-1)):treated"
    fit = fr.fit_formula(f"y ~ {term} | unit + t", panel(), errors="cluster", by="unit")
    fit.save(tmp_path / "fit.json")
    assert plot.event_study(fr.load(tmp_path / "fit.json"), term, ax, level=0.8) is ax
    dots, base, zero = ax.lines
    close(dots.get_xydata().T, [[-6, -2, 0, 10], fit.theta[1:]])
    close(np.array(ax.collections[0].get_segments())[:, :, 1], fit.conf_int(0.8)[1:])
    assert base.get_xydata().tolist() == [[-1, 0]]
    assert list(zero.get_ydata()) == [0, 0]


@pytest.mark.parametrize(
    ("times", "places"),
    [
        (TIMES, TIMES),
        (DATES, mdates.date2num(DATES)),
        (DATES.tz_localize("Asia/Tokyo"), mdates.date2num(DATES)),
        (pd.to_timedelta(TIMES, "D"), TIMES),
        (["t-6", "t-2", "t-1", "t", "t+10"], TIMES),
        (["<=-6", "-2", "-1", "0", "10+"], TIMES),
        (["day-1", "day-2", "day-9", "day-10", "day-11"], [1, 2, 9, 10, 11]),
        (["2019-8", "2019-9", "2019-10", "2020-1", "2020-2"], range(5)),
        (pd.Categorical(list("ecabd"), list("ecabd"), ordered=True), range(5)),
    ],
)
def test_times_lie_at_their_values(ax, times, places):
    data = panel(times)
    plot.event_study(fr.fit_formula("y ~ C(t)", data), "t", ax)
    points = np.vstack([line.get_xydata() for line in ax.lines[:2]])
    found, heights = points[points[:, 0].argsort()].T
    means = data["y"].to_numpy().reshape(20, 5).mean(axis=0)
    close(found, list(places))
    close(np.diff(heights), np.diff(means))


def test_one_hot_with_its_base_first(ax):
    data = panel()
    fit = fr.fit(data[["t"]], data["y"], expand=fr.OneHot("t", levels=[-1, 10, 0, -2, -6]))
    dots, base, _ = plot.event_study(fit, "t", ax).lines
    close(dots.get_xydata().T, [[-6, -2, 0, 10], fit.theta[:0:-1]])
    assert list(base.get_xdata()) == [-1]


def test_an_absorbed_period_is_not_drawn(ax):
    data = panel()
    data["event"] = data["t"].where(data["treated"] == 1, -1000)
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit_formula("y ~ C(event, Treatment(-1)) | unit + t", data)
    assert list(plot.event_study(fit, ax=ax).lines[0].get_xdata()) == [-6, -2, 0, 10]


def test_a_wrong_term_lists_those_that_work():
    fit = fr.fit_formula("y ~ C(t) * treated", panel())
    for term in ("treated", "t", "time", None):
        with pytest.raises(ValueError, match=r"These work: 'C\(t\)', 'C\(t\):treated'"):
            plot.event_study(fit, term)
    with pytest.raises(ValueError, match="no term with one coefficient for each period"):
        plot.event_study(fr.fit_formula("y ~ t", panel()), "t")


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_trends_need_two_base_periods(ax, collinear):
    firm, year = np.divmod(np.arange(60), 6)
    noise = np.random.default_rng(0).normal(size=60)
    data = pd.DataFrame({"firm": firm, "year": year, "t": year * (firm < 5), "y": noise})
    formula = "y ~ C(t) | firm[year] + year"
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit_formula(formula, data, collinear=collinear)
    with pytest.raises(ValueError, match="two base periods"):
        plot.event_study(fit, ax=ax)
    plot.event_study(fr.fit_formula(formula, data.replace({"t": {1: 0}})), ax=ax)
    assert list(ax.lines[0].get_xdata()) == [2, 3, 4, 5]

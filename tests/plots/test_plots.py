"""The pictures."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastreg as fr
from fastreg import plot
from tests.problems import close, noting_warnings, problem


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_costs_of_several_runs(ax):
    X, y = problem(40, 2)
    with pytest.raises(fr.DivergenceError) as caught:
        fr.gradient_descent(X, y, learning_rate=9)
    fit = fr.gradient_descent(X, y, learning_rate=0.1)
    assert plot.cost_history([fit, caught.value], ax) is ax
    close(ax.lines[0].get_ydata(), fit.cost_history)
    assert labels(ax) == ["rate 0.1", "diverged"]


def test_residuals(ax):
    X, y = problem(40, 2, 2)
    fit = fr.fit(X, y)
    points = plot.residuals(fit, X, y, ax).collections[1].get_offsets().data
    close(points.T, [fit.predict(X)[:, 1], fit.residuals(X, y)[:, 1]])


def test_names_stay_text_on_the_ridge_path(ax):
    X, y = problem(40, 2)
    names = [r"$\broken{$", "_hidden"]
    fit, _ = noting_warnings(fr.ridge_cv, pd.DataFrame(X, columns=names), y, [10, 0, 1])
    assert labels(plot.ridge_path(fit, ax))[:2] == names
    close(ax.lines[1].get_ydata(), fit.path[[1, 2, 0], 2])


def test_the_lasso_path_marks_its_own_penalty(ax):
    fit, _ = noting_warnings(fr.lasso_cv, *problem(40, 2), l1_ratio=0.5)
    assert labels(plot.lasso_path(fit, ax))[-1] == f"best l1, {fit.l1:.3g}"
    close(ax.lines[1].get_xdata(), fit.l1s[::-1])
    close(ax.lines[1].get_ydata(), fit.path[::-1, 2])


def test_coefficients_of_several_fits(ax):
    X, y = problem(40, 2)
    names = [r"$\broken{$", "b"]
    frame = pd.DataFrame(X, columns=names)
    fit = fr.fit(frame, y)
    plot.coefficients({"_all": fit, "ridge": fr.fit(frame[["b"]], y, l2=1)}, ax, level=0.9)
    close(ax.lines[0].get_xdata(), fit.coef)
    close([ends[:, 0] for ends in ax.collections[0].get_segments()], fit.conf_int(0.9)[1:])
    assert ax.lines[1].get_ydata().round().tolist() == [1]
    assert [text.get_text() for text in ax.get_yticklabels()] == names
    assert labels(ax) == ["_all", "ridge"]


def test_chosen_coefficients(ax):
    fit = fr.gradient_descent(*problem(40, 2))
    plot.coefficients(fit, ax, names=["x2", "intercept"])
    close(ax.lines[0].get_xdata(), fit.theta[[2, 0]])
    with pytest.raises(ValueError, match="closest"):
        plot.coefficients(fit, ax, names="X1")


def test_influence_marks_the_outlier(ax):
    X, y = problem(40, 2)
    y[7] += 30
    fit = fr.fit(X, y)
    found = fit.influence(X, y)
    points = plot.influence(fit, X, y, ax, labels=1).collections[0].get_offsets().data
    close(points.T, [found.leverage, found.studentized])
    assert [text.get_text() for text in ax.texts] == ["7"]


def test_rows_of_full_leverage_are_named(ax):
    x = np.arange(8.0)
    X = np.column_stack([x, x == 3])
    plot.influence(fr.fit(X, np.cos(x)), X, np.cos(x), ax)
    assert ax.texts[-1].get_text() == "Not drawn, for a leverage of 1: row 3"


def test_misplaced_arguments_are_reported(ax):
    x = np.arange(8.0)
    table = fr.fit_rolling(x, np.cos(x), 4)
    with pytest.raises(TypeError, match="ax must be one"):
        plot.coefficients(fr.fit(x, np.cos(x)), "x1")
    with pytest.raises(TypeError, match="single Fit"):
        plot.influence(table, x, np.cos(x))
    with pytest.raises(TypeError, match="such as ax="):
        plot.over_time(table, ax)
    for rows in ([True, False], [8], "a", x < 0):
        with pytest.raises(ValueError, match=r"^rows "):
            plot.over_time(table, rows=rows)

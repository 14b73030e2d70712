"""What every table of fits promises: its digits, its statuses and its frames."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastreg as fr
from tests import reference
from tests.many.tables import few_and_many, kinds
from tests.problems import close, noting_warnings


@pytest.mark.pairwise
@pytest.mark.both_routes
@kinds
@few_and_many
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("unit", [1, 2.0**300])
def test_an_offset_costs_a_prediction_no_digits(kind, copies, noise, unit):
    steps = np.arange(50.0) ** (1 + noise / 7)
    x = 1.7e12 + steps
    y = 0.37 * (x - 1.7e12) + noise * np.sin(steps)
    theta = reference.solve_exactly(x - 1.7e12, y)[0]
    prediction = kind(x * unit, y, copies)[1]
    close(prediction, theta[0] + theta[1] * (x[-1] - 1.7e12), 1e-13)


@pytest.mark.both_routes
@pytest.mark.parametrize("rows", [50, 20_000])
@pytest.mark.parametrize("noise", [0, 1])
def test_an_offset_costs_a_single_fit_no_digits(rows, noise):
    rng = np.random.default_rng(0)
    x = 1.7e12 + rng.uniform(0, 50, rows)
    y = 0.37 * (x - 1.7e12) + noise * rng.normal(size=rows)
    expected = reference.hypothesis(x - 1.7e12, reference.solve(x - 1.7e12, y))
    close(fr.fit(x, y).predict(x), expected, 1e-13)
    close(fr.fit_groups(x, y, 0 * x).predict(x, 0 * x), expected, 1e-13)


@pytest.mark.pairwise
@kinds
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("orders", [16, 24])
def test_weights_over_many_orders(kind, direction, orders):
    x = np.logspace(orders, 0, 700)[::direction]
    y = 2 * x + 5 + 0.1 * x * np.random.default_rng(0).normal(size=700)
    table = kind(x, y, 60, weights=x**-2)[0]
    close(table.theta[-1], reference.solve_exactly(x, y, weights=x**-2)[0], 1e-10)


@pytest.mark.pairwise
@pytest.mark.both_routes
@kinds
@few_and_many
@pytest.mark.parametrize("options", [{}, {"l2": 3.0, "standardize": True}, {"intercept": False}])
def test_extreme_units(kind, copies, options):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(20, 2)), rng.normal(size=20), rng.uniform(1, 2, 20)
    plain, expected = kind(X, y, copies, weights=weights, **options)
    units = np.array([1e150, 1e-80])
    heavy = options | {"l2": options.get("l2", 0.0) * 1e100, "weights": weights * 1e100}
    table, prediction = kind(X * units, y * 1e90, copies, **heavy)
    to_plain = np.append(1, units)[-len(table.names) :] / 1e90
    close(table.theta[-1] * to_plain, plain.theta[-1])
    close(table.stderr[-1] * to_plain, plain.stderr[-1])
    close(table.sigma[-1] / 1e140, plain.sigma[-1])
    close(prediction / 1e90, expected)


def shortest_slopes(X, y, l2):
    """Ridge in exact fractions, with a further penalty too small to do more than break ties."""
    exact = np.vectorize(Fraction, otypes=[object])
    X, y = exact(X), exact(y)
    X, y = X - X.sum(axis=0) / len(y), y - y.sum() / len(y)
    system = np.column_stack([X.T @ X + np.diag(exact(l2) + Fraction(1, 10**90)), X.T @ y])
    for j in range(len(l2)):
        system[j] = system[j] / system[j, j]
        for i in set(range(len(l2))) - {j}:
            system[i] = system[i] - system[i, j] * system[j]
    return system[:, -1].astype(float)


@pytest.mark.parametrize("seed", [*range(10), 28, 55, 60, 82, 99])
def test_some_penalties_of_zero_give_the_smallest_slopes(seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-9, 9, 9)
    X = (rng.normal(size=(200, 4, 9)) + 10 ** rng.uniform(0, 6, 9)) * units
    y = rng.normal(size=(200, 4))
    l2 = rng.permutation([0, 0, 0, 0, 0, 0.5, 1, 2, 3])
    table, _ = noting_warnings(fr.fit_stacked, X, y, l2=l2)
    i = np.abs(table.theta[:, 1:]).max(axis=1).argmax()
    expected = shortest_slopes(X[i], y[i], l2)
    close(table.theta[i, 1:], expected, 1e-6)
    close(noting_warnings(fr.fit, X[i], y[i], l2=l2)[0].coef, expected, 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_smallest_slopes_under_one_heavy_weight_are_right_or_inexact(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 4, 7)) + 10 ** rng.uniform(0, 3, (100, 1, 7))
    y = rng.normal(size=(100, 4))
    weights = np.ones((100, 4))
    weights[:, -1] = np.logspace(14, 18, 100)  # about where the promise gives out
    table, _ = noting_warnings(fr.fit_stacked, X, y, weights=weights, intercept=False)
    assert set(table.status) == {"redundant", "redundant and inexact"}
    for i in np.flatnonzero(table.status == "redundant"):
        problem = X[i], y[i], False, weights[i]
        exact = reference.solve_wide_exactly(*problem)
        assert reference.promised_error(table.theta[i], exact, *problem) < 1e-10


@pytest.mark.parametrize("features", [1, 2, 3, 4, 7, 8, 19, 20, 33])
@kinds
def test_every_width_on_both_sizes_of_batch(kind, features):
    rng = np.random.default_rng(features)
    X = rng.normal(size=(301, features)) + 5
    y = rng.normal(size=301)
    expected = np.linalg.lstsq(np.column_stack([np.ones(301), X]), y, rcond=None)[0]
    table, _ = kind(X, y, 37)
    close(table.theta[-37:], np.tile(expected, (37, 1)))


def test_a_group_does_not_depend_on_its_neighbours():
    rng = np.random.default_rng(0)
    by = np.repeat(np.arange(60), rng.choice([7, 30, 101, 255, 257, 600], 60))
    X = rng.normal(size=(len(by), 2))
    y = rng.normal(size=len(by))
    some = by % 3 > 0
    expected = fr.fit_groups(X, y, by).theta[np.unique(by[some])]
    assert (fr.fit_groups(X[some], y[some], by[some]).theta == expected).all()


@pytest.mark.parametrize("row", [0, 20, 39])
def test_a_bad_value_that_no_fitted_window_holds_is_an_error(row):
    x = np.arange(40.0) ** 2
    x[row] = np.inf
    times = np.arange(40) + 100 * np.searchsorted([1, 20, 21, 39], np.arange(40), "right")
    with pytest.raises(ValueError, match=f"infinite value in row {row}\\."):
        fr.fit_rolling(x, np.arange(40.0), 5, times=times)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.int64])
def test_targets_that_are_not_floats(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 2))
    Y = rng.integers(0, 2, (70, 21)).astype(dtype)
    expected = np.linalg.lstsq(np.column_stack([np.ones(70), X]), Y.astype(float), rcond=None)[0]
    close(fr.fit_each(X, Y).theta, expected.T)


@pytest.mark.both_routes
@kinds
@few_and_many
def test_a_fit_can_be_both_redundant_and_inexact(kind, copies):
    a, b, y = np.random.default_rng(0).normal(size=(3, 30))
    X = np.column_stack([a, a, a + 1e-13 * b])
    assert noting_warnings(fr.fit, X, y)[1] == [fr.CollinearityWarning, fr.AccuracyWarning]
    with pytest.warns(fr.FitStatusWarning, match="redundant and inexact"):
        assert kind(X, y, copies)[0].status[-1] == "redundant and inexact"


@pytest.mark.both_routes
def test_a_huge_weight_warns_as_in_a_single_fit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 6, 3)), rng.normal(size=(20, 6))
    X[..., 2] = X[..., 0]
    weights = np.ones((20, 6))
    weights[:, 2] = np.logspace(10, 29, 20)
    table, _ = noting_warnings(fr.fit_stacked, X, y, weights=weights, intercept=False)
    for i, status in enumerate(table.status):
        warned = noting_warnings(fr.fit, X[i], y[i], weights=weights[i], intercept=False)[1]
        assert ("inexact" in status) == (fr.AccuracyWarning in warned)
    assert set(table.status) == {"redundant", "redundant and inexact"}


@pytest.mark.parametrize("make", [np.asarray, pd.Series, pl.Series])
def test_integers_that_float64_rounds_within_a_fit(make):
    x = 1_700_000_000_000_000_000 + np.arange(100) * 10**6
    x[50:] += 86_400 * 10**9
    y = np.sin(np.arange(100))
    with pytest.warns(fr.FitStatusWarning, match=r"62 inexact.*Subtract a common base"):
        table = fr.fit_rolling(make(x), y, 20)
    assert (table.status[50:69] == "ok").all()
    with pytest.warns(fr.FitStatusWarning, match="2 inexact"):
        fr.fit_groups(make(x[::-1].copy()), y, np.arange(100)[::-1] // 50)
    fr.fit_rolling(make(x - x[0]), y, 20)
    fr.fit_rolling(make(x // 1024 * 1024), y, 20)


def test_min_rows():
    x = np.array([1.0, 2, 3, 1, 2, 3])
    with pytest.warns(fr.FitStatusWarning, match="1 too few rows"):
        table = fr.fit_groups(x, 1 + 2 * x, list("aaaabb"), min_rows=3)
    close(table.theta, [[1, 2], [np.nan] * 2])
    assert table.n_samples.tolist() == [4, 2]
    stack = x.reshape(2, 3)
    with pytest.warns(fr.FitStatusWarning, match="1 too few rows"):
        table = fr.fit_stacked(stack, stack, weights=[[0, 1, 1], [1, 1, 1]], min_rows=3)
    assert table.status.tolist() == ["too few rows", "ok"]
    with pytest.warns(fr.FitStatusWarning, match="2 too few rows"):
        fr.fit_stacked(stack, stack, min_rows=10**400)
    with pytest.raises(ValueError, match="min_rows"):
        fr.fit_stacked(stack, stack, min_rows=0)
    with pytest.raises(ValueError, match="row 5"):
        fr.fit_groups([1, 2, 3, 4, 5, np.nan], x, list("aaaabb"), min_rows=3)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_unfitted_rows_are_null_and_a_prefix_spares_the_keys(library):
    X = library({"shop": list("aaab"), "x": [1, 2, 4, 8]})
    table, _ = noting_warnings(fr.fit_groups, X, [3, 5, 9, 0], "shop", min_rows=2)
    frame = pl.DataFrame(table.to_frame(prefix="b_"))
    assert frame.columns[:3] == ["shop", "b_intercept", "b_x"]
    assert frame.row(1) == ("b", *[None] * 6, 1, "too few rows")
    close(frame["b_x"].mean(), 2.0)

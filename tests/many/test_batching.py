"""Hard fits stay in batches, since one at a time costs thousands of times as much."""

import numpy as np
import pytest

import fastreg as fr
from tests import reference
from tests.problems import close, problem, quietly


def intervals(rows, seed=0):
    """A start, an end and a length, which are redundant but for the end's rounding."""
    rng = np.random.default_rng(seed)
    start = 1.7e9 + rng.uniform(0, 1e7, rows)
    length = rng.uniform(1, 100, rows)
    return np.column_stack([start, start + length, length]), length + rng.normal(size=rows)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"precision": "extended"},
        {"expand": fr.Polynomial(2, columns=3)},
        {"l2": [0.0, 0.0, 0.0, 5.0]},
    ],
)
def test_a_rounded_dependency_is_fitted_in_batches(order, options, single_fits):
    X, y = intervals(700)
    X = np.column_stack([X, np.cos(np.arange(700))])[:, order]
    options = dict(options)
    if "l2" in options:
        options["l2"] = np.array(options["l2"])[order]
    if "expand" in options:
        options["expand"] = fr.Polynomial(2, columns=order.index(3))
    table = quietly(fr.fit_rolling, X, y, 100, **options)
    assert len(single_fits) < 10
    for stop in (100, 333, 700):
        single = quietly(fr.fit, X[stop - 100 : stop], y[stop - 100 : stop], **options)
        assert table.status[stop - 1] == "redundant"
        np.testing.assert_allclose(table.theta[stop - 1], single.theta, 1e-9)
        if "l2" not in options:
            np.testing.assert_allclose(table.stderr[stop - 1], single.stderr, 1e-6)


def test_groups_that_each_want_another_order(single_fits):
    X, y = intervals(600 * 20)
    X = X.reshape(600, 20, 3)
    y = y.reshape(600, 20)
    for turn in (1, 2):
        X[turn::3] = np.roll(X[turn::3], turn, axis=2)
    table = quietly(fr.fit_stacked, X, y)
    assert len(single_fits) < 10
    for i in (0, 1, 2, 301, 599):
        np.testing.assert_allclose(table.theta[i], quietly(fr.fit, X[i], y[i]).theta, 1e-9)


@pytest.mark.parametrize("outlier", [1e70, 1e200, 1e300])
@pytest.mark.parametrize("column", [0, 2])
def test_windows_stay_batched_while_an_outlier_fades(outlier, column, single_fits):
    data = np.column_stack(problem(4000, 2))
    data[100, column] = outlier
    X, y = data[:, :2], data[:, 2]
    table = quietly(fr.fit_rolling, X, y, None, half_life=2)
    assert len(single_fits) < 400
    for stop in (101, 700, 1000, 1500, 1800, 2100, 2400, 4000):
        weights = 0.5 ** (np.arange(stop)[::-1] / 2)
        first = max(0, stop - 2140)
        rows = np.union1d([100] if first <= 100 else [], np.arange(max(first, stop - 150), stop))
        rows = rows.astype(int)
        unit = outlier**0.6 if column == 2 else 1.0
        exact = reference.solve_exactly(X[rows], y[rows] / unit, weights=weights[rows])[0]
        np.testing.assert_allclose(table.theta[stop - 1] / unit, exact, 1e-6)
    # Rows that have faded to nothing still count toward the degrees of freedom.
    clean = quietly(fr.fit_rolling, *problem(4000, 2), None, half_life=2)
    close(table.sigma[2400:], clean.sigma[2400:])


def test_work_in_short_calls_gives_the_same_fits(monkeypatch):
    X, y = problem(3000, 2)
    monkeypatch.setattr("fastreg._many.passes.jobs._LONGEST_CALL", 3000.0)
    table = fr.fit_rolling(X, y, None)
    for stop in (600, 1025, 2049, 3000):
        close(table.theta[stop - 1], reference.solve(X[:stop], y[:stop]))


def test_wide_windows_are_batched(single_fits):
    X, y = problem(420, 170)
    table = fr.fit_rolling(X, y, 400)
    close(table.theta[-1], reference.solve(X[-400:], y[-400:]))
    assert not single_fits


def test_a_fit_that_no_batch_can_hold_is_made_singly(single_fits):
    X, y = problem(400, 170)
    close(fr.fit_groups(X, y, np.arange(400) // 200).theta[1], reference.solve(X[200:], y[200:]))
    assert single_fits == [200, 200]

"""Tables of fits under l1, bounds and sum_to, against single fits and the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

LONG_ONLY = {"bounds": (0, None), "sum_to": 1}
CONSTRAINTS = {
    "lasso": {"l1": 0.1},
    "box": {"bounds": (-0.1, [0.3, 0.3, 1, 1])},
    "sum": {"sum_to": 2},
    "long only": LONG_ONLY,
    "all": {"l1": [0, 0.1, 0.2, 0.1], "l2": 2.0, "bounds": (-0.2, 0.45), "sum_to": 0.5},
}
OTHERS = {
    "plain": {},
    "no intercept": {"intercept": False},
    "standardized": {"standardize": True},
    "extended": {"precision": "extended", "standardize": True},
}
with_each_constraint = pytest.mark.parametrize("limits", CONSTRAINTS.values(), ids=CONSTRAINTS)
with_other_options = pytest.mark.parametrize("others", OTHERS.values(), ids=OTHERS)


def problem(rows, features=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) * rng.uniform(0.5, 2, features) + 1
    y = X[:, :3] @ [0.6, -0.3, 0.1] + 0.5 * rng.normal(size=rows) + 2
    return X, y, rng.uniform(0.5, 2, rows)


def assert_minimal(
    theta, X, y, weights=None, *, l1=0.0, l2=0.0, bounds=(None, None), sum_to=None,
    intercept=True, standardize=False, precision=None,
):  # fmt: skip
    """No move within the limits lowers the objective."""
    weights = np.ones(len(y)) if weights is None else weights
    slopes = theta[int(intercept) :]
    low = -np.inf if bounds[0] is None else np.array(bounds[0])
    high = np.inf if bounds[1] is None else np.array(bounds[1])
    assert np.all((low <= slopes) & (slopes <= high))

    errors = X @ slopes + theta[0] * intercept - y
    if intercept:
        assert abs(np.average(errors, weights=weights)) < 1e-9
    units = 1.0
    if standardize:
        deviations = X - np.average(X, axis=0, weights=weights)
        units = np.sqrt(np.average(deviations**2, axis=0, weights=weights))
    gradient = (X.T @ (weights * errors) + l2 * units**2 * slopes) / weights.sum()
    pull = np.multiply(l1, units)
    rising = np.where(slopes < high, gradient + np.where(slopes >= 0, pull, -pull), np.inf)
    falling = np.where(slopes > low, gradient + np.where(slopes > 0, pull, -pull), -np.inf)
    if sum_to is None:
        assert rising.min() > -1e-9
        assert falling.max() < 1e-9
    else:
        assert slopes.sum() == pytest.approx(sum_to, abs=1e-12)
        assert falling.max() < rising.min() + 1e-9


def assert_like_single(table, i, X, y, weights=None, **options):
    single = fr.fit(X, y, weights=weights, **options)
    assert table.status[i] == "ok"
    assert_allclose(table.theta[i], single.theta, rtol=1e-8, atol=1e-11)
    assert_array_equal(table.theta[i] == 0, single.theta == 0)
    assert_allclose(table.r2[i], single.r2, rtol=1e-6, atol=1e-9)
    assert_allclose(table.sigma[i], single.sigma, rtol=1e-6)
    assert np.isnan(table.stderr[i]).all()


def check_row(table, i, X, y, weights=None, **options):
    assert_like_single(table, i, X, y, weights, **options)
    assert_minimal(table.theta[i], X, y, weights, **options)


@with_each_constraint
@with_other_options
def test_groups(limits, others):
    X, y, weights = problem(400)
    keys = np.random.default_rng(1).integers(11, size=400)
    table = fr.fit_groups(X, y, keys, weights=weights, **limits, **others)
    for key in range(11):
        rows = keys == key
        check_row(table, key, X[rows], y[rows], weights[rows], **limits, **others)


@with_each_constraint
@with_other_options
def test_windows(limits, others):
    X, y, _ = problem(150)
    table = fr.fit_rolling(X, y, 20, **limits, **others)
    assert np.isnan(table.theta[:19]).all()
    for i in range(19, 150, 7):
        rows = slice(i - 19, i + 1)
        check_row(table, i, X[rows], y[rows], **limits, **others)


@with_each_constraint
def test_fading_windows_with_missing_values(limits):
    X, y, weights = problem(90)
    y[9::7] = np.nan
    table = fr.fit_rolling(
        X, y, None, half_life=15, weights=weights, missing="drop", min_rows=8, **limits
    )
    for i in range(10, 90, 9):
        rows = np.flatnonzero(~np.isnan(y[: i + 1]))
        faded = weights[rows] * 0.5 ** ((i - rows) / 15)
        assert_minimal(table.theta[i], X[rows], y[rows], faded, **limits)
        single = fr.fit(X[rows], y[rows], weights=faded, **limits)
        assert_allclose(table.theta[i], single.theta, rtol=1e-8, atol=1e-11)
        fading = faded / weights[rows]
        rank = len(rows) - single.df_resid
        left = fading.sum() - rank * (fading @ fading) / fading.sum()
        assert_allclose(table.sigma[i] ** 2 * left, single.sigma**2 * single.df_resid, rtol=1e-6)


@with_each_constraint
def test_stacks_with_several_targets(limits):
    X, y, other = problem(270)
    X = X.reshape(9, 30, 4)
    Y = np.column_stack([y, other]).reshape(9, 30, 2)
    table = fr.fit_stacked(X, Y, **limits)
    for i in range(9):
        assert_like_single(table, i, X[i], Y[i], **limits)
        assert_minimal(table.theta[i, :, 1], X[i], Y[i, :, 1], **limits)


@pytest.mark.pairwise
@with_each_constraint
@pytest.mark.parametrize("targets", [3, 21])
@pytest.mark.parametrize("precision", ["auto", "extended"])
def test_each_target(limits, targets, precision):
    X, _, weights = problem(50)
    rng = np.random.default_rng(2)
    Y = X @ rng.normal(scale=0.2, size=(4, targets)) + 0.3 * rng.normal(size=(50, targets))
    Y[:10, ::3] = np.nan
    table = fr.fit_each(X, Y, weights=weights, missing="drop", precision=precision, **limits)
    for t, y in enumerate(Y.T):
        rows = ~np.isnan(y)
        check_row(table, t, X[rows], y[rows], weights[rows], **limits)


def test_bounds_by_name_of_a_term():
    X, y, _ = problem(120)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "key": np.arange(120) % 3})
    options = {"expand": fr.Polynomial(2), "bounds": {"b": (0.25, None)}, "l1": 0.01}
    table = fr.fit_groups(frame, y, "key", **options)
    assert_array_equal(table.theta[:, table.names.index("b")], 0.25)
    assert_like_single(table, 0, frame[["a", "b"]][::3], y[::3], **options)


@pytest.mark.parametrize("limits", [LONG_ONLY, {"l1": 0.02}, {"bounds": (0, None)}])
@pytest.mark.parametrize("donors", [30, 170])
def test_more_donors_than_periods_stay_in_batches(limits, donors, monkeypatch):
    monkeypatch.setattr("fastreg._many.singly.fit_one", None)
    X, y, _ = problem(80, donors)
    table = fr.fit_rolling(X, y, 10, **limits)
    assert set(table.status[9:]) == {"ok"}
    for i in range(9, 80):
        assert_minimal(table.theta[i], X[i - 9 : i + 1], y[i - 9 : i + 1], **limits)


def test_an_earlier_slope_does_not_linger_on_a_constant():
    X, y, _ = problem(200)
    X[50:, 0] = 3.0
    table = fr.fit_rolling(X, y, 20, bounds=(0, 0.2))
    assert table.theta[30, 1] == 0.2
    assert_array_equal(table.theta[69:, 1], 0.0)


@pytest.mark.both_routes
@pytest.mark.parametrize("collinear", ["min_norm", "raise"])
def test_an_undetermined_slope_is_redundant(collinear):
    X, y, _ = problem(60)
    X[:30, 3] = X[:30, 0]
    with pytest.warns(fr.FitStatusWarning, match="1 redundant"):
        table = fr.fit_groups(X, y, np.arange(60) // 30, sum_to=1, collinear=collinear)
    assert table.status.tolist() == ["redundant", "ok"]
    if collinear == "raise":
        assert np.isnan(table.theta[0]).all()
    else:
        assert_minimal(table.theta[0], X[:30], y[:30], sum_to=1)


@pytest.mark.parametrize("power", [-500, -33, 33, 500])
def test_units_do_not_matter(power):
    X, y, _ = problem(100)
    units = np.ldexp(1.0, [power, 0, -power, 0])
    plain = fr.fit_rolling(X, y, 20, l1=0.05, bounds=(-0.2, 0.5))
    table = fr.fit_rolling(X * units, y, 20, l1=0.05 * units, bounds=(-0.2 / units, 0.5 / units))
    assert_array_equal(table.status, plain.status)
    assert_allclose(table.theta[:, 1:] * units, plain.theta[:, 1:], rtol=1e-8)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_sum_in_extreme_units(size):
    X, y, _ = problem(100)
    plain = fr.fit_rolling(X, y, 20, **LONG_ONLY)
    table = fr.fit_rolling(X * size, y * size, 20, **LONG_ONLY)
    assert_allclose(table.theta[:, 1:], plain.theta[:, 1:], rtol=1e-8)


def test_an_outlier_does_not_disturb_later_windows():
    X, y, _ = problem(120)
    clean = fr.fit_rolling(X, y, 20, l1=0.05)
    y[30] = 1e25
    table = fr.fit_rolling(X, y, 20, l1=0.05)
    assert_allclose(table.theta[50:], clean.theta[50:], rtol=1e-8)


@pytest.mark.both_routes
@pytest.mark.parametrize("limits", [{"l1": 0.1, "standardize": True}, {"bounds": (0, None)}])
def test_neighbours_of_very_different_sizes(limits):
    X, y, _ = problem(360)
    X = X.reshape(12, 30, 4)
    y = y.reshape(12, 30) * 10.0 ** np.tile([150, 0, 25, -25], 3)[:, None]
    table = fr.fit_stacked(X, y, **limits)
    for i in range(12):
        assert_allclose(table.theta[i], fr.fit(X[i], y[i], **limits).theta, rtol=1e-8)


def test_predictions_keep_their_digits():
    X, y, _ = problem(120)
    X = np.round(X * 64) / 64
    keys = np.arange(120) % 4
    near = fr.fit_groups(X, y, keys, **LONG_ONLY).predict(X, keys)
    far = fr.fit_groups(X + 2.0**40, y, keys, **LONG_ONLY).predict(X + 2.0**40, keys)
    assert_allclose(far, near, atol=1e-9)


def test_bad_input_is_an_error():
    X, y, _ = problem(40)
    with pytest.raises(ValueError, match="No slopes meet"):
        fr.fit_rolling(X, y, 10, bounds=(0, 0.1), sum_to=1)
    with pytest.raises(ValueError, match="l1 has 2 entries"):
        fr.fit_each(X, X, l1=[1, 2])
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fr.fit_groups(X, y, np.arange(40) // 20, l1=0.1)


def test_threads_do_not_change_a_bit():
    X, y, _ = problem(20_000)
    before = fr.set_threads(1)
    tables = []
    try:
        for threads in (1, 3):
            fr.set_threads(threads)
            tables.append(fr.fit_rolling(X, y, 20, **LONG_ONLY))
    finally:
        fr.set_threads(before)
    assert_array_equal(tables[0].theta, tables[1].theta)


@pytest.mark.filterwarnings("ignore::fastreg.FitStatusWarning")
@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from(list(CONSTRAINTS)))
def test_windows_full_of_ties_are_minimal(seed, window, name):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, size=(40, 4)).astype(float)
    y = rng.integers(-2, 3, size=40).astype(float)
    table = fr.fit_rolling(X, y, window, **CONSTRAINTS[name])
    for i in range(window - 1, 40):
        rows = slice(i + 1 - window, i + 1)
        assert "inexact" not in table.status[i]
        assert_minimal(table.theta[i], X[rows], y[rows], **CONSTRAINTS[name])

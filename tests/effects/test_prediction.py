"""The estimated effects, and predictions that use them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from tests.panels import (
    SETS,
    SHAPES,
    Dummies,
    check_cov,
    check_warns_if_undetermined,
    data_for,
    dummies,
    framed,
    panel,
    random_panels,
)

pytestmark = pytest.mark.both_routes


@pytest.mark.parametrize("shape", SHAPES)
def test_effects_average_zero_and_add_up_to_the_predictions(shape):
    X, y, keys = panel(shape)
    weights = np.random.default_rng(0).uniform(1, 9, len(y))
    fit = fr.fit(X, y, absorb=keys, weights=weights)
    total = fit.intercept + X @ fit.coef
    for effects, key in zip(fit.effects.values(), keys, strict=True):
        assert_array_equal(effects.levels, np.unique(key))
        by_row = np.array([effects[level] for level in key])
        assert_allclose(np.average(by_row, weights=weights), 0, atol=1e-11)
        total += by_row
    residuals = Dummies(X, y, keys, weights).weighted_residuals / np.sqrt(weights)
    assert_allclose(total, y - residuals, atol=1e-9)
    assert_allclose(fit.predict(X, absorb=keys), y - residuals, atol=1e-9)
    assert_allclose(fit.residuals(X, y, keys), residuals, atol=1e-9)


@pytest.mark.kernel_route
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_in_and_out(frame):
    data, X, y, keys = framed(frame)
    fit = fr.fit(data, y, absorb=SETS)
    right = y - Dummies(X, y, keys).weighted_residuals
    assert_allclose(fit.predict(data[["c", "worker", "a", "firm", "b"]]), right, atol=1e-9)
    assert_allclose(fit.predict(data[["a", "b", "c"]], absorb=data[SETS[::-1]]), right, atol=1e-9)
    assert_allclose(fit.predict(data[5:6], absorb=SETS), right[5:6], atol=1e-9)
    assert_allclose(fit.predict(X, absorb=[list(data["firm"]), keys[1] * 1.0]), right, atol=1e-9)
    table = fit.effects["firm"].to_frame()
    assert type(table) is frame
    assert dict(zip(table["firm"], table["effect"], strict=True)) == dict(fit.effects["firm"])
    assert "f-1" not in fit.effects["firm"]
    with pytest.raises(ValueError, match="read-only"):
        fit.effects["firm"].estimates[0] = 1


@pytest.mark.kernel_route
def test_no_rows_to_predict():
    data, _, y, _ = framed()
    assert fr.fit(data, y, absorb=SETS).predict(data[:0]).shape == (0,)


def test_the_fit_keeps_no_view_of_the_keys():
    keys = np.array([1.5, 2.5, 2.5, 1.5, 2.5])
    fit = fr.fit([1, 2, 3, 5, 8], [1, 3, 2, 5, 4], absorb=keys)
    keys[:] = 0
    assert list(fit.effects["key"]) == [1.5, 2.5]


@pytest.mark.kernel_route
def test_keys_that_cannot_be_predicted():
    data, X, y, keys = framed()
    fit = fr.fit(data, y, absorb=SETS)
    with pytest.raises(ValueError, match="unseen level 'new' in row 0"):
        fit.predict(data.assign(firm="new"))
    with pytest.raises(ValueError, match="missing key in row 0"):
        fit.predict(data.assign(worker=np.nan))
    with pytest.raises(ValueError, match=r"needs each row's 'worker'.*absorb="):
        fit.predict(data.drop(columns="worker"))
    with pytest.raises(ValueError, match="absorb has 1 column"):
        fit.predict(data, absorb="firm")
    with pytest.raises(ValueError, match="Rename them"):
        fit.predict(data, absorb=[data["worker"], data["firm"].rename("other")])
    with pytest.raises(ValueError, match="only for a fit that absorbed"):
        fr.fit(X, y).predict(X, absorb=keys)
    with pytest.raises(fr.UnavailableError, match="absorb="):
        _ = fr.fit(X, y).effects


@pytest.mark.parametrize(
    "order", [(0, 1), (1, 0), (0, 1, 2), (2, 0, 1), (0, 2, 1), (2, 2, 0, 1), (2, 1, 1)], ids=str
)
def test_only_undetermined_predictions_are_reported(order):
    X, y, keys = panel("three in parts")
    keys = [keys[s] for s in order]
    determined = check_warns_if_undetermined(fr.fit(X, y, absorb=keys), X, keys)
    assert 0 < determined.sum() < len(determined)


def test_age_period_and_cohort_leave_a_trend_undetermined():
    rng = np.random.default_rng(0)
    age, period = rng.integers(6, size=(2, 200))
    keys = [age, period, period - age + 5]
    X, y = data_for(keys, rng)
    fit = fr.fit(X, y, absorb=keys)
    assert_allclose(fit.residuals(X, y, keys), Dummies(X, y, keys).weighted_residuals, atol=1e-9)
    assert not check_warns_if_undetermined(fit, X, keys).all()


def test_a_change_in_an_explained_feature_is_reported():
    X, y, keys = panel("balanced")
    X[:, 0] = keys[0] / 7
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.fit(X, y, absorb=keys)
    fit.predict(X + np.array([0, 1, 2]), absorb=keys)
    X[3, 0] += 0.01
    with pytest.warns(fr.CollinearityWarning, match="determine 1 of these rows, from row 3"):
        fit.predict(X, absorb=keys)


@settings(max_examples=25)
@given(random_panels())
def test_random_panels(drawn):
    X, y, keys, weights = drawn
    right = Dummies(X, y, keys, weights)
    fit = fr.fit(X, y, absorb=keys, weights=weights)
    kept = right.weights > 0
    kept_keys = [key[kept] for key in keys]
    residuals = fit.residuals(X[kept], y[kept], kept_keys) * right.roots[kept, 0]
    assert_allclose(residuals, right.weighted_residuals[kept], atol=1e-8)
    check_warns_if_undetermined(fit, X, kept_keys)
    by = np.arange(len(y)) % 9
    robust = fit.robust(X, y, "cluster", by=by, absorb=keys, weights=weights)
    check_cov(robust, right.clustered(by)[0])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", ["one", "one with singletons"])
def test_intervals_agree_with_statsmodels(shape, intercept):
    X, y, keys = panel(shape)
    weights = np.random.default_rng(0).uniform(1, 9, len(y))
    right = sm.WLS(y, np.hstack([X, dummies(keys)]), weights).fit()
    new = right.get_prediction(np.hstack([X + 1, dummies(keys)]), weights=np.ones(len(y)))
    fit = fr.fit(X, y, absorb=keys, weights=weights, intercept=intercept)
    assert_allclose(fit.predict_interval(X + 1, absorb=keys), new.conf_int(obs=True), atol=1e-9)
    mean = fit.predict_interval(X + 1, 0.8, "mean", absorb=keys)
    assert_allclose(mean, new.conf_int(alpha=0.2), atol=1e-9)


@pytest.mark.kernel_route
def test_intervals_that_are_not_known_are_refused():
    data, _, y, _ = framed()
    with pytest.raises(fr.UnavailableError, match="OneHot"):
        fr.fit(data, y, absorb=SETS).predict_interval(data)
    fit = fr.fit(data, y, absorb="firm", expand=fr.OneHot("worker"))
    assert np.isfinite(fit.predict_interval(data)).all()

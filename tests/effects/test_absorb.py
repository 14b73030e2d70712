"""Fits that absorb effects, against explicit dummies and exact fractions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr
from tests.panels import (
    SHAPES,
    Dummies,
    check_like_dummies,
    data_for,
    dummies,
    independent_dummies,
    panel,
    random_panels,
)

pytestmark = pytest.mark.both_routes


@pytest.mark.pairwise
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_equals_the_fit_with_dummies(shape, weighted):
    X, y, keys = panel(shape)
    rng = np.random.default_rng(1)
    weights = rng.lognormal(size=len(y)) * (rng.random(len(y)) > 0.1) if weighted else None
    right = Dummies(X, y, keys, weights)
    check_like_dummies(fr.fit(X, y, absorb=keys, weights=weights), right)
    check_like_dummies(
        fr.normal_equation(X, y, absorb=keys, weights=weights, precision="extended"), right
    )


@settings(max_examples=40)
@given(random_panels())
def test_random_panels_in_any_order(drawn):
    X, y, keys, weights = drawn
    right = Dummies(X, y, keys, weights)
    check_like_dummies(fr.fit(X, y, absorb=keys, weights=weights), right)
    order = np.argsort(keys[-1])
    weights = None if weights is None else weights[order]
    check_like_dummies(
        fr.fit(X[order], y[order], absorb=np.transpose(keys)[order], weights=weights), right
    )


@pytest.mark.parametrize("shape", ["one", "disconnected", "nested", "duplicated", "cascade"])
def test_agrees_with_statsmodels(shape):
    X, y, keys = panel(shape)
    right = sm.OLS(y, np.hstack([X, independent_dummies(keys)])).fit()
    fit = fr.fit(X, y, absorb=keys)
    assert fit.df_resid == right.df_resid
    assert_allclose(fit.conf_int()[1:], right.conf_int()[:3], rtol=1e-9)
    assert_allclose(fit.pvalues[1:], right.pvalues[:3], rtol=1e-7)
    assert_allclose(fit.cov[1:, 1:], right.cov_params()[:3, :3], rtol=1e-8)
    assert_allclose(fit.cost, right.ssr / (2 * len(y)), rtol=1e-10)


def test_a_cascade_of_singletons_is_not_counted():
    X, y, keys = panel("cascade")
    fit = fr.fit(X, y, absorb=keys)
    assert fit.n_samples == 180
    assert_allclose(fit.residuals(X, y, keys)[180:], 0, atol=1e-9)


@pytest.mark.parametrize("keys", [[np.arange(8)], [np.arange(8) // 2, np.arange(1, 9) // 2]])
def test_only_singletons_are_refused(keys):
    with pytest.raises(ValueError, match=r"fit every row exactly.*coarser"):
        fr.fit(np.arange(8.0) ** 2, np.arange(8.0), absorb=keys)


def test_no_freedom_gives_no_errors():
    fit = fr.fit([1, 2, 4, 8], [1, 5, 2, 3], absorb=[[0, 0, 1, 1], [0, 1, 0, 1]])
    assert_allclose(fit.coef, [-1])
    assert fit.df_resid == 0
    assert np.isnan(fit.stderr).all()


def test_sets_with_more_levels_than_there_are_rows_leave_their_true_freedom():
    rng = np.random.default_rng(0)
    pairs = np.arange(40) // 2
    keys = [pairs % 2, pairs % 3, pairs, pairs, pairs]
    X, y = data_for(keys, rng)
    fit = fr.fit(X, y, absorb=keys)
    assert_allclose(fit.coef, Dummies(X, y, keys).coef, rtol=1e-10)
    assert fit.df_resid == 40 - 20 - 3


@pytest.mark.pairwise
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l2", [7.0, np.array([0.0, 30.0, 2.0])])
@pytest.mark.parametrize("shape", ["one with singletons", "three"])
def test_ridge_spares_the_effects(shape, l2, standardize):
    X, y, keys = panel(shape)
    weights = np.random.default_rng(0).uniform(1, 5, len(y))
    variances = np.cov(X.T, aweights=weights, ddof=0).diagonal() if standardize else 1.0
    right = Dummies(X, y, keys, weights, l2 * variances)
    fit = fr.fit(X, y, absorb=keys, weights=weights, l2=l2, standardize=standardize)
    assert_allclose(fit.theta, [right.intercept, *right.coef], rtol=1e-10)
    assert_allclose(fit.residuals(X, y, keys) * weights**0.5, right.weighted_residuals, atol=1e-9)
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("penalty", [{"l2": 20.0}, {"l1": 0.05}])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standardised_penalties_ignore_units(unit, penalty):
    X, y, keys = panel("balanced")
    units = np.array([unit, 1, 1])
    right = fr.fit(X, y, absorb=keys, standardize=True, **penalty)
    fit = fr.fit(X * units, y, absorb=keys, standardize=True, **penalty)
    assert_allclose(fit.coef * units, right.coef, rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_an_elastic_net_refuses_units_that_it_cannot_standardise(unit):
    X, y, keys = panel("balanced")
    with pytest.raises(ValueError, match="Rescale"):
        fr.fit(X * unit, y, absorb=keys, standardize=True, l1=0.1, l2=1)


@pytest.mark.parametrize("standardize", [False, True])
def test_lasso_meets_its_conditions(standardize):
    X, y, keys = panel("three with singletons", features=6)
    right = Dummies(X, y, keys)
    fit = fr.fit(X, y, absorb=keys, l1=0.1, standardize=standardize)
    gradient = right.within_X.T @ (right.within_y - right.within_X @ fit.coef) / len(y)
    gradient /= X.std(axis=0) if standardize else 1.0
    active = fit.coef != 0
    assert 0 < active.sum() < 6
    assert_allclose(gradient[active], 0.1 * np.sign(fit.coef[active]), rtol=1e-9)
    assert (np.abs(gradient[~active]) <= 0.1).all()
    assert fit.l1 == 0.1


def test_bounds_and_sums():
    X, y, keys = panel("disconnected")
    fit = fr.fit(X, y, absorb=keys, bounds={"x1": (None, 0.6)})
    right = Dummies(X[:, 1:], y - 0.6 * X[:, 0], keys)
    assert_allclose(fit.coef, [0.6, *right.coef], rtol=1e-10)
    assert_allclose(fit.residuals(X, y, keys), right.weighted_residuals, atol=1e-9)
    free = Dummies(X[:, 1:] - X[:, :1], y - X[:, 0], keys).coef
    assert_allclose(fr.fit(X, y, absorb=keys, sum_to=1).coef, [1 - free.sum(), *free], rtol=1e-9)


@pytest.mark.pairwise
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("levels", [3, 20])
def test_terms(levels, intercept):
    X, y, keys = panel("three")
    kind = np.random.default_rng(5).integers(levels, size=len(y))
    data = pd.DataFrame({"worker": keys[1], "a": X[:, 0], "kind": kind, "firm": keys[0]})
    expand = [fr.Polynomial(2, columns="a"), fr.OneHot("kind")]
    fit = fr.fit(data, y, absorb=["firm", "worker"], expand=expand, intercept=intercept)
    terms = np.column_stack([X[:, 0], X[:, 0] ** 2, dummies([kind])[:, 1:]])
    right = Dummies(terms, y, keys[:2])
    assert_allclose(np.sort(fit.coef), np.sort(right.coef), rtol=1e-9)
    assert_allclose(fit.residuals(data, y), right.weighted_residuals, atol=1e-9)
    errors = fit.robust(data, y, "cluster", by="firm").stderr[int(intercept) :]
    assert_allclose(np.sort(errors**2), np.sort(right.clustered(keys[0])[0].diagonal()), rtol=1e-8)


@pytest.mark.pairwise
@pytest.mark.parametrize("targets", [1, 3, 100])
@pytest.mark.parametrize("shape", ["one with singletons", "three with singletons"])
def test_several_targets(shape, targets):
    X, y, keys = panel(shape)
    Y = y[:, None] + np.random.default_rng(3).normal(size=(len(y), targets))
    fit = fr.fit(X, Y, absorb=keys)
    residuals = fit.residuals(X, Y, keys)
    robust = fit.robust(X, Y, "cluster", by=keys[0], absorb=keys)
    for t in {0, targets - 1}:
        right = Dummies(X, Y[:, t], keys)
        assert_allclose(fit.theta[:, t], [right.intercept, *right.coef], rtol=1e-9)
        assert_allclose(fit.stderr[1:, t], right.stderr, rtol=1e-9)
        assert_allclose([fit.r2[t], fit.r2_within[t]], [right.r2, right.r2_within], rtol=1e-9)
        assert_allclose(residuals[:, t], right.weighted_residuals, atol=1e-9)
        assert_allclose(robust.cov[t, 1:, 1:], right.clustered(keys[0])[0], rtol=1e-8)


@pytest.mark.parametrize("shape", ["one", "disconnected"])
def test_without_an_intercept_the_effects_hold_the_level(shape):
    X, y, keys = panel(shape)
    right = Dummies(X, y, keys)
    fit = fr.fit(X, y, absorb=keys, intercept=False)
    assert_allclose([fit.theta, fit.stderr], [right.coef, right.stderr], rtol=1e-9)
    assert_allclose(fit.r2, right.r2)
    assert_allclose(fit.residuals(X, y, keys), right.weighted_residuals, atol=1e-9)
    pairs = zip(fit.effects.values(), keys, strict=True)
    levels = sum(np.array([effects[level] for level in key]) for effects, key in pairs)
    assert_allclose(X @ fit.coef + levels, fit.predict(X, absorb=keys), atol=1e-9)


@pytest.mark.parametrize(
    "container", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray, np.float32, np.int16]
)
def test_containers_of_features(container):
    X, y, keys = panel("three with singletons")
    X = np.rint(X * 3) * (np.random.default_rng(0).random(X.shape) < 0.3)
    right = Dummies(X, y, keys)
    fit = fr.fit(container(X), y, absorb=keys)
    check_like_dummies(fit, right)
    assert_allclose(fit.residuals(container(X), y, keys), right.weighted_residuals, atol=1e-9)
    robust = fit.robust(container(X), y, "cluster", by=keys[1], absorb=keys)
    assert_allclose(robust.cov[1:, 1:], right.clustered(keys[1])[0], rtol=1e-8)


def test_many_features():
    rng = np.random.default_rng(0)
    keys = [rng.integers(size, size=400) for size in (20, 5)]
    X, y = data_for(keys, rng, 70)
    check_like_dummies(fr.fit(X, y, absorb=keys), Dummies(X, y, keys))

"""Features and targets that the effects explain."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from tests.panels import Dummies, dummies, effects_of, panel

pytestmark = pytest.mark.both_routes


@pytest.mark.pairwise
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e12])
@pytest.mark.parametrize("shape", ["one", "chain", "disconnected", "four"])
def test_a_feature_that_the_effects_explain(shape, unit):
    X, y, keys = panel(shape)
    explained = (effects_of(keys, np.random.default_rng(1)) + 5) * unit
    wider = np.hstack([explained, X])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1'") as caught:
        fit = fr.fit(wider, y, absorb=keys)
    assert len(caught) == 1
    right = Dummies(X, y, keys)
    assert_allclose(fit.theta, [right.intercept, 0, *right.coef], rtol=1e-9)
    assert_allclose(fit.stderr[1:], [np.nan, *right.stderr], rtol=1e-9)
    assert fit.df_resid == right.freedom
    assert_allclose(y - fit.predict(wider, absorb=keys), right.weighted_residuals, atol=1e-9)
    robust = fit.robust(wider, y, "HC1", absorb=keys)
    assert_allclose(robust.cov[2:, 2:], right.heteroskedastic("HC1"), rtol=1e-8)
    with pytest.raises(fr.CollinearityError, match="absorb 'x1'"):
        fr.fit(wider, y, absorb=keys, collinear="raise")


@pytest.mark.parametrize("options", [{}, {"l2": 1.0}, {"l1": 0.1}, {"collinear": "drop"}])
def test_every_feature_explained(options):
    _, y, keys = panel("balanced")
    X = np.column_stack([keys[0] / 7, np.full(len(y), 0.1), keys[0] - keys[1]])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1', 'x2'.* 'x3'") as caught:
        fit = fr.fit(X, y, absorb=keys, **options)
    assert len(caught) == 1
    assert_array_equal(fit.coef, 0)
    assert_allclose(fit.predict(X, absorb=keys), sm.OLS(y, dummies(keys)[:, 1:]).fit().fittedvalues)
    assert "Absorbed" in fit.summary()


def test_an_explained_feature_keeps_to_its_bounds():
    X, y, keys = panel("balanced")
    right = Dummies(X[:, 1:], y, keys)
    X[:, 0] = keys[0] / 7
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1'") as caught:
        fit = fr.fit(X, y, absorb=keys, bounds={"x1": (2, 3)})
    assert "slope 0" not in str(caught[0].message)
    assert 2 <= fit.coef[0] <= 3
    assert_allclose(fit.residuals(X, y, keys), right.weighted_residuals, atol=1e-9)


@pytest.mark.pairwise
@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("size", [1.0, 1e6])
@pytest.mark.parametrize("shape", ["one", "chain", "three"])
def test_features_that_the_effects_explain_jointly(shape, size, collinear):
    X, y, keys = panel(shape)
    right = Dummies(X, y, keys)
    wider = np.hstack([X, X[:, :1] + size * effects_of(keys, np.random.default_rng(1))])
    with pytest.warns(fr.CollinearityWarning, match="'x1'.*'x4' are redundant") as caught:
        fit = fr.fit(wider, y, absorb=keys, collinear=collinear)
    assert len(caught) == 1
    assert_allclose([fit.coef[0] + fit.coef[3], *fit.coef[1:3]], right.coef, rtol=1e-8)
    assert_allclose(fit.stderr[2:4], right.stderr[1:], rtol=1e-8)
    assert fit.df_resid == right.freedom
    assert_allclose(y - fit.predict(wider, absorb=keys), right.weighted_residuals, atol=1e-8 * size)


@pytest.mark.parametrize("shape", ["one", "chain", "three"])
def test_targets_that_are_fitted_exactly(shape):
    X, _, keys = panel(shape)
    effects = effects_of(keys, np.random.default_rng(1))[:, 0]
    Y = np.column_stack([effects + X @ [1, -2, 3], effects, np.full(len(X), 0.1)])
    fit = fr.fit(X, Y, absorb=keys)
    assert_allclose(fit.coef.T, [[1, -2, 3], [0, 0, 0], [0, 0, 0]], atol=1e-12)
    assert_allclose(fit.sigma, 0, atol=1e-13)
    assert_allclose(fit.r2, [1, 1, np.nan])
    assert_allclose(fit.predict(X, absorb=keys), Y, atol=1e-9)
    assert_allclose(fit.robust(X, Y, "HC1", absorb=keys).stderr, 0, atol=1e-9)
    assert_allclose(fit.robust(X, Y, "cluster", by=keys[0], absorb=keys).stderr[1:], 0, atol=1e-9)

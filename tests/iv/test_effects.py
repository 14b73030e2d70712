"""Instruments together with absorbed effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from tests.panels import Dummies, check_cov, effects_of, panel

pytestmark = pytest.mark.both_routes


def instrumented(shape):
    X, y, keys = panel(shape)
    rng = np.random.default_rng(7)
    Z = rng.normal(size=(len(y), 2)) + effects_of(keys, rng, 2)
    shock = rng.normal(size=len(y))
    X[:, 0] += Z @ [2, 1] + shock
    return X, y + shock, keys, Z


@pytest.mark.pairwise
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["one", "disconnected", "cascade", "three with singletons"])
def test_two_stages_with_effects(shape, weighted):
    X, y, keys, Z = instrumented(shape)
    rng = np.random.default_rng(1)
    weights = rng.lognormal(size=len(y)) * (rng.random(len(y)) > 0.1) if weighted else None
    right = Dummies(X, y, keys, weights, instruments=Z)
    given = {"instruments": Z, "absorb": keys, "weights": weights}
    fit = fr.fit_iv(X, y, 0, **given)
    assert_allclose(fit.theta, [right.intercept, *right.coef], rtol=1e-10)
    assert (fit.n_samples, fit.df_resid) == (right.count, right.freedom)
    assert_allclose(fit.stderr[1:], right.stderr, rtol=1e-9)
    assert_allclose([fit.r2, fit.r2_within], [right.r2, right.r2_within], rtol=1e-9)
    check_cov(fit.robust(X, y, "HC1", **given), right.heteroskedastic("HC1"))
    check_cov(fit.robust(X, y, "cluster", by=keys[0], **given), right.clustered(keys[0])[0])
    kept = right.weights > 0
    residuals = y[kept] - fit.predict(X[kept], absorb=[key[kept] for key in keys])
    assert_allclose(residuals * right.roots[kept, 0], right.weighted_residuals[kept], atol=1e-9)

    every = np.hstack([X[:, 1:], Z])
    first = Dummies(every, X[:, 0], keys, weights)
    gain = Dummies(X[:, 1:], X[:, 0], keys, weights).squares / first.squares - 1
    assert_allclose(fit.first_stage_f["x1"], gain * first.freedom / 2, rtol=1e-9)
    explained = Dummies(every, y - X @ right.coef, keys, weights).r2_within
    assert_allclose(fit.sargan.statistic, right.count * explained, rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("endogenous", ["a", 1])
def test_named_instruments_and_keys_with_gaps(endogenous, intercept):
    X, y, keys, Z = instrumented("balanced")
    data = pd.DataFrame(np.column_stack([keys[0], X, Z, keys[1]]), columns=[*"iabcuvt"])
    data.loc[3, "i"] = data.loc[8, "u"] = data.loc[20, "a"] = np.nan
    right = Dummies(X, y, keys, 1.0 * data.notna().all(axis=1).to_numpy(), instruments=Z)
    options = {"absorb": ["i", "t"], "missing": "drop", "intercept": intercept}
    fit = fr.fit_iv(data, y, endogenous, ["u", "v"], **options)
    assert_allclose(fit.coef, right.coef, rtol=1e-10)
    errors = fit.robust(data, y, "cluster", by="i").stderr[-3:]
    assert_allclose(errors**2, right.clustered(keys[0])[0].diagonal(), rtol=1e-8)
    residuals = fit.residuals(data[30:].drop(columns=["u", "v"]), y[30:])
    assert_allclose(residuals, right.weighted_residuals[30:], atol=1e-9)


def test_instruments_beside_large_effects():
    """In multiples of 1/1024, adding the effects rounds nothing."""
    X, y, keys, Z = instrumented("three")
    X, y, Z = (np.rint(values * 1024) / 1024 for values in (X, y, Z))
    rng = np.random.default_rng(1)
    large = sum(rng.integers(10**10, size=(key.max() + 1, 6))[key] for key in keys)
    fit = fr.fit_iv(X + large[:, :3], y + large[:, 3], 0, Z + large[:, 4:], absorb=keys)
    assert_allclose(fit.coef, Dummies(X, y, keys, instruments=Z).coef, rtol=1e-10)


def test_instruments_with_many_targets():
    X, y, keys, Z = instrumented("cascade")
    Y = y[:, None] + np.random.default_rng(0).normal(size=(len(y), 100))
    fit = fr.fit_iv(X, Y, 0, Z, absorb=keys)
    robust = fit.robust(X, Y, "cluster", by=keys[0], absorb=keys, instruments=Z)
    for t in (0, 99):
        right = Dummies(X, Y[:, t], keys, instruments=Z)
        assert_allclose(fit.coef[:, t], right.coef, rtol=1e-10)
        assert_allclose(fit.residuals(X, Y, keys)[:, t], right.weighted_residuals, atol=1e-9)
        assert_allclose(robust.cov[t, 1:, 1:], right.clustered(keys[0])[0], rtol=1e-8)


def test_instruments_that_the_effects_explain():
    X, y, keys, Z = instrumented("balanced")
    explained = effects_of(keys, np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"too few useful instruments.*effects"):
        fr.fit_iv(X, y, 0, explained, absorb=keys)
    with pytest.warns(fr.CollinearityWarning, match="Redundant instruments.*effects"):
        fit = fr.fit_iv(X, y, 0, np.hstack([explained, Z]), absorb=keys)
    assert_allclose(fit.coef, Dummies(X, y, keys, instruments=Z).coef, rtol=1e-10)
    assert fit.sargan.df == 1


@pytest.mark.parametrize("endogenous", [[0], [0, 3]], ids=str)
def test_instrumented_features_that_the_effects_explain(endogenous):
    X, y, keys, Z = instrumented("balanced")
    wider = np.hstack([X, effects_of(keys, np.random.default_rng(0))])
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x4'") as caught:
        fit = fr.fit_iv(wider, y, endogenous, Z, absorb=keys)
    assert len(caught) == 1
    right = Dummies(X, y, keys, instruments=Z)
    assert_allclose(fit.coef, [*right.coef, 0], rtol=1e-10)
    assert_allclose(fit.stderr[1:], [*right.stderr, np.nan], rtol=1e-9)
    assert_allclose(y - fit.predict(wider, absorb=keys), right.weighted_residuals, atol=1e-9)


def test_instruments_that_only_the_effects_made_strong():
    X, y, keys = panel("balanced")
    noise = np.random.default_rng(1).normal(size=len(y))
    Z = X[:, 0].reshape(30, 6).mean(axis=1).repeat(6) + 0.1 * noise
    fr.fit_iv(X, y, 0, Z)
    with pytest.warns(fr.WeakInstrumentWarning):
        fr.fit_iv(X, y, 0, Z, absorb=keys)

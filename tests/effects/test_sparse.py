"""One set of effects absorbed from a sparse X, beside the fit with every dummy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csc_array, csr_array

import fastreg as fr
from tests.panels import Dummies


def draw(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, size=(900, 12)) * (rng.random((900, 12)) < 0.04)
    key = rng.integers(15, size=900)
    return X, X @ rng.normal(size=12) + np.sin(key) + rng.normal(size=900), key, rng


@pytest.mark.both_routes
@pytest.mark.parametrize("layout", [csr_array, csc_array])
@pytest.mark.parametrize("offset", [0.0, 1e5])
def test_matches_the_dummies(layout, offset):
    X, y, key, rng = draw(0)
    weights = rng.lognormal(size=900) * (key != 3)
    kept = weights > 0
    right = Dummies(X[kept], y[kept], [key[kept]], weights[kept])
    gaps = np.where(kept, y + offset, np.nan)
    fit = fr.fit(layout(X), gaps, absorb=key, weights=weights, missing="drop")
    assert_allclose(fit.coef, right.coef, rtol=1e-9)
    assert_allclose(fit.stderr[1:], right.stderr)
    residuals = y[kept] + offset - fit.predict(X[kept], absorb=key[kept])
    assert_allclose(residuals * weights[kept] ** 0.5, right.weighted_residuals, atol=1e-8)


def test_close_columns_keep_their_digits_and_no_row_is_filled_in(monkeypatch):
    X, y, key, rng = draw(1)
    X[:, 1] = X[:, 0] * (1 + 1e-7 * rng.normal(size=900))
    apart = X.copy()
    apart[:, 1] = (X[:, 1] - X[:, 0]) * 2**23  # exactly
    right = Dummies(apart, y, [key])
    monkeypatch.setattr("fastreg._effects.passes.compiled.sum_by_level", None)
    fit = fr.fit(csr_array(X), y, absorb=key)
    assert_allclose(fit.coef[1], right.coef[1] * 2**23, rtol=1e-10)
    assert_allclose(fit.coef[2:], right.coef[2:], rtol=1e-10)


def test_a_feature_that_the_levels_explain():
    X, y, key, _ = draw(2)
    right = Dummies(X[:, 1:], y, [key])
    X[:, 0] = 0.1 * (key == 4)
    with pytest.warns(fr.CollinearityWarning, match="absorb 'x1'"):
        assert_allclose(fr.fit(csr_array(X), y, absorb=key).coef, [0, *right.coef])


def test_a_feature_that_the_levels_nearly_explain():
    X, y, key, rng = draw(3)
    X[:, 0] = (key == 4) * (1 + 1e-9 * rng.normal(size=900))
    apart = X.copy()
    apart[:, 0] = (X[:, 0] - (key == 4)) * 2**30  # exactly
    right = Dummies(apart, y, [key])
    assert_allclose(fr.fit(csr_array(X), y, absorb=key).coef[0], right.coef[0] * 2**30, rtol=1e-10)

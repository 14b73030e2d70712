"""Searches with many targets and many features, as probes of embeddings have."""

import numpy as np
import pytest

import fastreg as fr
from fastreg._search import on_moments
from fastreg._search.spectrum import Spectrum
from fastreg.sklearn import RidgeCV
from tests.problems import noting_warnings

L2S = np.logspace(-2, 3, 11)


def embeddings(rows, features, targets, decay):
    """Correlated, and with the null direction that normalising each row leaves."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
    X = rng.standard_normal((rows, features)) * np.arange(1.0, features + 1) ** -decay @ rotation
    X = (X - X.mean(axis=1, keepdims=True)) / X.std() + rng.standard_normal(features)
    y = X @ rng.standard_normal((features, targets)) / features**0.5
    return X.astype(np.float32), y + rng.standard_normal((rows, targets))


def by_svd(X, y):
    """Each penalty's theta, and its fitted values' leverages."""
    X = X.astype(float)
    U, values, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    factors = values / (values**2 + L2S[:, None])
    slopes = Vt.T @ (factors[..., None] * (U.T @ (y - y.mean(axis=0))))
    intercepts = y.mean(axis=0) - X.mean(axis=0) @ slopes
    leverages = 1 / len(X) + (factors * values) @ (U**2).T
    return np.concatenate([intercepts[:, None], slopes], axis=1), leverages


def residuals(X, y, thetas):
    return y - thetas[:, :1] - X @ thetas[:, 1:]


@pytest.mark.parametrize("decay", [0.0, 1.0, 1.5])
@pytest.mark.parametrize("targets", [1, 12])
def test_correlated_features_keep_their_digits(decay, targets, monkeypatch):
    monkeypatch.setattr(on_moments, "_REFINED_FEATURES", 50)
    X, y = embeddings(3000, 100, targets, decay)
    fit, _ = noting_warnings(fr.ridge_cv, X, y, L2S, per_target=True, folds=3)
    errors = [
        (residuals(X[test], y[test], by_svd(X[~test], y[~test])[0]) ** 2).mean(axis=1)
        for test in np.arange(3000) // 1000 == np.arange(3)[:, None]
    ]
    np.testing.assert_allclose(fit.cv_errors, np.mean(errors, axis=0), rtol=1e-8)
    thetas, leverages = by_svd(X, y)
    gaps = np.linalg.norm((fit.path - thetas)[:, 1:] * X.std(axis=0)[:, None], axis=1)
    assert (gaps < 1e-10 * np.linalg.norm(thetas[:, 1:], axis=1).clip(1)).all()

    model = RidgeCV(L2S, alpha_per_target=True).fit(X, y)
    left_out = ((residuals(X, y, thetas) / (1 - leverages[..., None])) ** 2).mean(axis=1)
    np.testing.assert_allclose(-model.best_score_, left_out.min(axis=0), rtol=1e-9)
    slopes = thetas[left_out.argmin(axis=0), 1:, np.arange(targets)]
    np.testing.assert_allclose(np.atleast_2d(model.coef_), slopes, atol=1e-9)


def test_one_decomposition_a_fold_serves_every_chunk_of_targets(monkeypatch):
    X, y = embeddings(300, 8, 200, 0.0)
    calls = []
    of_gram = Spectrum.of_gram
    monkeypatch.setattr(Spectrum, "of_gram", lambda *given: calls.append(1) or of_gram(*given))
    fit, _ = noting_warnings(fr.ridge_cv, X, y, L2S, folds=3)
    assert len(calls) == 4
    np.testing.assert_allclose(fit.path, by_svd(X, y)[0], atol=1e-9)

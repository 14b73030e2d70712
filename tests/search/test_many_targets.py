"""Searches with many targets and many features, as probes of embeddings have."""

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

import fastreg as fr
from fastreg._search import on_moments
from fastreg._search.spectrum import Spectrum
from fastreg.sklearn import RidgeCV
from tests.problems import close, noting_warnings

L2S = np.logspace(-3, 3, 13)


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
@pytest.mark.parametrize("targets", [1, 12, 70])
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


@pytest.mark.both_routes
def test_one_decomposition_a_fold_serves_every_chunk_of_targets(monkeypatch):
    X, y = embeddings(300, 8, 200, 0.0)
    calls = []
    of_gram = Spectrum.of_gram
    monkeypatch.setattr(Spectrum, "of_gram", lambda *given: calls.append(1) or of_gram(*given))
    fit, _ = noting_warnings(fr.ridge_cv, X, y, L2S, folds=3)
    assert len(calls) == 4
    np.testing.assert_allclose(fit.path, by_svd(X, y)[0], atol=1e-9)


@pytest.mark.pairwise
@pytest.mark.parametrize("folds", [3, np.arange(400) % 4, TimeSeriesSplit(3)])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
@pytest.mark.parametrize("trouble", ["offset", "constant", "exact", "copy", "gaps", "counts"])
def test_many_targets_get_what_a_few_would(folds, options, trouble):
    X, y = embeddings(400, 8, 70, 0.0)
    X = X[:, 1:] + np.linspace(0, 9, 400)[:, None]
    options = options | {"folds": folds, "per_target": True, "weights": np.arange(400) % 5}
    if trouble == "offset":
        X, y = X + 1e6 * options.get("intercept", True), y + 1e4
    elif trouble == "constant":
        X[:, 2], y[:, 1] = 0.1, 0.3
    elif trouble == "exact":
        y[:, 1] = X.sum(axis=1) + 1e-7 * y[:, 1]
    elif trouble == "copy":
        X[:, 2] = X[:, 3]
    elif trouble == "gaps":
        X[::7, 2], options["missing"] = np.nan, "drop"
    else:
        options["weights"] = fr.Counts(options["weights"])
    l2s = [0, *L2S] if "intercept" in options else L2S
    many, _ = noting_warnings(fr.ridge_cv, X, y, l2s, **options)
    few, _ = noting_warnings(fr.ridge_cv, X, y[:, :4], l2s, precision="extended", **options)
    np.testing.assert_allclose(many.cv_errors[:, :4], few.cv_errors, rtol=1e-7, atol=1e-25)
    close(many.path[:, -7:, :4], few.path[:, -7:])
    for name in ("theta", "cost", "l2"):
        close(getattr(many, name)[..., [0, 2, 3]], getattr(few, name)[..., [0, 2, 3]], 1e-8)
    assert many.n_samples == few.n_samples

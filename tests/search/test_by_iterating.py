"""Ridge searches by conjugate gradients, for many rows and many features."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastreg as fr
from fastreg._search import by_iterating
from fastreg._solvers import choice
from tests.problems import noting_warnings


def documents(m, n, words=12, targets=()):
    """Counts of words with Zipf's frequencies, in rows of length 1."""
    rng = np.random.default_rng(m + n)
    shares = 1 / np.arange(1, n + 1)
    columns = rng.choice(n, m * words, p=shares / shares.sum())
    X = sparse.coo_array((np.ones(m * words), (np.arange(m).repeat(words), columns)), (m, n))
    X = X.tocsr()
    X = sparse.csr_array(X.multiply(X.multiply(X).sum(axis=1).reshape(-1, 1) ** -0.5))
    return X, X @ rng.normal(size=(n, *targets)) + rng.normal(5, 0.5, (m, *targets))


@pytest.fixture
def iterating(monkeypatch):
    """Small data takes the way of data too large for a direct solver."""
    monkeypatch.setattr(by_iterating, "_FEW", 0)
    monkeypatch.setattr(by_iterating, "MEMORY_LIMIT", 0)
    monkeypatch.setattr(choice, "MEMORY_LIMIT", 0)


def ridge(X, y, weights, l2, intercept=True, standardize=False):
    """The intercept and the slopes, by NumPy."""
    means = np.average(X, axis=0, weights=weights)
    variances = np.average((X - means) ** 2, axis=0, weights=weights)
    units = np.where(variances > 0, variances, 1.0) if standardize else np.ones(len(means))
    level = np.average(y, axis=0, weights=weights) * intercept
    Z = X - means * intercept
    weighted = Z.T * weights
    slopes = np.linalg.solve(weighted @ Z + np.diag(l2 * units), weighted @ (y - level))
    return level - means @ slopes * intercept, slopes


@pytest.mark.parametrize(
    ("shape", "targets", "layout", "weighted", "options"),
    [
        ((200, 90), (), "csr", False, {}),
        ((90, 200), (3,), "csc", True, {}),
        ((200, 90), (2,), "csr", True, {"standardize": True}),
        ((120, 140), (), "dense", False, {"intercept": False}),
    ],
)
def test_errors_and_path_agree_with_numpy(iterating, shape, targets, layout, weighted, options):
    X, y = documents(*shape, targets=targets)
    dense = X.toarray()
    weights = np.arange(len(y)) % 4 / 2 if weighted else np.ones(len(y))
    labels = np.arange(len(y)) % 3
    l2s = [30.0, 0.05, 1.0, 1.5, 1.0, 2.2, 0.7]
    given = dense if layout == "dense" else X.asformat(layout)
    fit, _ = noting_warnings(
        fr.ridge_cv, given, y, l2s, folds=labels, weights=weights if weighted else None, **options
    )
    errors = np.zeros(len(l2s))
    for i, l2 in enumerate(l2s):
        for fold in range(3):
            held = labels == fold
            level, slopes = ridge(dense[~held], y[~held], weights[~held], l2, **options)
            squares = (dense[held] @ slopes + level - y[held]) ** 2
            errors[i] += np.average(squares, axis=0, weights=weights[held]).mean() / 3
        slopes = ridge(dense, y, weights, l2, **options)[1]
        np.testing.assert_allclose(fit.path[i][-shape[1] :], slopes, atol=1e-9)
    assert fit.solver == "conjugate_gradient"
    np.testing.assert_allclose(fit.cv_errors, errors, rtol=1e-5)
    assert fit.l2 == l2s[errors.argmin()]


def test_the_chosen_fit_has_the_figures_of_a_direct_one(iterating, tmp_path):
    X, y = documents(200, 90)
    weights = np.linspace(1, 2, 200)
    fit = fr.ridge_cv(X, y, [0.01, 1.0, 100.0], weights=weights)
    fit.save(tmp_path / "fit")
    direct = fr.normal_equation(X, y, l2=fit.l2, weights=weights)
    for each in (fit, fr.load(tmp_path / "fit")):
        np.testing.assert_allclose(each.theta, direct.theta, atol=1e-9)
        np.testing.assert_allclose([each.sigma, each.r2], [direct.sigma, direct.r2])
        assert np.isnan(each.stderr).all() and "conjugate_gradient" in str(each.summary())


def test_the_default_grid_stops_once_weaker_penalties_only_overfit(iterating):
    X, _ = documents(400, 100)
    noise = np.random.default_rng(0).normal(size=400)
    assert fr.ridge_cv(X, noise).l2s.min() > 1e-3


def test_the_default_grid_goes_on_to_a_feature_in_small_units(iterating):
    X, y = documents(400, 30)
    hidden = np.random.default_rng(0).normal(size=400)
    fit = fr.ridge_cv(sparse.hstack([X, 1e-3 * hidden[:, None]]), y + 3 * hidden)
    assert fit.cv_errors.min() < 0.4


def test_text_needs_no_square_matrix():
    X, y = documents(6000, 5000)
    fr.fit(X, y, l2=100.0)  # loads the kernels
    tracemalloc.start()
    fit = fr.ridge_cv(X, y, [0.03, 0.3, 100.0], folds=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    residuals = y - fit.predict(X)
    np.testing.assert_allclose(X.T @ residuals, fit.l2 * fit.coef, atol=1e-7)
    assert peak < 2e7

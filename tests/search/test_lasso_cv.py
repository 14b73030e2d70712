"""Choosing the lasso penalty, and what the two searches share."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import ElasticNetCV

import fastreg as fr
from tests.problems import close, quietly


def few_matter(m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n)) + rng.standard_normal((m, 1)) + 1
    return X, X[:, :3] @ [2.0, -3.0, 1.0] + 2 + rng.standard_normal(m)


@pytest.mark.pairwise
@pytest.mark.both_routes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize("m", [40, 400])
def test_it_agrees_with_scikit_learn(m, l1_ratio, intercept, positive):
    X, y = few_matter(m, 6)
    weights = np.linspace(1, 3, m)
    options = {"l1_ratio": l1_ratio, "intercept": intercept, "weights": weights}
    fit = quietly(fr.lasso_cv, X, y, bounds=(0, None) if positive else None, **options)
    peer = ElasticNetCV(
        l1_ratio=l1_ratio, fit_intercept=intercept, positive=positive, tol=1e-13, max_iter=10**5
    )
    if positive:  # its own grid may ignore the bound
        peer.set_params(alphas=fit.l1s / l1_ratio)
    peer.fit(X, y, sample_weight=weights)
    close(fit.l1s, peer.alphas_ * l1_ratio)
    close(fit._model.search.fold_errors, peer.mse_path_, 1e-6)
    close(fit.cv_errors, peer.mse_path_.mean(axis=1), 1e-6)
    close(fit.l1, peer.alpha_ * l1_ratio)
    assert fit.l2 == pytest.approx(weights.sum() * peer.alpha_ * (1 - l1_ratio))
    close(fit.coef, peer.coef_, 1e-6)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_wide_data_agrees_with_scikit_learn(hold, l1_ratio):
    X, y = few_matter(45, 420)
    X[:, 3:][np.abs(X[:, 3:]) < 2] = 0.0
    l1s = np.geomspace(3, 0.05, 8)
    fit = quietly(fr.lasso_cv, hold(X), y, l1s, l1_ratio=l1_ratio, folds=3)
    peer = ElasticNetCV(l1_ratio=l1_ratio, alphas=l1s / l1_ratio, cv=3, tol=1e-13, max_iter=10**5)
    peer.fit(X, y)
    close(fit._model.search.fold_errors, peer.mse_path_, 1e-6)
    close(fit.coef, peer.coef_, 1e-6)
    close(fit.path[2], fr.fit(X, y, l1=l1s[2], l2=45 * l1s[2] * (1 / l1_ratio - 1)).theta)


@pytest.mark.both_routes
@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([0, 5, 10]), st.booleans())
def test_the_path_is_that_of_single_fits(seed, decades, standardize):
    X, y = few_matter(300, 6, seed)
    X[:, 5] = X[:, 0] + 1e-6 * X[:, 5]
    X *= np.logspace(-decades / 2, decades / 2, 6)
    Y = np.column_stack([y, y[::-1]])
    l1s = [1e-9, 1.0, 0.0, 1e-8, 0.01, 1e-10, 1e-11]
    fit = quietly(fr.lasso_cv, X, Y, l1s, standardize=standardize)
    sizes = np.append(1, X.std(axis=0))[:, None]
    for l1, theta in zip(l1s, fit.path, strict=True):
        alone = quietly(fr.fit, X, Y, l1=l1, standardize=standardize, precision="extended")
        close(theta * sizes, alone.theta * sizes, 1e-8)


def test_an_ill_conditioned_wide_path_is_that_of_single_fits():
    X, y = few_matter(15, 401)
    X = X[:, :1] + 1e-3 * X
    l1s = np.geomspace(1e-3, 1e-7, 5)
    fit = quietly(fr.lasso_cv, X, y, l1s, folds=2)
    for l1, theta in zip(l1s, fit.path, strict=True):
        close(theta, fr.fit(X, y, l1=l1, precision="extended").theta, 1e-8)


@pytest.mark.parametrize(("search", "name"), [(fr.lasso_cv, "l1"), (fr.ridge_cv, "l2")])
def test_one_standard_error_progress_and_saving(search, name, tmp_path, capsys):
    fit = search(*few_matter(80, 10), rule="1se", progress=True)
    assert "100%" in capsys.readouterr().err
    errors = fit._model.search.fold_errors
    best = errors[fit.cv_errors.argmin()]
    allowed = fit.cv_errors <= best.mean() + best.std(ddof=1) / 5**0.5
    assert getattr(fit, name) == getattr(fit, f"{name}s")[allowed].max()
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    for attribute in ("l1", "l2", f"{name}s", "cv_errors", "path", "theta"):
        np.testing.assert_array_equal(getattr(loaded, attribute), getattr(fit, attribute))


@pytest.mark.parametrize(
    "options",
    [
        {"l1s": []},
        {"l1_ratio": 0},
        {"l1_ratio": 1.5},
        {"rule": "best"},
        {"rule": "1se", "folds": [([0, 1], [2])]},
        {"folds": [([0, 1], [10])]},
        {"folds": [([], [1])]},
        {"folds": [([0.5], [1])]},
        {"folds": iter([])},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fr.lasso_cv(*few_matter(10, 3), **options)

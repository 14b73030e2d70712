"""Choosing the lasso penalty, and what the two searches share."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import ElasticNetCV, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

import fastreg as fr
from tests.problems import close, noting_warnings


def few_matter(m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n)) + rng.standard_normal((m, 1)) + 1
    return X, X[:, :3] @ [2.0, -3.0, 1.0] + 2 + rng.standard_normal(m)


def quietly(search, *args, **options):
    return noting_warnings(search, *args, **options)[0]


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
    close(fit._record["fold_errors"], peer.mse_path_, 1e-6)
    close(fit.cv_errors, peer.mse_path_.mean(axis=1), 1e-6)
    close(fit.l1, peer.alpha_ * l1_ratio)
    assert fit.l2 == pytest.approx(weights.sum() * peer.alpha_ * (1 - l1_ratio))
    close(fit.coef, peer.coef_, 1e-6)


@pytest.mark.one_route
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_wide_data_agrees_with_scikit_learn(hold, l1_ratio):
    X, y = few_matter(45, 420)
    X[:, 3:][np.abs(X[:, 3:]) < 2] = 0.0
    l1s = np.geomspace(3, 0.05, 8)
    fit = quietly(fr.lasso_cv, hold(X), y, l1s, l1_ratio=l1_ratio, folds=3)
    peer = ElasticNetCV(l1_ratio=l1_ratio, alphas=l1s / l1_ratio, cv=3, tol=1e-13, max_iter=10**5)
    peer.fit(X, y)
    close(fit._record["fold_errors"], peer.mse_path_, 1e-6)
    close(fit.coef, peer.coef_, 1e-6)
    close(fit.path[2], fr.fit(X, y, l1=l1s[2], l2=45 * l1s[2] * (1 / l1_ratio - 1)).theta)


@pytest.mark.one_route
@pytest.mark.parametrize("shape", [(300, 5), (12, 401)])
@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"standardize": True, "intercept": False},
        {"bounds": (None, 0)},
        {"bounds": (0.001, None), "l1_ratio": 0.5},
        {"sum_to": 0.0, "standardize": True},
        {"sum_to": 1.0},
    ],
)
def test_the_default_grid_starts_where_the_slopes_stop_moving(shape, options):
    X, y = few_matter(*shape)
    X *= np.geomspace(1, 10, shape[1])
    if "sum_to" not in options:
        X[:, 4] = 3.0
    fit = quietly(fr.lasso_cv, X, y, folds=2, weights=np.linspace(1, 3, len(y)), **options)
    options = options | {"weights": np.linspace(1, 3, len(y))}
    ridge = 2 * len(y) * (1 / options.pop("l1_ratio", 1) - 1)

    def slopes(share):
        l1 = share * fit.l1s[0]
        return quietly(fr.fit, X, y, l1=l1, l2=ridge * l1, **options).coef

    np.testing.assert_allclose(fit.path[0, -shape[1] :], slopes(2), rtol=1e-9)
    assert not np.allclose(slopes(0.999), slopes(2), rtol=1e-9, atol=0)


def bootstrap(X):
    rng = np.random.default_rng(0)
    return [(rng.integers(0, 20, 30), rng.integers(20, len(X), 9)) for _ in range(3)]


PAIRS = {
    "series": lambda X: TimeSeriesSplit(4).split(X),
    "sliding": lambda X: TimeSeriesSplit(3, gap=2, max_train_size=9).split(X),
    "shuffled": lambda X: ShuffleSplit(2, test_size=0.2, train_size=0.6, random_state=0).split(X),
    "repeated": lambda X: RepeatedKFold(n_splits=3, n_repeats=4, random_state=0).split(X),
    "groups": lambda X: GroupKFold(3).split(X, groups=np.arange(len(X)) % 7),
    "one": lambda X: [(range(25), range(25, len(X)))],
    "bootstrap": bootstrap,
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("n", [3, 130])
def test_pairs_agree_with_refitting(name, n):
    X, y = few_matter(40, n)
    weights = np.linspace(1, 3, 40) * (np.arange(40) != 5)
    l2s = [0.1, 1, 10, 100]
    fit = quietly(fr.ridge_cv, X, y, l2s, folds=PAIRS[name](X), weights=weights)
    for fold, (train, test) in enumerate(PAIRS[name](X)):
        for i, l2 in enumerate(l2s):
            predicted = Ridge(l2).fit(X[train], y[train], weights[train]).predict(X[test])
            error = np.average((predicted - y[test]) ** 2, weights=weights[test])
            close(fit._record["fold_errors"][i, fold], error, 1e-8)
    close(fit.coef, Ridge(fit.l2).fit(X, y, weights).coef_, 1e-8)


@pytest.mark.one_route
@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), KFold(4), LeaveOneOut()])
def test_splitters_agree_with_scikit_learn(splitter):
    X, y = few_matter(40, 4)
    fit = quietly(fr.lasso_cv, X, y, l1_ratio=0.5, folds=splitter)
    peer = ElasticNetCV(cv=splitter, tol=1e-13, max_iter=10**5).fit(X, y)
    close(fit._record["fold_errors"][:100], peer.mse_path_, 1e-6)


@pytest.mark.one_route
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


@pytest.mark.one_route
def test_a_doubtful_wide_path_is_that_of_single_fits():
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
    errors = fit._record["fold_errors"]
    best = errors[fit.cv_errors.argmin()]
    allowed = fit.cv_errors <= best.mean() + best.std(ddof=1) / 5**0.5
    assert getattr(fit, name) == getattr(fit, f"{name}s")[allowed].max()
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    for attribute in ("l1", "l2", f"{name}s", "cv_errors", "path", "theta"):
        np.testing.assert_array_equal(getattr(loaded, attribute), getattr(fit, attribute))


@pytest.mark.parametrize("search", [fr.lasso_cv, fr.ridge_cv])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-60, 1.0), (1e9, 1e160)])
def test_default_grids_follow_the_units(search, x_unit, y_unit):
    X, y = few_matter(80, 5)
    close(search(X * x_unit, y * y_unit).coef * x_unit / y_unit, search(X, y).coef, 1e-8)


@pytest.mark.parametrize("search", [fr.lasso_cv, fr.ridge_cv])
def test_default_grids_are_quiet_where_nothing_lies_beyond(search):
    X, y = few_matter(3000, 3)
    for target in (y, np.ones(3000), np.random.default_rng(1).standard_normal(3000)):
        assert not noting_warnings(search, X, target)[1]


def test_edges_warn_where_something_may():
    X, y = few_matter(200, 3)
    with pytest.warns(fr.GridEdgeWarning, match="standardize=True"):
        fr.lasso_cv(X * [1e40, 1e-40, 1e-40], X.sum(axis=1))
    assert fr.lasso_cv(X * [1e40, 1e-40, 1e-40], X.sum(axis=1), standardize=True).r2 > 0.999
    with pytest.warns(fr.GridEdgeWarning, match="smaller"):
        fr.lasso_cv(X, y, [100, 200])


@pytest.mark.one_route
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

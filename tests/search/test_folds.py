"""Folds given as pairs, slices and splitters."""

import numpy as np
import pytest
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
from fastreg import sklearn as estimators
from tests import reference
from tests.problems import close, problem, quietly


def few_matter(m, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n)) + rng.standard_normal((m, 1)) + 1
    return X, X[:, :3] @ [2.0, -3.0, 1.0] + 2 + rng.standard_normal(m)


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


@pytest.mark.pairwise
@pytest.mark.both_routes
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
            close(fit._model.search.fold_errors[i, fold], error, 1e-8)
    close(fit.coef, Ridge(fit.l2).fit(X, y, weights).coef_, 1e-8)


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), KFold(4), LeaveOneOut()])
def test_splitters_agree_with_scikit_learn(splitter):
    X, y = few_matter(40, 4)
    fit = quietly(fr.lasso_cv, X, y, l1_ratio=0.5, folds=splitter)
    peer = ElasticNetCV(cv=splitter, tol=1e-13, max_iter=10**5).fit(X, y)
    close(fit._model.search.fold_errors[:100], peer.mse_path_, 1e-6)


def test_folds_may_be_slices():
    X, y = problem(100, 3)
    slices = [(slice(0, 60), slice(60, 80)), (slice(None, 80, 2), slice(-20, None))]
    numbers = [(np.arange(60), np.arange(60, 80)), (np.arange(0, 80, 2), np.arange(80, 100))]
    l2s = [1e-3, 1.0, 1e3]
    errors = [
        [
            np.mean(
                (fr.hypothesis(X[test], reference.solve(X[train], y[train], l2=l2)) - y[test]) ** 2
            )
            for train, test in numbers
        ]
        for l2 in l2s
    ]
    close(fr.ridge_cv(X, y, l2s, folds=slices).cv_errors, np.mean(errors, axis=1))
    for model in (estimators.RidgeCV, estimators.LassoCV, estimators.ElasticNetCV):
        close(model(cv=slices).fit(X, y).coef_, model(cv=numbers).fit(X, y).coef_)

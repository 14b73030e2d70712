"""The penalised estimators, beside scikit-learn's own and beside refitting."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import fastreg as fr
from fastreg import sklearn as estimators
from fastreg._estimators.base import Sample
from fastreg._estimators.elastic_net import dual_gap
from tests.problems import close, problem, some_weights

TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}
ALPHAS = [0.03, 1.0, 30.0, 1000.0]
SEARCHED = ("alpha_", "alphas_", "l1_ratio_", "mse_path_", "best_score_", "cv_results_")
CONTAINERS = [np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_matrix, pd.DataFrame]


def agree(name, X, y, weights=None, container=np.asarray, tolerance=1e-7, **options):
    """Returns our estimator, once it has matched theirs."""
    ours = getattr(estimators, name)(**options).fit(container(X), y, sample_weight=weights)
    tight = {} if name == "RidgeCV" else TIGHT
    theirs = getattr(linear_model, name)(**options, **tight).fit(X, y, sample_weight=weights)
    for attribute in vars(theirs).keys() - theirs.get_params().keys():
        assert hasattr(ours, attribute) or attribute.startswith("_")
    for attribute in ("coef_", "intercept_", *SEARCHED):
        if hasattr(theirs, attribute):
            close(getattr(ours, attribute), getattr(theirs, attribute), tolerance)
    close(ours.predict(container(X)), theirs.predict(X), tolerance)
    if hasattr(theirs, "dual_gap_"):
        assert np.shape(ours.dual_gap_) == np.shape(ours.n_iter_) == np.shape(theirs.dual_gap_)
        assert np.all(ours.dual_gap_ < 1e-10 * y.var())
    return ours


@pytest.mark.pairwise
@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
@pytest.mark.parametrize("k", [None, 1, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 6), (20, 30)])
def test_a_given_penalty(name, k, intercept, shape):
    X, y = problem(*shape, k)
    for container, weights in zip(CONTAINERS, [None, some_weights(len(y))] * 2, strict=True):
        agree(name, X, y, weights, container, alpha=0.4, fit_intercept=intercept)


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
def test_positive(name):
    model = agree(name, *problem(60, 6), alpha=0.1, positive=True, tolerance=1e-6)
    assert model.coef_.min() == 0


def test_an_elastic_net_with_no_l1_is_ridge():
    X, y = problem(60, 4)
    model = estimators.ElasticNet(0.5, l1_ratio=0).fit(X, y)
    close(model.coef_, linear_model.Ridge(30).fit(X, y).coef_)
    close(model.sparse_coef_.toarray(), model.coef_[None])
    assert model.dual_gap_ < 1e-20


@pytest.mark.parametrize("l1, l2", [(0.3, 0.0), (0.3, 20.0), (0.0, 20.0)])
def test_the_gap_bounds_the_excess_cost_of_other_slopes(l1, l2):
    X, y = problem(60, 4)
    best = fr.fit(X, y, l1=l1, l2=l2)
    other = fr.fit(X, y, l1=l1, l2=l2, bounds=(-0.1, 0.1))
    assert dual_gap(Sample(X, y, None), other, l1, l2, False) >= other.cost - best.cost > 0.01


def test_an_array_of_ridge_penalties_is_by_target():
    X, y = problem(50, 3, 3)
    model = agree("Ridge", X, y, some_weights(50), alpha=np.array([40.0, 0.5, 40.0]))
    assert model.n_iter_.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="one for each target"):
        estimators.Ridge([1, 2, 3]).fit(X, y[:, 0])


@pytest.mark.pairwise
@pytest.mark.parametrize("shape", [(40, 5), (15, 40), (12, 11), (12, 12)])
@pytest.mark.parametrize("k, apart", [(None, False), (1, False), (3, False), (3, True)])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out(shape, k, apart, intercept):
    X, y = problem(*shape, k)
    options = {"fit_intercept": intercept, "alpha_per_target": apart, "store_cv_results": True}
    for container in CONTAINERS[:2]:
        agree("RidgeCV", X, y, None, container, alphas=ALPHAS, **options)
        agree("RidgeCV", X, y, some_weights(len(y)) + 0.1, container, alphas=ALPHAS, **options)
    agree("RidgeCV", X, y, alphas=ALPHAS, scoring="neg_mean_absolute_error", **options)


@settings(max_examples=25)
@given(st.integers(3, 14), st.integers(1, 16), st.booleans(), st.sampled_from(CONTAINERS))
def test_left_out_predictions_are_those_of_refits(m, n, intercept, container):
    X, y = problem(m, n, seed=m * n)
    weights = some_weights(m)
    options = {"fit_intercept": intercept, "scoring": "r2", "store_cv_results": True}
    model = estimators.RidgeCV([0.7], **options).fit(container(X), y, weights)
    ridge = linear_model.Ridge(0.7, fit_intercept=intercept)
    refits = [ridge.fit(X, y, weights * (np.arange(m) != i)).predict(X[[i]]) for i in range(m)]
    close(model.cv_results_, refits)


def exact_left_out_errors(X, y, alpha):
    """By Gauss-Jordan elimination in fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    table = exact(np.column_stack([np.ones(len(y)), X, y]))
    ridge = np.diag(exact([0.0, *[alpha] * X.shape[1], 0.0]))
    errors = []
    for row in table:
        system = (table.T @ table - np.outer(row, row) + ridge)[:-1]
        for j in range(len(system)):
            pivot = system[j] / system[j, j]
            system -= np.outer(system[:, j], pivot)
            system[j] = pivot
        errors.append(float(row[-1] - row[:-1] @ system[:, -1]) ** 2)
    return errors


@pytest.mark.both_routes
@pytest.mark.parametrize("container", CONTAINERS[:2])
def test_leave_one_out_in_any_units(container):
    X, y = problem(25, 4)
    X = X * [1e-5, 1e9, 1, 1] + [0, 0, 1e7, 0]
    X = np.column_stack([X, X[:, 3]])
    model = estimators.RidgeCV([1e-9], store_cv_results=True).fit(container(X), y)
    close(model.cv_results_[:, 0], exact_left_out_errors(X, y, 1e-9), 1e-8)


@pytest.mark.both_routes
def test_wide_leave_one_out_with_a_large_column():
    X, y = problem(6, 9)
    X[:, 2] *= 1e6
    model = estimators.RidgeCV([1e-3], store_cv_results=True).fit(X, y)
    close(model.cv_results_[:, 0], exact_left_out_errors(X, y, 1e-3), 1e-8)


def test_leave_one_out_warns_when_a_row_fits_itself():
    X, y = problem(20, 2)
    X[:, 1] = np.arange(20) == 3
    with pytest.warns(fr.AccuracyWarning, match="leave-one-out"):
        estimators.RidgeCV([1e-14, 1.0]).fit(X, y)


@pytest.mark.parametrize("shape", [(700, 3), (8, 700)])
def test_leave_one_out_in_blocks_and_batches(shape, monkeypatch):
    monkeypatch.setattr("fastreg._search.leave_one_out._BLOCK_CELLS", 1)
    monkeypatch.setattr("fastreg._search.leave_one_out._BATCH_CELLS", 3 * shape[0])
    agree("RidgeCV", *problem(*shape), alphas=ALPHAS, store_cv_results=True)
    monkeypatch.setattr("fastreg._search.leave_one_out._GRAM_ERROR", 0)
    agree("RidgeCV", *problem(*shape), alphas=ALPHAS, store_cv_results=True)


@pytest.mark.pairwise
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)])
def test_ridge_over_folds(scoring, k, cv):
    for weights in (None, some_weights(60)):
        agree("RidgeCV", *problem(60, 8, k), weights, alphas=ALPHAS, scoring=scoring, cv=cv)


@pytest.mark.pairwise
@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
@pytest.mark.parametrize("cv", [None, ShuffleSplit(3, random_state=0), TimeSeriesSplit(3)])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_search_on_the_default_grid(name, cv, intercept):
    X, y = problem(70, 5)
    agree(name, X, y, cv=cv, fit_intercept=intercept)
    agree(name, X, y, some_weights(70), CONTAINERS[1], cv=cv, fit_intercept=intercept)


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": [0.2, 1.0], "eps": 0.01},
        {"l1_ratio": [0.0, 0.6], "alphas": [0.01, 3, 0.2]},
        {"l1_ratio": [0.6], "alphas": [0.2], "positive": True},
    ],
)
def test_a_search_over_ratios(options):
    agree("ElasticNetCV", *problem(50, 4), some_weights(50), cv=3, **options)


def test_a_wide_search():
    agree("LassoCV", *problem(24, 40), cv=3, alphas=[0.1, 0.5, 2.0])


def test_both_spellings_of_a_grids_size():
    X, y = problem(40, 3)
    spellings = [{"alphas": 7}, {"n_alphas": 7}, {"n_alphas": 7, "alphas": None}]
    for options in spellings:
        assert estimators.LassoCV(**options).fit(X, y).mse_path_.shape == (7, 5)
    assert len(estimators.LassoCV(alphas=None).fit(X, y).alphas_) == 100


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
def test_groups_are_routed_to_the_splitter(name):
    X, y = problem(60, 3)
    extras = {"groups": np.arange(60) % 4, "sample_weight": some_weights(60)}
    ours = getattr(estimators, name)(alphas=ALPHAS, cv=GroupKFold(4))
    theirs = getattr(linear_model, name)(alphas=ALPHAS, cv=GroupKFold(4))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        ours.fit(X, y, **extras)
    if name == "LassoCV":
        theirs.set_params(**TIGHT)
    with sklearn.config_context(enable_metadata_routing=True):
        ours.fit(X, y, **extras)
        theirs.fit(X, y, groups=extras["groups"], sample_weight=extras["sample_weight"])
    score = "mse_path_" if name == "LassoCV" else "best_score_"
    close(getattr(ours, score), getattr(theirs, score), 1e-7)


@pytest.mark.parametrize(
    "model, message",
    [
        (estimators.Lasso(-1), "alpha must be"),
        (estimators.ElasticNet(l1_ratio=2), "between 0 and 1"),
        (estimators.ElasticNetCV(l1_ratio=0), "pass alphas"),
        (estimators.RidgeCV([0, 1]), "above 0"),
        (estimators.RidgeCV(cv=KFold(3), store_cv_results=True), "leave-one-out only"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*problem(20, 2))

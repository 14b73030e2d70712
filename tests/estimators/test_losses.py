"""The estimators for the other losses, against scikit-learn's run to convergence."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.multiclass import OneVsRestClassifier

import fastreg as fr
from fastreg import sklearn as estimators
from fastreg.sklearn import HuberRegressor, LogisticRegression, PoissonRegressor, QuantileRegressor
from tests.problems import close

pytestmark = [pytest.mark.filterwarnings("ignore::FutureWarning")]

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 4))
H = X @ [0.8, -0.5, 0.2, 0.0] + 0.4
NUMBERS = H + RNG.standard_t(2, len(H))
COUNTS = RNG.poisson(np.exp(H))
LABELS = np.where(RNG.logistic(size=len(H)) < H, "yes", "no")
WEIGHTS = RNG.uniform(0.2, 3, len(H))
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


def both(name, y, weights=None, container=np.asarray, **parameters):
    return [
        getattr(library, name)(**parameters).fit(container(X), y, sample_weight=weights)
        for library in (estimators, linear_model)
    ]


def agree(ours, theirs, tolerance):
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)


@pytest.mark.pairwise
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 0.05, 5.0])
def test_regressors_give_the_same_answers(weights, container, fit_intercept, alpha):
    shared = {"container": container, "fit_intercept": fit_intercept, "alpha": alpha}
    ours, theirs = both("HuberRegressor", NUMBERS, weights, epsilon=1.5, **shared, **TIGHT)
    agree(ours, theirs, 1e-4)  # its search stops once the cost hardly falls
    close(ours.scale_, theirs.scale_, 1e-4)
    assert np.array_equal(ours.outliers_, theirs.outliers_)

    ours, theirs = both("PoissonRegressor", COUNTS, weights, **shared, **TIGHT)
    agree(ours, theirs, 1e-6)
    close(ours.predict(X), theirs.predict(X), 1e-6)
    close(ours.score(X, COUNTS, weights), theirs.score(X, COUNTS, weights), 1e-6)

    ours, theirs = both("QuantileRegressor", NUMBERS, weights, quantile=0.83, **shared)
    agree(ours, theirs, 1e-8)
    close(ours.score(X, NUMBERS), theirs.score(X, NUMBERS), 1e-8)


@pytest.mark.pairwise
@pytest.mark.filterwarnings("ignore:Inconsistent values")
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": 0.05, "fit_intercept": False},
        {"C": np.inf},
        {"penalty": None},
        {"class_weight": {"yes": 3}},
        {"penalty": "l1", "C": 0.2, "solver": "liblinear", "intercept_scaling": 2},
        {"C": 0.1, "solver": "liblinear"},
    ],
    ids=str,
)
def test_logistic_regression_gives_the_same_answers(weights, container, parameters):
    settings = {"tol": 1e-9, "max_iter": 1000, "random_state": 0}
    ours, theirs = both("LogisticRegression", LABELS, weights, container, **parameters, **settings)
    agree(ours, theirs, 1e-5)
    assert np.array_equal(ours.classes_, theirs.classes_)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        close(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-5)


def test_the_elastic_net_is_chosen_in_either_way():
    shared = {"C": 0.1, "l1_ratio": 0.6, "solver": "saga", "random_state": 0, **TIGHT}
    ours, theirs = both("LogisticRegression", LABELS, WEIGHTS, penalty="elasticnet", **shared)
    agree(ours, theirs, 1e-7)
    agree(LogisticRegression(**shared).fit(X, LABELS, WEIGHTS), ours, 0)
    with pytest.warns(fr.FastregWarning, match="overrides"):
        LogisticRegression("l2", l1_ratio=0.5).fit(X, LABELS)


def test_balanced_classes_have_the_same_weight():
    model = LogisticRegression(class_weight="balanced").fit(X, LABELS, WEIGHTS)
    totals = {label: WEIGHTS[label == LABELS].sum() for label in ("no", "yes")}
    by_hand = {label: WEIGHTS.sum() / (2 * total) for label, total in totals.items()}
    agree(model, LogisticRegression(class_weight=by_hand).fit(X, LABELS, WEIGHTS), 1e-12)


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], [2.0, 7.0], ["a", "b"]], ids=str)
@pytest.mark.parametrize("dtype", [None, "category"])
def test_any_two_labels_serve(classes, dtype):
    y = pd.Series(np.where(LABELS == "yes", classes[1], classes[0]), dtype=dtype)
    model = LogisticRegression().fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert model.classes_.tolist() == classes
    assert model.fit_.names[1:] == tuple("abcd")
    agree(model, LogisticRegression().fit(X, LABELS), 1e-12)


def test_more_classes_need_one_versus_rest():
    flowers, species = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        LogisticRegression().fit(flowers, species)
    ours, theirs = (
        OneVsRestClassifier(kind(solver="newton-cholesky", tol=1e-12)).fit(flowers, species)
        for kind in (LogisticRegression, linear_model.LogisticRegression)
    )
    close(ours.predict_proba(flowers), theirs.predict_proba(flowers), 1e-8)


def test_separated_classes_need_a_penalty():
    with pytest.raises(ValueError, match="finite C"):
        LogisticRegression(C=np.inf).fit(X[:, :1], X[:, 0] > 0)


def test_coefficients_that_users_set_are_used():
    model = LogisticRegression().fit(X, LABELS)
    model.coef_ = np.array([[1.0, 0, 0, 0]])
    close(model.decision_function(X), X[:, 0] + model.intercept_, 1e-14)
    counts = PoissonRegressor().fit(X, COUNTS)
    counts.intercept_ = 0.0
    close(counts.predict(X), np.exp(X @ counts.coef_), 1e-14)


def test_rows_that_fit_exactly_are_no_outliers():
    wrong = np.arange(len(H)) % 10 == 0
    model = HuberRegressor().fit(X, H + NUMBERS * wrong)
    assert model.scale_ == 0
    assert np.array_equal(model.outliers_, wrong)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (HuberRegressor(epsilon=0.9), "epsilon"),
        (HuberRegressor(alpha=-1), "alpha"),
        (QuantileRegressor(quantile=1), "quantile"),
        (PoissonRegressor(alpha=np.nan), "alpha"),
        (LogisticRegression(C=0), "C"),
        (LogisticRegression("l3"), "penalty"),
        (LogisticRegression(l1_ratio=2), "l1_ratio"),
        (LogisticRegression(class_weight="even"), "class_weight"),
        (LogisticRegression(class_weight={0: 0}), "one class"),
    ],
)
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(X, (H > 0).astype(int))

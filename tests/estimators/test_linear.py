"""The scikit-learn estimators."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastreg import sklearn as estimators
from fastreg.sklearn import GradientDescentRegressor, LinearRegression
from tests import reference
from tests.problems import close, problem, some_weights


@pytest.mark.filterwarnings("ignore::fastreg.FastregWarning")
@parametrize_with_checks(
    [
        *(getattr(estimators, name)() for name in estimators.__all__ if "CV" not in name),
        estimators.RidgeCV(),
        estimators.RidgeClassifierCV(),
        estimators.LassoCV(alphas=10),
        estimators.ElasticNetCV(alphas=10),
    ]
)
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.pairwise
@pytest.mark.parametrize("estimator", [LinearRegression, GradientDescentRegressor])
@pytest.mark.parametrize("k", [None, 1, 2])
@pytest.mark.parametrize("intercept", [True, False])
def test_only_the_import_changes(estimator, k, intercept):
    (X, y), weights = problem(80, 3, k), some_weights(80)
    ours, theirs = (
        kind(fit_intercept=intercept).fit(X, y, sample_weight=weights)
        for kind in (estimator, linear_model.LinearRegression)
    )
    close(ours.coef_, theirs.coef_, 1e-8)
    close(ours.intercept_, theirs.intercept_, 1e-8)
    close(ours.predict(X), theirs.predict(X), 1e-8)


def test_partial_fit_is_exact():
    X, y = problem(90, 3)
    for first in (LinearRegression().partial_fit, LinearRegression().fit):
        model = first(X[:30], y[:30]).partial_fit(X[30:], y[30:])
        close(model.coef_, linear_model.LinearRegression().fit(X, y).coef_)


def test_a_parallel_search_over_a_pipeline():
    def scores(model, name):
        pipeline = make_pipeline(StandardScaler(), model)
        search = GridSearchCV(pipeline, {name: np.array([0.1, 10, 1000])}, n_jobs=2)
        return search.fit(*problem(100, 4)).cv_results_["mean_test_score"]

    close(
        scores(LinearRegression(), "linearregression__l2"),
        scores(linear_model.Ridge(), "ridge__alpha"),
    )


@pytest.mark.parametrize("estimator", [LinearRegression, GradientDescentRegressor])
@pytest.mark.parametrize("k", [None, 2])
def test_predict_uses_coefficients_that_were_set(estimator, k):
    X, y = problem(40, 3, k)
    ours, theirs = estimator().fit(X, y), linear_model.LinearRegression().fit(X, y)
    unfitted = estimator()
    for model in (ours, theirs):
        model.coef_[..., 0] = 7
    close(ours.predict(X), theirs.predict(X), 1e-8)
    for model in (ours, theirs, unfitted):
        model.coef_, model.intercept_ = np.ones_like(theirs.coef_), 2.0
    close(ours.predict(X), theirs.predict(X))
    close(unfitted.predict(X), theirs.predict(X))


def test_a_frames_names_reach_the_fit():
    X, y = problem(40, 2)
    frame = pd.DataFrame(X, columns=["size", "age"])
    for model in (LinearRegression().fit(frame, y), LinearRegression().partial_fit(frame, y)):
        assert model.partial_fit(frame, y).fit_.names == ("intercept", "size", "age")
        close(model.fit_.predict(frame[["age", "size"]]), model.predict(frame))


@pytest.mark.parametrize("k", [96, 97, 300])
def test_partial_fit_goes_on_from_many_targets(k):
    X, y = problem(90, 3, k)
    model = LinearRegression().fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    close(model.coef_, reference.solve(X, y)[1:].T)


def test_masked_values_are_not_fitted():
    X, y = problem(40, 2)
    with pytest.raises(ValueError, match="missing value"):
        LinearRegression().fit(np.ma.masked_greater(X, 1), y)


@pytest.mark.parametrize("name", sorted(set(estimators.__all__) & set(linear_model.__all__)))
def test_the_parameters_and_defaults_are_those_of_scikit_learn(name):
    ours = inspect.signature(getattr(estimators, name)).parameters
    for parameter in inspect.signature(getattr(linear_model, name)).parameters.values():
        if parameter.name in ("store_cv_values", "multi_class"):  # deprecated in 1.6, then removed
            continue
        assert ours[parameter.name].kind == parameter.kind
        # Their defaults differ between versions of scikit-learn, and mean the same.
        respelled = parameter.name in ("alphas", "n_alphas", "store_cv_results")
        respelled |= name == "LogisticRegression" and parameter.name in ("penalty", "l1_ratio")
        assert respelled or ours[parameter.name].default == parameter.default


def test_positive_slopes_in_one_fit_or_in_batches():
    X, y = problem(90, 6, 2)
    expected = linear_model.LinearRegression(positive=True).fit(X, y).coef_
    model = LinearRegression(positive=True, copy_X=False, n_jobs=2, tol=1.0)
    assert (expected == 0).any()
    close(model.fit(X, y).coef_, expected)
    close(model.fit(X[:30], y[:30]).partial_fit(X[30:], y[30:]).coef_, expected)

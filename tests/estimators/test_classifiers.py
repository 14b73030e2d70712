"""The ridge classifiers, beside scikit-learn's own and beside refitting."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, cross_val_predict

from fastreg.sklearn import Ridge, RidgeClassifier, RidgeClassifierCV, RidgeCV
from tests.problems import close

ALPHAS = [0.1, 3.0, 30.0, 300.0, 3000.0]


def labelled(kind, shape=(90, 6)):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    scores = X[:, :3] + rng.standard_normal((len(X), 3)) + [0.7, 0, 0]
    names = np.array(["cat", "dog", "eel"])
    labels = {"two": scores[:, 0] > 0, "three": names[scores.argmax(axis=1)], "multi": scores > 0}
    labels["multi"] = labels["multi"].astype(int)
    return X, labels[kind], rng.uniform(0.5, 2, len(X))


@pytest.mark.pairwise
@pytest.mark.parametrize("kind", ["two", "three", "multi"])
@pytest.mark.parametrize("search", [None, {}, {"store_cv_results": True}])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_the_answers_are_scikit_learns(kind, search, class_weight, intercept, container):
    X, y, weights = labelled(kind)
    options = {"class_weight": class_weight, "fit_intercept": intercept}
    estimator = RidgeClassifier if search is None else RidgeClassifierCV
    options |= {"alpha": 4} if search is None else {"alphas": ALPHAS, **search}
    ours = estimator(**options).fit(container(X), y, weights)
    theirs = getattr(linear_model, estimator.__name__)(**options).fit(X, y, weights)
    for name in ("coef_", "intercept_", "alpha_", "best_score_", "cv_results_"):
        if hasattr(theirs, name):
            assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
            close(getattr(ours, name), getattr(theirs, name), 1e-8)
    close(ours.decision_function(container(X)), theirs.decision_function(X), 1e-8)
    np.testing.assert_array_equal(ours.predict(container(X)), theirs.predict(X))
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_indicators_may_be_boolean(container):
    X, y, _ = labelled("multi")
    model = RidgeClassifier().fit(X, container(y > 0))
    close(model.coef_, linear_model.Ridge().fit(X, 2 * y - 1).coef_)


def scores_by_refitting(estimator, X, y, weights, folds, scoring):
    scores = np.zeros(len(ALPHAS))
    for i, alpha in enumerate(ALPHAS):
        for train, test in folds.split(X, y):
            model = estimator(alpha).fit(X[train], y[train], weights[train])
            scores[i] += get_scorer(scoring)(model, X[test], y[test], sample_weight=weights[test])
    return scores / folds.n_splits


@pytest.mark.parametrize("shape", [(90, 6), (45, 140)])
@pytest.mark.parametrize(
    ("kind", "scoring"), [("two", "roc_auc"), ("three", None), ("multi", "f1_micro")]
)
def test_folds_agree_with_refitting(shape, kind, scoring):
    X, y, weights = labelled(kind, shape)
    folds = KFold(3) if kind == "multi" else StratifiedKFold(3)
    peer = linear_model.RidgeClassifier
    scores = scores_by_refitting(peer, X, y, weights, folds, scoring or "accuracy")
    model = RidgeClassifierCV(ALPHAS, cv=3, scoring=scoring).fit(X, y, weights)
    close(model.best_score_, scores.max())
    close(model.coef_, peer(ALPHAS[scores.argmax()]).fit(X, y, weights).coef_)


def test_a_fold_may_lack_a_class():
    X, y, _ = labelled("three")
    order = np.argsort(y)
    options = {"cv": KFold(2), "fit_intercept": False}
    ours = RidgeClassifierCV(ALPHAS, **options).fit(X[order], y[order])
    theirs = linear_model.RidgeClassifierCV(ALPHAS, **options).fit(X[order], y[order])
    close(ours.best_score_, theirs.best_score_)


def test_left_out_rows_of_two_classes_are_scored_against_their_labels():
    X, y, _ = labelled("two", (25, 4))
    peer = linear_model.RidgeClassifier(3.0)
    decisions = cross_val_predict(peer, X, y, cv=LeaveOneOut(), method="decision_function")
    expected = {"roc_auc": roc_auc_score(y, decisions), "accuracy": np.mean((decisions > 0) == y)}
    for scoring, score in expected.items():
        close(RidgeClassifierCV([3.0], scoring=scoring).fit(X, y).best_score_, score)


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error", "neg_mean_absolute_error"])
def test_weighted_folds_of_several_targets_take_one_final_fit(scoring, monkeypatch):
    X, labels, weights = labelled("multi")
    y = labels * [1.0, 1e3, 1e-3]
    scores = scores_by_refitting(linear_model.Ridge, X, y, weights, KFold(3), scoring)
    monkeypatch.delattr(Ridge, "fit")
    model = RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(X, y, weights)
    close(model.best_score_, scores.max())
    assert model.alpha_ == ALPHAS[scores.argmax()]

"""Classifiers that fit ridge to +1 for the rows of each class, and -1 for the others."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d, validate_data

from .._data.checks import check_flag
from .._types import Array, Data, Matrix
from .base import CHECKS, LinearModel, Sample, check_weights
from .folds import Pairs
from .ridge import RidgeModel
from .ridge_cv import RidgeSearch, Scorer


def _is_multilabel(binarizer: LabelBinarizer) -> bool:
    return bool(binarizer.y_type_.startswith("multilabel"))


def _labels_of(decisions: Array, binarizer: LabelBinarizer) -> Array:
    if _is_multilabel(binarizer):
        return binarizer.inverse_transform(np.where(decisions > 0, 1, -1))
    places = (decisions > 0).astype(int) if decisions.ndim == 1 else decisions.argmax(axis=1)
    return binarizer.classes_[places]


class _Echo(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scorer wants an estimator, so this one hands back decisions that are already made."""

    def __init__(self, binarizer: LabelBinarizer) -> None:
        self.binarizer = binarizer
        self.classes_ = binarizer.classes_

    def decision_function(self, decisions: Array) -> Array:
        return decisions

    def predict(self, decisions: Array) -> Array:
        return _labels_of(decisions, self.binarizer)


class _Classifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    def _validate(self, X: Data, y: Data, reset: bool) -> tuple[Matrix, Array]:
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, **CHECKS)
        self._label_binarizer = LabelBinarizer(neg_label=-1).fit(y)
        self.classes_ = self._label_binarizer.classes_
        if not _is_multilabel(self._label_binarizer):
            return X, column_or_1d(y, warn=True)
        return X, y.toarray() if hasattr(y, "toarray") else y

    def _read_classes(self, X: Data, y: Data, sample_weight: Data) -> tuple[Sample, Array]:
        """The regression, with the classes' weights in its own, and the labels."""
        check_flag("fit_intercept", self.fit_intercept)
        X, labels, weights = self._read(X, y, sample_weight)
        if weights is not None:
            weights = check_weights(weights, len(labels))
        if self.class_weight:
            by_class = compute_sample_weight(self.class_weight, labels)
            weights = by_class if weights is None else weights * by_class
            if not weights.any() or weights.min() < 0:
                raise ValueError("class_weight must not be negative, nor leave no row a weight.")
        # The binarizer would turn each False of an indicator into True.
        marks = labels if labels.ndim == 2 else self._label_binarizer.transform(labels)
        signs = np.where(marks > 0, 1.0, -1.0)
        return Sample(X, signs, weights), labels

    def decision_function(self, X: Data) -> Array:
        """Each class's score, of shape (m, classes). With two, the second's, of shape (m,)."""
        decisions = self._fitted_values(X)
        return decisions[:, 0] if decisions.shape[1:] == (1,) else decisions

    def predict(self, X: Data) -> Array:
        """The class with the greatest score or, for multilabel data, all that score above 0."""
        return _labels_of(self.decision_function(X), self._label_binarizer)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RidgeClassifier(_Classifier, RidgeModel):
    """`Ridge` with a target for each class, which is +1 in its rows and -1 in the others.

    Parameters
    ----------
    alpha : float, default 1.0
    fit_intercept : bool, default True
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. ``"balanced"`` is inverse to their number.
    positive : bool, default False
        Allow no negative slope.
    copy_X, max_iter, tol, solver, random_state
        Accepted, with no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, n), or (n,) with two classes
    intercept_, solver_, n_iter_, fit_
        As in `Ridge`.

    Examples
    --------
    >>> from fastreg.sklearn import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [2], [3]], list("aabb")).predict([[0.5], [4]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        alpha: Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Data = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: object = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "RidgeClassifier":
        """Fit ``X`` of shape (m, n) to labels of shape (m,), or indicators of shape (m, k)."""
        sample, _ = self._read_classes(X, y, sample_weight)
        return self._fit_given(sample)


class RidgeClassifierCV(_Classifier, RidgeSearch):
    """`RidgeClassifier`, with the penalty that predicts held-out rows best.

    Parameters
    ----------
    alphas : array-like of shape (penalties,), default (0.1, 1.0, 10.0)
        The candidates. Leave-one-out needs them to be positive.
    fit_intercept : bool, default True
    scoring : str or callable, optional
        A scikit-learn scorer. By default it is minus the mean squared error or, with ``cv``,
        accuracy.
    cv : int, splitter or iterable of (train, test) pairs, optional
        A count makes stratified folds. By default each row is left out in turn.
    class_weight : dict or "balanced", optional
        As in `RidgeClassifier`.
    store_cv_results : bool, default False
        Keep ``cv_results_``. Not with ``cv``.

    Attributes
    ----------
    alpha_, best_score_ : float
    cv_results_ : ndarray of shape (m, k, penalties)
        As in `RidgeCV`, where k is the number of classes, or 1 for two.
    classes_, coef_, intercept_, fit_
        As in `RidgeClassifier`.

    Examples
    --------
    >>> from fastreg.sklearn import RidgeClassifierCV
    >>> RidgeClassifierCV().fit([[0], [1], [4], [5]], list("aabb")).predict([[3]]).tolist()
    ['b']
    """

    _default_scoring = "accuracy"

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Scorer | None = None,
        cv: Data = None,
        class_weight: Data = None,
        store_cv_results: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results

    def _candidate(self) -> LinearModel:
        return RidgeClassifier(fit_intercept=self.fit_intercept)

    def _echo(self) -> BaseEstimator:
        return _Echo(self._label_binarizer)

    def _folds_share_targets(self, y: Array, pairs: Pairs) -> bool:
        classes = len(self.classes_)
        return y.ndim == 2 or all(len(np.unique(y[train])) == classes for train, _ in pairs)

    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, **params: Data
    ) -> "RidgeClassifierCV":
        """Choose the penalty, and fit as `RidgeClassifier` does.

        Under metadata routing, ``params`` such as ``groups`` go to the splitter and the scorer.
        """
        self._search(*self._read_classes(X, y, sample_weight), params)
        return self

"""The estimator for ridge with a penalty chosen by cross-validation."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.utils import assert_all_finite
from sklearn.utils.metadata_routing import MetadataRouter

from .._api.cost import hypothesis
from .._api.fits import fit
from .._data.checks import check_flag, check_penalties
from .._moments.moments import Moments
from .._search.leave_one_out import LeaveOneOut, check_size
from .._types import Array, Data
from .base import LinearModel, Regressor, Sample
from .folds import FoldSearch, Pairs, split
from .ridge import Ridge, RidgeModel
from .routing import route, router_for, routing_is_on

Scorer: TypeAlias = Callable[..., float]


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scorer wants an estimator, so this one hands back predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


def _leaving_out(sample: Sample, intercept: bool, moments: Moments | None) -> LeaveOneOut:
    """Of the rows that have weight."""
    assert sample.weights is not None
    counts = sample.weights > 0
    X, y, _ = sample if counts.all() else sample.take(counts)
    return LeaveOneOut(X, y, sample.weights[counts], intercept, moments)


def _left_out_results(
    sample: Sample, residuals: Iterator[Array], alphas: Array, intercept: bool, squared: bool
) -> Iterator[Array]:
    """For each penalty, every row's weighted ``squared`` error, or else its prediction."""
    assert sample.weights is not None
    counts = sample.weights > 0
    for found, alpha in zip(residuals, alphas, strict=True):
        errors = np.zeros_like(sample.y)
        errors[counts] = found
        if squared:
            yield errors**2 * sample.weights[:, None]
            continue
        predictions = sample.y - errors
        if not counts.all():  # such a row is left out of the ordinary fit already
            whole = fit(sample.X, sample.y, intercept=intercept, weights=sample.weights, l2=alpha)
            predictions[~counts] = whole.predict(sample.X[~counts])
        yield predictions


class _Scored(NamedTuple):
    scores: Array  # (penalties, 1), or (penalties, k) to choose for each target
    search: FoldSearch | None = None  # which has read all the rows, for the final fit


def _variances(sample: Sample, rows: Array) -> Array:
    """Of each target over some rows: exactly 0 for a constant, and if no row has weight."""
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    y = sample.y[rows].reshape(len(rows), -1)
    if not weights.any():
        return np.zeros(y.shape[1])
    y -= y[weights.argmax()]
    y -= np.average(y, axis=0, weights=weights)
    return np.average(y * y, axis=0, weights=weights)


def _best(scores: Array) -> Array:
    """The first of the greatest along the first axis, where a NaN is the worst."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)


class RidgeSearch(RidgeModel):
    """What `RidgeCV` and `RidgeClassifierCV` share. ``y`` is what scorers and splitters see."""

    _default_scoring = "r2"
    alpha_per_target = False

    def _candidate(self) -> LinearModel:
        """An estimator for one penalty."""
        return Ridge(fit_intercept=self.fit_intercept)

    def _echo(self) -> BaseEstimator:
        return _Echo()

    def _folds_share_targets(self, y: Array, pairs: Pairs) -> bool:
        """Whether a fit of any fold's rows alone would have the same columns of targets."""
        return True

    def _scorer(self) -> Scorer:
        if self.scoring is not None:
            return check_scoring(self, self.scoring)
        scorer = get_scorer(self._default_scoring)
        return scorer.set_score_request(sample_weight=True) if routing_is_on() else scorer

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that the extra arguments of `fit` go to the splitter and the scorer."""
        return router_for(self, self._scorer())

    def _score(self, predictions: Array, y: Array, params: dict[str, Data]) -> Array:
        """One score, or one for each target."""
        scorer = self._scorer()
        if predictions.shape[1] == 1:
            return np.array([scorer(self._echo(), predictions[:, 0], y.ravel(), **params)])
        if not self.alpha_per_target:
            return np.array([scorer(self._echo(), predictions, y, **params)])
        columns = zip(predictions.T, y.T, strict=True)
        return np.array([scorer(self._echo(), *pair, **params) for pair in columns])

    def _read_folds(self, sample: Sample, folds: Pairs | None) -> FoldSearch:
        named = sample.squeezed()._replace(X=self._named(sample.X))
        return FoldSearch(named, folds, "l2", self.fit_intercept, False)

    def _scores_left_out(
        self, sample: Sample, y: Array, alphas: Array, params: dict[str, Data]
    ) -> _Scored:
        if not alphas.all():
            raise ValueError("Leave-one-out needs alphas above 0. Remove the 0, or pass cv=5.")
        assert_all_finite(sample.X, input_name="X")
        rows = len(sample.y)
        weights = np.ones(rows) if sample.weights is None else sample.weights
        table = Sample(sample.X, sample.y.reshape(rows, -1), weights)
        kept, features = int(np.count_nonzero(weights)), sample.X.shape[1]
        check_size(kept, features)
        search = self._read_folds(sample, None) if kept > features + 1 else None
        left_out = _leaving_out(table, self.fit_intercept, search.moments if search else None)
        if self.scoring is None and not self.store_cv_results:
            errors = left_out.squared_errors(alphas) / rows
            return _Scored(
                -(errors if self.alpha_per_target else errors.mean(1, keepdims=True)), search
            )

        residuals = left_out.residuals(alphas)
        results = _left_out_results(
            table, residuals, alphas, self.fit_intercept, self.scoring is None
        )
        if self.store_cv_results:
            self.cv_results_ = np.empty((*sample.y.shape, len(alphas)))
        scores = []
        for i, result in enumerate(results):
            if self.store_cv_results:
                self.cv_results_[..., i] = result.reshape(sample.y.shape)
            if self.scoring is None:
                scores.append(-result.mean(axis=0 if self.alpha_per_target else None))
            else:
                scores.append(self._score(result, y, params))
        return _Scored(np.reshape(scores, (len(alphas), -1)), search)

    def _scores_from_errors(self, sample: Sample, alphas: Array, pairs: Pairs) -> _Scored | None:
        """From one pass for all the folds, if the score follows from squared errors alone."""
        scoring = self.scoring or self._default_scoring
        if is_classifier(self) or scoring not in ("r2", "neg_mean_squared_error"):
            return None
        variances = [_variances(sample, test) for _, test in pairs]
        if not np.all(variances):  # R² has special cases there, and a fold may have no weight
            return None
        search = self._read_folds(sample, pairs)
        errors = search.errors_by_target(alphas)
        scores = 1 - errors / variances if scoring == "r2" else -errors
        return _Scored(scores.mean(axis=(1, 2))[:, None], search)

    def _scores_from_paths(self, sample: Sample, y: Array, alphas: Array, pairs: Pairs) -> _Scored:
        """From one decomposition a fold, for any score of the predictions."""
        scores = np.empty((len(alphas), len(pairs)))
        for fold, (train, test) in enumerate(pairs):
            path = self._read_folds(sample.take(train), None).path(alphas)
            X, _, weights = sample.take(test)
            weighting = {} if weights is None else {"sample_weight": weights}
            for i, theta in enumerate(path):
                predictions = hypothesis(X, theta, intercept=self.fit_intercept)
                scores[i, fold] = self._score(predictions, y[test], weighting).item()
        return _Scored(scores.mean(axis=1, keepdims=True))

    def _scores_over_folds(
        self, sample: Sample, y: Array, alphas: Array, params: dict[str, Data]
    ) -> _Scored:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"{name}=True is for leave-one-out only. Pass cv=None.")
        routed = route(self, sample.weights, params)
        pairs = split(self.cv, sample._replace(y=y), routed.split, is_classifier(self))
        weighting = {} if sample.weights is None else {"sample_weight": sample.weights}
        # A callable may look at the whole estimator, and one named scorer takes no weights.
        is_named = not callable(self.scoring) and not str(self.scoring).endswith("max_error")
        is_plain = is_named and routed.score.keys() == weighting.keys()
        if is_plain and self._folds_share_targets(y, pairs):
            scored = self._scores_from_errors(sample, alphas, pairs)
            return scored or self._scores_from_paths(sample, y, alphas, pairs)

        ridge = self._candidate()
        if routing_is_on():
            ridge.set_fit_request(sample_weight=True)
        search = GridSearchCV(
            ridge,
            {"alpha": alphas},
            scoring=self._scorer(),
            cv=pairs,
            refit=False,
            error_score="raise",
        )
        search.fit(sample.X, y, **(routed.score | weighting))
        return _Scored(search.cv_results_["mean_test_score"][:, None])

    def _search(self, sample: Sample, y: Array, params: dict[str, Data]) -> None:
        alphas = np.atleast_1d(check_penalties("alphas", self.alphas))
        if not len(alphas):
            raise ValueError("alphas must have at least one penalty.")
        check_flag("store_cv_results", self.store_cv_results)
        check_flag("alpha_per_target", self.alpha_per_target)
        if hasattr(self, "cv_results_"):  # of an earlier fit
            del self.cv_results_
        if self.cv is None:
            routed = route(self, sample.weights, params)
            scores, search = self._scores_left_out(sample, y, alphas, routed.score)
        else:
            scores, search = self._scores_over_folds(sample.squeezed(), y, alphas, params)

        best = _best(scores)
        chosen = alphas[best]
        best_scores = scores[best, np.arange(len(best))]
        self.alpha_ = chosen if len(best) > 1 else chosen.item()
        self.best_score_ = best_scores if len(best) > 1 else best_scores.item()
        self._fit_ridge(sample, chosen, search=search)


class RidgeCV(Regressor, RidgeSearch):
    """`Ridge`, with the penalty that predicts held-out rows best.

    Parameters
    ----------
    alphas : array-like of shape (penalties,), default (0.1, 1.0, 10.0)
        The candidates. Leave-one-out needs them to be positive.
    fit_intercept : bool, default True
    scoring : str or callable, optional
        A scikit-learn scorer. By default it is minus the mean squared error or, with ``cv``, R².
    cv : int, splitter or iterable of (train, test) pairs, optional
        By default each row is left out in turn: exactly, and from one decomposition.
    store_cv_results : bool, default False
        Keep ``cv_results_``. Not with ``cv``.
    alpha_per_target : bool, default False
        Choose for each target apart. Not with ``cv``.
    gcv_mode
        Accepted, with no effect.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (k,) with ``alpha_per_target``
    cv_results_ : ndarray of shape (m, penalties) or (m, k, penalties)
        Each left-out row's weighted squared error or, with ``scoring``, its prediction.
    coef_, intercept_, fit_
        As in `Ridge`.

    Examples
    --------
    >>> from fastreg.sklearn import RidgeCV
    >>> RidgeCV().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
    0.1
    """

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Scorer | None = None,
        cv: Data = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Data) -> "RidgeCV":
        """Choose the penalty and fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k).

        Under metadata routing, ``params`` such as ``groups`` go to the splitter and the scorer.
        """
        sample = self._read_checked(X, y, sample_weight)
        self._search(sample, sample.squeezed().y, params)
        return self

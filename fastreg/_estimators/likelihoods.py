"""The estimators for logistic and Poisson regression."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import scipy.sparse
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._api.fits import fit
from .._data.checks import check_choice, check_flag, check_positive
from .._errors import FastregWarning, listing, warn
from .._problem.losses import Logistic, Poisson
from .._results.fit import Fit
from .._types import Array, Data, Matrix
from .base import CHECKS, LinearModel, OneTargetRegressor, Sample, check_weights
from .elastic_net import check_ratio


@contextmanager
def _naming_cure(penalty: str) -> Iterator[None]:
    """The error for separated rows suggests ``l2=``, which these estimators spell otherwise."""
    try:
        yield
    except ValueError as error:
        if "Add l2=" in str(error):
            error.args = (f"{error} Here that is {penalty}.",)
        raise


class PoissonRegressor(OneTargetRegressor):
    """Minimise half the weighted mean Poisson deviance plus ``alpha * sum(slopes**2) / 2``.

    Parameters
    ----------
    alpha : float, default 1.0
    fit_intercept : bool, default True
    solver, max_iter, tol, warm_start, verbose
        Accepted, with no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n,)
    intercept_ : float
    n_iter_ : int
        1, as for every exact solve.
    fit_ : Fit
        The whole result, with standard errors if ``alpha`` is 0.

    Examples
    --------
    >>> from fastreg.sklearn import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    _loss = Poisson()

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "PoissonRegressor":
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,), which is never negative."""
        alpha = check_positive("alpha", self.alpha, or_zero=True)
        sample = self._read_checked(X, y, sample_weight)
        with _naming_cure("a positive alpha"):
            return self._fit_loss(*sample, "poisson", l2=alpha * sample.total_weight)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """D², the share of the Poisson deviance that is explained."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class LogisticRegression(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """Logistic regression for two classes. For more, wrap it in ``OneVsRestClassifier``.

    It minimises ``C`` times the weighted sum of the log-losses, plus
    ``l1_ratio * sum(abs(slopes)) + (1 - l1_ratio) * sum(slopes**2) / 2``.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to choose. ``"l2"`` and ``"l1"`` override ``l1_ratio``, and None ``C``.
    C : float, default 1.0
        ``np.inf`` gives no penalty.
    l1_ratio : float, default 0.0
        From 0, which is ridge, to 1, which is the lasso.
    fit_intercept : bool, default True
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. ``"balanced"`` is inverse to their sum.
    solver : str, default "lbfgs"
        Only ``"liblinear"`` has an effect. As in scikit-learn, it makes the intercept a penalised
        slope, of a constant feature whose value is ``intercept_scaling``.
    intercept_scaling : float, default 1
    dual, tol, random_state, max_iter, verbose, warm_start, n_jobs
        Accepted, with no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n)
        For the odds of the second class.
    intercept_ : ndarray of shape (1,)
    n_iter_ : ndarray of shape (1,)
        1, as for every exact solve.
    fit_ : Fit or None
        The whole result, unless the intercept is penalised. With no penalty it has errors.

    Examples
    --------
    >>> from fastreg.sklearn import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [4]]).tolist(), model.predict_proba([[1.5]]).round(6)
    (['no', 'yes'], array([[0.5, 0.5]]))
    """

    _loss = Logistic()

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Data = None,
        random_state: object = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _validate(self, X: Data, y: Data, reset: bool) -> tuple[Matrix, Array]:
        """The targets come back as marks of the second class."""
        X, y = validate_data(self, X, y, reset=reset, **CHECKS)
        marks = y != y[0]
        classes = y[[0, marks.argmax()]]
        if not np.array_equal(marks, y == classes[1]):  # two labels need no sorting of all rows
            classes = y
        check_classification_targets(classes)
        classes = np.unique(classes)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. Use "
                "sklearn.multiclass.OneVsRestClassifier(LogisticRegression())."
            )
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {listing(classes.tolist())}, but needs two.")
        self.classes_ = classes
        return X, marks if y[0] == classes[0] else ~marks

    def _read_classes(self, X: Data, y: Data, sample_weight: Data) -> Sample:
        """With the classes' weights in the rows' own."""
        check_flag("fit_intercept", self.fit_intercept)
        X, marks, weights = self._read(X, y, sample_weight)
        if weights is not None:
            weights = check_weights(weights, len(marks))
        if self.class_weight is not None:
            totals = np.bincount(marks, weights)
            if isinstance(self.class_weight, str):
                check_choice("class_weight, if not a dict,", self.class_weight, ("balanced",))
                factors = totals.sum() / (2 * np.where(totals > 0, totals, np.inf))
            else:
                classes = self.classes_
                factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if not factors.min() >= 0:
                raise ValueError(f"class_weight must not be negative; got {self.class_weight}.")
            by_class = np.where(marks, factors[1], factors[0])
            weights = by_class if weights is None else weights * by_class
        if weights is not None and not np.bincount(marks, weights).all():
            raise ValueError("The weights leave only one class, but the fit needs two.")
        return Sample(X, marks, weights)

    def _penalties(self) -> tuple[float, float]:
        """The factors of the l1 and l2 penalties, beside the sum of the rows' losses."""
        strength = 0.0 if float("inf") == self.C else 1 / check_positive("C", self.C)
        ratio = 0.0 if self.l1_ratio is None else check_ratio(self.l1_ratio)
        if self.penalty is None:
            return 0.0, 0.0
        if self.penalty != "deprecated":
            check_choice("penalty, if not None,", self.penalty, ("l2", "l1", "elasticnet"))
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio from 0 to 1.')
        used = {"l2": 0.0, "l1": 1.0}.get(self.penalty, ratio)
        if ratio and ratio != used:
            message = f'penalty="{self.penalty}" overrides l1_ratio={ratio}. Leave one of them out.'
            warn(message, FastregWarning)
        return strength * used, strength * (1 - used)

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "LogisticRegression":
        """Fit ``X`` of shape (m, n) to two distinct labels, of shape (m,)."""
        l1, l2 = self._penalties()
        sample = self._read_classes(X, y, sample_weight)
        l1 /= sample.total_weight
        if self.solver == "liblinear" and self.fit_intercept and (l1 or l2):
            self._fit_with_penalised_intercept(sample, l1, l2)
        else:
            with _naming_cure("a finite C"):
                self._fit_loss(*sample, "logistic", l1=l1, l2=l2)
        self.coef_ = self.coef_[None]
        self.intercept_ = np.array([self.intercept_])
        self.n_iter_ = np.ones(1, np.int32)
        return self

    def _fit_with_penalised_intercept(self, sample: Sample, l1: float, l2: float) -> None:
        value = check_positive("intercept_scaling", self.intercept_scaling)
        columns = [sample.X, np.full((len(sample.y), 1), value)]
        is_sparse = scipy.sparse.issparse(sample.X)
        X = scipy.sparse.hstack(columns, "csr") if is_sparse else np.hstack(columns)
        result = fit(
            X, sample.y, loss="logistic", weights=sample.weights, intercept=False, l1=l1, l2=l2
        )
        self.fit_ = None
        self.coef_ = result.coef[:-1].copy()
        self.intercept_ = result.coef[-1] * value

    def _matches(self, result: Fit) -> bool:
        same_slopes = np.array_equal(self.coef_, result.coef[None])
        return same_slopes and bool(np.all(self.intercept_ == result.intercept))

    def decision_function(self, X: Data) -> Array:
        """The log-odds of the second class, of shape (m,)."""
        return self._fitted_values(X, link=True).reshape(-1)

    def predict(self, X: Data) -> Array:
        """The more probable class, of shape (m,)."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def predict_proba(self, X: Data) -> Array:
        """Each class's probability, of shape (m, 2). Even tiny ones keep their digits."""
        return expit(np.multiply.outer(self.decision_function(X), [-1.0, 1.0]))

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithms of `predict_proba`, which do not underflow."""
        return log_expit(np.multiply.outer(self.decision_function(X), [-1.0, 1.0]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

"""scikit-learn estimators. They need the ``sklearn`` extra."""

from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._api.accumulator import Accumulator
from ._api.fits import fit, gradient_descent
from ._api.model import hypothesis
from ._inputs.columns import Columns
from ._inputs.containers import as_columns
from ._results.fit import Fit
from ._solvers.direct.outcome import moments_behind
from ._solvers.direct.stream import Total
from ._types import Array, Collinear, Data, Precision

__all__ = ["GradientDescentRegressor", "LinearRegression"]

# The fit finds values that are not finite without another pass.
_CHECKS = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}

Self = TypeVar("Self", bound="_Regressor")


class _Sample(NamedTuple):
    X: Columns
    y: Array
    weights: Array | None


def _with_gaps_as_nan(data: Data) -> Data:
    """scikit-learn's checks would drop a mask, and use the values under it."""
    is_frame = hasattr(data, "columns") or hasattr(data, "iloc")
    if hasattr(data, "__array__") and not is_frame:
        array = np.asanyarray(data)
        if np.ma.is_masked(array):
            return np.ma.filled(array.astype(np.float64), np.nan)
    return data


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _named(self, X: Data) -> Columns:
        """The checked array under the names that its frame had, for the fit and its messages."""
        columns = as_columns(X, "X")
        if hasattr(self, "feature_names_in_"):
            columns.labels = tuple(self.feature_names_in_)
        return columns

    def _read(self, X: Data, y: Data, sample_weight: Data, reset: bool = True) -> _Sample:
        X = _with_gaps_as_nan(X)
        y = _with_gaps_as_nan(y)
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, y_numeric=True, **_CHECKS)
        weights = None
        if np.isscalar(sample_weight):
            weights = np.full(len(y), sample_weight)
        elif sample_weight is not None:
            weights = np.asarray(_with_gaps_as_nan(sample_weight))
        return _Sample(self._named(X), y, weights)

    def _options(self) -> dict[str, Data]:
        options = self.get_params()
        return {"intercept": options.pop("fit_intercept"), **options}

    def _keep(self: Self, result: Fit) -> Self:
        self.fit_ = result
        self.coef_ = result.coef.T.copy()
        self.intercept_ = np.copy(result.intercept)[()] if self.fit_intercept else 0.0
        return self

    def _is_as_fitted(self) -> bool:
        """Whether ``coef_`` and ``intercept_``, which users may set, still match ``fit_``."""
        return (
            hasattr(self, "fit_")
            and np.array_equal(self.coef_, self.fit_.coef.T)
            and bool(np.all(self.intercept_ == self.fit_.intercept))
        )

    def predict(self, X: Data) -> Array:
        """Predict from ``X`` of shape (m, n), with ``coef_`` and ``intercept_``."""
        check_is_fitted(self)
        X = validate_data(self, _with_gaps_as_nan(X), reset=False, **_CHECKS)
        if self._is_as_fitted():
            return self.fit_.predict(X)  # which keeps the digits of large offsets
        return hypothesis(X, np.transpose(self.coef_), intercept=False) + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


class LinearRegression(_Regressor):
    """Least squares or ridge by `fastreg.fit`, in place of scikit-learn's estimator.

    Parameters
    ----------
    fit_intercept : bool, default True
    l2, standardize, collinear, precision
        As in `fastreg.fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (k, n)
    intercept_ : float or ndarray of shape (k,)
    fit_ : Fit
        The whole result, with its statistics.

    Examples
    --------
    >>> from fastreg.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([2.])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        l2: Data = 0.0,
        standardize: bool = False,
        collinear: Collinear = "min_norm",
        precision: Precision = "auto",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.l2 = l2
        self.standardize = standardize
        self.collinear = collinear
        self.precision = precision

    def fit(self: Self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k), forgetting earlier rows."""
        X, y, weights = self._read(X, y, sample_weight)
        result = fit(X, y, weights=weights, **self._options())
        chunks = moments_behind(result._details)
        self._total = Total(result._design, chunks) if chunks else None
        return self._keep(result)

    def partial_fit(self: Self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows, and give the exact fit of all so far, those of an earlier `fit` included."""
        total = getattr(self, "_total", Total())
        X, y, weights = self._read(X, y, sample_weight, reset=not hasattr(self, "fit_"))
        if total is None:
            raise ValueError(
                "fit kept no moments of data this wide. Use partial_fit from the start."
            )
        accumulator = Accumulator(**self._options())._add(total).update(X, y, weights)
        if total.design and total.design.intercept != self.fit_intercept:
            raise ValueError("fit_intercept cannot change between calls of partial_fit.")
        result = accumulator.solve()
        self._total = accumulator._total
        return self._keep(result)


class GradientDescentRegressor(_Regressor):
    """Least squares or ridge by `fastreg.gradient_descent`.

    Parameters
    ----------
    fit_intercept : bool, default True
    l2, standardize, learning_rate, epochs, tol, scaling, method
        As in `fastreg.gradient_descent`.

    Attributes
    ----------
    coef_, intercept_, fit_
        As in `LinearRegression`.
    n_iter_ : int
        The epochs that ran.

    Examples
    --------
    >>> from fastreg.sklearn import GradientDescentRegressor
    >>> GradientDescentRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([2.])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        l2: Data = 0.0,
        standardize: bool = False,
        learning_rate: float | str = "auto",
        epochs: int = 10_000,
        tol: float = 1e-10,
        scaling: str | None = "auto",
        method: str = "batch",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.l2 = l2
        self.standardize = standardize
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.tol = tol
        self.scaling = scaling
        self.method = method

    def fit(self: Self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k)."""
        X, y, weights = self._read(X, y, sample_weight)
        result = gradient_descent(X, y, weights=weights, **self._options())
        self.n_iter_ = result.epochs
        return self._keep(result)

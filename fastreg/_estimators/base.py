"""What all the estimators share: reading data, keeping a fit, and predicting."""

import sys
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._api.cost import hypothesis
from .._api.fits import fit
from .._data.checks import check_flag, check_numbers
from .._data.columns import Columns
from .._data.containers import as_columns
from .._problem.losses import SQUARED, Loss, LossChoice
from .._problem.problem import is_column_of
from .._results.fit import Fit
from .._types import Array, Data, Matrix

# The fit finds values that are not finite without another pass.
CHECKS = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}

Self = TypeVar("Self", bound="LinearModel")


class Sample(NamedTuple):
    X: Matrix
    y: Array
    weights: Array | None

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def take(self, rows: Array) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.X[rows], self.y[rows], weights)

    def squeezed(self) -> "Sample":
        """With a lone column of targets as a vector, which is how penalised estimators fit it."""
        return self._replace(y=self.y[:, 0]) if self.y.shape[1:] == (1,) else self


def _with_gaps_as_nan(data: Data) -> Data:
    """scikit-learn's checks would drop a mask, and use the values under it."""
    is_frame = hasattr(data, "columns") or hasattr(data, "iloc")
    if hasattr(data, "__array__") and not is_frame:
        array = np.asanyarray(data)
        if np.ma.is_masked(array):
            return np.ma.filled(array.astype(np.float64), np.nan)
    return data


def _with_vectors_spread(X: Data) -> Data:
    """A column for each entry of a Polars ``Array``, under the names that `fastreg.fit` gives."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(X, polars.DataFrame):
        return X
    for name, dtype in X.schema.items():
        if isinstance(dtype, polars.Array):
            names = [f"{name}[{j}]" for j in range(dtype.size)]
            X = X.with_columns(X[name].arr.to_struct(names)).unnest(name)
    return X


def check_weights(given: Array, rows: int) -> Array:
    numbers = given.astype(np.float64) if given.dtype == object else given
    weights = check_numbers("sample_weight", numbers)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there are no rows to fit.")
    return weights


def bounds_of(positive: bool) -> tuple[float, None] | None:
    return (0.0, None) if check_flag("positive", positive) else None


class LinearModel(BaseEstimator):  # type: ignore[misc]
    _loss: Loss = SQUARED  # whose inverse link makes predictions

    def _named(self, X: Matrix) -> Columns:
        """The checked array under the names that its frame had, for the fit and its messages."""
        columns = as_columns(X, "X")
        if hasattr(self, "feature_names_in_"):
            columns.labels = tuple(self.feature_names_in_)
        return columns

    def _validate(self, X: Data, y: Data, reset: bool) -> tuple[Matrix, Array]:
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, y_numeric=True, **CHECKS)
        return X, y

    def _read(self, X: Data, y: Data, sample_weight: Data, reset: bool = True) -> Sample:
        X = _with_gaps_as_nan(_with_vectors_spread(X))
        y = _with_gaps_as_nan(y)
        X, y = self._validate(X, y, reset)
        if is_column_of(X, y):  # which scikit-learn's own checks expect to be fitted
            y = y.copy()
        weights = None
        if np.isscalar(sample_weight):
            weights = np.full(len(y), sample_weight)
        elif sample_weight is not None:
            weights = np.asarray(_with_gaps_as_nan(sample_weight))
        return Sample(X, y, weights)

    def _read_checked(self, X: Data, y: Data, sample_weight: Data) -> Sample:
        """For estimators that use the targets and weights before a fit has checked them."""
        check_flag("fit_intercept", self.fit_intercept)
        X, y, weights = self._read(X, y, sample_weight)
        if weights is not None:
            weights = check_weights(weights, len(y))
        return Sample(X, np.asarray(y, np.float64), weights)

    def _keep(self: Self, result: Fit) -> Self:
        self.fit_: Fit | None = result
        self.coef_ = result.coef.T.copy()
        self.intercept_ = np.copy(result.intercept)[()] if self.fit_intercept else 0.0
        return self

    def _fit_loss(
        self: Self, X: Matrix, y: Array, weights: Array | None, loss: LossChoice, **penalties: Data
    ) -> Self:
        intercept = self.fit_intercept
        result = fit(
            self._named(X), y, loss=loss, weights=weights, intercept=intercept, **penalties
        )
        self.n_iter_: Data = 1
        return self._keep(result)

    def _keep_squeezed(self: Self, result: Fit, y: Array) -> Self:
        """After `Sample.squeezed`, the intercept alone keeps the axis that ``y`` had."""
        self._keep(result)
        if self.fit_intercept and y.ndim == 2:
            self.intercept_ = np.atleast_1d(self.intercept_)
        return self

    def _matches(self, result: Fit) -> bool:
        """Whether ``coef_`` and ``intercept_``, which users may set, are still the fit's."""
        same_slopes = np.array_equal(self.coef_, result.coef.T)
        return same_slopes and bool(np.all(self.intercept_ == result.intercept))

    def _fitted_values(self, X: Data, link: bool = False) -> Array:
        check_is_fitted(self)
        X = _with_gaps_as_nan(_with_vectors_spread(X))
        X = validate_data(self, X, reset=False, **CHECKS)
        result = getattr(self, "fit_", None)
        if result is not None and self._matches(result):
            return result.predict(X, link=link)  # which keeps the digits of large offsets
        h = hypothesis(X, np.transpose(self.coef_), intercept=False) + self.intercept_
        return h if link else self._loss.inverse_link(h)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, LinearModel):  # type: ignore[misc]
    def predict(self, X: Data) -> Array:
        """Predict from ``X`` of shape (m, n), with ``coef_`` and ``intercept_``."""
        return self._fitted_values(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class OneTargetRegressor(Regressor):
    def _validate(self, X: Data, y: Data, reset: bool) -> tuple[Matrix, Array]:
        X, y = validate_data(self, X, y, reset=reset, y_numeric=True, **CHECKS)
        return X, y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

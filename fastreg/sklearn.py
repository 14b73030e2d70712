"""scikit-learn estimators. They need the ``sklearn`` extra."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._api.accumulator import Accumulator
from ._api.fits import fit, gradient_descent
from ._results.fit import Fit
from ._solvers.stream import Total
from ._types import Array, Collinear, Data, Precision

__all__ = ["GradientDescentRegressor", "LinearRegression"]

# The kernels find values that are not finite without another pass.
_CHECKS = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": False}


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _read(self, X: Data, y: Data, sample_weight: Data, reset: bool = True) -> tuple[Any, ...]:
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, y_numeric=True, **_CHECKS)
        if sample_weight is None:
            return X, y, None
        scalar = np.isscalar(sample_weight)
        return X, y, np.full(len(y), sample_weight) if scalar else np.asarray(sample_weight)

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.get_params()
        return {"intercept": options.pop("fit_intercept"), **options}

    def _keep(self, result: Fit) -> Any:
        self.fit_, self.coef_ = result, result.coef.T.copy()
        self.intercept_ = np.copy(result.intercept)[()] if self.fit_intercept else 0.0
        return self

    def predict(self, X: Data) -> Array:
        """Predict from ``X`` of shape (m, n)."""
        check_is_fitted(self)
        return self.fit_.predict(validate_data(self, X, reset=False, **_CHECKS))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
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
        l2: Any = 0.0,
        standardize: bool = False,
        collinear: Collinear = "min_norm",
        precision: Precision = "auto",
    ) -> None:
        self.fit_intercept, self.l2, self.standardize = fit_intercept, l2, standardize
        self.collinear, self.precision = collinear, precision

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Any:
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k), forgetting earlier rows."""
        X, y, weights = self._read(X, y, sample_weight)
        result = fit(X, y, weights=weights, **self._options())
        moments = getattr(result._details, "moments", None)
        self._total = moments and Total(result._design, moments)
        return self._keep(result)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Any:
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
        l2: Any = 0.0,
        standardize: bool = False,
        learning_rate: float | str = "auto",
        epochs: int = 10_000,
        tol: float = 1e-10,
        scaling: str | None = "auto",
        method: str = "batch",
    ) -> None:
        self.fit_intercept, self.l2, self.standardize = fit_intercept, l2, standardize
        self.learning_rate, self.epochs, self.tol = learning_rate, epochs, tol
        self.scaling, self.method = scaling, method

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Any:
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k)."""
        X, y, weights = self._read(X, y, sample_weight)
        result = gradient_descent(X, y, weights=weights, **self._options())
        self.n_iter_ = result.epochs
        return self._keep(result)

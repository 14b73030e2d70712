"""The estimators for quantiles and for Huber's loss."""

import numpy as np
import scipy.sparse

from .._data.checks import check_positive
from .._errors import check_memory
from .._problem.losses import Huber, Quantile
from .._types import Data
from .base import OneTargetRegressor

_ROUNDING = 2.0**-44  # of the residual of a row that is fitted exactly


class QuantileRegressor(OneTargetRegressor):
    """Minimise the weighted mean pinball loss plus ``alpha * sum(abs(slopes))``, exactly.

    Parameters
    ----------
    quantile : float, default 0.5
        Strictly between 0 and 1.
    alpha : float, default 1.0
    fit_intercept : bool, default True
    solver, solver_options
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
    >>> from fastreg.sklearn import QuantileRegressor
    >>> QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9]).coef_.round(6)
    array([2.])
    """

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict[str, object] | None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.solver_options = solver_options

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "QuantileRegressor":
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,). A sparse ``X`` is made dense."""
        alpha = check_positive("alpha", self.alpha, or_zero=True)
        if check_positive("quantile", self.quantile) >= 1:
            raise ValueError(f"quantile must be strictly between 0 and 1; got {self.quantile}.")
        X, y, weights = self._read_checked(X, y, sample_weight)
        if scipy.sparse.issparse(X):
            check_memory(
                8 * X.shape[0] * X.shape[1],
                "The dense copy of X that a quantile fit reads",
                "Fit fewer rows or features.",
            )
            X = X.toarray()
        return self._fit_loss(X, y, weights, Quantile(self.quantile), l1=alpha)


class HuberRegressor(OneTargetRegressor):
    """Huber's regression, with the scale estimated together with the slopes, exactly.

    It minimises ``sum(w * (s + s * H(r / s))) + alpha * sum(slopes**2)`` over the scale ``s`` too.
    ``H(z)`` is ``z**2`` up to ``epsilon``, and linear beyond.

    Parameters
    ----------
    epsilon : float, default 1.35
        At least 1. The smaller it is, the more rows are outliers.
    alpha : float, default 0.0001
    fit_intercept : bool, default True
    max_iter, warm_start, tol
        Accepted, with no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n,)
    intercept_, scale_ : float
    outliers_ : ndarray of shape (m,)
        Marks the rows whose absolute residual is over ``epsilon * scale_``.
    n_iter_ : int
        1, as for every exact solve.
    fit_ : Fit
        The whole result, with standard errors if ``alpha`` is 0.

    Examples
    --------
    >>> from fastreg.sklearn import HuberRegressor
    >>> HuberRegressor().fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9]).outliers_.tolist()
    [False, False, True, False, False]
    """

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 100,
        alpha: float = 0.0001,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
    ) -> None:
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.alpha = alpha
        self.warm_start = warm_start
        self.fit_intercept = fit_intercept
        self.tol = tol

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "HuberRegressor":
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,)."""
        alpha = check_positive("alpha", self.alpha, or_zero=True)
        epsilon = check_positive("epsilon", self.epsilon)
        if epsilon < 1:
            raise ValueError(f"epsilon must be at least 1; got {self.epsilon}.")
        X, y, weights = self._read_checked(X, y, sample_weight)
        self._fit_loss(X, y, weights, Huber(epsilon, "joint"), l2=alpha)
        assert self.fit_ is not None
        self.scale_ = self.fit_.scale
        sizes = np.abs(y - self.fit_.predict(X))
        limit = epsilon * self.scale_ or _ROUNDING * (np.abs(y) + np.median(np.abs(y)))
        self.outliers_ = sizes > limit
        return self

"""The estimator for gradient descent."""

from .._api.fits import gradient_descent
from .._types import Data
from .base import Regressor, Self


class GradientDescentRegressor(Regressor):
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
        options = self.get_params()
        options["intercept"] = options.pop("fit_intercept")
        result = gradient_descent(self._named(X), y, weights=weights, **options)
        self.n_iter_ = result.epochs
        return self._keep(result)

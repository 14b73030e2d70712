"""The estimator for ridge with a given penalty."""

import numpy as np

from .._api.fits import fit
from .._data.checks import check_penalties
from .._results.fit import Fit
from .._types import Array, Data
from .base import LinearModel, Regressor, Sample, Self, bounds_of
from .folds import FoldSearch


class RidgeModel(LinearModel):
    def _fit_given(self: Self, sample: Sample) -> Self:
        """With the estimator's ``alpha``."""
        targets = sample.y.shape[1] if sample.y.ndim == 2 else 1
        fits = self._fit_ridge(sample, _for_each_target(self.alpha, targets), self.positive)
        self.solver_ = fits[0].solver
        self.n_iter_ = np.array([getattr(result, "epochs", 1) for result in fits])
        return self

    def _fit_ridge(
        self,
        sample: Sample,
        alphas: Array,
        positive: bool = False,
        search: FoldSearch | None = None,
    ) -> list[Fit]:
        """Keep the fit with one penalty for each target. Returns the `Fit` behind each."""

        def fit_some(l2: float, targets: Array | None = None) -> Fit:
            if search is not None and search.moments is not None:
                return search.fit_ridge(l2, targets)
            y = sample.squeezed().y if targets is None else sample.y[:, targets]
            X, weights, bounds = self._named(sample.X), sample.weights, bounds_of(positive)
            return fit(X, y, l2=l2, intercept=self.fit_intercept, weights=weights, bounds=bounds)

        distinct, which = np.unique(alphas, return_inverse=True)
        if len(distinct) == 1:
            result = fit_some(distinct[0])
            self._keep_squeezed(result, sample.y)
            return [result] * len(alphas)

        fits = [fit_some(l2, np.flatnonzero(alphas == l2)) for l2 in distinct]
        slopes = np.empty((len(alphas), sample.X.shape[1]))
        intercepts = np.empty(len(alphas))
        for l2, result in zip(distinct, fits, strict=True):
            slopes[alphas == l2] = result.coef.T
            intercepts[alphas == l2] = result.intercept
        self.fit_ = None
        self.coef_ = slopes
        self.intercept_ = intercepts if self.fit_intercept else 0.0
        return [fits[i] for i in which]


def _for_each_target(alpha: Data, targets: int) -> Array:
    alphas = np.atleast_1d(check_penalties("alpha", alpha))
    if len(alphas) not in (1, targets):
        raise ValueError(
            f"alpha has {len(alphas)} entries but y has {targets} targets. Pass one number, or "
            "one for each target. For one for each feature, use LinearRegression(l2=...)."
        )
    return np.broadcast_to(alphas, targets)


class Ridge(Regressor, RidgeModel):
    """Minimise ``sum(w * (h - y)**2) + alpha * sum(slopes**2)``, by `fastreg.fit`.

    Parameters
    ----------
    alpha : float or array-like of shape (k,), default 1.0
        The penalty, or one for each target.
    fit_intercept : bool, default True
    positive : bool, default False
        Allow no negative slope.
    copy_X, max_iter, tol, solver, random_state
        Accepted, with no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n,), or (k, n) with several targets
    intercept_ : float or ndarray of shape (k,)
    solver_ : str
        The solver that ran, as ``Fit.solver`` names it.
    n_iter_ : ndarray of shape (k,)
        The epochs of an iterative solver, and 1 for a direct one.
    fit_ : Fit or None
        The whole result, unless the targets have different penalties.

    Examples
    --------
    >>> from fastreg.sklearn import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([1.])
    """

    def __init__(
        self,
        alpha: Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: object = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> "Ridge":
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k)."""
        return self._fit_given(self._read(X, y, sample_weight))

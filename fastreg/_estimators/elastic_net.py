"""The estimators for the lasso and the elastic net with a given penalty."""

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils.metadata_routing import UNUSED

from .._api.cost import gradient
from .._api.fits import fit
from .._data.checks import check_positive
from .._results.fit import Fit
from .._types import Array, Data, Matrix
from .base import Regressor, Sample, Self, bounds_of


def check_ratio(value: Data) -> float:
    ratio = check_positive("l1_ratio", value, or_zero=True)
    if ratio > 1:
        raise ValueError(f"l1_ratio must be between 0 and 1; got {value}.")
    return ratio


def _penalties(sample: Sample, alpha: float, ratio: float) -> tuple[float, float]:
    """``l1`` and ``l2``."""
    return alpha * ratio, sample.total_weight * alpha * (1 - ratio)


class NetRegressor(Regressor):
    def _solve(self, sample: Sample, alpha: float, ratio: float) -> Fit:
        l1, l2 = _penalties(sample, alpha, ratio)
        return fit(
            self._named(sample.X),
            sample.y,
            intercept=self.fit_intercept,
            weights=sample.weights,
            l1=l1,
            l2=l2,
            bounds=bounds_of(self.positive),
        )

    def _fit_net(self: Self, sample: Sample, alpha: float, ratio: float) -> Self:
        squeezed = sample.squeezed()
        result = self._solve(squeezed, alpha, ratio)
        l1, l2 = _penalties(sample, alpha, ratio)
        self.dual_gap_ = dual_gap(squeezed, result, l1, l2, self.positive)
        iterations = getattr(result, "epochs", 1)
        self.n_iter_ = np.full(squeezed.y.shape[1:], iterations).tolist()
        return self._keep_squeezed(result, sample.y)


class ElasticNet(NetRegressor):
    """The exact elastic net, by `fastreg.fit`.

    It minimises ``sum(w * (h - y)**2) / (2 * sum(w))`` plus ``alpha`` times
    ``l1_ratio * sum(abs(slopes)) + (1 - l1_ratio) * sum(slopes**2) / 2``.

    Parameters
    ----------
    alpha : float, default 1.0
    l1_ratio : float, default 0.5
        From 0, which is ridge, to 1, which is the lasso.
    fit_intercept : bool, default True
    positive : bool, default False
        Allow no negative slope.
    precompute, max_iter, copy_X, tol, warm_start, random_state, selection
        Accepted, with no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n,), or (k, n) with several targets
    sparse_coef_ : sparse matrix of shape (k, n)
    intercept_ : float or ndarray of shape (k,)
    dual_gap_ : float or ndarray of shape (k,)
        A bound on how far the cost is above the least, measured on the rows.
    n_iter_ : int or list of int
        1 for an exact solve, which makes no rounds of coordinate descent.
    fit_ : Fit
        The whole result.

    Examples
    --------
    >>> from fastreg.sklearn import ElasticNet
    >>> ElasticNet().fit([[-1, 0], [1, 0], [-1, 1], [1, 1]], [0, 4, 0, 4]).coef_.round(6)
    array([1., 0.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Data = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: object = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    # Metadata routing would otherwise offer to route this argument of fit.
    __metadata_request__fit = {"check_input": UNUSED}

    def fit(
        self: Self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True
    ) -> Self:
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k). Input is always checked."""
        alpha = check_positive("alpha", self.alpha, or_zero=True)
        ratio = check_ratio(self.l1_ratio)
        return self._fit_net(self._read_checked(X, y, sample_weight), alpha, ratio)

    @property
    def sparse_coef_(self) -> Matrix:
        """``coef_`` with a row for each target, in the kind of CSR that scikit-learn is set to."""
        rows = np.atleast_2d(self.coef_)
        if get_config().get("sparse_interface") == "sparray":
            return scipy.sparse.csr_array(rows)
        return scipy.sparse.csr_matrix(rows)


class Lasso(ElasticNet):
    """The exact lasso, by `fastreg.fit`.

    It minimises ``sum(w * (h - y)**2) / (2 * sum(w)) + alpha * sum(abs(slopes))``.

    Parameters
    ----------
    alpha : float, default 1.0
    fit_intercept : bool, default True
    positive : bool, default False
        Allow no negative slope.
    precompute, copy_X, max_iter, tol, warm_start, random_state, selection
        Accepted, with no effect.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, fit_
        As in `ElasticNet`.

    Examples
    --------
    >>> from fastreg.sklearn import Lasso
    >>> Lasso(0.5).fit([[-1, 0], [1, 0], [-1, 1], [1, 1]], [0, 4, 0, 4]).coef_.round(6)
    array([1.5, 0. ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Data = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: object = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )


def dual_gap(sample: Sample, result: Fit, l1: float, l2: float, positive: bool) -> Array:
    """One for each target, measured on the rows.

    Let ``g`` be minus the gradient of J, the cost without its l1 term. The residuals are a
    point of the dual problem once they are times ``shrink = min(1, l1 / max|g|)``, and then::

        gap = (1 - shrink)**2 * J + l1 * sum|slopes| - shrink * g @ slopes

    Without ``l1`` it is ridge's ``sum(g**2) / (2 * l2 / weight)``, and with no penalty at
    all, which leaves no bound, just ``sum(g**2)``.
    """
    intercept = result._design.intercept
    X, y, weights = sample
    g = -gradient(X, y, result.theta, intercept=intercept, weights=weights, l2=l2)
    if intercept:  # take out what the rounding of the intercept adds
        g = g[1:] - np.multiply.outer(result._model.estimates.centre, g[0])
    usable = np.maximum(g, 0.0) if positive else np.abs(g)
    if not l1:
        squares = (usable**2).sum(axis=0)
        return squares * sample.total_weight / (2 * l2) if l2 else squares
    shrink = l1 / np.maximum(usable.max(axis=0), l1)
    paid = l1 * np.abs(result.coef).sum(axis=0)
    smooth_cost = result.cost - paid
    gap = (1 - shrink) ** 2 * smooth_cost + paid - shrink * (g * result.coef).sum(axis=0)
    return np.maximum(gap, 0.0)

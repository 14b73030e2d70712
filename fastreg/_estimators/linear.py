"""The estimator for least squares."""

from typing import cast

from .._api.accumulator import Accumulator
from .._api.fits import fit
from .._batches.totals import Total, resumed
from .._solvers.direct.outcome import moments_behind, was_refined
from .._types import Collinear, Data, Precision
from .base import Regressor, Self, bounds_of

_QUICK = 2e8  # products, whose double-double sums take some hundredths of a second


class LinearRegression(Regressor):
    """Least squares or ridge by `fastreg.fit`, in place of scikit-learn's estimator.

    Parameters
    ----------
    fit_intercept : bool, default True
    l2, standardize, collinear, precision
        As in `fastreg.fit`.
    positive : bool, default False
        Allow no negative slope.
    copy_X, n_jobs, tol
        Accepted, with no effect.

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
        positive: bool = False,
        copy_X: bool = True,
        n_jobs: int | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.l2 = l2
        self.standardize = standardize
        self.collinear = collinear
        self.precision = precision
        self.positive = positive
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.tol = tol

    def _options(self) -> dict[str, Data]:
        return {
            "intercept": self.fit_intercept,
            "l2": self.l2,
            "standardize": self.standardize,
            "collinear": self.collinear,
            "precision": self.precision,
            "bounds": bounds_of(self.positive),
        }

    def fit(self: Self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit ``X`` of shape (m, n) to ``y`` of shape (m,) or (m, k), forgetting earlier rows."""
        X, y, weights = self._read(X, y, sample_weight)
        result = fit(self._named(X), y, weights=weights, **self._options())
        chunks = moments_behind(result._result)
        self._total = Total(result._design, chunks) if chunks else None
        if chunks and was_refined(result._result) and len(y) * chunks[0].columns ** 2 <= _QUICK:
            # These moments needed the rows' help, which `partial_fit` will not have.
            precise = Accumulator(intercept=self.fit_intercept, precision="extended")
            self._total = cast(Total, precise.update(self._named(X), y, weights)._total)
        return self._keep(result)

    def partial_fit(self: Self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows, and give the exact fit of all so far, those of an earlier `fit` included."""
        total = getattr(self, "_total", Total())
        X, y, weights = self._read(X, y, sample_weight, reset=not hasattr(self, "fit_"))
        if total is None:
            raise ValueError(
                "fit kept no moments of data this wide. Use partial_fit from the start."
            )
        accumulator = Accumulator(**self._options())._add(resumed(total, self.fit_intercept))
        accumulator.update(self._named(X), y, weights)
        if total.design and total.design.intercept != self.fit_intercept:
            raise ValueError("fit_intercept cannot change between calls of partial_fit.")
        result = accumulator.solve()
        self._total = accumulator._total
        return self._keep(result)

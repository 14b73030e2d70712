"""The part of a `Fit` that judges it: errors, tests and diagnostics."""

from functools import cached_property

import numpy as np

from .._effects import result as absorbed
from .._effects.result import FittedRows
from .._errors import UnavailableError
from .._frozen import Frozen, read_only
from .._iv.reading import prepare_fitted
from .._problem.prepare import prepare_like
from .._problem.response import complete_arguments
from .._source.design import Design
from .._types import Array, Data, Record
from .inference.classical import Inference
from .inference.hypotheses import read_hypothesis
from .inference.inflation import variance_inflation
from .inference.influence import Influence, check_available, influence_of
from .inference.score_sums import recentred
from .inference.wald import wald_test
from .record import Details
from .scoring import r2_on
from .tested import Tested

_CURES = {
    "rank": "statistics come from the direct solver. Use fr.normal_equation(X, y)",
    "converged": "that describes descent. Use fr.gradient_descent(X, y)",
    "path": "that describes a search for the penalty. Use fr.ridge_cv(X, y) or fr.lasso_cv(X, y)",
    "l2s": "that describes a search for the ridge penalty. Use fr.ridge_cv(X, y)",
    "l1s": "that describes a search for the lasso penalty. Use fr.lasso_cv(X, y)",
    "effects": "that describes absorbed effects. Use fr.fit(X, y, absorb=...)",
    "sargan": "that describes instruments. Use fr.fit_iv(X, y, endogenous, instruments)",
}


class Statistics(Frozen):
    """The base of `Fit`, whose docstring lists these attributes."""

    solver: str
    n_samples: int
    _design: Design
    _details: Details
    _errors: str

    @cached_property
    def _record(self) -> Record:
        return {name: read_only(value) for name, value in self._details.record().items()}

    def _part(self, marker: str) -> Record:
        if marker not in self._record:
            raise UnavailableError(f"This fit was made by {self.solver}, and {_CURES[marker]}.")
        return self._record

    def _shown(self, values: Array) -> Data:
        return self._design.mirror(read_only(values))

    @property
    def _is_direct(self) -> bool:
        return "rank" in self._record

    @cached_property
    def _inference(self) -> Inference:
        clustered = self._errors == "cluster"
        return Inference(self._part("rank"), self._design.intercept, self.n_samples, clustered)

    @property
    def names(self) -> tuple[str, ...]:
        return self._design.names

    rank = property(lambda self: self._inference.rank)
    df_resid = property(lambda self: self._inference.freedom)
    sigma = property(lambda self: self._shown(self._inference.sigma))
    stderr = property(lambda self: self._shown(self._inference.stderr))
    tvalues = property(lambda self: self._shown(self._inference.tvalues))
    pvalues = property(lambda self: self._shown(self._inference.pvalues))
    cov = property(lambda self: read_only(self._inference.cov)[... if self._design.targets else 0])

    adjusted_r2 = property(lambda self: self._shown(self._inference.adjusted_r2))
    log_likelihood = property(lambda self: self._shown(self._inference.log_likelihood))
    aic = property(lambda self: self._shown(self._inference.aic))
    bic = property(lambda self: self._shown(self._inference.bic))
    fvalue = property(lambda self: self._shown(self._inference.fvalue))
    f_pvalue = property(lambda self: self._shown(self._inference.f_pvalue))

    @cached_property
    def vif(self) -> Array:
        """Each feature's variance inflation factor, of shape (n,). A redundant one's is infinite.

        It is 1 / (1 - R²) for the feature on the others, with the fit's weights and intercept.
        The features are taken after any absorbed effects, and as any first stage fits them.
        """
        return read_only(variance_inflation(self._inference))

    def _interval(self, middle: Array, errors: Array, level: float) -> Array:
        reach = self._inference.quantile(level) * errors
        mirror = self._design.mirror
        return np.stack([mirror(middle - reach), mirror(middle + reach)], axis=-1)

    def conf_int(self, level: float = 0.95) -> Array:
        """The confidence interval of each entry of ``theta``, of shape (p, 2)."""
        return self._interval(self._record["theta"], self._inference.stderr, level)

    def test(self, hypothesis: Data, values: Data = None) -> Tested:
        """A Wald test of linear restrictions, with this fit's own covariance.

        Parameters
        ----------
        hypothesis : name, list of names, dict from names to values, or matrix of shape (r, p)
            A category's column stands for all its levels. A matrix ``R`` states that
            ``R @ theta == values``, and may be a frame whose columns are some of the names.
        values : number, or array-like of shape (r,) or (r, k), default 0
            One for each name or row. A series that is labelled with the names goes by them.

        Returns
        -------
        Tested
            ``statistic``, ``pvalue``, and ``df``, the number of independent restrictions. The
            statistic is F if the fit's p values use t, and chi-squared if they use the normal
            distribution. It is NaN, with a warning, if the fit does not determine it.

        Examples
        --------
        >>> fit = fr.fit([0, 1, 2, 3], [1, 3, 5, 8])
        >>> statistic, pvalue, df = fit.test({"x1": 2})
        >>> round(statistic, 3), round(pvalue, 3), df
        (3.0, 0.225, 1)
        """
        inference = self._inference
        return wald_test(self._design, inference, read_hypothesis(self._design, hypothesis, values))

    def _read_rows(
        self,
        X: Data,
        y: Data,
        weights: Data,
        absorb: Data,
        instruments: Data = None,
        *,
        fitted: bool = True,
    ) -> FittedRows:
        """Rows with their targets. Only the ``fitted`` ones need any instruments."""
        design = self._design
        X, y, weights = complete_arguments(design, X, y, weights)
        if fitted:
            source = prepare_fitted(design, X, y, weights, instruments)
            rows = absorbed.fitted_rows(design, self._record, source, absorb)
            return recentred(self._inference, rows)
        source = prepare_like(design, X, y, weights, drop=design.drop)
        return absorbed.keyed_rows(design, source, absorb)

    def score(
        self, X: Data, y: Data = None, weights: Data = None, absorb: Data = None
    ) -> float | Array:
        """The R² of the predictions for any rows, as scikit-learn's ``r2_score`` gives it.

        Unlike ``r2``, it is about the mean of ``y`` even without an intercept. Rows of zero weight
        do not count, nor do incomplete ones if the fit had ``missing="drop"``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, n)
        y : array-like of shape (m,) or (m, k)
            A fit from a formula can find it in ``X``, as it does any weights that it knew by name.
        weights : array-like of shape (m,), optional
        absorb : as in `predict`

        Returns
        -------
        float, or ndarray of shape (k,)
            NaN for a constant ``y``.

        Examples
        --------
        >>> round(fr.fit([0, 1, 2], [1, 3, 5]).score([3, 4, 5], [7, 9, 12]), 3)
        0.921
        """
        rows = self._read_rows(X, y, weights, absorb, fitted=False)
        return self._shown(r2_on(self._record, rows, self.n_samples))

    def influence(
        self, X: Data, y: Data = None, weights: Data = None, absorb: Data = None
    ) -> Influence:
        """Each fitted row's leverage, studentised residual and Cook's distance, in one pass.

        They use the classical sigma even in a robust fit. Penalties, instruments and several sets
        of effects raise an `UnavailableError`. With `Counts`, they are of one of a row's copies.

        Parameters
        ----------
        X, y, weights, absorb
            The data that was fitted. A fit from a formula needs only its frame.

        Returns
        -------
        Influence
            With ``leverage``, ``studentized``, ``studentized_internal``, ``cooks_distance`` and
            ``to_frame()``. Rows that do not count have NaN.

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 5, 8]
        >>> fr.fit(x, y).influence(x, y).leverage.round(3)
        array([0.7, 0.3, 0.3, 0.7])
        """
        check_available(self._inference)
        rows = self._read_rows(X, y, weights, absorb)
        return influence_of(self._design, self._inference, rows)

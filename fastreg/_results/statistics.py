"""The part of a `Fit` that judges it: errors, tests and diagnostics."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from .._effects.rows import keyed_rows, with_level_effects
from .._errors import AccuracyWarning, UnavailableError, warn
from .._frozen import Frozen, freeze, read_only
from .._iv.reading import prepare_fitted
from .._iv.result import FirstStageResult
from .._model import Model, Result, compose
from .._problem.losses import SQUARED, Huber, Loss, Quantile
from .._problem.offsets import find_offset, with_offset, without_offsetless_rows
from .._problem.problem import prepare_like
from .._problem.response import complete_arguments
from .._route import Route
from .._source.design import Design
from .._source.source import Source
from .._types import Array, Data
from .inference import reasons
from .inference.classical import Inference, f_tail, variance_inflation
from .inference.combination import Combination, combine
from .inference.dependence import engine_of
from .inference.hypotheses import read_combination, read_hypothesis
from .inference.influence import Influence, check_available, influence_of
from .inference.scores import Scores, recentred
from .inference.wald import Tested, wald_test
from .inference.working import working_rows
from .prediction import explained_by, r2_on

_Part = TypeVar("_Part")


class Statistics(Frozen):
    """The base of `Fit`, whose docstring lists these attributes."""

    _design: Design
    _result: Result
    _loss: Loss = SQUARED

    @cached_property
    def _model(self) -> Model:
        return freeze(compose(self._design, self._result, self._loss))

    def _require(self, part: _Part | None, cure: str) -> _Part:
        if part is None:
            raise UnavailableError(f"This fit was made by {self.solver}, and {cure}.")
        return part

    def _shown(self, values: Array) -> Array:
        """Without the axis over the targets, if y had none."""
        return self._design.mirror(read_only(values))

    def _by_target(self, values: Array) -> float | Array:
        """The same for an array that has no other axis."""
        return self._design.mirror(read_only(values))

    @property
    def _is_direct(self) -> bool:
        return self._model.covariance is not None

    @cached_property
    def _inference(self) -> Inference:
        if self._model.minimum is not None and not self._is_direct:
            raise UnavailableError(reasons.NO_COVARIANCE)
        cure = "statistics come from the direct solver. Use fr.normal_equation(X, y)"
        self._require(self._model.covariance, cure)
        return Inference(self._model)

    @property
    def solver(self) -> str:
        return self._result.solver

    @property
    def n_samples(self) -> int:
        return self._result.kept

    @property
    def names(self) -> tuple[str, ...]:
        return self._design.names

    @property
    def rank(self) -> int:
        return self._inference.rank

    @property
    def df_resid(self) -> int:
        return self._inference.freedom

    @property
    def cov(self) -> Array:
        return read_only(self._inference.cov)[... if self._design.targets else 0]

    @property
    def stderr(self) -> Array:
        return self._shown(self._inference.stderr)

    def _tested(self, values: Array) -> Array:
        for note in reasons.of_exact_fit(self._design, self._inference):
            warn(note, AccuracyWarning)
        return self._shown(values)

    @property
    def tvalues(self) -> Array:
        return self._tested(self._inference.tvalues)

    @property
    def pvalues(self) -> Array:
        return self._tested(self._inference.pvalues)

    def _require_squared(self, name: str, cure: str) -> None:
        if self._model.minimum is not None:
            raise UnavailableError(
                f"{name} describes least squares, and this fit has the {self._model.loss.name} "
                f"loss. {cure}"
            )

    @property
    def loss(self) -> str | Huber | Quantile:
        """As ``loss=`` takes it."""
        loss = self._model.loss
        return loss if isinstance(loss, (Huber, Quantile)) else loss.name

    @property
    def deviance(self) -> float | Array:
        minimum = self._model.minimum
        if minimum is None:
            return self._by_target(self._inference.covariance.residual_norm**2)
        return self._by_target(minimum.deviance)

    @property
    def scale(self) -> float | Array:
        minimum = self._model.minimum
        if isinstance(self._model.loss, Quantile):
            raise UnavailableError(
                "A quantile fit has no scale. For the spread, fit fr.Quantile([0.25, 0.75])."
            )
        return self.sigma if minimum is None else self._by_target(minimum.scale)

    @property
    def sigma(self) -> float | Array:
        self._require_squared("sigma", "See deviance and scale.")
        return self._by_target(self._inference.sigma)

    @property
    def adjusted_r2(self) -> float | Array:
        self._require_squared("adjusted_r2", "See r2, or score on held-out rows.")
        return self._by_target(self._inference.adjusted_r2)

    @property
    def log_likelihood(self) -> float | Array:
        minimum = self._model.minimum
        return self._by_target((minimum or self._inference).log_likelihood)

    @property
    def aic(self) -> float | Array:
        return self._by_target(self._inference.aic)

    @property
    def bic(self) -> float | Array:
        return self._by_target(self._inference.bic)

    @property
    def fvalue(self) -> float | Array:
        return self._by_target(self._inference.fvalue)

    @property
    def f_pvalue(self) -> float | Array:
        return self._by_target(self._inference.f_pvalue)

    @cached_property
    def vif(self) -> Array:
        """Each feature's variance inflation factor, of shape (n,). A redundant one's is infinite.

        It is 1 / (1 - R²) for the feature on the others, with the fit's weights and intercept.
        The features are taken after any absorbed effects, and as any first stage fits them.
        A logistic or Poisson fit's weights are the working ones.
        """
        return read_only(variance_inflation(self._inference))

    @property
    def _first_stage(self) -> FirstStageResult:
        cure = "that describes instruments. Use fr.fit_iv(X, y, endogenous, instruments)"
        return self._require(self._model.first_stage, cure)

    @property
    def first_stage_f(self) -> dict[str, float]:
        """By endogenous feature, the F test that the instruments do not explain it.

        It uses the fit's kind of errors, and is conditional on any other endogenous features.
        """
        return self._first_stage.f_by_name(self._design)

    @property
    def sargan(self) -> Tested:
        """Sargan's test that the instruments agree: ``statistic``, ``pvalue`` and ``df``.

        With robust errors it is Hansen's J. The first two are NaN if there are only as many
        instruments as endogenous features.
        """
        first_stage = self._first_stage
        pvalue = self._design.mirror(first_stage.sargan_pvalues())
        return Tested(self._by_target(first_stage.tests.sargan), pvalue, first_stage.sargan_df)

    @property
    def wu_hausman(self) -> Tested:
        """The F test that the endogenous features are exogenous: ``statistic``, ``pvalue``, ``df``.

        It adds the first stage's residuals to the features, and tests them with the fit's kind of
        errors. A small p value says that least squares would be biased.
        """
        statistic, df = self._first_stage.wu_hausman, self._first_stage.wu_hausman_df
        pvalue = f_tail(self._inference, statistic, df, added=df)
        return Tested(self._by_target(statistic), self._design.mirror(pvalue), df)

    def _interval(self, middle: Array, reach: Array) -> Array:
        mirror = self._design.mirror
        lower = mirror(middle - reach)
        ends = np.empty((*np.shape(lower), 2))  # np.stack would be a tenth of one row's interval
        ends[..., 0] = lower
        ends[..., 1] = mirror(middle + reach)
        return ends

    def conf_int(self, level: float = 0.95) -> Array:
        """The confidence interval of each entry of ``theta``, of shape (p, 2)."""
        inference = self._inference
        margins = inference.margins(level)
        if not inference.valid:
            why, cure = reasons.why_no_errors(inference), reasons.cure_for_no_errors(inference)
            warn(f"The intervals are NaN: {why}. {cure}", AccuracyWarning)
        return self._interval(self._model.theta, margins)

    def test(self, hypothesis: Data, values: Data = None) -> Tested:
        """A joint Wald test of linear restrictions, with this fit's own covariance.

        Each name, or entry of a dict, is a restriction of its own: ``{"a": 1, "b": -1}`` tests that
        a is 1 and b is -1, both at once. For the difference a - b, use `combine`.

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

    def combine(self, weights: Data) -> Combination:
        """A sum, a difference or an average of coefficients, with this fit's own covariance.

        Parameters
        ----------
        weights : dict or series from names to numbers, or array-like of shape (p,)
            What multiplies each coefficient. A category's column, or a formula's term, gives its
            weight to each of its coefficients.

        Returns
        -------
        Combination
            ``estimate``, ``stderr``, ``tvalue``, ``pvalue`` and ``conf_int(level)``. All are NaN,
            with a warning, if redundant features leave the combination undetermined. All but the
            first are if the fit cannot give its error.

        Examples
        --------
        >>> fit = fr.fit({"a": [0, 1, 2, 3, 4], "b": [1, 0, 0, 1, 0]}, [2, 2, 5, 7, 8])
        >>> difference = fit.combine({"a": 1, "b": -1})
        >>> round(difference.estimate, 3), round(difference.stderr, 3)
        (0.8, 0.578)
        """
        inference = self._inference
        return combine(self._design, inference, read_combination(self._design, weights))

    @property
    def _design_of_y(self) -> Design:
        """The columns of several quantiles all go with one target."""
        is_quantile = isinstance(self._model.loss, Quantile)
        return self._design._replace(targets=None) if is_quantile else self._design

    def _kept_again(
        self, X: Data, y: Data, weights: Data, offset: Data, read: Callable[..., Source]
    ) -> Source:
        """Rows with their targets, weights and offset, any of which X may hold."""
        design = self._design_of_y
        X, y, weights = complete_arguments(design, X, y, weights)
        found = find_offset(design, X, offset)
        if found is None:
            return read(design, X, y, weights)
        if design.drop:
            weights = without_offsetless_rows(found, weights, X)
        return with_offset(read(design, X, y, weights), found, self._model.loss)

    def _scores(
        self,
        X: Data,
        y: Data,
        weights: Data,
        absorb: Data,
        instruments: Data = None,
        offset: Data = None,
        route: Route | None = None,
    ) -> Scores:
        """From the fitted rows, given again, by the ``route`` of any call that fitted them."""
        design, inference = self._design, self._inference
        read = partial(prepare_fitted, instruments=instruments)
        source = self._kept_again(X, y, weights, offset, read)
        source.route = route or source.route
        rows = keyed_rows(design, source, absorb)
        if inference.is_likelihood and inference.valid:
            linear = explained_by(self._model, rows)[:, 0] + self._model.estimates.level
            inference, working = working_rows(inference, rows.source, linear)
            rows = rows._replace(source=working)
        if (effects := self._model.effects) is not None:
            centre, _ = inference.whitening()
            rows = with_level_effects(rows, effects, centre, inference.slopes)
        return Scores(inference, recentred(inference, rows), engine_of(rows))

    def score(
        self,
        X: Data,
        y: Data = None,
        weights: Data = None,
        absorb: Data = None,
        *,
        offset: Data = None,
    ) -> float | Array:
        """The R² of the predictions for any rows, as scikit-learn's ``r2_score`` gives it.

        Unlike ``r2``, it is about the mean of ``y`` even without an intercept. Rows of zero weight
        do not count, nor do incomplete ones if the fit had ``missing="drop"``. For the logistic,
        Poisson and quantile losses it is the share of the deviance that is explained, as
        scikit-learn's ``d2_log_loss_score``, ``d2_tweedie_score`` and ``d2_pinball_score`` are.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, n)
        y : array-like of shape (m,) or (m, k)
            A fit from a formula can find it in ``X``.
        weights : array-like of shape (m,), optional
            By default, the column that the fit's were named after, if ``X`` has it.
        absorb, offset : as in `predict`

        Returns
        -------
        float, or ndarray of shape (k,)
            NaN for a constant ``y``.

        Examples
        --------
        >>> round(fr.fit([0, 1, 2], [1, 3, 5]).score([3, 4, 5], [7, 9, 12]), 3)
        0.921
        """
        design = self._design
        source = self._kept_again(X, y, weights, offset, partial(prepare_like, drop=design.drop))
        rows = keyed_rows(design, source, absorb)
        return self._by_target(r2_on(self._model, rows))

    def influence(
        self,
        X: Data,
        y: Data = None,
        weights: Data = None,
        absorb: Data = None,
        *,
        offset: Data = None,
    ) -> Influence:
        """Each fitted row's leverage, studentised residual and Cook's distance, in one pass.

        They use the classical sigma even in a robust fit. Penalties, instruments, several sets
        of effects, and the Huber and quantile losses raise an `UnavailableError`. A logistic or
        Poisson fit's are those of its last Newton step. With `Counts`, they are of one of a row's
        copies.

        Parameters
        ----------
        X, y, weights, absorb, offset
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
        return influence_of(self._design, self._scores(X, y, weights, absorb, offset=offset))

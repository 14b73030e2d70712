"""The result of one regression."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from .. import _display as display
from .._data.checks import check_choice, check_flag, check_positive
from .._data.containers import as_columns, as_rows
from .._data.counts import Counts
from .._effects.result import AbsorbedEffects, LevelEffects
from .._effects.rows import new_keys, warn_of_unsaved
from .._errors import AccuracyWarning, UnavailableError, warn
from .._frozen import read_only
from .._io import storage
from .._io.fit import encode_fit
from .._iv.result import warn_of_instruments
from .._model import Result
from .._problem.losses import SQUARED, Loss
from .._problem.offsets import find_offset, offset_to_add
from .._problem.problem import prepare_like
from .._problem.response import complete_arguments, find_weights, in_fitted_order
from .._search.result import SearchResult
from .._solvers.descent.descended import Descent
from .._solvers.direct.small import Packed
from .._source.design import Design
from .._source.faults import raise_on_non_finite
from .._source.source import Source
from .._types import Array, Data, Unseen
from . import summary
from .estimable import warn_of_undetermined
from .inference import reasons
from .inference.classical import Inference
from .inference.dependence import named_clusters, read_dependence
from .inference.instrument_tests import with_errors_and_tests
from .inference.robust import check_kind, check_loss
from .inference.satterthwaite import with_satterthwaite
from .inference.scores import Scores
from .prediction import Predictor, subtract_from_targets
from .scaler import Scaler
from .statistics import Statistics


def _weighted_rows(design: Design, X: Data, weights: Data) -> tuple[Source, Array | float]:
    """Rows to predict, all of which count, and their weights as a column."""
    X = as_columns(in_fitted_order(design, X), "X")
    if isinstance(weights, Counts):
        raise TypeError(
            "An interval is for one observation, whatever its row's count. Leave weights out or, "
            "for the mean of so many observations, pass the numbers without Counts."
        )
    named = design.weights
    if weights is None and named and not named.are_counts and named.name in (X.labels or ()):
        weights = named.name
    if weights is None:
        return prepare_like(design, X), 1.0
    if np.isscalar(weights) and not isinstance(weights, str):
        return prepare_like(design, X), check_positive("weights", weights)
    source = prepare_like(design, X, weights=find_weights(X, weights))
    values = source.weight_values()
    if not (np.isfinite(values) & (values >= 0)).all():
        checked = source.replace(source.inputs, [], source.weights, design.drop)
        raise_on_non_finite(checked, droppable=False)
    return source.replace(source.inputs, [], None), values[:, None]


def _one_weight(design: Design, X: Data, weights: Data) -> float | None:
    """The weight of an array's or some dicts' rows, if it is plainly the same for all."""
    if weights is not None:
        return weights if type(weights) in (float, int) and 0 < weights < 1e300 else None
    if design.weights is None or isinstance(X, np.ndarray):
        return 1.0
    rows = [X] if type(X) is dict else X
    return None if any(design.weights.name in row for row in rows) else 1.0


class Fit(Statistics):
    """A fitted model. It is immutable, holds no reference to the data, and can be pickled.

    With a y of shape (m, k), whatever differs between targets gains a last axis of k, except
    that ``cov`` is (k, p, p) and intervals keep their two ends last.

    Attributes
    ----------
    theta : ndarray of shape (p,)
        The intercept, if there is one, and then the slopes, in the original units.
    coef : ndarray of shape (n,)
    intercept : float
    names : tuple of str
        One for each entry of ``theta``.
    cost, r2 : float
        With another loss, ``r2`` is the share of the null deviance that is explained.
    loss : {"squared", "logistic", "poisson"}, Huber or Quantile
    deviance : float
        Twice the rows' weighted losses, less the least that a likelihood's could be. For least
        squares, the residual sum of squares.
    scale : float
        Huber's scale, 1 for the logistic and Poisson losses, and ``sigma`` for least squares.
    n_samples : int
        The kept rows of positive weight.
    solver : {"normal_equation", "active_set", "gradient_descent", "conjugate_gradient"}
        Or ``"two_stage_least_squares"``, from `fit_iv`, or the solver of another loss.
    rank, df_resid, sigma, cov, stderr, tvalues, pvalues
        Direct and ridge fits. ``stderr`` is NaN for an unidentified coefficient, for ``df_resid``
        0, with a penalty, bounds or a sum, and where `robust` warns that it has none to give.
    adjusted_r2, log_likelihood, aic, bic, fvalue, f_pvalue : float
        Direct and ridge fits. ``fvalue`` tests that all slopes are zero, with the covariance.
        `summary` says why one is NaN. Only least squares has ``sigma`` and ``adjusted_r2``, and the
        Huber and quantile losses have no likelihood.
    vif : ndarray of shape (n,)
        The variance inflation factors of a direct fit with no penalty, bounds or sum.
    l1, bounds, sum_to
        As they were asked for.
    cost_history, epochs, converged, learning_rate, scaler, theta_scaled
        Descent only. ``theta_scaled`` applies to the features as ``scaler`` transforms them.
    l2, cv_errors, path
        From `ridge_cv` and `lasso_cv` only. ``path[i]`` is the ``theta`` for candidate ``i``.
        ``l2`` and ``cv_errors`` have an axis over the targets only with ``per_target=True``.
    l2s, l1s
        The candidates of `ridge_cv`, and those of `lasso_cv`.
    first_stage_f, sargan, wu_hausman
        From `fit_iv` only.
    effects, r2_within
        With ``absorb=`` only. ``n_samples`` and ``r2`` then leave out singletons, and ``rank``
        counts the effects.

    Examples
    --------
    >>> fit = fr.fit([0, 1, 2, 3], [1, 3, 5, 8])
    >>> fit.theta.round(3), fit.stderr.round(3)
    (array([0.8, 2.3]), array([0.324, 0.173]))
    """

    def __init__(self, design: Design, result: Result, loss: Loss = SQUARED) -> None:
        state = self.__dict__
        state["_design"] = design
        state["_result"] = result
        state["_loss"] = loss

    @staticmethod
    def _of_small(packed: Packed) -> "Fit":
        """Its ``theta`` is at hand, and finding it again would show in so short a fit."""
        fit = object.__new__(Fit)
        state = fit.__dict__
        state["_design"] = packed.design
        state["_result"] = packed
        state["theta"] = packed.flat_theta
        return fit

    def __reduce__(self) -> tuple[object, ...]:
        return Fit, (self._design, self._model.for_saving())

    @cached_property
    def theta(self) -> Array:
        return self._shown(self._result.theta)

    @property
    def coef(self) -> Array:
        return self.theta[1:] if self._design.intercept else self.theta

    @property
    def intercept(self) -> float | Array:
        first = self.theta[:1].reshape(-1)
        return self._by_target(first if self._design.intercept else np.zeros_like(first))

    @property
    def cost(self) -> float | Array:
        return self._by_target(self._model.estimates.cost)

    @property
    def r2(self) -> float | Array:
        return self._by_target(self._model.estimates.r2)

    @property
    def _descent(self) -> Descent:
        cure = "that describes descent. Use fr.gradient_descent(X, y)"
        return self._require(self._model.descent, cure)

    @property
    def cost_history(self) -> Array:
        return self._shown(self._descent.cost_history)

    @property
    def epochs(self) -> int:
        return self._descent.epochs

    @property
    def converged(self) -> bool:
        return self._descent.converged

    @property
    def theta_scaled(self) -> Array:
        return self._shown(self._descent.theta_scaled)

    @property
    def learning_rate(self) -> float | None:
        """The rate in the scaled coordinates, or None for conjugate gradients."""
        return self._descent.learning_rate or None

    @cached_property
    def scaler(self) -> Scaler | None:
        """The scaling of the features, after any expansion, or None if descent used none."""
        descent = self._descent
        layout = self._design.layout
        if not descent.scaled:
            return None
        scaler = Scaler(descent.scaler_mean, descent.scaler_scale)
        if layout.terms is None:
            vars(scaler)["_design"] = Design(layout, False)
        return scaler

    @property
    def l1(self) -> float | Array:
        """The lasso penalty: one number, unless it differs between features."""
        constraints = self._model.constraints
        if constraints is None:
            return 0.0
        return constraints.l1 if np.ptp(constraints.l1) else float(constraints.l1[0])

    @property
    def bounds(self) -> tuple[Array, Array] | None:
        """Each slope's low and high bound, if any was bounded."""
        constraints = self._model.constraints
        return (constraints.low, constraints.high) if constraints and constraints.bounded else None

    @property
    def sum_to(self) -> float | None:
        constraints = self._model.constraints
        return None if constraints is None else constraints.sum_to

    @property
    def _search(self) -> SearchResult:
        cure = "that describes a search for the penalty. Use fr.ridge_cv(X, y) or fr.lasso_cv(X, y)"
        return self._require(self._model.search, cure)

    def _candidates(self, penalty: str, method: str) -> Array:
        search = self._model.search
        values = search.values if search is not None and search.penalty == penalty else None
        cure = f"that describes a search for the {method} penalty. Use fr.{method}_cv(X, y)"
        return self._require(values, cure)

    @property
    def l2(self) -> float | Array:
        return read_only(self._search.l2)

    @property
    def l2s(self) -> Array:
        return self._candidates("l2", "ridge")

    @property
    def l1s(self) -> Array:
        return self._candidates("l1", "lasso")

    @property
    def cv_errors(self) -> Array:
        return self._search.cv_errors

    @property
    def path(self) -> Array:
        return self._shown(self._search.path)

    @property
    def _effects(self) -> AbsorbedEffects:
        cure = "that describes absorbed effects. Use fr.fit(X, y, absorb=...)"
        return self._require(self._model.effects, cure)

    @property
    def effects(self) -> dict[str, LevelEffects]:
        """By the name of each absorbed set, a mapping from its levels to their effects.

        Each set averages zero over the rows. With ``intercept=False`` the first has the level.
        With `Slopes`, ``effects["firm"].slopes["t"]`` maps the levels to their slopes on ``t``.
        """
        return self._effects.by_set(self._design)

    @property
    def r2_within(self) -> float | Array:
        self._require_squared("r2_within", "See r2.")
        return self._by_target(self._effects.r2_within)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model)

    def _offset_of(self, X: Data, offset: Data) -> Array | float:
        """What to add to the hypothesis of these rows: one number, or a column."""
        name = self._design.offset
        if offset is None and name is False:
            return 0.0
        value: Data = X.get(name) if offset is None and type(X) is dict else offset
        if type(value) in (float, int, np.float64) and math.isfinite(value):
            return float(value)
        if type(X) is list and not X:  # an empty batch has no columns
            return 0.0
        found = find_offset(self._design, as_rows(X, self._design.layout.width), offset)
        assert found is not None
        return offset_to_add(found, self._design.drop)

    def predict(
        self,
        X: Data,
        unseen: Unseen = "raise",
        *,
        absorb: Data = None,
        offset: Data = None,
        link: bool = False,
    ) -> Array:
        """Predict from the raw columns. Frames and dicts are matched by name.

        A missing value is an error or, if the fit had ``missing="drop"``, predicts NaN. Rows
        that break a dependency among redundant features get a `CollinearityWarning`. So do those
        with levels from unconnected parts of a panel, which predict NaN.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (m, n)
            Or one row as a dict, a list of such dicts, or a dict of columns.
        unseen : {"raise", "nan", "average"}
            What a row gets if it has a level that was not fitted, of a category or of absorbed
            effects. The average is of its predictions at the levels that go with the rest of
            the row, weighted as the fitted rows were, and taken before any link.
        absorb : as in `fit`
            The rows' keys for any absorbed effects, unless X has columns of their names. So
            too for the variables of any `Slopes`, if the fit had them by name.
        offset : float, array-like of shape (m,), or the name of a column of X
            Added to the hypothesis. A fit that had one needs it, unless X has the column that the
            fit named.
        link : bool, default False
            Whether to give the hypothesis itself: the log-odds or the logarithm, where a logistic
            or Poisson fit would give a probability or a mean count.

        Returns
        -------
        ndarray of shape (m,) or (m, k)

        Examples
        --------
        >>> data = {"town": list("aaab")}
        >>> fit = fr.fit(data, [1, 2, 3, 10], expand=fr.OneHot("town"))
        >>> fit.predict([{"town": "b"}, {"town": "c"}], unseen="average").round(6)
        array([10.,  4.])
        """
        if not isinstance(unseen, str) and self._design.absorbed:
            raise TypeError("predict's second argument is unseen. Pass the keys as absorb=.")
        check_choice("unseen", unseen, ("raise", "nan", "average"))
        predictions = self._predictor.of_few(X) if absorb is None else None
        if predictions is None:
            predictions = self._predictor.of_data(X, absorb, unseen)
        if offset is not None or self._design.offset is not False:
            added = self._offset_of(X, offset)
            predictions += (
                added if isinstance(added, float) or predictions.ndim > 1 else added[:, 0]
            )
        if link is not False and check_flag("link", link):
            return predictions
        return self._model.loss.inverse_link(predictions)

    def residuals(
        self, X: Data, y: Data = None, absorb: Data = None, *, offset: Data = None
    ) -> Array:
        """``y`` minus the predictions for ``X``. A fit from a formula can find ``y`` in ``X``."""
        X, y, _ = complete_arguments(self._design, X, y, None)
        source = prepare_like(self._design_of_y, X, y)
        keys = new_keys(self._design, source, absorb)
        features = source.replace(source.inputs, [], None)
        h = self._predictor.of_source(features, keys)
        if offset is not None or self._design.offset is not False:
            h += self._offset_of(X, offset)
        errors = self._model.loss.inverse_link(h)
        if not subtract_from_targets(source, errors):
            checked = source.replace(source.inputs, source.outputs, None, self._design.drop)
            raise_on_non_finite(checked, droppable=False)
        return (
            errors[:, 0]
            if source.has_flat_y and self._design_of_y.targets == self._design.targets
            else errors
        )

    def _intervals_of_few(
        self, X: Data, level: float, kind: str, weights: Data, added: Array | float
    ) -> Array | None:
        """A short cut for a few ordinary rows. All that could warn or fail get None."""
        few = self._predictor.few_rows(X)
        weight = None if few is None else _one_weight(self._design, X, weights)
        if few is None or weight is None:
            return None
        inference = self._inference
        with np.errstate(all="ignore"):
            errors = inference.errors_of_few(few.features, few.places)
            if errors is None or not math.isfinite((errors + few.predictions).sum()):
                return None
            if kind == "observation":
                errors = np.hypot(errors, inference.sigma / math.sqrt(weight))
        return self._interval(few.predictions + added, inference.quantile(level) * errors)

    def predict_interval(
        self,
        X: Data,
        level: float = 0.95,
        kind: Literal["observation", "mean"] = "observation",
        *,
        weights: Data = None,
        absorb: Data = None,
        offset: Data = None,
    ) -> Array:
        """The interval, of shape (m, 2), for a new observation or for the mean.

        An observation has the variance ``sigma**2 / weights``, where ``weights`` is one number,
        one for each row or a column's name. By default it is the column that a formula's fit
        named, if X has that, and otherwise 1. With ``absorb=``, intervals take one set of effects,
        classical errors and no instruments or `Slopes`. A fit with no standard errors raises an
        `UnavailableError` that says why.

        Any other loss has only ``kind="mean"``, the interval for what `predict` estimates. Its ends
        are those of the hypothesis, taken through the link.
        """
        if check_choice("kind", kind, ("observation", "mean")) == "observation":
            self._require_squared(
                "An observation's interval",
                'Pass kind="mean" for the interval of the prediction itself. For a band that holds '
                "new observations, fit loss=fr.Quantile([0.025, 0.975]).",
            )
        inference = self._inference
        if not inference.valid:
            raise UnavailableError(
                f"An interval needs standard errors, and {reasons.why_no_errors(inference)}. "
                f"{reasons.cure_for_no_errors(inference)}"
            )
        if kind == "mean" and weights is None:
            weights = 1.0  # a column of weights has no bearing on it
        added = self._offset_of(X, offset)
        ends = self._intervals_of_few(X, level, kind, weights, added) if absorb is None else None
        if ends is not None:
            return self._model.loss.inverse_link(ends)
        source, new_weights = _weighted_rows(self._design, X, weights)
        keys = new_keys(self._design, source, absorb)
        middle = self._predictor.of_source(source, keys)
        if keys is None:
            errors = inference.prediction_errors(source)
        else:
            with np.errstate(divide="ignore", invalid="ignore"):  # a separated level has no weight
                errors = inference.errors_about_levels(source, keys.levels)
            if len(separated := np.flatnonzero(np.isinf(middle))):
                errors[separated] = np.nan
                warn(reasons.of_separated_intervals(separated), AccuracyWarning)
            warn_of_unsaved(self._effects, keys)
        unknown = np.flatnonzero((np.isnan(errors) & ~np.isnan(middle)).any(axis=1))
        if len(unknown) and inference.meat is not None:
            warn(reasons.of_intervals(inference, self._model.errors, unknown), AccuracyWarning)
        undetermined = warn_of_undetermined(self._model, source, "Their intervals are NaN.", keys)
        errors[undetermined] = np.nan
        if kind == "observation":
            with np.errstate(divide="ignore", invalid="ignore"):  # no weight, no limits
                noise = inference.sigma / np.sqrt(new_weights)
            errors = np.where(np.isnan(errors), np.nan, np.hypot(errors, noise))
        ends = self._interval(middle + added, inference.quantile(level) * errors)
        return self._model.loss.inverse_link(ends)

    def robust(
        self,
        X: Data,
        y: Data = None,
        kind: Literal["HC0", "HC1", "HC2", "HC3", "cluster", "CR3", "HAC"] = "HC3",
        *,
        by: Data = None,
        times: Data = None,
        lags: int | None = None,
        weights: Data = None,
        absorb: Data = None,
        instruments: Data = None,
        use_t: bool | None = None,
        offset: Data = None,
    ) -> "Fit":
        """The same fit with a robust covariance, as statsmodels' ``fit(cov_type=kind)`` gives it.

        A fit with effects or instruments follows fixest where the two differ. An error that the
        residuals cannot give, as for a coefficient that rests on one row or cluster, is NaN,
        with an `AccuracyWarning`. One that rests on a few has Satterthwaite's degrees of freedom
        in its p value and interval.

        Parameters
        ----------
        X, y, weights
            The data that was fitted. A fit from a formula needs only its frame.
        kind : {"HC0", "HC1", "HC2", "HC3", "cluster", "CR3", "HAC"}, default "HC3"
            HC2 and HC3 take at most one set of absorbed effects. CR3 is the cluster jackknife,
            which suits few or unequal clusters. It takes least squares with no instruments, one
            way of clustering, and up to 1,000 levels of effects that are not nested in it.
        by : array-like of shape (m,), or the name of a column of X
            Each row's cluster, for ``"cluster"`` and ``"CR3"``. Two columns cluster in two ways,
            and ``"a:b"`` clusters by their pairs. For ``"HAC"``, each row's unit.
        times : array-like of shape (m,), or the name of a column of X
            Each row's time, for ``"HAC"``, which then sums the scores by time (Driscoll and
            Kraay) or, with ``by``, is Newey and West's within each unit. Without it the rows are
            one series in their order, which a fit with effects refuses.
        lags : int
            The longest lag of the Bartlett kernel, for ``"HAC"``, in distinct times.
        absorb, instruments, offset
            As they were given to the fit, unless they are named columns of X.
        use_t : bool, optional
            Whether p values and intervals use the t distribution, and not the normal one. By
            default all do but HC0 to HC3 without effects or instruments. Its degrees of freedom
            are ``df_resid`` for those kinds, G - 1 for G clusters (the fewer, for two ways), and
            (T - 1) / (lags + 1), rounded up, for T times. Logistic and Poisson fits use the normal
            one by default.

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 5, 8]
        >>> fr.fit(x, y).robust(x, y, "HC1").stderr.round(3)
        array([0.23 , 0.164])
        """
        check_kind("kind", kind, by, times, lags)
        check_loss(self._model.loss)
        scores = self._scores(X, y, weights, absorb, instruments, offset)
        return self._with_errors(scores, kind, by, times, lags, use_t)

    def _with_errors(
        self, scores: Scores, kind: str, by: Data, times: Data, lags: int | None, use_t: bool | None
    ) -> "Fit":
        dependence = read_dependence(scores.fitted, kind, by, times, lags)
        model, sandwich = with_errors_and_tests(scores, dependence, use_t)
        robust = with_satterthwaite(Inference(model), scores.fitted, dependence, sandwich)
        robust = replace(robust, clusters=named_clusters(scores.fitted, dependence))
        result = Fit(self._design, replace(model, robust=robust))
        for note in reasons.of_robust_errors(self._design, result._inference, kind):
            warn(note, AccuracyWarning)
        warn_of_instruments(self._design, model.first_stage)
        return result

    def summary(self) -> str:
        """A table of the coefficients and any tests, with notes that say why a value is NaN."""
        sections = summary.sections(self, in_full=True)
        text = display.Summary(display.to_text(sections))
        text.html = display.to_html(sections)
        return text

    def __repr__(self) -> str:
        return display.to_text(summary.sections(self, in_full=False, most=4), most=20)

    def _repr_html_(self) -> str:
        return display.to_html(summary.sections(self, self._is_direct, most=8), most=100)

    def to_frame(self, level: float = 0.95) -> Data:
        """A row for each name and target, with ``theta``.

        A direct fit adds ``stderr``, ``t``, ``p``, and the confidence limits ``lower`` and
        ``upper``. The frame is of the library that the data came in, and pandas for arrays.
        """
        return summary.frame(self, level)

    def save(self, path: storage.FilePath) -> None:
        """Write the fit to a JSON file, atomically. `load` reads it back."""
        storage.write(path, "fit", encode_fit(self._model))

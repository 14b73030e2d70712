"""Standard errors, tests and intervals from the parts of a direct fit."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..._data.checks import check_positive
from ..._data.panel import Effects, RowLevels
from ..._errors import UnavailableError
from ..._model import Model
from ..._moments.parts import classical_errors, unit_rows
from ..._passes.sweep import in_chunks
from ..._problem.losses import Huber, Likelihood
from ..._source.source import Loaded, Source
from ..._types import Array

_SINGULAR = 1e-13  # a robust variance this small beside the largest is only rounding
_VANISHED = 1e-18  # as is one this small beside the classical variance
EXACT = 1e-13  # of what varies in y: residuals this small are only rounding
_LARGE_OFFSET = 1e5  # in deviations, past which a mean's rounding starts to show
LEAST_RATIO = 0.2  # of a robust variance's expectation to the true one: see leverage.py


class Chunk(NamedTuple):
    place: slice  # among the source's rows
    rows: Loaded  # about the fit's centre and level
    whitened: Array  # (rows, parameters), in which the fitted rows' weighted products are I


def tail_of(level: float) -> float:
    """The probability beyond each end of an interval."""
    if check_positive("level", level) >= 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level}.")
    return float((1 - level) / 2)


@lru_cache(64)  # SciPy's search would be much of one row's interval
def _quantile(tail: float, freedom: float | None) -> float:
    from scipy.special import ndtri, stdtrit

    return -float(ndtri(tail) if freedom is None else stdtrit(freedom, tail))


class Inference:
    """Every array here has a last axis over the targets, unless it says otherwise."""

    def __init__(self, model: Model) -> None:
        covariance = model.covariance
        assert covariance is not None
        robust = model.robust
        effects = model.effects
        self.model = model
        self.estimates = model.estimates
        self.covariance = covariance
        self.intercept = model.design.intercept
        self.count = model.kept
        self.freedom = covariance.freedom(self.count)
        self.rank = self.count - self.freedom
        self.meat = None if robust is None else robust.meat
        self.expected_meat = None if robust is None else robust.expected_meat
        self.is_likelihood = isinstance(model.loss, Likelihood)
        self.instrumented = model.first_stage is not None
        self.absorbed = effects is not None
        self.is_auxiliary = False  # a regression on rows that another's scores have checked
        self.level_weights = None if effects is None else effects.level_weights
        self.singletons = 0 if effects is None else effects.singletons
        self.follows_fixest = self.instrumented or self.absorbed
        self.has_leverages = not self.absorbed or self.level_weights is not None
        self.slopes = model.estimates.slopes
        # Of the t distribution for tests and intervals, or None for the normal one.
        classical_freedom = self.freedom if model.minimum is None else None
        self.t_freedom = classical_freedom if robust is None else robust.t_freedom
        self.f_freedom = self.freedom if robust is None else robust.f_freedom
        self.free_slopes = len(covariance.whitener) if self.absorbed else self.rank - self.intercept
        self.sigma = covariance.sigma(self.count) if model.minimum is None else model.minimum.sigma
        self.safe_sigma = np.where(self.sigma > 0, self.sigma, 1.0)  # to divide by
        # A likelihood's dispersion is known, so its classical errors need no row to spare.
        self.valid = covariance.gives_errors(self.count + (self.is_likelihood and robust is None))

    @cached_property
    def basis(self) -> Array:
        """Each parameter, a column, as a combination of the whitened ones."""
        return self.covariance.factor(self.intercept)

    def errors(self, combinations: Array) -> Array:
        """The standard errors of rows that combine the whitened parameters."""
        if not self.valid:
            return np.full((len(combinations), len(self.sigma)), np.nan)
        if self.meat is None:
            return classical_errors(combinations, self.sigma)
        unit, size = unit_rows(combinations)
        variance = ((unit @ self.meat) * unit).sum(axis=2).T
        squares = (unit * unit).sum(axis=1, keepdims=True)
        # Two-way clusters can make it truly negative.
        unknown = (variance < _VANISHED * squares) & (self.sigma > 0)
        unknown |= self.is_collapsed(combinations)[:, None]
        return np.sqrt(np.where(unknown, np.nan, variance.clip(0))) * size * self.sigma

    def is_collapsed(self, combinations: Array) -> Array:
        """Mark those whose noise the residuals show too little of, for a robust error."""
        if self.expected_meat is None:
            return np.zeros(len(combinations), bool)
        unit, _ = unit_rows(combinations)
        return ((unit @ self.expected_meat - LEAST_RATIO * unit) * unit).sum(axis=1) < 0

    @cached_property
    def stderr(self) -> Array:
        return np.where(self.covariance.identified[:, None], self.errors(self.basis.T), np.nan)

    @cached_property
    def cov(self) -> Array:
        """Of shape (k, p, p)."""
        scaled = self.basis * self.sigma[:, None, None]
        with np.errstate(over="ignore"):
            cov = scaled.transpose(0, 2, 1) @ (scaled if self.meat is None else self.meat @ scaled)
        unknown = np.isnan(self.stderr.T)
        cov[unknown[:, :, None] | unknown[:, None, :]] = np.nan
        return cov

    @cached_property
    def rounding(self) -> Array:
        """The norm of what rounding leaves of an exact fit. NaN if the residuals are larger."""
        estimates = self.estimates
        if self.is_likelihood:  # its errors do not come from the residuals
            return np.full(len(self.sigma), np.nan)
        with np.errstate(all="ignore"):
            offsets = np.abs(estimates.level) + np.abs(estimates.centre) @ np.abs(self.slopes)
            of_a_row = np.finfo(float).eps * offsets
            if self.model.effects is not None:
                of_a_row += EXACT * np.nanmean(np.abs(self.model.effects.values), axis=0)
            norm = EXACT * self.covariance.target_norm + of_a_row * self.covariance.weight**0.5
        return np.where(self.covariance.residual_norm <= norm, norm, np.nan)

    @cached_property
    def only_rounding(self) -> Array:
        """Marks the estimates that are as much rounding as their errors are."""
        reach = classical_errors(self.basis.T, self.rounding)
        return (np.abs(self.estimates.theta) <= reach) & ~np.isnan(self.stderr)

    @cached_property
    def tvalues(self) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self.only_rounding, np.nan, self.estimates.theta / self.stderr)

    @cached_property
    def satterthwaite(self) -> tuple[Array, Array, Array]:
        """The coefficients that rest on few clusters, their t's freedom and their errors' bias."""
        robust = self.model.robust
        if robust is None or robust.satterthwaite_freedom is None or robust.variance_ratio is None:
            return np.zeros(0, int), np.zeros((0, 1)), np.zeros((0, 1))
        few = np.flatnonzero(~np.isnan(robust.variance_ratio))
        return few, robust.satterthwaite_freedom[few, None], robust.variance_ratio[few, None] ** 0.5

    def two_tails(self, tvalues: Array) -> Array:
        """The p values of a t statistic for each coefficient."""
        from scipy.special import ndtr, stdtr

        tail = -np.abs(tvalues)
        pvalues = ndtr(tail) if self.t_freedom is None else stdtr(self.t_freedom, tail)
        few, freedom, bias = self.satterthwaite
        pvalues[few] = stdtr(freedom, tail[few] * bias)
        return 2 * pvalues

    @cached_property
    def pvalues(self) -> Array:
        return self.two_tails(self.tvalues)

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches on each side."""
        return _quantile(tail_of(level), self.t_freedom)

    def margins(self, level: float) -> Array:
        """How far each coefficient's interval reaches on each side."""
        from scipy.special import stdtrit

        margins = self.quantile(level) * self.stderr
        few, freedom, bias = self.satterthwaite
        margins[few] = -stdtrit(freedom, (1 - level) / 2) * self.stderr[few] / bias
        return margins

    def had_rows(self, count: float, weight: float) -> bool:
        """Whether so many kept rows, of this total weight, may be those that were fitted."""
        counted = count - self.singletons
        return bool(counted == self.count and abs(weight / self.covariance.weight - 1) <= 1e-9)

    @cached_property
    def has_large_offsets(self) -> bool:
        """Whether the rounding of some column's mean shows beside what varies in it."""
        if not (self.intercept or self.absorbed) or not self.valid:
            return False
        centre, whitener = self.whitening()
        root_weight = np.sqrt(self.covariance.weight)
        with np.errstate(all="ignore"):
            of_features = np.abs(whitener) @ np.abs(centre) * root_weight
            of_targets = np.abs(self.estimates.level) / self.covariance.residual_norm * root_weight
        return bool((np.append(of_features, of_targets) > _LARGE_OFFSET).any())

    def whitening(self, features: int | None = None) -> tuple[Array, Array]:
        """The centre and the whitener of so many columns: by default, with any instruments."""
        first_stage = self.model.first_stage
        if first_stage is None or features == len(self.estimates.centre):
            return self.estimates.centre, self.covariance.whitener
        return np.append(
            self.estimates.centre, first_stage.instrument_centre
        ), first_stage.projector

    def chunks(self, source: Source, effects: Effects | None = None) -> Iterator[Chunk]:
        """The rows less any ``effects``."""
        centre, whitener = self.whitening(source.features)
        for place, rows in in_chunks(source, centre):
            if source.targets:
                rows.values[source.features :] -= self.estimates.level[:, None]
            if effects is not None:
                for own in effects.of_each_set(place):
                    rows.values[:] -= own[:, : source.columns].T
            first = int(self.intercept)
            whitened = np.empty((len(rows.weights), first + len(whitener)))
            np.matmul(rows.values[: source.features].T, whitener.T, out=whitened[:, first:])
            if self.intercept:
                whitened[:, 0] = self.basis[0, 0]
            yield Chunk(place, rows, whitened)

    @cached_property
    def _whitened_mean(self) -> Array:
        """Where the features' true mean lies, about the centre as float64 rounds it."""
        rounding = self.covariance.centre_rounding
        if rounding is None:
            return np.zeros(self.intercept + len(self.covariance.whitener))
        return np.append([0.0] * self.intercept, self.covariance.whitener @ rounding)

    def prediction_errors(self, source: Source) -> Array:
        errors = np.empty((source.rows, len(self.sigma)))
        for chunk in self.chunks(source):
            errors[chunk.place] = self.errors(chunk.whitened - self._whitened_mean)
        return errors

    @cached_property
    def _whitened_products(self) -> Array | None:
        """How far a unit of each rounded product moves a whitened row, if there are any."""
        products = self.model.design.layout.products
        if not products:
            return None
        reach = np.zeros(len(self.estimates.centre))
        reach[products] = np.abs(self.covariance.whitener[:, products]).max(axis=0, initial=0.0)
        return reach

    def errors_of_few(self, features: Array, places: list[int]) -> Array | None:
        """Prediction errors from features in float64, or None where those would not do.

        With one set of effects, ``places`` are the rows' levels.
        """
        effects = self.model.effects
        centred = features - self.estimates.centre
        first = int(self.intercept or self.absorbed)
        whitened = np.empty((len(features), first + len(self.covariance.whitener)))
        if effects is not None:
            if effects.level_weights is None or self.meat is not None or self.instrumented:
                return None
            centred -= effects.feature_effects[places, : centred.shape[1]]
            whitened[:, 0] = effects.level_weights[places] ** -0.5
        elif self.intercept:
            whitened[:, 0] = self.basis[0, 0]
        mean = self._whitened_mean[int(self.intercept) :]
        whitened[:, first:] = centred @ self.covariance.whitener.T - mean
        if self._whitened_products is not None:
            rounded = np.abs(features) @ self._whitened_products
            if (rounded > _LARGE_OFFSET * np.abs(whitened).max(axis=1)).any():
                return None
        return self.errors(whitened)

    def errors_about_levels(self, source: Source, levels: RowLevels) -> Array:
        """The same with one set of effects, each of which is as uncertain as its level's mean."""
        effects = self.model.effects
        assert effects is not None
        if effects.level_weights is None or self.meat is not None or self.instrumented:
            cure = "pass the keys to OneHot, or write them as C(key), in place of absorbing them"
            if effects.centres is not None:
                cure = "write C(key) * t among the features, in place of absorbing key[t]"
            elif effects.level_weights is not None and not self.instrumented:
                cure = "use the fit with classical errors: leave out robust, errors=, by= and lags="
            raise UnavailableError(
                "The effects' own errors are known only for one set of them, with classical errors "
                f"and no instruments or slopes. For intervals, {cure}."
            )
        levels = levels._replace(codes=levels.codes.clip(0))  # a row with no level predicts NaN
        errors = np.empty((source.rows, len(self.sigma)))
        # An infinite effect has no weight, and no error.
        own = np.where(effects.level_weights > 0, effects.level_weights, np.nan) ** -0.5
        for chunk in self.chunks(source, Effects(levels, effects.feature_effects)):
            within = (chunk.whitened - self._whitened_mean)[:, int(self.intercept) :]
            errors[chunk.place] = self.errors(
                np.column_stack([own[levels.codes[0, chunk.place]], within])
            )
        return errors

    @cached_property
    def whitened_slopes(self) -> Array | None:
        """The slopes of the orthonormal features, unless redundancy hides them."""
        robust = self.model.robust
        if robust is not None and robust.whitened_slopes is not None:
            return robust.whitened_slopes
        whitener = self.covariance.whitener
        used = whitener.any(axis=0)
        if used.sum() != len(whitener) or self.slopes[~used].any():
            return None
        size = np.abs(whitener[:, used]).max(axis=0, initial=0.0)
        return np.linalg.solve((whitener[:, used] / size).T, self.slopes[used] / size[:, None])

    @cached_property
    def fvalue(self) -> Array:
        """The Wald test that all slopes are zero."""
        count = self.free_slopes
        unknown = np.full(len(self.sigma), np.nan)
        if not self.valid or not count:
            return unknown
        with np.errstate(all="ignore"):
            if self.meat is None and self.model.minimum is None:
                if self.model.first_stage is None:
                    explained = self.covariance.target_norm
                    squares = ((explained / self.sigma) ** 2 - self.freedom).clip(0)
                else:
                    explained = self.model.first_stage.explained_norm
                    squares = (explained / self.sigma) ** 2
                return np.where(explained <= self.rounding, np.nan, squares / count)
        if self.whitened_slopes is None:
            return unknown
        directions = np.eye(len(self.basis))[:, int(self.intercept) :]
        return wald_statistic(self, directions, self.whitened_slopes)[0] / count

    @cached_property
    def f_pvalue(self) -> Array:
        if len(self.slopes) == 1 and len(self.basis.T) - 1 in self.satterthwaite[0]:
            return self.pvalues[-1]  # it is the same test
        if self.model.minimum is not None and self.t_freedom is None:
            from scipy.special import chdtrc

            if self.f_freedom >= self.freedom:  # else few clusters call for F
                return chdtrc(self.free_slopes, self.fvalue * self.free_slopes)
        return f_tail(self, self.fvalue, self.free_slopes)

    @cached_property
    def adjusted_r2(self) -> Array:
        centred = self.intercept or self.absorbed
        return 1 - (1 - self.estimates.r2) * (self.count - centred) / (self.freedom or np.nan)

    @cached_property
    def log_likelihood(self) -> Array:
        """The loss's own, or Gaussian. As in statsmodels, `aic` and `bic` do not count sigma."""
        if self.model.minimum is not None:
            return np.where(self.covariance.regularised, np.nan, self.model.minimum.log_likelihood)
        if not self.valid or self.instrumented:  # the fit is then no maximum of it
            return np.full(len(self.sigma), np.nan)
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.covariance.residual_norm) - np.log(self.count)
        deviance = self.count * (log_variance + np.log(2 * np.pi) + 1) - self.covariance.log_weight
        return -deviance / 2

    @property
    def aic(self) -> Array:
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> Array:
        return np.log(self.count) * self.rank - 2 * self.log_likelihood

    def goodness(self) -> dict[str, Array]:
        """The figures that head a summary."""
        if self.model.minimum is not None:
            figures = figures_of_loss(self.model) | {"F": self.fvalue, "F's p": self.f_pvalue}
            return figures | ({"AIC": self.aic, "BIC": self.bic} if self.is_likelihood else {})
        effects = self.model.effects
        within = {} if effects is None else {"within R²": effects.r2_within}
        return {
            "R²": self.estimates.r2,
            "adjusted R²": self.adjusted_r2,
            **within,
            "sigma": self.sigma,
            "F": self.fvalue,
            "F's p": self.f_pvalue,
            "AIC": self.aic,
            "BIC": self.bic,
        }


def figures_of_loss(model: Model) -> dict[str, Array]:
    """What any loss but the squared one has, with or without errors."""
    minimum = model.minimum
    assert minimum is not None
    figures = {"pseudo R²": model.estimates.r2, "deviance": minimum.deviance}
    if isinstance(model.loss, Likelihood):
        figures["log-likelihood"] = minimum.log_likelihood
    if isinstance(model.loss, Huber):
        figures["scale"] = minimum.scale
    return figures


def f_tail(inference: Inference, statistic: Array, restrictions: int, added: int = 0) -> Array:
    """The p value of an F statistic, in a regression with so many ``added`` features.

    A covariance from few clusters is itself noisy, which gives the statistic Hotelling's
    distribution. The usual F stands in for that only while a 5% test rejects under 10%.
    """
    from scipy.special import fdtrc, fdtri

    freedom = min(inference.f_freedom, inference.freedom - added)
    left = freedom - restrictions + 1
    if freedom < inference.freedom - added and left > 0:
        critical = fdtri(restrictions, freedom, 0.95)
        if fdtrc(restrictions, left, critical * left / freedom) > 0.1:
            return fdtrc(restrictions, left, statistic * left / freedom)
    return fdtrc(restrictions, freedom, statistic)


def wald_statistic(
    inference: Inference, directions: Array, distances: Array
) -> tuple[Array, Array]:
    """Chi-squared for each target, and marks for those whose covariance cannot bear the test.

    The columns of ``directions`` are orthonormal combinations of the whitened parameters, and
    their estimates are ``distances`` from the hypothesis.
    """
    with np.errstate(all="ignore"):
        only_rounding = np.abs(distances).max(axis=0) <= inference.rounding
        scaled = np.where(only_rounding, np.nan, distances / inference.sigma).T
        if inference.meat is None:
            return (scaled**2).sum(axis=1), np.zeros(len(scaled), bool)
        variances, axes = np.linalg.eigh(directions.T @ inference.meat @ directions)
        used = directions.any(axis=1)  # the intercept's variance may be that of large effects
        largest = inference.meat.diagonal(axis1=1, axis2=2)[:, used].max(axis=1)
        singular = variances[:, 0] <= _SINGULAR * largest
        singular |= directions.shape[1] > inference.f_freedom
        if inference.expected_meat is not None:
            expected = directions.T @ inference.expected_meat @ directions
            singular |= np.linalg.eigvalsh(expected)[0] < LEAST_RATIO
        statistic = (np.einsum("ki,kij->kj", scaled, axes) ** 2 / variances).sum(axis=1)
    return np.where(singular, np.nan, statistic), singular


def variance_inflation(inference: Inference) -> Array:
    """``S[j, j] * inv(S)[j, j]`` for the features' centred products ``S``.

    With the whitener ``W``, ``inv(S)`` is ``W'W``. Feature ``j`` is the combination ``a`` of
    orthonormal ones that solves ``W'a = e_j``, so ``S[j, j]`` is ``a'a``.
    """
    if inference.covariance.regularised:
        raise UnavailableError(
            "vif describes a fit with no penalty, bounds or sum. Use fr.fit(X, y).vif."
        )
    whitener = inference.covariance.whitener
    factors = np.full(whitener.shape[1], np.inf)
    identified = inference.covariance.identified[int(inference.intercept) :]
    if not identified.any():
        return factors
    used = whitener.any(axis=0)
    unit = whitener[:, used] / np.abs(whitener[:, used]).max(axis=0)  # units cancel
    if unit.shape[0] == unit.shape[1]:
        combinations = np.linalg.inv(unit)
    else:
        combinations = np.linalg.pinv(unit, 0.0)
    factors[used] = (unit**2).sum(axis=0) * (combinations**2).sum(axis=1)
    return np.where(identified, factors.clip(1.0), np.inf)

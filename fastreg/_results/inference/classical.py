"""Standard errors, tests and intervals from a direct fit's record."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.checks import check_positive
from ..._data.panel import Effects, RowLevels
from ..._errors import UnavailableError
from ..._passes.sweep import in_chunks
from ..._source.source import Loaded, Source
from ..._types import Array, Record

_SINGULAR = 1e-13  # a robust variance this small beside the largest is only rounding
_VANISHED = 1e-18  # as is one this small beside the classical variance
_LARGE_OFFSET = 1e5  # in deviations, past which a mean's rounding starts to show
LEAST_SHARE = 0.2  # of a variance, that a robust estimate must be expected to find: see shares.py


class Chunk(NamedTuple):
    place: slice  # among the source's rows
    rows: Loaded  # about the fit's centre and level
    whitened: Array  # (rows, parameters), in which the fitted rows' weighted products are I


def _in_unit_range(combinations: Array) -> tuple[Array, Array]:
    """Rows over their sizes, and those, since the squares of extreme units would overflow."""
    size = np.abs(combinations).max(axis=1, keepdims=True, initial=1e-300)
    return combinations / size, size


class Inference:
    """Every array here has a last axis over the targets, unless it says otherwise."""

    def __init__(
        self, record: Record, intercept: bool, count: int, clustered: bool = False
    ) -> None:
        self.record = record
        self.intercept = intercept
        self.count = count
        self.rank = min(int(record["rank"]), count)  # sets of effects can be counted too often
        self.freedom = count - self.rank
        self.meat: Array | None = record.get("meat")
        self.shares: Array | None = record.get("shares")
        self.instrumented = "projector" in record
        self.absorbed = "effects" in record
        self.follows_fixest = self.instrumented or self.absorbed
        self.has_leverages = not self.absorbed or "level_weights" in record
        self.slopes: Array = record["theta"][int(intercept) :]
        # Of the t distribution for tests and intervals, or None for the normal one.
        self.t_freedom = self.freedom if self.meat is None else record.get("t_freedom")
        # The same for the F test. Older files do not say how many clusters there were.
        usual: float = self.t_freedom or (np.nan if clustered else self.freedom)
        self.f_freedom = float(record.get("f_freedom", usual))
        self.free_slopes = len(record["whitener"]) if self.absorbed else self.rank - intercept
        self.sigma: Array = record["residual"] / (self.freedom**0.5 if self.freedom else np.nan)
        self.safe_sigma = np.where(self.sigma > 0, self.sigma, 1.0)  # to divide by
        self.valid = self.freedom > 0 and not record["ridge"]

    @cached_property
    def basis(self) -> Array:
        """Each parameter, a column, as a combination of the whitened ones."""
        whitener: Array = self.record["whitener"]
        if not self.intercept:
            return whitener
        basis = np.zeros((len(whitener) + 1, whitener.shape[1] + 1))
        basis[0, 0] = self.record["weight"] ** -0.5
        basis[1:, 0] = -self.record["lever"]
        basis[1:, 1:] = whitener
        return basis

    def _errors(self, combinations: Array) -> Array:
        """The standard errors of rows that combine the whitened parameters."""
        if not self.valid:
            return np.full((len(combinations), len(self.sigma)), np.nan)
        unit, size = _in_unit_range(combinations)
        if self.meat is None:
            return np.sqrt((unit * unit).sum(axis=1, keepdims=True)) * size * self.sigma
        variance = ((unit @ self.meat) * unit).sum(axis=2).T
        squares = (unit * unit).sum(axis=1, keepdims=True)
        # Two-way clusters can make it truly negative.
        lacking = (variance < _VANISHED * squares) & (self.sigma > 0)
        lacking |= self.is_collapsed(combinations)[:, None]
        return np.sqrt(np.where(lacking, np.nan, variance.clip(0))) * size * self.sigma

    def is_collapsed(self, combinations: Array) -> Array:
        """Mark those whose noise the residuals show too little of, for a robust error."""
        if self.shares is None:
            return np.zeros(len(combinations), bool)
        unit, _ = _in_unit_range(combinations)
        return ((unit @ self.shares - LEAST_SHARE * unit) * unit).sum(axis=1) < 0

    @cached_property
    def stderr(self) -> Array:
        return np.where(self.record["identified"][:, None], self._errors(self.basis.T), np.nan)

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
    def tvalues(self) -> Array:
        with np.errstate(all="ignore"):
            return self.record["theta"] / self.stderr

    @cached_property
    def pvalues(self) -> Array:
        from scipy.special import ndtr, stdtr

        tail = -np.abs(self.tvalues)
        return 2 * (ndtr(tail) if self.t_freedom is None else stdtr(self.t_freedom, tail))

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches on each side."""
        from scipy.special import ndtri, stdtrit

        if check_positive("level", level) >= 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level}.")
        tail = (1 - level) / 2
        return -float(ndtri(tail) if self.t_freedom is None else stdtrit(self.t_freedom, tail))

    def had_rows(self, count: float, weight: float) -> bool:
        """Whether so many kept rows, of this total weight, may be those that were fitted."""
        counted = count - self.record.get("singletons", 0)
        return bool(counted == self.count and abs(weight / self.record["weight"] - 1) <= 1e-9)

    @cached_property
    def has_large_offsets(self) -> bool:
        """Whether the rounding of some column's mean shows beside what varies in it."""
        record = self.record
        if not (self.intercept or self.absorbed) or not self.valid:
            return False
        features = len(record["centre"]) + len(record.get("instrument_centre", ()))
        centre, whitener = self.whitening(features)
        with np.errstate(all="ignore"):
            of_features = np.abs(whitener) @ np.abs(centre) * np.sqrt(record["weight"])
            of_targets = np.abs(record["level"]) / record["residual"] * np.sqrt(record["weight"])
        return bool((np.append(of_features, of_targets) > _LARGE_OFFSET).any())

    def whitening(self, features: int) -> tuple[Array, Array]:
        """The centre and the whitener. With the instruments too, it goes by the first stage."""
        record = self.record
        if features == len(record["centre"]):
            return record["centre"], record["whitener"]
        return np.append(record["centre"], record["instrument_centre"]), record["projector"]

    def chunks(self, source: Source, effects: Effects | None = None) -> Iterator[Chunk]:
        """The rows less any ``effects``."""
        centre, whitener = self.whitening(source.features)
        for place, rows in in_chunks(source, centre):
            if source.targets:
                rows.values[source.features :] -= self.record["level"][:, None]
            if effects is not None:
                for places in effects.levels.codes[:, place] + effects.levels.firsts[:-1, None]:
                    rows.values[:] -= effects.table.take(places, axis=0)[:, : source.columns].T
            whitened = rows.values[: source.features].T @ whitener.T
            if self.intercept:
                whitened = np.column_stack([np.full(len(whitened), self.basis[0, 0]), whitened])
            yield Chunk(place, rows, whitened)

    @cached_property
    def _whitened_mean(self) -> Array:
        """Where the features' true mean lies, about the centre as float64 rounds it."""
        rounding = self.record.get("centre_rounding", np.zeros_like(self.record["centre"]))
        return np.append([0.0] * self.intercept, self.record["whitener"] @ rounding)

    def prediction_errors(self, source: Source) -> Array:
        errors = np.empty((source.rows, len(self.sigma)))
        for chunk in self.chunks(source):
            errors[chunk.place] = self._errors(chunk.whitened - self._whitened_mean)
        return errors

    def errors_about_levels(self, source: Source, levels: RowLevels) -> Array:
        """The same with one set of effects, each of which is as uncertain as its level's mean."""
        if not self.has_leverages or self.meat is not None or self.instrumented:
            raise UnavailableError(
                "The effects' own errors are known only for one set of them, with classical errors "
                "and no instruments. For intervals, pass the other keys to OneHot instead."
            )
        levels = levels._replace(codes=levels.codes.clip(0))  # a row with no level predicts NaN
        errors = np.empty((source.rows, len(self.sigma)))
        own = self.record["level_weights"] ** -0.5
        for chunk in self.chunks(source, Effects(levels, self.record["feature_effects"])):
            within = (chunk.whitened - self._whitened_mean)[:, int(self.intercept) :]
            errors[chunk.place] = self._errors(
                np.column_stack([own[levels.codes[0, chunk.place]], within])
            )
        return errors

    @cached_property
    def whitened_slopes(self) -> Array | None:
        """The slopes of the orthonormal features, unless redundancy hides them."""
        if "whitened_slopes" in self.record:
            return self.record["whitened_slopes"]
        whitener = self.record["whitener"]
        used = whitener.any(axis=0)
        if used.sum() != len(whitener) or self.slopes[~used].any():
            return None
        size = np.abs(whitener[:, used]).max(axis=0, initial=0.0)
        return np.linalg.solve((whitener[:, used] / size).T, self.slopes[used] / size[:, None])

    @cached_property
    def fvalue(self) -> Array:
        """The Wald test that all slopes are zero."""
        record = self.record
        count = self.free_slopes
        unknown = np.full(len(self.sigma), np.nan)
        if not self.valid or not count:
            return unknown
        with np.errstate(all="ignore"):
            if self.meat is None and self.instrumented:
                return (record["explained"] / self.sigma) ** 2 / count
            if self.meat is None:
                return ((record["spread"] / self.sigma) ** 2 - self.freedom).clip(0) / count
        if self.whitened_slopes is None:
            return unknown
        directions = np.eye(len(self.basis))[:, int(self.intercept) :]
        return wald_statistic(self, directions, self.whitened_slopes)[0] / count

    @cached_property
    def f_pvalue(self) -> Array:
        return f_tail(self, self.fvalue, self.free_slopes)

    @cached_property
    def adjusted_r2(self) -> Array:
        centred = self.intercept or self.absorbed
        return 1 - (1 - self.record["r2"]) * (self.count - centred) / (self.freedom or np.nan)

    @cached_property
    def log_likelihood(self) -> Array:
        """Gaussian. As in statsmodels, `aic` and `bic` do not count sigma as a parameter."""
        if not self.valid or self.instrumented:  # the fit is then no maximum of it
            return np.full(len(self.sigma), np.nan)
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.record["residual"]) - np.log(self.count)
        return (self.record["log_weight"] - self.count * (log_variance + np.log(2 * np.pi) + 1)) / 2

    @property
    def aic(self) -> Array:
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> Array:
        return np.log(self.count) * self.rank - 2 * self.log_likelihood

    def goodness(self) -> dict[str, Array]:
        """The figures that head a summary."""
        within = {"within R²": self.record["r2_within"]} if self.absorbed else {}
        return {
            "R²": self.record["r2"],
            "adjusted R²": self.adjusted_r2,
            **within,
            "sigma": self.sigma,
            "F": self.fvalue,
            "F's p": self.f_pvalue,
            "AIC": self.aic,
            "BIC": self.bic,
        }


def f_tail(inference: Inference, statistic: Array, restrictions: int) -> Array:
    """The p value of an F statistic.

    A covariance from few clusters is itself noisy, which gives the statistic Hotelling's
    distribution. The usual F stands in for that only while a 5% test rejects under 10%.
    """
    from scipy.special import fdtrc, fdtri

    freedom = inference.f_freedom
    left = freedom - restrictions + 1
    if freedom < inference.freedom and left > 0:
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
        scaled = (distances / inference.sigma).T
        if inference.meat is None:
            return (scaled**2).sum(axis=1), np.zeros(len(scaled), bool)
        variances, axes = np.linalg.eigh(directions.T @ inference.meat @ directions)
        used = directions.any(axis=1)  # the intercept's variance may be that of large effects
        largest = inference.meat.diagonal(axis1=1, axis2=2)[:, used].max(axis=1)
        singular = variances[:, 0] <= _SINGULAR * largest
        singular |= directions.shape[1] > inference.f_freedom
        if inference.shares is not None:
            singular |= (
                np.linalg.eigvalsh(directions.T @ inference.shares @ directions)[0] < LEAST_SHARE
            )
        statistic = (np.einsum("ki,kij->kj", scaled, axes) ** 2 / variances).sum(axis=1)
    return np.where(singular, np.nan, statistic), singular

"""Standard errors, tests and intervals from a direct fit's record."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._errors import UnavailableError
from .._inputs.checks import check_positive
from .._inputs.panel import Effects, RowLevels
from .._inputs.rows import Loaded
from .._inputs.source import Source
from .._passes.sweep import in_chunks
from .._types import Array, Record


class Chunk(NamedTuple):
    place: slice  # among the source's rows
    rows: Loaded  # with the features about the fit's centre
    whitened: Array  # (rows, parameters), in which the fitted rows' weighted products are I


class Inference:
    """Every array here has a last axis over the targets, unless it says otherwise."""

    def __init__(self, record: Record, intercept: bool, count: int) -> None:
        self.record = record
        self.intercept = intercept
        self.count = count
        self.rank = min(int(record["rank"]), count)  # sets of effects can be counted too often
        self.freedom = count - self.rank
        self.meat: Array | None = record.get("meat")
        self.instrumented = "projector" in record
        self.absorbed = "effects" in record
        self.follows_fixest = self.instrumented or self.absorbed
        self.has_leverages = not self.absorbed or "level_weights" in record
        self.slopes: Array = record["theta"][int(intercept) :]
        # Of the t distribution for tests and intervals, or None for the normal one.
        self.t_freedom = self.freedom if self.meat is None else record.get("t_freedom")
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
        size = np.abs(combinations).max(axis=1, keepdims=True, initial=1e-300)
        unit = combinations / size  # the squares of extreme units would overflow
        mixed = unit[None] if self.meat is None else unit @ self.meat
        variance = (mixed * unit).sum(axis=2).T  # two-way clusters can make it truly negative
        return np.sqrt(np.where(variance < -1e-12, np.nan, variance.clip(0))) * size * self.sigma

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

    def had_rows(self, count: int, weight: float) -> bool:
        """Whether so many kept rows, of this total weight, may be those that were fitted."""
        counted = count - self.record.get("singletons", 0)
        return bool(counted == self.count and abs(weight / self.record["weight"] - 1) <= 1e-9)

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
            if effects is not None:
                for places in effects.levels.codes[:, place] + effects.levels.firsts[:-1, None]:
                    rows.values[:] -= effects.table.take(places, axis=0)[:, : source.columns].T
            whitened = rows.values[: source.features].T @ whitener.T
            if self.intercept:
                whitened = np.column_stack([np.full(len(whitened), self.basis[0, 0]), whitened])
            yield Chunk(place, rows, whitened)

    def prediction_errors(self, source: Source) -> Array:
        errors = np.empty((source.rows, len(self.sigma)))
        for chunk in self.chunks(source):
            errors[chunk.place] = self._errors(chunk.whitened)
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
            within = chunk.whitened[:, int(self.intercept) :]
            errors[chunk.place] = self._errors(
                np.column_stack([own[levels.codes[0, chunk.place]], within])
            )
        return errors

    def _f_statistic(self) -> Array:
        """The Wald test that all slopes are zero."""
        record = self.record
        slopes = len(record["whitener"]) if self.absorbed else self.rank - self.intercept
        if not self.valid or not slopes:
            return np.full(len(self.sigma), np.nan)
        if self.meat is None and self.instrumented:
            return (record["explained"] / self.sigma) ** 2 / slopes
        if self.meat is None:
            return ((record["spread"] / self.sigma) ** 2 - self.freedom).clip(0) / slopes
        skip = int(self.intercept)
        whitener = record["whitener"]
        size = np.abs(whitener).max(axis=0, initial=1e-300)
        coef = record["theta"][skip:] / size[:, None] / self.sigma
        if len(whitener) < len(coef) or not np.isfinite(coef).all():
            return np.full(len(self.sigma), np.nan)
        whitened = np.linalg.solve((whitener / size).T, coef).T
        inverses = np.linalg.pinv(self.meat[:, skip:, skip:], hermitian=True)
        testable = np.linalg.matrix_rank(self.meat[:, skip:, skip:], hermitian=True) == slopes
        wald = np.einsum("ki,kij,kj->k", whitened, inverses, whitened)
        return np.where(testable, wald / slopes, np.nan)

    def goodness(self) -> dict[str, Array]:
        """The figures that head a summary, with statsmodels' conventions."""
        record = self.record
        m = self.count
        with np.errstate(all="ignore"):
            log_variance = 2 * np.log(record["residual"]) - np.log(m)
            deviance = m * (log_variance + np.log(2 * np.pi) + 1) - record["log_weight"]
            if record["ridge"] or self.instrumented:  # neither maximises the likelihood
                deviance = deviance * np.nan
            centred = self.intercept or self.absorbed
            unexplained = (1 - record["r2"]) * (m - centred) / (self.freedom or np.nan)
            within = {"within R²": record["r2_within"]} if self.absorbed else {}
            return {
                "R²": record["r2"],
                "adjusted R²": 1 - unexplained,
                **within,
                "sigma": self.sigma,
                "F": self._f_statistic(),
                "AIC": deviance + 2 * self.rank,
                "BIC": deviance + np.log(m) * self.rank,
            }

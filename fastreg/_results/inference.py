"""Standard errors, tests and intervals from a direct fit's record."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._inputs.checks import check_positive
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
        self.rank = int(record["rank"])
        self.freedom = count - self.rank
        self.meat: Array | None = record.get("meat")
        self.instrumented = "projector" in record
        # Of the t distribution for tests and intervals, or None for the normal one.
        self.t_freedom = self.freedom if self.meat is None else record.get("t_freedom")
        self.sigma: Array = record["residual"] / (self.freedom**0.5 if self.freedom else np.nan)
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

    def chunks(self, source: Source) -> Iterator[Chunk]:
        """A source that has the instruments too is whitened as the first stage fits it."""
        centre = self.record["centre"]
        whitener = self.record["whitener"]
        if source.features > len(centre):
            centre = np.append(centre, self.record["instrument_centre"])
            whitener = self.record["projector"]
        for place, rows in in_chunks(source, centre):
            whitened = rows.values[: source.features].T @ whitener.T
            if self.intercept:
                whitened = np.column_stack([np.full(len(whitened), self.basis[0, 0]), whitened])
            yield Chunk(place, rows, whitened)

    def prediction_errors(self, source: Source) -> Array:
        errors = np.empty((source.rows, len(self.sigma)))
        for chunk in self.chunks(source):
            errors[chunk.place] = self._errors(chunk.whitened)
        return errors

    def _f_statistic(self) -> Array:
        """The Wald test that all slopes are zero."""
        record = self.record
        slopes = self.rank - self.intercept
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
            unexplained = (1 - record["r2"]) * (m - self.intercept) / (self.freedom or np.nan)
            return {
                "R²": record["r2"],
                "adjusted R²": 1 - unexplained,
                "sigma": self.sigma,
                "F": self._f_statistic(),
                "AIC": deviance + 2 * self.rank,
                "BIC": deviance + np.log(m) * self.rank,
            }

"""The cost that descent minimises, its coordinates, and the two engines that evaluate it.

The state is ``coef``, laid out for a sweep about the means, which keeps the digits of large
offsets. The scaled coordinates of the textbook only shape the steps.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._inputs.faults import no_rows
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.solve import RANK_CUT
from .._kernels.tiles import SCALE, SHIFT
from .._passes.extents import measure
from .._passes.reduce import reduce
from .._passes.sweep import coefficients, sweep
from .._types import Array, Record

_LANCZOS_STEPS = 24


class Objective:
    """Columns and weights are multiplied by ``scale``: powers of two, and nearly always 1."""

    def __init__(
        self, source: Source, options: Options, scaling: str | None, auto: bool, on_moments: bool
    ) -> None:
        self.source, self.options, self.scaling = source, options, scaling
        n, ones = self.n, self.ones = source.features, source.ones
        extents = measure(source) if scaling == "range" or not on_moments else None
        self.affine, self.products = source.identity(), None
        if on_moments:
            if (moments := reduce(source)) is None:
                raise no_rows()
            moments = moments.rescaled(options.scale_for_penalties(moments.affine[SCALE], n, ones))
            moments = moments.about(moments.means)
            self.count, self.weight, self.scale = (
                moments.count,
                moments.weight,
                moments.affine[SCALE],
            )
            mean, variance = moments.affine[SHIFT, :ones], moments.variances
            moments = moments if options.intercept else moments.about(self.affine[SHIFT])
            self.products = moments.symmetric()
        elif extents is not None:
            self.count, self.weight = extents.count, extents.weight
            self.scale = options.scale_for_penalties(extents.scale, n, ones)
            change = (self.scale / extents.scale)[:ones]
            mean, variance = extents.mean * change, extents.variance * change**2
        self.affine[SCALE], self.affine[SHIFT, :ones] = self.scale, mean * options.intercept
        unit, squares = self.scale[:ones], mean * mean
        varies = variance > RANK_CUT**2 * squares
        deviation = np.where(varies, np.sqrt(variance), unit)
        self.spread = variance * varies if options.intercept else variance + squares
        self.standard = np.where(self.spread > 0, np.sqrt(self.spread), unit)
        constant = self.spread[n:] == 0  # a constant target is judged by its size
        self.standard[n:][constant] = np.maximum(np.abs(mean[n:]), 1e-300)[constant]
        self.l2 = options.scaled_penalties(self.scale, n, ones)[:n]
        if options.standardize:
            self.l2 *= (deviation**2 * (varies | (self.spread == 0)))[:n]
        self.centre = self.affine[SHIFT, :n] * (scaling is not None)
        self.offset = self.affine[SHIFT, :n] - self.centre
        self.unit = unit[:n] if scaling is None else (self.standard if auto else deviation)[:n]
        if scaling == "range" and extents is not None:
            span = (extents.high - extents.low) * (unit / extents.scale[:ones])
            self.unit = np.where(varies, span, unit)[:n]
        if scaling is not None and auto and options.ridge:
            penalised = np.hypot(self.unit * (self.spread[:n] > 0), np.sqrt(self.l2 / self.weight))
            self.unit = np.where(self.l2 > 0, penalised, self.unit)

    def start(self, theta: Array) -> Array:
        """The state for a ``theta`` of shape (p, k) in the original units."""
        n, ones, shift = self.n, self.ones, self.affine[SHIFT]
        slopes = theta[-n:].T * self.scale[n:ones, None] / self.scale[:n]
        level = theta[0] * self.scale[n:ones] * self.options.intercept
        level = level + (slopes * shift[:n]).sum(axis=1) - shift[n:ones]
        return coefficients(n, ones, self.source.width, slopes, level)

    def sums(self, coef: Array) -> Array:
        if self.products is None:
            return sweep(self.source, self.affine, coef)
        sums = np.einsum("ki,ij->kj", coef, self.products)
        np.fill_diagonal(sums[:, self.n :], (sums * coef).sum(axis=1))
        return sums

    def gradient(self, coef: Array) -> tuple[Array, Array]:
        """The cost's gradient in the layout of ``coef``, and the cost."""
        n, sums = self.n, self.sums(coef)
        paid = self.l2 * coef[:, :n]
        cost = sums[:, n:].diagonal().clip(0) + np.einsum("kj,kj->k", paid, coef[:, :n])
        sums[:, :n] += paid
        sums[:, n : self.ones], sums[:, self.ones + 1 :] = 0.0, 0.0
        sums[:, self.ones] *= self.options.intercept
        sums /= self.weight
        return sums, cost / (2 * self.weight)

    def to_scaled(self, gradient: Array) -> Array:
        """A gradient in the scaled coordinates, with the intercept's entry under the ones."""
        scaled = gradient.copy()
        scaled[:, : self.n] += self.offset * gradient[:, self.ones, None]
        scaled[:, : self.n] /= self.unit
        return scaled

    def from_scaled(self, step: Array) -> Array:
        """A step in the scaled coordinates as a change of ``coef``."""
        change = step.copy()
        change[:, : self.n] /= self.unit
        change[:, self.ones] += np.einsum("kj,j", change[:, : self.n], self.offset)
        return change

    @cached_property
    def norm(self) -> Array:
        """The factors that standardise a gradient."""
        norm = np.zeros(self.source.width)
        norm[: self.n], norm[self.ones] = 1 / self.standard[: self.n], self.options.intercept
        return norm

    def curvatures(self) -> tuple[float, float]:
        """The least and greatest eigenvalues of the scaled Hessian, by Lanczos' iteration."""
        vector = np.sin(np.arange(1.0, self.source.width + 1) ** 2) + 0.25
        vector *= self.norm != 0
        basis, diagonal, beside = np.empty((0, len(vector))), [], []
        size = np.sqrt(np.square(vector).sum())
        for _ in range(min(_LANCZOS_STEPS, self.n + self.options.intercept)):
            basis = np.vstack([basis, vector / size])
            vector = self.to_scaled(self.gradient(self.from_scaled(basis[-1:]))[0])[0]
            diagonal.append((vector * basis[-1]).sum())
            for _ in range(2):
                vector -= np.einsum("ij,i", basis, np.einsum("ij,j", basis, vector))
            size = np.sqrt(np.square(vector).sum())
            if not size > 1e-7 * max(diagonal):
                break
            beside.append(size)
        if not np.isfinite(size):
            return 0.0, np.inf
        values = np.linalg.eigvalsh(np.diag(diagonal) + np.diag(beside[: len(diagonal) - 1], -1))
        return max(float(values[0]), 0.0), float(values[-1])

    def costs(self, history: Array) -> Array:
        """Costs in the original units."""
        unit = self.scale[self.n : self.ones]
        with np.errstate(over="ignore"):
            return history / unit / unit

    def finish(self, coef: Array, history: Array) -> None:
        """Recompute the last cost if the moments' cancelled, and let the data go."""
        n, slopes = self.n, coef[:, : self.n]
        self.paid = (slopes * slopes * self.l2).sum(1) / (2 * self.weight)
        size = (np.abs(slopes) * self.standard[:n]).sum(1) ** 2 + self.spread[n:]
        if self.products is not None and (history[-1] - self.paid < 1e-9 * size).any():
            squares = sweep(self.source, self.affine, coef)[:, n:].diagonal()
            history[-1] = squares / (2 * self.weight) + self.paid
        del self.source, self.products


class Descended(NamedTuple):
    """Where a finished descent stands, in the original units."""

    objective: Objective
    coef: Array
    history: Array
    converged: bool
    rate: float
    reached: float  # by conjugate gradients: the least tol that they met

    def _in_units(self, origin: Array, units: Array) -> Array:
        """The parameters for features measured in ``units`` from the shift minus ``origin``."""
        objective, n, ones = self.objective, self.objective.n, self.objective.ones
        theta, slopes = np.empty((n + 1, len(self.coef))), self.coef[:, :n]
        theta[0] = self.coef[:, ones] + objective.affine[SHIFT, n:ones] - (slopes * origin).sum(1)
        theta[1:] = (slopes * units).T
        return theta[1 - objective.options.intercept :] / objective.scale[n:ones]

    @property
    def theta(self) -> Array:
        n = self.objective.n
        return self._in_units(self.objective.affine[SHIFT, :n], self.objective.scale[:n])

    def record(self) -> Record:
        objective, n, ones = self.objective, self.objective.n, self.objective.ones
        shift, scale, spread = objective.affine[SHIFT], objective.scale, objective.spread[n:]
        costs, unexplained = objective.costs(self.history), 2 * (self.history[-1] - objective.paid)
        return {
            "theta": self.theta,
            "centre": shift[:n] / scale[:n],
            "level": (self.coef[:, ones] + shift[n:ones]) / scale[n:ones],
            "cost": costs[-1],
            "r2": 1 - unexplained.clip(0) / np.where(spread > 0, spread, np.nan),
            "cost_history": costs,
            "converged": self.converged,
            "learning_rate": self.rate,
            "scaled": objective.scaling is not None,
            "scaler_mean": objective.centre / scale[:n],
            "scaler_scale": objective.unit / scale[:n],
            "theta_scaled": self._in_units(objective.offset, objective.unit),
        }

"""The cost that descent minimises, evaluated from the rows or from their moments.

    J(theta) = (sum(w * (a @ theta - y)**2) + sum(l2 * theta**2)) / (2 * sum(w)),  a = [1, x]

Here x and y are in the objective's ``coordinates``, and ``theta`` has a row for each target: the
level, which stays 0 without an intercept, and then the slopes.
"""

from typing import NamedTuple

import numpy as np

from ..._moments.descent import Quadratic
from ..._moments.sums import Plane
from ..._passes.sweep import sweep
from ..._problem.options import Options
from ..._source.source import Source
from ..._types import Array
from .scaling import Scaling, for_parameters, penalties_of, sizes_of
from .summary import Summary, spans_of


class Evaluation(NamedTuple):
    gradient: Array
    cost: Array


class _Residuals(NamedTuple):
    sums: Array  # of w r a
    squares: Array  # the sum of w r r


def dot(a: Array, b: Array) -> Array:
    """Along the last axis. Unlike BLAS, it gives the same bits on any number of threads."""
    return np.einsum("...j,...j", a, b)


class Objective:
    def __init__(self, source: Source, options: Options, summary: Summary) -> None:
        n = source.features
        self.source = source
        self.options = options
        self.summary = summary
        self.weight = float(summary.weight)
        self.coordinates = summary.coordinates(options.intercept)
        self.sizes = sizes_of(summary, n, options.intercept)
        self.l2 = for_parameters(0.0, penalties_of(summary, self.sizes, n, options))
        # Convergence is judged by the gradient times the first, against the second.
        self.standardiser = for_parameters(options.intercept, 1 / self.sizes.standard[:n])
        self.target_size = self.sizes.standard[n:]

    def scaling(self, method: str | None, automatic_rate: bool) -> Scaling:
        """With an automatic rate, the units may be whichever even out the curvature best."""
        n = self.source.features
        one = self.coordinates.scale[:n]
        if method is None:
            offset = self.coordinates.shift[:n]
            return Scaling(for_parameters(0.0, offset), for_parameters(1.0, one))
        if method == "range":
            spans = spans_of(self.source, self.coordinates.scale)
            unit = np.where(self.sizes.varies[:n], spans, one)
        else:
            unit = self.sizes.standard[:n] if automatic_rate else self.sizes.deviation[:n]
        if automatic_rate and self.options.ridge:
            l2 = self.l2[1:]
            penalised = np.hypot(unit * (self.sizes.spread[:n] > 0), np.sqrt(l2 / self.weight))
            unit = np.where(l2 > 0, penalised, unit)
        return Scaling(np.zeros(n + 1), for_parameters(1.0, unit))

    def start(self, given: Array | None) -> Array:
        """``theta`` for the user's parameters, of shape (p, k), or for zeros."""
        n = self.source.features
        shift, scale = self.coordinates
        theta = np.zeros((self.source.targets, n + 1))
        if given is not None:
            slopes = given[-n:].T * scale[n:-1, None] / scale[:n]
            intercepts = given[0] * scale[n:-1] if self.options.intercept else 0.0
            theta[:, 0] = intercepts + dot(slopes, shift[:n])
            theta[:, 1:] = slopes
        theta[:, 0] -= shift[n:-1]
        return theta

    def _from_rows(self, theta: Array, target_share: float) -> _Residuals:
        self.source.route.reconsider()
        plane = Plane(theta[:, 1:], theta[:, 0], target_share)
        swept = sweep(self.source, self.coordinates, plane)
        k = len(theta)  # one direction may serve all the targets
        sums = np.empty(theta.shape)
        sums[:, 0] = swept.total[:k]
        sums[:, 1:] = swept.gradient[:k]
        return _Residuals(sums, swept.squares[:k])

    @staticmethod
    def _from_moments(quadratic: Quadratic, theta: Array, target_share: float) -> _Residuals:
        fitted = np.einsum("...i,ij", theta, quadratic.products)
        if not target_share:
            return _Residuals(fitted, dot(theta, fitted))
        sums = fitted - quadratic.crossed
        return _Residuals(sums, quadratic.squares + dot(theta, sums - quadratic.crossed))

    def evaluate(self, theta: Array, target_share: float = 1.0) -> Evaluation:
        """On the moments, ``theta`` may have a further first axis, over iterates."""
        quadratic = self.summary.quadratic
        if quadratic is None:
            sums, squares = self._from_rows(theta, target_share)
        else:
            sums, squares = self._from_moments(quadratic, theta, target_share)
        squares = np.maximum(squares, 0.0)
        if self.options.ridge:
            pull = self.l2 * theta
            sums += pull
            squares += dot(pull, theta)
        if not self.options.intercept:
            sums[..., 0] = 0.0
        return Evaluation(sums / self.weight, squares / (2 * self.weight))

    def along(self, directions: Array) -> Evaluation:
        """``H d`` and ``d' H d / 2``, for the Hessian H and each row d."""
        return self.evaluate(directions, target_share=0.0)

    def penalty_paid(self, theta: Array) -> Array:
        return dot(theta * self.l2, theta) / (2 * self.weight)

    def size_of_terms(self, theta: Array) -> Array:
        """The square of all that adds up to a residual. A cost's rounding is relative to it."""
        feature_size = self.sizes.standard[: self.source.features]
        return (dot(np.abs(theta[:, 1:]), feature_size) + self.target_size) ** 2

    def accurate_cost(self, theta: Array, cost: Array) -> Array:
        """``cost``, or where the moments' sums cancelled in it, the cost from the rows."""
        if self.summary.quadratic is None:
            return cost
        paid = self.penalty_paid(theta) if self.options.ridge else 0.0
        if not (cost - paid < 1e-9 * self.size_of_terms(theta)).any():
            return cost
        return self._from_rows(theta, 1.0).squares / (2 * self.weight) + paid

    def in_users_units(self, costs: Array) -> Array:
        scale = self.coordinates.scale[self.source.features : -1]
        return costs / scale / scale

"""The cost that descent minimises, evaluated from the rows or from their moments.

    J(theta) = (sum(w * (a @ theta - y)**2) + sum(l2 * theta**2)) / (2 * sum(w)),  a = [1, x]

Here x and y are in the objective's ``coordinates``, and ``theta`` has a row for each target: the
level, which stays 0 without an intercept, and then the slopes.

A `Summary` is what descent learns from the rows before its first step, and a `Scaling` is the
textbook's scaled coordinates, which only shape the steps.
"""

from typing import NamedTuple

import numpy as np

from ..._moments.descent import Quadratic
from ..._moments.moments import Moments
from ..._moments.promise import RANK_CUT
from ..._moments.sums import Plane
from ..._passes.extents import Extents, measure
from ..._passes.reduce import about
from ..._passes.sweep import sweep
from ..._problem.options import Options
from ..._source.source import Coordinates, Source
from ..._source.subsets import split_targets
from ..._types import Array
from ..direct.precision import moments_of


class Summary(NamedTuple):
    """Arrays have an entry for each feature and then each target, times its ``scale``."""

    kept: int
    weight: float
    mean: Array
    variance: Array
    scale: Array  # as in `Coordinates`
    quadratic: Quadratic | None = None  # if descent is to step on the moments

    def coordinates(self, intercept: bool) -> Coordinates:
        """About the means, which keeps the digits of large offsets, if a level can make up."""
        shift = np.zeros(len(self.scale))
        if intercept:
            shift[:-1] = self.mean
        return Coordinates(shift, self.scale)


def summarise_rows(source: Source, options: Options, extents: Extents | None = None) -> Summary:
    extents = extents or measure(source)
    scale = options.scale_for_penalties(extents.scale, source.features)
    change = (scale / extents.scale)[:-1]
    return Summary(
        extents.kept, extents.weight, extents.mean * change, extents.variance * change**2, scale
    )


def _spans_of(source: Source, scale: Array) -> Array:
    """Each feature's greatest value minus its least, times its ``scale``."""
    extents = measure(source)
    spans = (extents.high - extents.low) * (scale / extents.scale)[:-1]
    return spans[: source.features]


def _quadratic(moments: Moments) -> Quadratic:
    n = moments.features
    parameters = np.arange(-1, n)  # the moments have the ones last
    columns = moments.matrix().take(parameters, axis=1)
    return Quadratic(columns.take(parameters, axis=0), columns[n:-1], moments.squares[n:].copy())


def _summarise_chunk(source: Source, options: Options, first: Summary | None) -> Summary:
    """Later chunks of the targets give their features the coordinates of the ``first``."""
    n = source.features
    moments = moments_of(source, extended=False)
    scale = options.scale_for_penalties(moments.coordinates.scale, n)
    if first is not None:
        scale = np.concatenate([first.scale[:n], scale[n:-1], first.scale[-1:]])
    moments = moments.rescaled(scale)
    mean = moments.means
    if first is not None:
        mean[:n] = first.mean[:n]
    moments = about(mean, moments, route=source.route)
    variance = moments.variances
    if not options.intercept:
        moments = about(np.zeros_like(mean), moments, route=source.route)
    return Summary(moments.count, moments.weight, mean, variance, scale, _quadratic(moments))


def summarise_moments(source: Source, options: Options) -> Summary:
    n = source.features
    head, *tail = split_targets(source)
    first = _summarise_chunk(head, options, None)
    if not tail:
        return first
    assert first.quadratic is not None
    means = [first.mean]
    variances = [first.variance]
    scales = [first.scale[:-1]]
    crossed = [first.quadratic.crossed]
    squares = [first.quadratic.squares]
    for chunk in tail:
        summary = _summarise_chunk(chunk, options, first)
        assert summary.quadratic is not None
        means.append(summary.mean[n:])
        variances.append(summary.variance[n:])
        scales.append(summary.scale[n:-1])
        crossed.append(summary.quadratic.crossed.copy())  # a view would keep all its products
        squares.append(summary.quadratic.squares)
    return first._replace(
        mean=np.concatenate(means),
        variance=np.concatenate(variances),
        scale=np.concatenate([*scales, first.scale[-1:]]),
        quadratic=Quadratic(first.quadratic.products, np.vstack(crossed), np.concatenate(squares)),
    )


class Sizes(NamedTuple):
    """Of each feature and then each target. One that has no size gets 1 in the user's units."""

    varies: Array  # by more than rounding
    deviation: Array
    spread: Array  # the mean square about the mean or, without an intercept, about zero
    standard: Array  # its root


def _sizes_of(summary: Summary, features: int, intercept: bool) -> Sizes:
    one = summary.scale[:-1]
    squared_mean = summary.mean * summary.mean
    varies = summary.variance > RANK_CUT**2 * squared_mean
    deviation = np.where(varies, np.sqrt(summary.variance), one)
    if intercept:
        spread = summary.variance * varies
        standard = deviation.copy()
    else:
        spread = summary.variance + squared_mean
        standard = np.where(spread > 0, np.sqrt(spread), one)
    if 0 in spread[features:].tolist():  # a constant target is judged by its value
        constant = features + np.flatnonzero(spread[features:] == 0)
        standard[constant] = np.maximum(np.abs(summary.mean[constant]), 1e-300)
    return Sizes(varies, deviation, spread, standard)


def _penalties_of(summary: Summary, sizes: Sizes, features: int, options: Options) -> Array:
    """Each feature's ``l2``, after any standardising."""
    l2 = options.scaled_penalties(summary.scale, features)
    if options.standardize:
        # A constant that stands in for the intercept goes free. Any other must get the slope 0.
        l2 *= sizes.deviation**2 * (sizes.varies | (sizes.spread == 0))
    return l2[:features]


def for_parameters(level: float, slopes: Array) -> Array:
    """An array with an entry for the level, and then one for each slope."""
    joined = np.empty(len(slopes) + 1)
    joined[0] = level
    joined[1:] = slopes
    return joined


class Scaling(NamedTuple):
    """A shifted feature ``x`` is scaled to ``(x + offset) / unit``. The ones come first."""

    offset: Array
    unit: Array

    def to_scaled(self, gradient: Array) -> Array:
        """Gradients, of shape (k, p), with respect to the scaled features' parameters."""
        return (gradient + gradient[:, :1] * self.offset) / self.unit

    def from_scaled(self, step: Array) -> Array:
        """Steps of the scaled features' parameters, as steps of the shifted features'."""
        change = step / self.unit
        change[:, 0] += dot(change, self.offset)
        return change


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
        self.sizes = _sizes_of(summary, n, options.intercept)
        self.l2 = for_parameters(0.0, _penalties_of(summary, self.sizes, n, options))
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
            spans = _spans_of(self.source, self.coordinates.scale)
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
            ridge_gradient = self.l2 * theta
            sums += ridge_gradient
            squares += dot(ridge_gradient, theta)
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

"""Find the inliers and the scale, and with them the exact minimum.

At a fixed scale the loss is convex and piecewise quadratic, so a Newton step that moves no row to
another side ends at the minimum. That minimum is piecewise linear in the scale, so Newton's method
also solves the scale's own equation, inside a bracket.
"""

from typing import NamedTuple

import numpy as np

from ..._cholesky import inverse_root
from ..._problem.losses import Huber
from ..._types import Array
from .line import line_minimum, sides_of
from .median import NORMAL_QUARTILE, middle_rows
from .rows import EPSILON, Rows

_MOST_SCALES = 300
_STRIDE = 8.0  # the factor by which the scale may change at once, while rows are changing sides
_LONG_STRIDE = 4096.0
_CLEAR = 64  # roundings of a residual. Under a smaller limit, rounding would pick the inliers
_LEAST_ROUNDING = 1e-6 * EPSILON
_IDLE_STEPS = 3  # within rounding, as when a row lies exactly at the limit


class Estimate(NamedTuple):
    point: Array
    scale: float


class Held(NamedTuple):
    """Weighted sums over rows that are taken to keep their sides, at the search's start."""

    hessian: Array  # of the inliers' z z'
    gradient: Array  # of their residuals times z
    pull: Array  # of the outliers' sides times z
    squares: float = 0.0  # of the inliers' residuals
    outside: float = 0.0  # the outliers' weight
    below: float = 0.0  # the weight of the rows with less than the median's absolute residual

    @staticmethod
    def nothing(size: int) -> "Held":
        return Held(np.zeros((size, size)), np.zeros(size), np.zeros(size))

    def moved(self, step: Array) -> "Held":
        gradient = self.gradient - self.hessian @ step
        squares = self.squares - step @ (self.gradient + gradient)
        return self._replace(gradient=gradient, squares=squares)


def penalty_at(rows: Rows, loss: Huber, estimate: Estimate) -> tuple[Array, Array]:
    """The penalty's Hessian and gradient. The joint objective is Huber's over the scale."""
    frame = rows.frame
    point = estimate.point if rows.base is None else estimate.point + rows.base
    factor = estimate.scale if loss.scale == "joint" else 1.0
    roots = frame.basis * frame.root_penalties
    return factor * frame.penalty, factor * (roots @ (frame.root_penalties * point))


def _invert(hessian: Array, flatness: float) -> tuple[Array, Array]:
    """The inverse where it is curved, and columns for the directions where it is flat."""
    root = inverse_root(hessian)
    if root is not None and np.vdot(root, root) * flatness < 1:  # which bounds every eigenvalue
        return root.T @ root, hessian[:, :0]
    values, vectors = np.linalg.eigh(hessian)
    curved = values > flatness
    return vectors[:, curved] / values[curved] @ vectors[:, curved].T, vectors[:, ~curved]


class Search:
    """The rows' sides, and the sums that depend on them, as a point and a scale move."""

    def __init__(self, rows: Rows, loss: Huber, start: Estimate, held: Held | None = None) -> None:
        self.rows, self.loss = rows, loss
        self.point, self.scale = start
        self.held = held or Held.nothing(len(rows.frame.basis))
        self.residuals = rows.residuals(self.point)
        self.sides = sides_of(self.residuals, self.limit)
        self.changes = 0  # of side, so far
        hessian, pull = rows.side_sums(self.sides)
        self.hessian = hessian + self.held.hessian
        self.pull = pull + self.held.pull

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.point, self.scale)

    @property
    def limit(self) -> float:
        return self.loss.threshold * self.scale

    def _rounding(self, sizes: Array) -> float:
        """That of an inlier's residual. It has a floor, since the point may tend to 0."""
        return _LEAST_ROUNDING + EPSILON * float(np.abs(self.point) @ sizes)

    @property
    def negligible(self) -> float:
        """The residual of a row that is fitted exactly."""
        return 8 * self._rounding(self.rows.frame.usual_sizes)

    def _move(self, step: Array) -> int:
        """Return how many rows change sides."""
        self.point = self.point + step @ self.rows.frame.basis
        self.held = self.held.moved(step)
        self.residuals = self.rows.residuals(self.point)
        sides = sides_of(self.residuals, self.limit)
        changed = np.flatnonzero(sides != self.sides)
        old, new = self.sides[changed].astype(float), sides[changed].astype(float)
        hessian, pull = self.rows.products(changed, np.abs(old) - np.abs(new), new - old)
        self.hessian += hessian
        self.pull += pull
        self.sides = sides
        self.changes += len(changed)
        return len(changed)

    def _flat_step(self, flat: Array, descent: Array) -> Array:
        """Along directions that no inlier sees, as reweighted least squares would go."""
        outliers = np.flatnonzero(self.sides)
        factors = self.limit / np.abs(self.residuals[outliers])
        curvature = flat.T @ self.rows.products(outliers, factors, factors)[0] @ flat
        curvature += np.eye(len(curvature)) * (1e-12 * np.trace(curvature) or 1.0)
        return flat @ np.linalg.solve(curvature, flat.T @ descent)

    def _minimise(self) -> Array | None:
        """At this scale. Return the inverse Hessian, or None if no minimum is found."""
        rows, frame, limit = self.rows, self.rows.frame, self.limit
        idle = 0
        for _ in range(200 + 30 * len(self.pull)):
            penalty, shrinkage = penalty_at(rows, self.loss, self.estimate)
            scores = self.residuals.clip(-limit, limit)
            descent = rows.gradient(scores) + self.held.gradient + limit * self.held.pull
            descent -= shrinkage
            inverse, flat = _invert(self.hessian + penalty, frame.flatness)
            noise = frame.flatness * rows.total(scores, scores) ** 0.5 if flat.size else 0.0
            is_newton = np.linalg.norm(descent @ flat) <= noise
            step = inverse @ descent if is_newton else self._flat_step(flat, descent)
            if not step @ descent > 0:
                return inverse
            moves = rows.hypothesis(step @ frame.basis)
            if is_newton and np.array_equal(sides_of(self.residuals - moves, limit), self.sides):
                length = 1.0
                # A long step brings its own rounding, which the next removes.
                is_last = np.linalg.norm(step) <= 100 * min(limit, self.scale) * frame.weight**0.5
            else:
                curvature = step @ (self.held.hessian + penalty) @ step
                found = line_minimum(rows, self.residuals, moves, limit, step @ descent, curvature)
                if found is None:
                    return None
                length, is_last = found, False
            changed = self._move(length * step)
            rounding = 4 * self._rounding(frame.sizes) + 4 * EPSILON * min(limit, self.scale)
            idle += length * np.linalg.norm(step) <= rounding * frame.weight**0.5
            if (is_last and not changed) or idle >= _IDLE_STEPS:
                return inverse
        return None

    def _implied_scale(self, tangent: Array) -> tuple[float, float] | None:
        """The scale of the residuals, and its derivative. None if the median is a held row's."""
        rows, held, threshold = self.rows, self.held, self.loss.threshold
        if not isinstance(self.loss.scale, str):
            return self.loss.scale, 0.0
        weight = rows.frame.weight
        if self.loss.scale == "mad":
            middle = middle_rows(np.abs(self.residuals), rows.weights, weight / 2, held.below)
            if not len(middle):
                return None
            residuals = self.residuals[middle]
            moves = rows.take(middle).hypothesis(tangent @ rows.frame.basis)
            rate = -np.mean(np.sign(residuals) * moves)
            return np.abs(residuals).mean() / NORMAL_QUARTILE, rate / NORMAL_QUARTILE
        # The joint scale is the root mean square of the clipped residuals.
        inliers = self.residuals * (self.sides == 0) / self.scale
        outside = (held.outside + rows.weight_where(self.sides != 0)) * threshold**2
        squares = rows.total(inliers, inliers) + held.squares / self.scale / self.scale
        ratio = (max(squares + outside, 0.0) / weight) ** 0.5
        gradient = rows.gradient(inliers) + held.gradient / self.scale
        rate = (outside - gradient @ tangent) / (weight * ratio) if ratio else 0.0
        return ratio * self.scale, rate

    def run(self, reach: float = np.inf) -> bool:
        """Return whether the minimum was found, with a scale within that factor of the start's."""
        start, low, high = self.scale, 0.0, np.inf
        threshold = self.loss.threshold
        for _ in range(_MOST_SCALES):
            changes = self.changes
            inverse = self._minimise()
            if inverse is None:
                return False
            scale, pull = self.scale, threshold * self.pull
            if self.loss.scale == "joint":
                pull -= penalty_at(self.rows, self.loss, self.estimate)[1] / scale
            tangent = inverse @ pull  # the minimum's derivative with respect to the scale
            found = self._implied_scale(tangent)
            if found is None:
                return False
            implied, rate = found
            low, high = (scale, high) if implied > scale else (low, scale)
            blind = np.inf if implied > scale else 0.0
            goal = max((implied - rate * scale) / (1 - rate), 0.0) if rate < 1 else blind
            rounding = self._rounding(self.rows.frame.usual_sizes)
            if not start / reach <= goal <= start * reach:
                return False
            floor = _CLEAR * rounding / min(threshold, 1.0)
            if goal < floor and scale <= 2 * floor:  # no row can be seen to change sides any more
                self.point = self.point + (goal - scale) * tangent @ self.rows.frame.basis
                self.point[np.abs(self.point) * self.rows.frame.sizes < _LEAST_ROUNDING] = 0.0
                self.residuals = self.rows.residuals(self.point)
                self.scale = self._last_scale(goal)
                return True
            resolution = 4 * rounding + 64 * EPSILON * scale
            if min(abs(goal - scale), high - low) <= resolution:
                if abs(implied - scale) > resolution and low <= goal <= high:  # a steep equation
                    self.scale = goal
                    self._move((goal - scale) * tangent)
                return True
            is_steady = self.changes == changes and goal < scale
            stride = _LONG_STRIDE if is_steady else _STRIDE
            goal = max(min(goal, scale * _STRIDE), scale / stride, floor)
            self.scale = goal if low < goal < high else (max(low, floor) * high) ** 0.5
            self._move((self.scale - scale) * tangent)
        return False

    def _last_scale(self, goal: float) -> float:
        """The scale, where the limit is lost in rounding. It is 0 if it is lost there too."""
        if not isinstance(self.loss.scale, str):
            return self.loss.scale
        if self.loss.scale == "mad":
            found = self._implied_scale(np.zeros(len(self.pull)))
            goal = goal if found is None else found[0]
            return goal if goal > self.negligible else 0.0
        return goal if self.loss.threshold > 1 and goal > self.negligible else 0.0

"""Come near the minimum by quasi-Newton steps, each of which takes one pass for all quantiles.

Over many rows the loss is all but smooth. The force's length counts the rows that have yet to
change sides, and steps shrink it until it is a few times the number of features. Under l1 a step
stops where a slope reaches 0, as in Andrew and Gao's orthant-wise method.
"""

from dataclasses import dataclass, field

import numpy as np

from ..._cholesky import inverse_root
from ..._types import Array
from .rows import Rows

_MOST_STEPS = 60
_PATIENCE = 4  # steps that do not shrink the force, after which the kinks have the upper hand
_MEMORY = 12
_FLAT = 1e-13  # a spread of residuals that is only rounding


@dataclass
class Descent:
    """Limited-memory BFGS. ``rate`` is the inverse curvature where no step has measured it."""

    point: Array
    rate: float
    lasso: Array
    unit: float  # a row's mean weight
    bias: Array | float = 0.0  # a constant force
    metric: Array | None = None  # the inverse curvature over ``rate``, if not the identity
    force: Array = field(init=False)  # of the rows alone
    pairs: list[tuple[Array, Array, float]] = field(default_factory=list)
    least: float = np.inf  # length that the force has had
    idle: int = 0
    reach: float = 1.0  # the share of a full step to try

    def _net(self, point: Array, force: Array) -> Array:
        """With the penalty's force, which at 0 holds back as much as it can."""
        force = force + self.bias
        if not self.lasso.any():
            return force
        held = np.clip(force, -self.lasso, self.lasso)
        return force - np.where(point == 0, held, np.copysign(self.lasso, point))

    def _scaled(self, force: Array) -> Array:
        return force if self.metric is None else self.metric @ force

    @property
    def imbalance(self) -> float:
        return float(np.linalg.norm(self._net(self.point, self.force))) / self.unit

    def propose(self) -> Array:
        net = self._net(self.point, self.force)
        step = net.copy()
        shares = []
        for moved, change, product in reversed(self.pairs):
            shares.append(moved @ step / product)
            step -= shares[-1] * change
        step = self.rate * self._scaled(step)
        for moved, change, product in self.pairs:
            step += (shares.pop() - change @ step / product) * moved
        trial = self.point + self.reach * step
        side = np.where(self.point == 0, net, self.point)
        trial[(self.lasso > 0) & (trial * side <= 0)] = 0.0
        return trial

    def learn(self, trial: Array, force: Array) -> bool:
        """Take in the force at a trial. Move there, and return True, unless it overshot by far."""
        moved = trial - self.point
        before = moved @ self._net(self.point, self.force)
        change = self.force - force
        product = moved @ change
        is_short = product < 0.2 * before
        overshot = product > 2 * before
        if is_short:  # too few rows crossed to show a curvature
            self.reach *= 4
        else:
            self.reach = self.reach / 2 if overshot and self.idle else 1.0
            if product > 0:
                self.pairs = [*self.pairs[1 - _MEMORY :], (moved, change, product)]
                is_free = (self.lasso == 0) | (trial != 0) | (moved != 0)
                self.rate = product / (change[is_free] @ self._scaled(change)[is_free])
        if not overshot:
            self.point = trial
            self.force = force
        if self.imbalance < 0.8 * self.least:
            self.least = self.imbalance
            self.idle = 0
        elif not is_short or self.reach > 1e6:
            self.idle += 1
        return not overshot


def first_descent(rows: Rows, guesses: Array, q: float) -> Descent:
    """From the guess that fits a sample best, raised to the quantile of its residuals."""
    z, y, _ = rows.small_sample
    residuals = np.sort(y - guesses @ z)
    count = len(y)
    best = int((residuals[:, count * 3 // 4] - residuals[:, count // 4]).argmin())
    point = guesses[best].copy()
    ordered = residuals[best]
    place = int(q * count)
    if rows.axes[:, -1].any():  # the first entry is the intercept
        point[0] += ordered[place]
    width = max(4, min(place, count - place) // 3)
    low, high = max(place - width, 0), min(place + width, count - 1)
    sparsity = (ordered[high] - ordered[low]) * count / max(high - low, 1)
    descent = Descent(point, sparsity / rows.weight, rows.lasso, rows.mean_weight)
    if sparsity < _FLAT * np.linalg.norm(guesses[best]) or not sparsity:
        descent.idle = _PATIENCE  # it starts on a kink
    return descent


def measured_descent(rows: Rows, point: Array) -> Descent | None:
    """One that takes its curvature from a sample, for noise whose width varies widely."""
    z, y, weights = rows.gather(rows.sample)
    sizes = np.abs(y - np.einsum("j,ji", point, z))
    # Their mean is about the density at 0, whatever its scale.
    densities = 0.2 / (sizes + np.quantile(sizes, 0.05) + _FLAT)
    curvature = rows.products(weights * densities, rows.sample) / weights.sum()
    # The sample may lack a rare dummy's rows.
    root = inverse_root(curvature + np.quantile(densities, 0.1) * np.eye(len(z)))
    if root is None or rows.lasso.any():
        return None
    return Descent(point, 1 / rows.weight, rows.lasso, rows.mean_weight, metric=root.T @ root)


def approach(rows: Rows, descents: list[Descent], q: Array, enough: float) -> Array:
    """Step until each force is under ``enough`` or stalls. Return the `Rows.new_residuals`."""
    out = rows.new_residuals(len(q))

    def survey(places: list[int], points: list[Array]) -> Array:
        return rows.survey(np.array(points), q[places], out, np.array(places, np.int64))[0]

    active = list(range(len(q)))
    for descent, force in zip(descents, survey(active, [d.point for d in descents]), strict=True):
        descent.force = force
        descent.least = descent.imbalance
    stale = set()  # whose residuals are those of a trial that was turned down
    for _ in range(_MOST_STEPS):
        active = [
            t for t in active if descents[t].imbalance > enough and descents[t].idle < _PATIENCE
        ]
        if not active:
            break
        trials = [descents[t].propose() for t in active]
        for t, trial, force in zip(active, trials, survey(active, trials), strict=True):
            stale.discard(t)
            if not descents[t].learn(trial, force):
                stale.add(t)
    if again := sorted(stale):
        for t, force in zip(again, survey(again, [descents[t].point for t in again]), strict=True):
            descents[t].force = force
    return out

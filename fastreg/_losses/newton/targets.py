"""What a likelihood needs of the rows besides their features, and the fit that has none."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._problem.losses import Likelihood
from ..._source.source import Source, kept_rows
from ..._types import Array
from .driver import minimise
from .working import working_rows

_MOST_STEPS = 200


class Targets:
    """y, the weights and the offset, all 0 in the rows that do not count."""

    def __init__(self, source: Source) -> None:
        self.source = source
        kept = kept_rows(source) if source.screened else None
        self.kept = None if kept is None or kept.all() else kept
        self.y = self.cleared(source.target_values()[:, 0])
        self.weights = None
        if source.weights is not None or self.kept is not None:
            self.weights = self.cleared(source.weight_values())
        self.weight = float(source.rows if self.weights is None else self.weights.sum())
        self.count = source.rows if self.kept is None else int(self.kept.sum())
        self.mean = self.total(self.y) / self.weight if self.weight else np.nan

    def cleared(self, values: Array) -> Array:
        return values if self.kept is None else np.where(self.kept, values, 0.0)

    def total(self, values: Array) -> float:
        return float((values if self.weights is None else values * self.weights).sum())

    @cached_property
    def offset(self) -> Array | float:
        part = self.source.offset
        if part is None:
            return 0.0
        return self.cleared(np.asarray(part[0 : len(self.y)][:, 0], np.float64))

    @property
    def weights_and_offset(self) -> tuple[Array | float, Array | float]:
        return 1.0 if self.weights is None else self.weights, self.offset


class Level(NamedTuple):
    cost: float  # the deviance
    movement: float
    next_level: float


class NullRows:
    """The rows with no features, for the driver. A point is the intercept alone."""

    def __init__(self, loss: Likelihood, targets: Targets) -> None:
        self.loss = loss
        self.targets = targets

    def evaluate(self, point: Array, origin: Array) -> Level:
        rows = self.targets
        h = rows.cleared(np.full(len(rows.y), point[0]))
        z, weights = working_rows(self.loss, h, rows.y, *rows.weights_and_offset, rows.mean)
        deviance = rows.total(self.loss.deviance(h + rows.offset, rows.y))
        return Level(deviance, float(abs(point - origin)[0]), (z * weights).sum() / weights.sum())

    def step(self, evaluation: Level, final: bool) -> tuple[Array, None]:
        return np.array([evaluation.next_level]), None

    def _first_level(self) -> float:
        """Exact with no offset, and for the Poisson loss. Otherwise no further off than that is."""
        rows = self.targets
        level = float(self.loss.link(np.array(rows.mean)))
        if isinstance(rows.offset, float):
            return level
        offsets = rows.offset if rows.kept is None else np.where(rows.kept, rows.offset, -np.inf)
        if self.loss.highest == 1:
            return level - rows.total(rows.offset) / rows.weight
        largest = offsets.max()
        return float(level - largest - np.log(rows.total(np.exp(offsets - largest)) / rows.weight))

    def fit(self, intercept: bool) -> tuple[float, float]:
        """The level and the null deviance."""
        if intercept and not 0 < self.targets.mean < self.loss.highest:
            return 0.0, 0.0  # an infinite level fits every row
        point = np.array([self._first_level() if intercept else 0.0])
        here = self.evaluate(point, point)
        if intercept and self.targets.source.offset is not None and self.loss.highest == 1:
            found = minimise(self, point, _MOST_STEPS, here, is_finite=True)
            point, here = found.point, found.evaluation
        return float(point[0]), here.cost

"""The normal equations of the effects: ``D'WD effects = sums``, for the dummies ``D``.

One set's effects are its levels' means. With more, the largest set is eliminated exactly, since
each of its levels can be fitted alone once the others are known, and conjugate gradients solve
for the rest.
"""

import numpy as np

from .._data.panel import Panel
from .._types import Array
from .conjugate import conjugate_gradients
from .passes.engine import Engine
from .passes.shapes import Grouped
from .preconditioners import stages

_GOAL = 1e-24  # for the squared residual, relative to a column's sum of squares


def _group(
    engine: Engine, panel: Panel, largest: int, weights: Array | None, level_weights: Array
) -> Grouped:
    levels = panel.levels
    groups = levels.codes[largest]
    bounds = np.concatenate([[0], panel.counts[largest].cumsum()])
    order: Array | slice = slice(None)
    if panel.kept is not None or (groups[1:] < groups[:-1]).any():
        order = engine.order_by_group(groups, panel.kept, bounds)
    others = [s for s in range(len(levels.sizes)) if s != largest]
    sizes = tuple(levels.sizes[s] for s in others)
    codes = np.empty((len(others), bounds[-1]), np.int32)
    for place, s in enumerate(others):
        np.add(levels.codes[s][order], sum(sizes[:place]), out=codes[place])
    weights = None if weights is None else weights[order]
    return Grouped(bounds, codes, sizes, weights, level_weights[levels.spans[largest]])


class LevelEquations:
    """It keeps what one solve has learned of the panel for the next."""

    def __init__(
        self, engine: Engine, panel: Panel, weights: Array | None, level_weights: Array
    ) -> None:
        self.level_weights = level_weights
        self._grouped = None
        if len(panel.sets) == 1:
            return
        largest = int(np.argmax(panel.levels.sizes))
        self._grouped = _group(engine, panel, largest, weights, level_weights)
        self._largest = panel.levels.spans[largest]
        self._others = np.delete(np.arange(len(level_weights)), self._largest)
        self._balance = engine.balancer(self._grouped)
        self._stages = stages(self._grouped, level_weights[self._others])
        self._stage = next(self._stages)

    def solve(self, sums: Array, squares: Array) -> Array:
        """Overwrite the columns' ``sums`` with their effects, and estimate what those miss.

        ``squares`` has each column's sum of squares, and the estimate is in the same terms. The
        table's next column becomes random effects that cancel in every row, if there are such.
        """
        columns = len(squares)
        sums[:, columns] = 0.0
        if self._grouped is None:
            sums /= self.level_weights[:, None]
            return np.zeros(columns)

        goals = np.full(sums.shape[1], np.inf)
        goals[:columns] = np.maximum(_GOAL * squares, 1e-300)
        x = np.zeros((len(self._others), sums.shape[1]))
        if len(self._grouped.sizes) > 1:
            x[:, columns] = np.random.default_rng(0).normal(size=len(x))
            goals[columns] = _GOAL * self._grouped.group_weights.sum()
        own = sums[self._largest]
        residual = sums[self._others] - self._balance(x, own, np.empty_like(own))
        while True:
            precondition, give_up = self._stage
            sizes, done = conjugate_gradients(
                self._balance, precondition, x, residual, goals, give_up
            )
            if done or give_up is None:
                break
            self._stage = next(self._stages)
        sums[self._others] = x
        self._balance(x, own, own)
        # An error can hide behind a residual that is smaller by the count of rows: where a single
        # row links two large parts of the panel.
        return sizes[:columns] * self._grouped.rows

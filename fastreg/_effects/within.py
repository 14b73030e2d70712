"""The moments of what is left of each column once the effects have explained what they can.

By the Frisch-Waugh-Lovell theorem, these give the slopes of the fit with every dummy. They are
summed from the rows less their effects, so an error in the effects enters only as its square.
"""

import numpy as np

from .._data.panel import Effects, Panel
from .._double_double import DoubleDouble
from .._moments.moments import Moments
from .._moments.within import within_moments
from .._source.source import Coordinates, Source
from .._types import Array
from .equations import LevelEquations
from .passes.engine import Engine

_NOTHING_LEFT = 1e-32  # of a column's sum of squares, in the sums by level of its remainder


class Within:
    """A source's effects, which are first found in float64 and refined only if that is asked for.

    Attributes
    ----------
    table
        Each level's effect on each column, in the coordinates of the moments.
    moments
        The latest, whose absorbed columns are exactly zero.
    null
        With over two sets, random effects that cancel in every row.
    """

    def __init__(
        self,
        engine: Engine,
        source: Source,
        panel: Panel,
        total: Moments,
        equations: LevelEquations | None = None,
    ) -> None:
        self._engine = engine
        self.source = source
        self._levels = panel.levels
        self.total = total
        self.coordinates = Coordinates(np.append(total.means, 0.0), total.coordinates.scale)
        self._squares = total.variances * total.weight
        self.table = engine.sum_by_level(source, self.coordinates, panel.levels).table
        if equations is None:
            weights = None
            if source.weights is not None and len(panel.sets) > 1:
                weights = source.weight_values() * self.coordinates.scale[-1]
            level_weights = self.table[:, source.columns].copy()
            equations = LevelEquations(engine, panel, weights, level_weights)
        self.equations = equations
        self.moments = self._sum(self.table, equations.solve(self.table, self._squares))
        self.null = self.table[:, source.columns] if len(panel.sets) > 2 else None

    def _sum(self, table: Array, missed: Array) -> Moments:
        effects = Effects(self._levels, table)
        products = self._engine.sum_within(self.source, self.coordinates, effects)
        return within_moments(products, self.total, missed, extended=table.ndim == 3)

    def refine(self) -> Moments:
        """Correct the effects from what they leave in double-double, and sum the moments so too."""
        columns = self.source.columns
        table = np.zeros((2, *self.table.shape))
        table[0] = self.table
        less = Effects(self._levels, table)
        left = self._engine.sum_by_level(self.source, self.coordinates, self._levels, less).table
        sums = left[:, :columns]
        squares = np.einsum("lj,lj,l->j", sums, sums, 1 / self.equations.level_weights)
        missed = self.equations.solve(left, np.maximum(squares, _NOTHING_LEFT * self._squares))
        # The low parts must be small beside the high ones.
        corrected = DoubleDouble.of(self.table[:, :columns]) + left[:, :columns]
        table[0, :, :columns] = corrected.high
        table[1, :, :columns] = corrected.low
        self.table = table[0]
        self.moments = self._sum(table, missed)
        return self.moments

"""Care for panels whose weights differ by many powers of ten.

The levels' equations are solved until what they miss is small beside the weighted rows. That
suits the slopes, but leaves loose the effects that only light rows determine.
"""

import numpy as np

from .._types import Array
from .equations import LevelEquations
from .reading import PanelData
from .within import Within

_WIDE = 1e6  # the heaviest weight over the lightest, at which predictions keep seven digits
_SETTLED = 1e-6  # of a column's deviation
_MOST_ROUNDS = 4


def is_uneven(data: PanelData) -> bool:
    if data.source.weights is None or len(data.panel.sets) == 1:
        return False
    weights = data.source.weight_values()
    if data.panel.kept is not None:
        weights = weights[data.panel.kept]
    return bool(weights.max() / _WIDE > weights.min())


def settle(within: Within) -> bool:
    """Refine the effects until they stop moving, and say whether they did."""
    columns = within.total.columns
    deviations = np.sqrt(within.total.variances)
    first_noise = within.moments.noise[:-1]
    for _ in range(_MOST_ROUNDS):
        table = within.table
        moments = within.moments
        within.refine()
        worse = (within.moments.noise[:-1] > first_noise) & (within.moments.squares > 0)
        if worse.any():  # rounding has taken over the solve
            within.table = table
            within.moments = moments
            return False
        moves = np.abs(within.table - table)[:, :columns].max(axis=0)
        if ((moves <= _SETTLED * deviations) | (deviations == 0)).all():
            return True
    return False


def unweighted_null(data: PanelData) -> Array:
    """Random effects that cancel in every kept row, which they do under any weights."""
    counts = np.concatenate(data.panel.counts).astype(float)
    table = data.engine.new_table(len(counts), 1)
    LevelEquations(data.engine, data.panel, None, counts).solve(table, np.zeros(1))
    return table[:, 1]

"""Merge equal rows into one with their total weight. Discrete data often shrinks a hundredfold."""

import numpy as np

from ..._moments.solution import generic
from .rows import Rows

_FEW_ROWS = 2000


def merged(rows: Rows) -> Rows:
    """The distinct rows, if a sample shows that they are at most about a quarter of all."""
    if rows.count <= _FEW_ROWS:
        return rows
    z, y, _ = rows.small_sample
    directions = generic(2 * len(z)).reshape(2, -1)
    repeats = len(y) - len(np.unique(directions[0] @ z + y))
    if repeats < min(2 * len(y) ** 2 / rows.count + 3, len(y) / 2):
        return rows
    # Rows with the same y and the same two generic sums of their features are the same.
    m = rows.source.rows
    keys = rows.new_residuals(2)
    rows.without_target.survey(directions, np.full(2, 0.5), keys, np.arange(2))
    y = rows.source.target_values()[:, 0]
    with np.errstate(invalid="ignore"):
        order = np.argsort(
            keys[0, :m] + (y * rows.coordinates.scale[-2] - rows.coordinates.shift[-2])
        )
    order = order[: rows.count]  # those that do not count come last
    is_new = np.zeros(rows.count, bool)
    is_new[0] = True
    for key in (*keys, y):
        ordered = key.take(order)
        is_new[1:] |= ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_new)
    if rows.weights is None:
        weights = np.diff(starts, append=rows.count).astype(float)
    else:
        weights = np.add.reduceat(rows.weights[order], starts)
    places = np.minimum.reduceat(order, starts)
    in_order = places.argsort()
    return rows.take(places[in_order], weights[in_order])

"""Warn where a better penalty may lie beyond the grid."""

import numpy as np

from ..._errors import GridEdgeWarning, warn
from .cross_validation import Search, standard_error
from .grid import Grid

_WORTHWHILE = 0.01  # of the least error
_NEGLIGIBLE = 1e-8  # of the greatest error


def tell_given_edge(grid: Grid, search: Search, features: int) -> None:
    values = grid.values
    if not np.ptp(values):
        return
    weak_edge = values[search.least] == values.min() > 0
    strong_edge = values[search.chosen] == values.max()
    if grid.penalty == "l1":
        rest = np.clip(0.0, *grid.options.limits(features))
        at_rest = (search.path[:, -features:] == rest[:, None]).all(axis=(1, 2))
        means = search.errors.mean(axis=1)
        flat = np.ptp(means) <= _NEGLIGIBLE * means.max()  # as with long-only slopes of a fixed sum
        strong_edge = strong_edge and not flat and not at_rest[search.chosen]
        # If every candidate zeroes every slope, then nothing was compared.
        weak_edge = (weak_edge and not flat) or (at_rest.all() and values.min() > 0)
    if weak_edge or strong_edge:
        edge, side = (values.min(), "smaller") if weak_edge else (values.max(), "larger")
        warn(
            f"The best {grid.penalty}, {edge:g}, is at the edge of the grid. Add {side} ones.",
            GridEdgeWarning,
        )


def tell_default_edge(grid: Grid, search: Search) -> None:
    """Past the strong end nothing changes. Past the weak end, the error may go on falling.

    A weak penalty adds an error that grows as its square, so the last step shows what is left.
    """
    weakest, next_weakest = np.argsort(grid.values)[:2]
    if search.least != weakest:
        return
    means = search.errors.mean(axis=1)
    step = grid.values[next_weakest] / grid.values[weakest]
    to_gain = (means[next_weakest] - means[weakest]) / (step**2 - 1)
    noise = standard_error(search.errors[weakest])
    if to_gain > max(noise, _WORTHWHILE * means[weakest], _NEGLIGIBLE * means.max()):
        name = grid.penalty
        warn(
            f"The best {name}, {grid.values[weakest]:g}, is at the edge of the default grid, where "
            f"the error is still falling. Pass {name}s with smaller ones, or 0.",
            GridEdgeWarning,
        )

"""Warn where a better penalty may lie beyond a grid that the user gave."""

import numpy as np

from .._errors import GridEdgeWarning, warn
from .cross_validation import Search
from .grid import Grid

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

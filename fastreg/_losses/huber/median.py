"""Weighted medians, in which a whole weight counts as so many rows."""

import numpy as np

from ..._types import Array
from ..sample import sample_of

NORMAL_QUARTILE = 0.6744897501960817
_SORTED = 2000  # rows, past which a sample first narrows the search
_TIE = 1e-13  # the rounding of summed weights


def middle_rows(values: Array, weights: Array | None, half: float, below: float = 0.0) -> Array:
    """The two rows whose mean is the median, or none if it is not among these.

    ``half`` is half of all the weight, and ``below`` is that of other rows with smaller values.
    """
    if len(values) > _SORTED and (near := _near_median(values, weights, half, below)) is not None:
        return near
    order = np.argsort(values)
    running = np.arange(1.0, len(order) + 1) if weights is None else weights[order].cumsum()
    targets = half * np.array([1 - _TIE, 1 + _TIE]) - below
    places = np.searchsorted(running, targets)
    return order[places] if targets[0] > 0 and places[1] < len(order) else order[:0]


def _near_median(values: Array, weights: Array | None, half: float, below: float) -> Array | None:
    """None if a sample misleads, or narrows nothing."""
    sample = sample_of(len(values), None, 2 * int(len(values) ** 0.6))
    total = len(values) if weights is None else weights.sum()
    order = sample[np.argsort(values[sample])]
    running = np.arange(1.0, len(order) + 1) if weights is None else weights[order].cumsum()
    shares = (half - below) / total + np.array([-2, 2]) / len(order) ** 0.5
    low, high = np.interp(shares * running[-1], running, values[order], -np.inf, np.inf)
    under = values < low
    near = np.flatnonzero((values <= high) ^ under)
    if 2 * len(near) > len(values):
        return None
    below += np.count_nonzero(under) if weights is None else np.einsum("i,i", weights, under)
    found = middle_rows(values[near], None if weights is None else weights[near], half, below)
    return near[found] if len(found) else None

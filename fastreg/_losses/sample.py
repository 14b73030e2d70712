"""Samples of the rows, which are the same on every run."""

import numpy as np

from .._types import Array

SAMPLE_ROWS = 2**14


def scatter(places: Array) -> Array:
    """A fixed number in (0, 1) for each row, which no order of the data is aligned with."""
    bits = (places.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(31)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52


def sample_of(rows: int, weights: Array | None, size: int = SAMPLE_ROWS) -> Array:
    """The places of up to ``size`` rows that count, one from each equal stretch of them."""
    kept = None if weights is None or weights.all() else np.flatnonzero(weights)
    count = rows if kept is None else len(kept)
    places = np.arange(min(count, size))
    if count > size:
        edges = np.arange(size + 1) * count // size
        places = edges[:-1] + (scatter(places) * np.diff(edges)).astype(int)
    return places if kept is None else kept[places]

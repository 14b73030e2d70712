"""Restore the singletons' features, which files and pickles leave out.

What a level explains of the features is their mean in its rows, which for a singleton is the row
itself. Predictions do not need it, and whatever is given the fitted rows again can work it out.
"""

import numpy as np

from .._data.panel import RowLevels
from .._passes.sweep import in_chunks
from .._source.source import Source
from .._types import Array


def _peeling_order(places: Array) -> list[tuple[Array, Array]]:
    """Rounds of rows and a level that each has to itself, once the earlier rounds are gone.

    ``places`` is of shape (sets, rows), with -1 for a level that is not to be used.
    """
    rounds = []
    rows = np.arange(places.shape[1])
    while len(rows):
        left = places[:, rows]
        _, numbers, counts = np.unique(left, return_inverse=True, return_counts=True)
        own = np.where(counts[numbers].reshape(left.shape) == 1, left, -1).max(axis=0)
        if (own < 0).all():  # these are not the fitted rows, which their residuals will show
            break
        rounds.append((rows[own >= 0], own[own >= 0]))
        rows = rows[own < 0]
    return rounds


def restored_features(
    features: Array, centre: Array, source: Source, levels: RowLevels, kept: Array
) -> Array:
    """``feature_effects``, with the unsaved levels' chosen to fit their singletons exactly."""
    unsaved = np.isnan(features.sum(axis=1))
    features = np.where(unsaved[:, None], 0.0, features)
    places = levels.codes + levels.firsts[:-1, None]
    singletons = np.flatnonzero(unsaved[places].any(axis=0) & kept)
    if not len(singletons):
        return features
    places = places[:, singletons]
    chunks = in_chunks(source.take(singletons), centre[: source.features])
    values = np.vstack([rows.values[: source.features].T for _, rows in chunks])
    for rows, own in reversed(_peeling_order(np.where(unsaved[places], places, -1))):
        features[own] = values[rows] - features[places[:, rows]].sum(axis=0)
    return features

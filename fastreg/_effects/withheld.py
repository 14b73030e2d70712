"""Keep singletons' features out of files and pickles.

What a level explains of the features is their mean in its rows, which for a singleton is the row
itself. Predictions do not need it, and whatever is given the fitted rows again can work it out.
"""

import numpy as np

from .._data.panel import RowLevels
from .._passes.sweep import in_chunks
from .._source.source import Source
from .._types import Array, Record


def blind_effects(record: Record) -> Array:
    """Each level's part in the dependency of redundant features."""
    if "blind_effects" in record:
        return record["blind_effects"]
    return record["feature_effects"][:, : len(record["blind"])] @ record["blind"]


def for_saving(record: Record) -> Record:
    """The record with NaN for the features of levels that have only singletons."""
    if "idle_levels" not in record:
        return record
    saved = dict(record)
    idle = saved.pop("idle_levels")
    saved["feature_effects"] = np.where(idle[:, None], np.nan, record["feature_effects"])
    if "blind" in record:
        saved["blind_effects"] = blind_effects(record)
    return saved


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


def restored_features(record: Record, source: Source, levels: RowLevels, kept: Array) -> Array:
    """``feature_effects``, with the withheld levels' chosen to fit their singletons exactly."""
    features = record["feature_effects"]
    withheld = np.isnan(features).any(axis=1)
    features = np.where(withheld[:, None], 0.0, features)
    places = levels.codes + levels.firsts[:-1, None]
    singletons = np.flatnonzero(withheld[places].any(axis=0) & kept)
    if not len(singletons):
        return features
    places = places[:, singletons]
    centre = np.append(record["centre"], record.get("instrument_centre", ()))[: source.features]
    chunks = in_chunks(source.take(singletons), centre)
    values = np.vstack([rows.values[: source.features].T for _, rows in chunks])
    for rows, own in reversed(_peeling_order(np.where(withheld[places], places, -1))):
        features[own] = values[rows] - features[places[:, rows]].sum(axis=0)
    return features

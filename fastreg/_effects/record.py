"""Add the effects to the record of a fit that was solved from their within moments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.panel import spans_of
from .._types import Array, Record
from .census import Census
from .links import Links

_UNLINKED = 5e4  # makes a random gap of 1e-5 between two levels' null effects count


class Structure(NamedTuple):
    """What is known of the levels, whatever the columns."""

    sizes: Sequence[int]
    weights: Array
    census: Census
    links: Links | None = None  # with several sets


class Explained(NamedTuple):
    """What the effects explain of some features and targets, in the user's units."""

    table: Array  # (levels, columns), about the columns' means
    spread: Array  # the roots of the targets' sums of squares about their means, but for singletons
    log_weight: float  # likewise


def _normalise(effects: Array, structure: Structure) -> Array:
    """Centre each set in place, and the second in each connected part. Return what was taken."""
    spans = spans_of(structure.sizes)
    weights = structure.weights
    links = structure.links
    if links is not None and links.parts(1, 0).any():
        first, second = spans[:2]
        parts = links.parts(1, 0)
        part_weights = np.bincount(parts, weights[second])
        for column in effects.T:
            with np.errstate(invalid="ignore"):  # a part's weight may have underflowed
                means = np.bincount(parts, weights[second] * column[second]) / part_weights
            column[first] += means[links.parts(0, 1)]
            column[second] -= means[parts]
    taken = np.zeros(effects.shape[1])
    for span in spans:
        mean = np.einsum("l,lk->k", weights[span], effects[span]) / weights[span].sum()
        effects[span] -= mean
        taken += mean
    return taken


def _unlinked(links: Links) -> Array:
    """A number for each level. They add up to nothing in the rows that the panel determines."""
    spans = links.levels.spans
    marks = np.zeros(spans[-1].stop) if links.null is None else links.null * _UNLINKED
    marks[spans[0]] += links.parts(0, 1)
    marks[spans[1]] -= links.parts(1, 0)
    return marks


def _dependencies(structure: Structure, redundant_features: bool) -> Record:
    """What predictions need to know of effects that other effects, or features, could explain."""
    links = structure.links
    if links is None:
        return {"level_weights": structure.weights}
    found = {}
    if not all(links.pinned):
        parts = links.table()
        if parts.any():
            found["level_parts"] = parts
        if parts.any() or links.null is not None:
            found["unlinked"] = _unlinked(links)
    if found or redundant_features:
        found["level_shares"] = structure.weights / structure.weights[: structure.sizes[0]].sum()
    return found


def with_effects(
    record: Record, structure: Structure, explained: Explained, intercept: bool
) -> Record:
    """``record`` has an intercept in any case, since the effects span one."""
    theta = record["theta"].copy()
    slopes = theta[1:]
    features = explained.table[:, : -theta.shape[1]]  # with any instruments after them
    effects = np.einsum("lj,jk->lk", features[:, : len(slopes)], -slopes)
    effects += explained.table[:, features.shape[1] :]
    taken = _normalise(effects, structure)
    theta[0] += taken
    census = structure.census
    with np.errstate(all="ignore"):
        unexplained = (record["residual"] / explained.spread) ** 2
    added = {
        "theta": theta if intercept else slopes,
        "identified": record["identified"][0 if intercept else 1 :],
        "level": record["level"] + taken,
        "r2": np.where(explained.spread > 0, 1 - unexplained, np.nan),
        "r2_within": record["r2"],
        "rank": record["rank"] - 1 + census.parameters,
        "log_weight": explained.log_weight,
        "effects": effects,
        "overall": theta[0],
        "feature_effects": features,
        "singletons": census.singletons,
        "counted_levels": np.array(census.levels),
        "components": census.components,
    }
    if census.singletons and census.idle is not None:
        added["idle_levels"] = census.idle
    return record | added | _dependencies(structure, "blind" in record)

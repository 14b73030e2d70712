"""Add the effects to the record of a fit that was solved from their within moments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._inputs.panel import spans_of
from ..._passes.effects.census import Census
from ..._types import Array, Record

_UNLINKED = 5e4  # makes a random gap of 1e-5 between two levels' null effects count


class Structure(NamedTuple):
    """What is known of the levels, whatever the columns."""

    sizes: Sequence[int]
    weights: Array
    census: Census
    roots: Array | None = None  # of the first two sets' connected parts


class Explained(NamedTuple):
    """What the effects explain of some features and targets, in the user's units."""

    table: Array  # (levels, columns), about the columns' means
    spread: Array  # the roots of the targets' sums of squares about their means, but for singletons
    log_weight: float  # likewise
    null: Array | None = None  # random effects that cancel in every fitted row


def _normalise(effects: Array, structure: Structure) -> Array:
    """Centre each set in place, and the second in each connected part. Return what was taken."""
    spans = spans_of(structure.sizes)
    weights = structure.weights
    roots = structure.roots
    if roots is not None and roots.any():
        first, second = spans[:2]
        part_weights = np.bincount(roots[second], weights[second])
        for column in effects.T:
            with np.errstate(invalid="ignore"):  # most levels are no part's root
                means = np.bincount(roots[second], weights[second] * column[second]) / part_weights
            column[first] += means[roots[first]]
            column[second] -= means[roots[second]]
    taken = np.zeros(effects.shape[1])
    for span in spans:
        mean = np.einsum("l,lk->k", weights[span], effects[span]) / weights[span].sum()
        effects[span] -= mean
        taken += mean
    return taken


def _unlinked(structure: Structure, null: Array | None) -> Record:
    """A number for each level. They add up to nothing in the rows that the panel determines."""
    roots = structure.roots
    if roots is None or (null is None and not roots.any()):
        return {}
    marks = np.zeros(len(structure.weights)) if null is None else null * _UNLINKED
    first, second = spans_of(structure.sizes)[:2]
    marks[first] += roots[first]
    marks[second] -= roots[second]
    return {"unlinked": marks}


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
    if len(structure.sizes) == 1:
        added["level_weights"] = structure.weights
    return record | added | _unlinked(structure, explained.null)

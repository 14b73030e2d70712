"""Clustered errors, from one pass that sums the rows' scores by cluster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data.panel import RowLevels
from ..._effects.census import count_distinct, is_nested
from ..._effects.passes.engine import Engine
from ..._effects.rows import FittedRows
from ..._source.source import kept_rows
from ..._types import Array
from .classical import Inference
from .dependence import Dependence, Way
from .intersections import Intersections, intersect
from .score_sums import cluster_products
from .shares import Partition


class Sandwich(NamedTuple):
    meat: Array
    t_freedom: int  # should its tests use the t distribution
    correction: float  # the factor for small samples that is in the meat, or in its first way
    partitions: list[Partition]  # the clusters that make it up, unless those are the observations


def _side_by_side(ways: Sequence[Way | Intersections]) -> RowLevels:
    codes = np.stack([way.codes for way in ways]) if ways[1:] else ways[0].codes[None]
    return RowLevels(codes, tuple(way.size for way in ways))


def _products(
    engine: Engine,
    inference: Inference,
    fitted: FittedRows,
    ways: list[Way],
    both: Intersections | None,
) -> Array:
    """For each target, the products of each way's clusters, and then of any intersections."""
    levels = _side_by_side(ways if both is None else [*ways, both])
    spans = levels.spans
    if both is None or both.lone_products is None:
        return cluster_products(engine, inference, fitted, levels, spans)
    spans[2] = slice(spans[2].start + 1, spans[2].stop)  # the first entry has the lone rows
    products = cluster_products(engine, inference, fitted, levels, spans)
    products[:, 2] += both.lone_products
    return products


def nested_sets(fitted: FittedRows, way: Way, counted: Array | None) -> list[bool]:
    """For each absorbed set, whether every level lies within one cluster."""
    if fitted.keys is None:
        return []
    rows = slice(None) if counted is None else counted
    return [
        way.absorbed_set == s or is_nested(codes[rows], size, way.codes[rows])
        for s, (codes, size) in enumerate(zip(*fitted.keys.levels, strict=True))
    ]


def freedom_beside(
    inference: Inference, fitted: FittedRows, nested: list[bool], counted: Array | None
) -> int:
    """The rows less the parameters, among which a nested set counts as one."""
    if not any(nested):
        return inference.freedom
    return inference.freedom + fitted.spared_by(nested, inference.covariance, counted)


def effects_by_cluster(
    inference: Inference, fitted: FittedRows, way: Way, nested: list[bool]
) -> Array:
    """What the ``nested`` sets' effects add to the intercept's scores, of shape (clusters, k)."""
    assert fitted.keys is not None
    source = fitted.source
    levels = fitted.keys.levels
    rows = kept_rows(source) if source.screened else slice(None)
    weights = None if source.weights is None else source.weight_values()[rows]
    sums = np.zeros((way.size, source.targets))
    absorbed = fitted.absorbed
    assert absorbed is not None
    for s in np.flatnonzero(nested):
        codes = levels.codes[s][rows]
        totals = inference.level_weights
        if totals is None:
            totals = np.bincount(codes, weights, levels.sizes[s])
        effects = absorbed.values[levels.spans[s]] * totals[:, None]
        if way.absorbed_set == s:
            sums += effects
        else:
            homes = np.zeros(levels.sizes[s], np.int32)
            homes[codes] = way.codes[rows]
            np.add.at(sums, homes, effects)
    return sums * (inference.basis[0, 0] / inference.safe_sigma)


def with_intercept(meat: Array, variances: Array) -> Array:
    """Effects that are nested in the clusters take up the noise of the intercept, their mean.

    The residuals sum to zero in each cluster, so its error comes from how the effects vary, and
    from what a second way of clustering finds beyond the intersections.
    """
    variances = variances + meat[:, 0, 0].clip(0)
    meat[:, 0] = 0.0
    meat[:, :, 0] = 0.0
    meat[:, 0, 0] = variances
    return meat


def _partitions(engine: Engine, ways: list[Way]) -> list[Partition]:
    if len(ways) == 1:
        return [Partition(lambda: ways[0].codes)]
    left, right = ways

    def pairs() -> Array:
        codes = np.empty_like(left.codes)
        engine.number_integers(left.codes * np.int64(right.size) + right.codes, codes)
        return codes

    return [Partition(lambda: left.codes), Partition(lambda: right.codes), Partition(pairs, -1.0)]


def clustered(inference: Inference, fitted: FittedRows, dependence: Dependence) -> Sandwich:
    _, engine, ways, _, _ = dependence
    both = intersect(engine, inference, fitted, *ways) if len(ways) == 2 else None
    by_target = _products(engine, inference, fitted, ways, both)

    counted = fitted.counted()
    clusters = [way.size if counted is None else count_distinct(way.codes[counted]) for way in ways]
    fewest = min(clusters)
    if fewest < 2:
        raise ValueError("by must have at least two clusters.")
    if inference.follows_fixest:
        clusters = [fewest] * by_target.shape[1]
    elif both is not None:
        clusters.append(both.count(counted))
    counts = np.array(clusters)
    nested = np.array([nested_sets(fitted, way, counted) for way in ways], bool)
    freedom = freedom_beside(inference, fitted, list(np.logical_or.reduce(nested)), counted)
    factors = counts / (counts - 1) * (inference.count - 1) / freedom
    factors[2:] *= -1  # the intersections are in both ways
    meat = np.einsum("w,kwij->kij", factors, by_target)
    if nested.any() and inference.intercept:
        nested[1:] &= ~nested[0]  # a set counts once
        pairs = zip(ways, nested.tolist(), strict=True)
        effects = np.vstack([effects_by_cluster(inference, fitted, *pair) for pair in pairs])
        meat = with_intercept(meat, (effects**2).sum(axis=0) * fewest / (fewest - 1))
    return Sandwich(meat, fewest - 1, float(factors[0]), _partitions(engine, ways))

"""Clustered errors, from one pass that sums the rows' scores by cluster."""

from typing import NamedTuple

import numpy as np

from ..._data.panel import RowLevels
from ..._effects.counting import count_distinct, is_nested
from ..._effects.passes.engine import Engine
from ..._effects.rows import FittedRows
from ..._source.source import kept_rows
from ..._types import Array
from .classical import Inference
from .dependence import Dependence, Way
from .leverage import Partition
from .scores import Scores, whitened_products

_ROWS_AN_ENTRY = 8  # with which a table's entries cost less than another pass


class Sandwich(NamedTuple):
    meat: Array
    t_freedom: int  # should its tests use the t distribution
    correction: float  # the factor for small samples that is in the meat, or in its first way
    partitions: list[Partition]  # the clusters that make it up, unless those are the observations
    power: int = 0  # of 1 - leverage, that each row's products were divided by
    expected_meat: Array | None = None  # from a kind that knows which errors it cannot give
    nested_slopes: int = 0  # of absorbed levels within the clusters, which the correction counts


class _Intersections(NamedTuple):
    """Of two ways of clustering, whose products both ways count.

    Often most rows have one to themselves, as with workers and years. A table of those would be
    as large as the data, so their products are summed straight from the rows.
    """

    codes: Array  # each row's entry in a table
    size: int  # of that table
    lone_products: Array | None = None  # for each target, of the rows that have the code 0

    def count(self, counted: Array | None) -> int:
        """How many the ``counted`` rows lie in."""
        codes = self.codes if counted is None else self.codes[counted]
        if self.lone_products is None:
            return count_distinct(codes)
        rows = np.bincount(codes)
        return int(rows[0] + np.count_nonzero(rows[1:]))


def _intersect(scores: Scores, left: Way, right: Way) -> _Intersections:
    cheap_entries = scores.fitted.source.rows // _ROWS_AN_ENTRY
    possible = left.size * right.size
    if possible <= cheap_entries:
        return _Intersections(left.codes * np.int32(right.size) + right.codes, possible)

    codes = np.empty_like(left.codes)
    size = 1 + scores.engine.number_pairs(left.codes, right.codes, codes)
    lone = codes == 0
    lone_rows = int(np.count_nonzero(lone))
    if lone_rows > cheap_entries:
        products = scores.summed_products(lone)
        if products is not None:
            return _Intersections(codes, size, products)
    codes[lone] = np.arange(size, size + lone_rows)
    return _Intersections(codes, size + lone_rows)


def _products(scores: Scores, ways: list[Way], both: _Intersections | None) -> Array:
    """For each target, the products of each way's clusters, and then of any intersections."""
    each: list[Way | _Intersections] = [*ways] if both is None else [*ways, both]
    codes = np.stack([way.codes for way in each]) if each[1:] else each[0].codes[None]
    levels = RowLevels(codes, tuple(way.size for way in each))
    spans = levels.spans
    lone = None if both is None else both.lone_products
    if lone is not None:
        spans[2] = slice(spans[2].start + 1, spans[2].stop)  # the first entry has the lone rows

    def finish(table: Array, whitening: Array) -> Array:
        return np.array([whitened_products(table[span], whitening) for span in spans])

    products = scores.by_cluster(levels, finish)
    if lone is not None:
        products[:, 2] += lone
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


def clustered(scores: Scores, dependence: Dependence) -> Sandwich:
    inference, fitted, engine = scores
    ways = dependence.ways
    both = _intersect(scores, *ways) if len(ways) == 2 else None
    by_target = _products(scores, ways, both)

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
    in_either = list(np.logical_or.reduce(nested))
    freedom = freedom_beside(inference, fitted, in_either, counted)
    factors = counts / (counts - 1) * (inference.count - 1) / freedom
    factors[2:] *= -1  # the intersections are in both ways
    meat = np.einsum("w,kwij->kij", factors, by_target)
    if nested.any() and inference.intercept:
        nested[1:] &= ~nested[0]  # a set counts once
        pairs = zip(ways, nested.tolist(), strict=True)
        effects = np.vstack([effects_by_cluster(inference, fitted, *pair) for pair in pairs])
        meat = with_intercept(meat, (effects**2).sum(axis=0) * fewest / (fewest - 1))
    partitions = _partitions(engine, ways)
    slopes = fitted.slopes_of(in_either, counted)
    return Sandwich(meat, fewest - 1, float(factors[0]), partitions, nested_slopes=slopes)

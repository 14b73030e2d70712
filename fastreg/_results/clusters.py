"""Clustered errors, from one pass that sums the rows' scores by cluster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.columns import Columns
from .._inputs.keys import key_columns
from .._inputs.panel import RowLevels
from .._inputs.rows import kept_rows
from .._passes.effects.census import count_distinct, is_nested
from .._passes.effects.engine import Engine
from .._passes.effects.keys import number_keys
from .._types import Array, Data
from .absorbed import FittedRows, census_of
from .inference import Inference
from .intersections import Intersections, Way, intersect
from .score_sums import cluster_products, engine_of


class Sandwich(NamedTuple):
    meat: Array
    t_freedom: int  # should its tests use the t distribution


def _number(engine: Engine, fitted: FittedRows, columns: list[tuple[Columns, int]]) -> RowLevels:
    keys = number_keys(engine, columns, sort=False)
    lacking = keys.lacking()
    if lacking is not None:
        faults = np.flatnonzero(lacking & kept_rows(fitted.source))
        if len(faults):
            raise ValueError(f"by has a missing key in row {faults[0]}.")
        keys.codes[:, lacking] = 0
    return RowLevels(keys.codes, tuple(max(1, len(found.levels)) for found in keys.found))


def _read_ways(engine: Engine, fitted: FittedRows, by: Data) -> list[Way]:
    X, _, y = fitted.source.origin
    columns = key_columns(by, X, "by", y)
    if len(columns) > 2:
        raise ValueError(f"by must have one column, or two for two ways; got {len(columns)}.")
    ways = []
    if fitted.keys is not None:  # a column that is also absorbed has its codes already
        absorbed = fitted.keys.columns
        codes, sizes = fitted.keys.levels
        sets = [absorbed.index(column) for column in columns if column in absorbed]
        ways = [Way(codes[s], sizes[s], s) for s in sets]
        columns = [column for column in columns if column not in absorbed]
    if columns:
        ways += map(Way, *_number(engine, fitted, columns))
    return ways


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
    size = 24 * sum(levels.sizes) * (fitted.source.features + 8)
    check_memory(size, f"{max(levels.sizes):,} clusters", "Use fewer clusters.")
    spans = levels.spans
    if both is None or both.lone_products is None:
        return cluster_products(engine, inference, fitted, levels, spans)
    spans[2] = slice(spans[2].start + 1, spans[2].stop)  # the first entry has the lone rows
    products = cluster_products(engine, inference, fitted, levels, spans)
    products[:, 2] += both.lone_products
    return products


def _nested_sets(fitted: FittedRows, ways: list[Way], counted: Array | None) -> list[bool]:
    """For each absorbed set, whether every level lies within one cluster."""
    if fitted.keys is None:
        return []
    rows = slice(None) if counted is None else counted
    return [
        any(way.absorbed_set == s for way in ways)
        or any(is_nested(codes[rows], size, way.codes[rows]) for way in ways)
        for s, (codes, size) in enumerate(zip(*fitted.keys.levels, strict=True))
    ]


def _freedom(inference: Inference, nested: list[bool]) -> int:
    """The rows less the parameters, among which a nested set counts as one."""
    if not any(nested):
        return inference.freedom
    census = census_of(inference.record)
    levels = [1 if inside else size for inside, size in zip(nested, census.levels, strict=True)]
    fewer = census._replace(levels=levels, components=1 if any(nested[:2]) else census.components)
    return inference.freedom + census.parameters - fewer.parameters


def clustered(inference: Inference, fitted: FittedRows, by: Data) -> Sandwich:
    engine = engine_of(fitted)
    ways = _read_ways(engine, fitted, by)
    both = intersect(engine, inference, fitted, *ways) if len(ways) == 2 else None
    by_target = _products(engine, inference, fitted, ways, both)

    counted = fitted.counted(inference.record)
    clusters = [way.size if counted is None else count_distinct(way.codes[counted]) for way in ways]
    fewest = min(clusters)
    if fewest < 2:
        raise ValueError("by must have at least two clusters.")
    if inference.follows_fixest:
        clusters = [fewest] * by_target.shape[1]
    elif both is not None:
        clusters.append(both.count(counted))
    counts = np.array(clusters)
    nested = _nested_sets(fitted, ways, counted)
    factors = counts / (counts - 1) * (inference.count - 1) / _freedom(inference, nested)
    factors[2:] *= -1  # the intersections are in both ways
    meat = np.einsum("w,kwij->kij", factors, by_target)
    if any(nested) and inference.intercept:
        # The residuals then sum to zero in each cluster, and the intercept errs only with the
        # slopes. Subtracting the intersections would give it a negative variance.
        meat[:, 0] = 0.0
        meat[:, :, 0] = 0.0
    return Sandwich(meat, fewest - 1)

"""Clustered errors, from one pass that sums the rows' scores by cluster."""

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
from .score_sums import cluster_products, engine_of


class Sandwich(NamedTuple):
    meat: Array
    t_freedom: int  # should its tests use the t distribution


def _number(engine: Engine, fitted: FittedRows, column: tuple[Columns, int]) -> tuple[Array, int]:
    """A column's codes and their count. One that is also absorbed has them already."""
    if fitted.keys is not None and column in fitted.keys.columns:
        s = fitted.keys.columns.index(column)
        return fitted.keys.levels.codes[s], fitted.keys.levels.sizes[s]
    keys = number_keys(engine, [column], sort=False)
    (codes,) = keys.codes
    lacking = keys.lacking()
    if lacking is not None:
        faults = np.flatnonzero(lacking & kept_rows(fitted.source))
        if len(faults):
            raise ValueError(f"by has a missing key in row {faults[0]}.")
        codes[lacking] = 0
    return codes, max(1, len(keys.found[0].levels))


def _read_clusters(engine: Engine, fitted: FittedRows, by: Data) -> RowLevels:
    """One way, or else two and then their intersections."""
    X, _, y = fitted.source.origin
    columns = key_columns(by, X, "by", y)
    if len(columns) > 2:
        raise ValueError(f"by must have one column, or two for two ways; got {len(columns)}.")
    codes, sizes = zip(*(_number(engine, fitted, column) for column in columns), strict=True)
    if len(columns) == 1:
        return RowLevels(codes[0][None], sizes)
    ways = np.empty((3, fitted.source.rows), np.int32)
    ways[0], ways[1] = codes
    return RowLevels(ways, (*sizes, engine.number_pairs(RowLevels(ways[:2], sizes), ways[2])))


def _nested_sets(fitted: FittedRows, ways: RowLevels, counted: Array | None) -> list[bool]:
    """For each absorbed set, whether every level lies within one cluster."""
    if fitted.keys is None:
        return []
    rows = slice(None) if counted is None else counted
    clusters = [codes[rows] for codes in ways.codes[:2]]
    return [
        np.shares_memory(codes, ways.codes)
        or any(is_nested(codes[rows], size, way) for way in clusters)
        for codes, size in zip(*fitted.keys.levels, strict=True)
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
    source = fitted.source
    engine = engine_of(fitted)
    ways = _read_clusters(engine, fitted, by)
    size = 24 * sum(ways.sizes) * (source.features + 8)
    check_memory(size, f"{max(ways.sizes):,} clusters", "Use fewer clusters.")

    by_target = cluster_products(engine, inference, fitted, ways)
    counted = fitted.counted(inference.record)
    counts = np.array(ways.sizes)
    if counted is not None:
        counts = np.array([count_distinct(codes[counted]) for codes in ways.codes])
    fewest = int(counts[:2].min())
    if fewest < 2:
        raise ValueError("by must have at least two clusters.")
    if inference.follows_fixest:
        counts[:] = fewest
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

"""Clustered errors, from one pass that sums the rows' scores by cluster."""

from collections import deque
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.columns import Columns
from .._inputs.keys import key_columns
from .._inputs.panel import Effects, RowLevels
from .._inputs.rows import kept_rows
from .._inputs.source import Source
from .._inputs.target_chunks import each_target
from .._moments.solution import generic
from .._passes.effects.census import count_distinct, is_nested
from .._passes.effects.engine import Engine, panel_engine
from .._passes.effects.keys import number_keys
from .._passes.effects.shapes import LevelSums
from .._types import Array, Data
from .absorbed import FittedRows, census_of
from .inference import Inference
from .scores import scores_of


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
    pairs = np.multiply(codes[0], sizes[1], dtype=np.int64)
    pairs += codes[1]
    return RowLevels(ways, (*sizes, len(engine.number_integers(pairs, ways[2]).levels)))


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


class _Summer:
    """Sums one target's scores by cluster, and sees whether they are those of the fitted rows."""

    def __init__(
        self, engine: Engine, inference: Inference, fitted: FittedRows, source: Source, t: int
    ) -> None:
        self.engine = engine
        self.inference = inference
        self.source = source
        self.sigma = inference.safe_sigma[t]
        self.residual = inference.record["residual"][t] / self.sigma
        centre, self.whitener = inference.whitening(source.features)
        self.coordinates = source.identity()
        self.coordinates.shift[:-1] = np.append(centre, inference.record["level"][t])
        self.combination = np.zeros(source.columns)
        self.combination[: len(inference.slopes)] = -inference.slopes[:, t] / self.sigma
        self.combination[-1] = 1 / self.sigma
        self.effects = fitted.effects
        if fitted.effects is not None and fitted.source.targets > 1:
            levels, whole = fitted.effects
            table = engine.new_table(len(whole), source.columns)
            table[:, : source.columns] = whole[:, [*range(source.features), source.features + t]]
            self.effects = Effects(levels, table)

    def _sum(self, ways: RowLevels, combination: Array) -> LevelSums:
        return self.engine.sum_by_level(
            self.source, self.coordinates, ways, self.effects, combination
        )

    def _instruments_look_right(self) -> bool:
        """Any mixture of the whitened fitted features has the length of its coefficients."""
        mixture = generic(len(self.whitener))
        nowhere = RowLevels(np.zeros((0, self.source.rows), np.int32), ())
        squares = self._sum(nowhere, np.append(mixture @ self.whitener, 0.0)).squares
        return bool(abs(squares - mixture @ mixture) <= 1e-6 * (mixture @ mixture))

    def products(self, ways: RowLevels) -> tuple[list[Array], bool]:
        """For each way, the products of its clusters' scores. And whether all looks right."""
        table, squares = self._sum(ways, self.combination)
        whitening = np.zeros((len(self.inference.basis), table.shape[1]))
        whitening[len(whitening) - len(self.whitener) :, : self.source.features] = self.whitener
        if self.inference.intercept:
            whitening[0, self.source.columns] = self.inference.basis[0, 0]
        with np.errstate(all="ignore"):
            found = [_whitened_products(table[span], whitening) for span in ways.spans]
            plausible = abs(np.sqrt(squares) - self.residual) <= 1e-6 * self.residual
        if self.inference.instrumented:
            plausible = plausible and self._instruments_look_right()
        return found, bool(plausible)


def _whitened_products(sums: Array, whitening: Array) -> Array:
    """In pieces that stay in cache, and are too small for BLAS to wake its threads for."""
    products = np.zeros((len(whitening), len(whitening)))
    size = max(256, 2**17 // whitening.size if whitening.size else 0)
    for start in range(0, len(sums), size):
        scores = sums[start : start + size] @ whitening.T
        products += scores.T @ scores
    return products


def _has_fitted_weights(inference: Inference, source: Source) -> bool:
    if not source.screened:
        return inference.had_rows(source.rows, source.rows)
    weights = source.weight_values()[kept_rows(source)]
    return inference.had_rows(len(weights), weights.sum())


def clustered(inference: Inference, fitted: FittedRows, by: Data) -> Sandwich:
    source = fitted.source
    engine = fitted.keys.engine if fitted.keys else panel_engine(source.rows, source.columns, 1)
    ways = _read_clusters(engine, fitted, by)
    size = 24 * sum(ways.sizes) * (source.features + 8)
    check_memory(size, f"{max(ways.sizes):,} clusters", "Use fewer clusters.")

    by_target = []
    plausible = _has_fitted_weights(inference, source)
    for t, one in enumerate(each_target(source)):
        products, looks_right = _Summer(engine, inference, fitted, one, t).products(ways)
        by_target.append(products)
        plausible &= looks_right
    if not plausible:  # a closer look finds the fault, or that the residuals are only rounding
        deque(scores_of(inference, fitted), maxlen=0)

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

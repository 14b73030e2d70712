"""The products of a fit's scores, by passes that form no array of them.

A row's score is its weight, times its residual over sigma, times its whitened features. These
passes sum first and whiten afterwards. ``scores.py`` goes row by row, and is the one to read.
"""

import operator
from collections import deque
from collections.abc import Callable

import numpy as np

from ..._data.panel import Effects, RowLevels
from ..._effects.passes.engine import Engine
from ..._effects.passes.shapes import LevelSums
from ..._effects.rows import FittedRows
from ..._errors import check_memory
from ..._moments.solution import generic
from ..._source.source import Source, kept_rows
from ..._source.subsets import each_target
from ..._threads import run_blocks, split
from ..._types import Array
from .classical import Inference
from .dependence import Way, engine_of
from .scores import kept_weights, scores_of

_MOST_CANCELLED = 1e4  # of the products, as they are whitened
_MOST_FOR_OUR_THREADS = 512  # numbers in the whitening, past which BLAS may use its own


class _Target:
    """One target's scores."""

    def __init__(
        self, engine: Engine, inference: Inference, fitted: FittedRows, source: Source, t: int
    ) -> None:
        self._engine = engine
        self._source = source
        self._instrumented = inference.instrumented
        sigma = inference.safe_sigma[t]
        self._residual = inference.covariance.residual_norm[t] / sigma
        centre, self._whitener = inference.whitening(source.features)
        self.coordinates = source.identity()
        self.coordinates.shift[:-1] = np.append(centre, inference.estimates.level[t])
        self._combination = np.zeros(source.columns)
        self._combination[: len(inference.slopes)] = -inference.slopes[:, t] / sigma
        self._combination[-1] = 1 / sigma

        # This turns [features, target, 1] into the whitened parameters.
        self.whitening = np.zeros((len(inference.basis), source.columns + 1))
        self.whitening[int(inference.intercept) :, : source.features] = self._whitener
        if inference.intercept:
            self.whitening[0, -1] = inference.basis[0, 0]

        self._effects = fitted.effects
        if fitted.effects is not None and fitted.source.targets > 1:
            levels, whole = fitted.effects
            table = engine.new_table(len(whole), source.columns)
            table[:, : source.columns] = whole[:, [*range(source.features), source.features + t]]
            self._effects = Effects(levels, table)

    def sums(self, ways: RowLevels | None = None, combination: Array | None = None) -> LevelSums:
        if ways is None:
            ways = RowLevels(np.zeros((0, self._source.rows), np.int32), ())
        if combination is None:
            combination = self._combination
        rows = self._source, self.coordinates
        return self._engine.sum_by_level(*rows, ways, self._effects, combination)

    def row_products(self) -> Array | None:
        """The products of the rows' scores. None if whitening the sums would lose their digits."""
        rows = self._source, self.coordinates
        lower = np.tril(self._engine.sum_within(*rows, self._effects, self._combination)[0])
        raw = lower + np.tril(lower, -1).T
        whitened = self.whitening @ raw @ self.whitening.T
        uncancelled = self.whitening**2 @ raw.diagonal()
        precise = (uncancelled < _MOST_CANCELLED * whitened.diagonal()).all()
        used = raw.diagonal()[self.whitening.any(axis=0)]
        in_range = (used > 1e-250).all() and np.isfinite(whitened).all()
        return whitened if precise and in_range else None

    def looks_right(self, squares: float) -> bool:
        """Whether this residual sum of squares, and any instruments, are those of the fit."""
        if not abs(np.sqrt(squares) - self._residual) <= 1e-6 * self._residual:
            return False
        if not self._instrumented:
            return True
        # Any mixture of the whitened fitted features has the length of its coefficients.
        mixture = generic(len(self._whitener))
        length = self.sums(combination=np.append(mixture @ self._whitener, 0.0)).squares
        return bool(abs(length - mixture @ mixture) <= 1e-6 * (mixture @ mixture))


def recentred(inference: Inference, fitted: FittedRows) -> FittedRows:
    """The rows, with what float64 lost of their columns' large means as one more effect.

    About the right centre and level, and less any effects, each column has the mean 0.
    """
    source, keys, effects, absorbed = fitted
    if not inference.has_large_offsets:
        return fitted
    centre, _ = inference.whitening(source.features)
    coordinates = source.identity()
    coordinates.shift[:-1] = np.append(centre, inference.estimates.level)
    everyone = RowLevels(np.zeros((1, source.rows), np.int32), (1,))
    engine = engine_of(fitted)
    with np.errstate(all="ignore"):
        (sums,) = engine.sum_by_level(source, coordinates, everyone, effects).table
        means = sums[: source.columns] / sums[source.columns]
    sizes = np.abs(coordinates.shift[:-1])
    sizes[source.features :] += np.abs(inference.estimates.centre) @ np.abs(inference.slopes)
    means[~(np.abs(means) <= 1e-15 * sizes)] = 0.0  # more than rounding shows other rows
    if effects is None:
        effects = Effects(everyone, engine.new_table(1, source.columns))
    effects.table[effects.levels.spans[0], : source.columns] += means
    return FittedRows(source, keys, effects, absorbed)


def _has_fitted_weights(inference: Inference, source: Source) -> bool:
    if not source.screened:
        return inference.had_rows(source.rows, source.rows)
    weights = source.weight_values()[kept_rows(source)]
    weight = weights.sum()
    return inference.had_rows(round(weight, 0) if source.has_counts else len(weights), weight)


def _whitened_products(sums: Array, whitening: Array) -> Array:
    """In pieces that stay in cache, and are too small for BLAS to wake its threads for."""
    mixing = whitening.T.copy()
    size = max(256, 2**17 // (whitening.size + 1))

    def task(first: int, stop: int) -> Array:
        products = np.zeros((len(whitening), len(whitening)))
        with np.errstate(all="ignore"):
            for start in range(first, stop, size):
                scores = sums[start : start + size, : len(mixing)] @ mixing
                products += scores.T @ scores
        return products

    if whitening.size > _MOST_FOR_OUR_THREADS:
        return task(0, len(sums))
    return run_blocks(task, split(len(sums), 10 + whitening.size / 8, size), operator.iadd)


def _from_sums(
    engine: Engine,
    inference: Inference,
    fitted: FittedRows,
    ways: RowLevels,
    finish: Callable[[Array, Array], Array],
) -> Array:
    """For each target, what ``finish`` makes of the levels' summed scores and their whitening."""
    size = 24 * sum(ways.sizes) * (fitted.source.features + 8)
    check_memory(size, f"{max(ways.sizes):,} clusters", "Use fewer clusters.")
    products = []
    plausible = _has_fitted_weights(inference, fitted.source)
    for t, source in enumerate(each_target(fitted.source)):
        target = _Target(engine, inference, fitted, source, t)
        with np.errstate(all="ignore"):
            table, squares = target.sums(ways)
            products.append(finish(table, target.whitening))
            plausible = plausible and target.looks_right(squares)
    if not plausible:  # a closer look finds the fault, or that the residuals are only rounding
        deque(scores_of(inference, fitted), maxlen=0)
    return np.array(products)


def cluster_products(
    engine: Engine, inference: Inference, fitted: FittedRows, ways: RowLevels, spans: list[slice]
) -> Array:
    """For each target and each span of the ways' levels, the products of their summed scores."""

    def finish(table: Array, whitening: Array) -> Array:
        return np.array([_whitened_products(table[span], whitening) for span in spans])

    return _from_sums(engine, inference, fitted, ways, finish)


def cluster_scores(
    engine: Engine,
    inference: Inference,
    fitted: FittedRows,
    way: Way,
    products: Callable[[Array], Array],
) -> Array:
    """For each target, the ``products`` of its scores, which are (clusters, parameters)."""

    def finish(table: Array, whitening: Array) -> Array:
        return products(table[:, : whitening.shape[1]] @ whitening.T)

    return _from_sums(engine, inference, fitted, RowLevels(way.codes[None], (way.size,)), finish)


def cluster_leverage(
    engine: Engine, inference: Inference, fitted: FittedRows, way: Way, direction: Array
) -> float:
    """The sum over the clusters of ``|Z'Z direction|²``, for their whitened features ``Z``."""
    source = fitted.source
    weights = kept_weights(source)[:, None] if source.screened else None
    ones = source.replace(source.inputs, [np.ones((source.rows, 1))], weights)
    target = _Target(engine, inference, FittedRows(ones), ones, 0)
    target.coordinates.shift[source.features] = 0.0
    combination = np.delete(direction @ target.whitening, -2)  # the target serves as the constant
    table, _ = target.sums(RowLevels(way.codes[None], (way.size,)), combination)
    return float(np.trace(_whitened_products(table, target.whitening)))


def row_products(engine: Engine, inference: Inference, fitted: FittedRows) -> Array | None:
    """For each target, the products of the rows' scores. None if that needs a closer look."""
    if fitted.source.has_counts or not _has_fitted_weights(inference, fitted.source):
        return None
    products = []
    for t, source in enumerate(each_target(fitted.source)):
        target = _Target(engine, inference, fitted, source, t)
        with np.errstate(all="ignore"):
            whitened = target.row_products()
            if whitened is None or not target.looks_right(target.sums().squares):
                return None
        products.append(whitened)
    return np.array(products)


def lone_products(
    engine: Engine, inference: Inference, fitted: FittedRows, lone: Array
) -> Array | None:
    """As `cluster_products`, for marked rows that are a cluster each. None if digits are lost."""
    rows = fitted.source
    if not lone.all():
        weights = lone.view(np.uint8)
        if rows.weights is not None:
            weights = np.where(lone, rows.weight_values(), 0.0)
        rows = rows.replace(rows.inputs, rows.outputs, weights[:, None])
    products = []
    for t, source in enumerate(each_target(rows)):
        with np.errstate(all="ignore"):
            whitened = _Target(engine, inference, fitted, source, t).row_products()
        if whitened is None:
            return None
        products.append(whitened)
    return np.array(products)

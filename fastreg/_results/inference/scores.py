"""The scores of a fit, from a second look at its rows. All robust errors come from `Scores`.

A row's score is its weight, times its residual over sigma, times its whitened features. The rows
of a likelihood are its working rows, so that holds for it too. `Scores.chunks` is the one to
read: the other passes sum first and whiten afterwards, and form no array of scores.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._data.panel import Effects, RowLevels
from ..._effects.passes.engine import Engine
from ..._effects.passes.shapes import LevelSums
from ..._effects.rows import FittedRows
from ..._errors import check_memory
from ..._moments.solution import generic
from ..._route import Route
from ..._source.faults import raise_on_non_finite
from ..._source.source import Source, kept_rows, observations, row_counts
from ..._source.subsets import each_target
from ..._threads import run_blocks, split
from ..._types import Array
from .classical import Inference
from .dependence import Way, engine_of

FULL_LEVERAGE = 1 - 1e-10  # that of a row which a parameter has to itself, but for rounding
_MOST_CANCELLED = 1e4  # of the products, as they are whitened
_MOST_FOR_OUR_THREADS = 512  # numbers in the whitening, past which BLAS may use its own
_MOST_UNTHREADED = 1e6  # multiplications, in OpenBLAS's general product


class RowScores(NamedTuple):
    """For some kept rows."""

    rows: Array  # their numbers
    weights: Array
    copies: Array  # the observations that each stands for, which share its weight
    residuals: Array  # (rows, k), over sigma
    whitened: Array  # (rows, parameters)

    def values(self) -> Array:
        """Of shape (k, rows, parameters). Their products are those of all the observations."""
        return (self.residuals.T * (self.weights / np.sqrt(self.copies)))[
            :, :, None
        ] * self.whitened

    @property
    def precisions(self) -> Array:
        """The weight of one observation."""
        return self.weights / self.copies


class _Balance:
    """Checks instruments, which the residuals do not depend on.

    The right ones make whitened fitted features that have unit length, as have their products
    with the whitened real ones.
    """

    def __init__(self, inference: Inference) -> None:
        self.whitener = inference.covariance.whitener
        self.lengths = np.zeros((2, len(self.whitener)))

    def add(self, x: Array, whitened: Array, weights: Array) -> None:
        fitted = whitened[:, whitened.shape[1] - len(self.whitener) :]
        weighted = fitted * weights[:, None]
        self.lengths[0] += np.einsum("ir,ir->r", weighted, fitted)
        self.lengths[1] += np.einsum("ir,ir->r", weighted, x @ self.whitener.T)

    def holds(self) -> bool:
        return bool((np.abs(self.lengths - 1) < 1e-3).all())


def kept_weights(source: Source) -> Array:
    """Each row's weight, which is 0 if it does not count."""
    return np.where(kept_rows(source), source.weight_values(), 0.0)


def copies_of(source: Source) -> Array:
    """The observations that each row stands for, and 1 if it does not count."""
    if not source.has_counts:
        return np.ones(source.rows)
    return np.where(kept_rows(source), row_counts(source), 1.0)


def other_rows() -> ValueError:
    return ValueError(
        "This needs the rows that were fitted, but these give other residuals. Pass the same X "
        "and y, the same offset=, and the same weights= if the fit had any, as Counts if they were."
    )


def some_rows(fitted: FittedRows, rows: Array | slice) -> FittedRows:
    """With what the effects explain of them, but no keys."""
    effects = fitted.effects
    if effects is not None:
        effects = effects._replace(levels=effects.levels.take(rows))
    return FittedRows(fitted.source.take(rows), effects=effects)


def sample_of(fitted: FittedRows, rows: Array) -> FittedRows:
    """The same for a sample, which NumPy reads if that takes little beside a pass."""
    sample = some_rows(fitted, rows)
    if not sample.source.route.in_numpy():
        sample.source.route = Route(allowance=fitted.source.numbers)
    return sample


class TargetScores:
    """One target's scores."""

    def __init__(self, scores: "Scores", source: Source, t: int) -> None:
        inference, fitted, engine = scores
        self._engine = engine
        self._source = source
        self._instrumented = inference.instrumented
        self._is_auxiliary = inference.is_auxiliary
        self.products: Array | None = None  # of the rows' scores, before they are whitened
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

    def row_products(self, checked: bool) -> Array | None:
        """The products of the rows' scores. None if whitening the sums would lose their digits.

        If ``checked``, also None unless the rows look like those that were fitted.
        """
        if self.products is None:
            rows = self._source, self.coordinates
            lower = np.tril(self._engine.sum_within(*rows, self._effects, self._combination)[0])
            self.products = lower + np.tril(lower, -1).T
        raw = self.products
        whitened = self.whitening @ raw @ self.whitening.T
        uncancelled = self.whitening**2 @ raw.diagonal()
        precise = (uncancelled < _MOST_CANCELLED * whitened.diagonal()).all()
        used = raw.diagonal()[self.whitening.any(axis=0)]
        in_range = (used > 1e-250).all() and np.isfinite(whitened).all()
        if not (precise and in_range):
            return None
        if not checked or self._is_auxiliary:
            return whitened
        # Without weights, the constant's scores are the residuals.
        squares = raw[-1, -1] if self._source.weights is None else self.sums().squares
        return whitened if self.looks_right(squares) else None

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


def has_fitted_weights(inference: Inference, source: Source) -> bool:
    if inference.is_auxiliary:
        return True
    if not source.screened:
        return inference.had_rows(source.rows, source.rows)
    weights = source.weight_values()[kept_rows(source)]
    count = observations(source) if source.has_counts else len(weights)
    return inference.had_rows(count, weights.sum())


def whitened_products(sums: Array, whitening: Array) -> Array:
    """In pieces that stay in cache, and are too small for BLAS to wake its threads for."""
    mixing = whitening.T.copy()
    size = max(256, 2**17 // (whitening.size + 1))
    # BLAS threads the symmetric product far sooner than the general one.
    is_small = min(len(sums), size) * len(whitening) ** 2 < _MOST_UNTHREADED

    def task(first: int, stop: int) -> Array:
        products = np.zeros((len(whitening), len(whitening)))
        with np.errstate(all="ignore"):
            for start in range(first, stop, size):
                scores = sums[start : start + size, : len(mixing)] @ mixing
                products += scores.T @ (scores.copy() if is_small else scores)
        return products

    if whitening.size > _MOST_FOR_OUR_THREADS:
        return task(0, len(sums))
    return run_blocks(task, split(len(sums), 10 + whitening.size / 8, size), operator.iadd)


class Scores(NamedTuple):
    """The scores of the ``fitted`` rows, and the sums of them that meats are made of."""

    inference: Inference
    fitted: FittedRows
    engine: Engine

    def chunks(self) -> Iterator[RowScores]:
        """Row by row. At the end it checks that these were the fitted rows."""
        inference, fitted = self.inference, self.fitted
        source = fitted.source
        slopes = inference.slopes
        sigma = inference.safe_sigma
        count = 0
        weight = 0.0
        squares = 0.0
        sizes = 0.0  # of what the residuals are the difference of, which bounds their rounding
        balance = _Balance(inference)
        checked = not inference.is_auxiliary
        counts = row_counts(source) if source.has_counts else None
        for place, (values, weights, _), whitened in inference.chunks(source, fitted.effects):
            if checked and not (np.isfinite(values).all() and np.isfinite(weights).all()):
                raise_on_non_finite(source, droppable=False)
            kept = np.flatnonzero(weights)
            values = values.T
            if len(kept) < len(weights):
                values = values[kept]
                weights = weights[kept]
                whitened = whitened[kept]
            x, _instruments, y = np.hsplit(values, [len(slopes), source.features])
            residuals = (y - x @ slopes) / sigma
            copies = np.ones(len(kept)) if counts is None else counts[place][kept]
            yield RowScores(place.start + kept, weights, copies, residuals, whitened)
            if not checked:
                continue
            count += int(copies.sum())
            weight += weights.sum()
            squares += weights @ residuals**2
            sizes += (
                weights
                @ ((np.abs(y + inference.estimates.level) + np.abs(x) @ np.abs(slopes)) / sigma)
                ** 2
            )
            if inference.instrumented:
                balance.add(x, whitened, weights)
        expected = inference.covariance.residual_norm / sigma
        rounding = 1e-9 * (
            np.sqrt(sizes) + fitted.effects_size(inference.covariance.weight) / sigma
        )
        close = np.abs(np.sqrt(squares) - expected) <= 1e-5 * expected + rounding
        if checked and not (inference.had_rows(count, weight) and close.all()):
            raise other_rows()
        if inference.instrumented and not balance.holds():
            raise ValueError(
                "This needs the instruments that were fitted, but these give another first stage. "
                "Pass the same instruments, in the same order."
            )

    def leverages(self, some: RowScores) -> Array:
        """The diagonal of the hat matrix, which with instruments is the second stage's."""
        inference, fitted, _ = self
        if fitted.keys is None:
            return some.precisions * np.einsum("ij,ij->i", some.whitened, some.whitened)
        within = some.whitened[:, int(inference.intercept) :]
        assert inference.level_weights is not None
        level_weights = inference.level_weights[fitted.keys.levels.codes[0, some.rows]]
        return some.precisions * (np.einsum("ij,ij->i", within, within) + 1 / level_weights)

    def targets(self, source: Source) -> Iterator[TargetScores]:
        return (TargetScores(self, own, t) for t, own in enumerate(each_target(source)))

    def summed_products(self, among: Array | None = None) -> Array | None:
        """The products of the scores of all rows, or those marked. None if digits are lost."""
        source = self.fitted.source
        if among is not None and not among.all():
            weights = among.view(np.uint8)
            if source.weights is not None:
                weights = np.where(among, source.weight_values(), 0.0)
            source = source.replace(source.inputs, source.outputs, weights[:, None])
        products = []
        for target in self.targets(source):
            with np.errstate(all="ignore"):
                own = target.row_products(checked=among is None)
            if own is None:
                return None
            products.append(own)
        return np.array(products)

    def row_products(self, power: int) -> Array:
        """For each target, the products of the scores, over ``1 - leverage`` to the ``power``."""
        source = self.fitted.source
        can_sum = not (power or source.has_counts) and has_fitted_weights(self.inference, source)
        if can_sum and (summed := self.summed_products()) is not None:
            return summed
        products = np.zeros(())
        for some in self.chunks():
            if power:
                leverages = self.leverages(some)
                # A row that a parameter has to itself leaves no residual to judge its variance by.
                room = np.where(leverages < FULL_LEVERAGE, 1 - leverages, np.inf)
                some = some._replace(residuals=some.residuals / (room ** (power / 2))[:, None])
            values = some.values()
            products = products + values.transpose(0, 2, 1) @ values
        return products

    def by_cluster(self, ways: RowLevels, finish: Callable[[Array, Array], Array]) -> Array:
        """For each target, what ``finish`` makes of the clusters' sums and their whitening."""
        source = self.fitted.source
        size = 24 * sum(ways.sizes) * (source.features + 8)
        check_memory(size, f"{max(ways.sizes):,} clusters", "Use fewer clusters.")
        products = []
        plausible = has_fitted_weights(self.inference, source)
        for target in self.targets(source):
            with np.errstate(all="ignore"):
                table, squares = target.sums(ways)
                products.append(finish(table, target.whitening))
                plausible = plausible and target.looks_right(squares)
        # A closer look finds the fault, or that the residuals are only rounding.
        if not (plausible or self.inference.is_auxiliary):
            deque(self.chunks(), maxlen=0)
        return np.array(products)

    def cluster_leverage(self, way: Way, direction: Array) -> float:
        """The sum over the clusters of ``|Z'Z direction|²``, for their whitened features ``Z``."""
        source = self.fitted.source
        weights = kept_weights(source)[:, None] if source.screened else None
        ones = source.replace(source.inputs, [np.ones((source.rows, 1))], weights)
        target = TargetScores(self._replace(fitted=FittedRows(ones)), ones, 0)
        target.coordinates.shift[source.features] = 0.0
        combination = np.delete(direction @ target.whitening, -2)  # the target is the constant
        table, _ = target.sums(RowLevels(way.codes[None], (way.size,)), combination)
        return float(np.trace(whitened_products(table, target.whitening)))

"""Each fitted row's part in the normal equations, from a second look at the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._effects.rows import FittedRows
from ..._source.faults import raise_on_non_finite
from ..._source.source import Source, kept_rows
from ..._types import Array
from .classical import Inference

FULL_LEVERAGE = 1 - 1e-10  # that of a row which a parameter has to itself, but for rounding


class Scores(NamedTuple):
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


def some_rows(fitted: FittedRows, rows: Array | slice) -> FittedRows:
    """With what the effects explain of them, but no keys."""
    effects = fitted.effects
    if effects is not None:
        levels = effects.levels._replace(codes=effects.levels.codes[:, rows])
        effects = effects._replace(levels=levels)
    return FittedRows(fitted.source.take(rows), effects=effects)


def scores_of(inference: Inference, fitted: FittedRows) -> Iterator[Scores]:
    """At the end it checks that these were the fitted rows."""
    source = fitted.source
    slopes = inference.slopes
    sigma = inference.safe_sigma
    count = 0
    weight = 0.0
    squares = 0.0
    sizes = 0.0  # of what the residuals are the difference of, which bounds their rounding
    balance = _Balance(inference)
    for place, (values, weights, _), whitened in inference.chunks(source, fitted.effects):
        if not (np.isfinite(values).all() and np.isfinite(weights).all()):
            raise_on_non_finite(source, droppable=False)
        kept = np.flatnonzero(weights)
        values = values.T
        if len(kept) < len(weights):
            values = values[kept]
            weights = weights[kept]
            whitened = whitened[kept]
        x, _instruments, y = np.hsplit(values, [len(slopes), source.features])
        residuals = (y - x @ slopes) / sigma
        copies = weights if source.has_counts else np.ones(len(kept))
        count += int(copies.sum())
        weight += weights.sum()
        squares += weights @ residuals**2
        sizes += (
            weights
            @ ((np.abs(y + inference.estimates.level) + np.abs(x) @ np.abs(slopes)) / sigma) ** 2
        )
        if inference.instrumented:
            balance.add(x, whitened, weights)
        yield Scores(place.start + kept, weights, copies, residuals, whitened)
    expected = inference.covariance.residual_norm / sigma
    rounding = 1e-9 * (np.sqrt(sizes) + fitted.effects_size(inference.covariance.weight) / sigma)
    close = np.abs(np.sqrt(squares) - expected) <= 1e-5 * expected + rounding
    if not (inference.had_rows(count, weight) and close.all()):
        raise ValueError(
            "This needs the rows that were fitted, but these give other residuals. Pass the "
            "same X and y, and the same weights= if the fit had any, as Counts if they were."
        )
    if inference.instrumented and not balance.holds():
        raise ValueError(
            "This needs the instruments that were fitted, but these give another first stage. "
            "Pass the same instruments, in the same order."
        )


def leverages_of(inference: Inference, fitted: FittedRows, scores: Scores) -> Array:
    """The diagonal of the hat matrix, which with instruments is the second stage's."""
    if fitted.keys is None:
        return scores.precisions * (scores.whitened**2).sum(axis=1)
    within = scores.whitened[:, int(inference.intercept) :]
    assert inference.level_weights is not None
    level_weights = inference.level_weights[fitted.keys.levels.codes[0, scores.rows]]
    return scores.precisions * ((within**2).sum(axis=1) + 1 / level_weights)

"""The cluster jackknife: (G - 1) / G times the products of the changes that leave-outs make.

Effects that are nested in the clusters leave with them, and change nothing in the other rows.
"""

import numpy as np

from ...._data.panel import RowLevels
from ...._effects.counting import count_distinct
from ...._problem.losses import SQUARED, Loss
from ...._source.source import kept_rows
from ...._types import Array
from ..clusters import Sandwich, nested_sets
from ..dependence import Dependence, Way
from ..scores import Scores
from .dummies import dummies_of
from .leave_out import LeaveOuts
from .rows import Regression

# A combination has no error if more than 1 over this of its variance is lost with some cluster.
_LOST_COST = 1e10


def check_jackknife(loss: Loss, instrumented: bool, ways: int) -> None:
    refused = {
        f'loss="{loss.name}", whose leave-outs are no sums by cluster': loss != SQUARED,
        "instruments": instrumented,
        "two ways of clustering": ways > 1,
    }
    for what, is_given in refused.items():
        if is_given:
            raise ValueError(f'"CR3" is not available with {what}. Use "cluster" errors.')


class _Level:
    """The intercept beside effects, which is the mean of what the slopes leave of y.

    Without a cluster it loses that cluster's part, and follows the slopes to the others' centre.
    """

    def __init__(self, scores: Scores, regression: Regression, way: Way) -> None:
        inference, fitted, engine = scores
        source = fitted.source
        clusters = RowLevels(way.codes[None], (way.size,))
        table = engine.sum_by_level(source, regression.coordinates, clusters).table
        sums, weights = table[:, : source.columns], table[:, source.columns, None]
        sums -= weights * (sums.sum(axis=0) / weights.sum())  # the centre's rounding
        sums /= (weights.sum() - weights) * inference.basis[0, 0]
        self.own = (sums @ regression.combinations).T
        self.levers = sums[:, : source.features] @ inference.covariance.whitener.T

    def join(self, changes: Array, lost: Array, losers: Array) -> tuple[Array, Array]:
        """Put it before the slopes."""
        moves = self.own + np.einsum("kgi,gi->kg", changes, self.levers)
        of_lost = np.einsum("li,li->l", lost, self.levers[losers])
        return np.dstack([moves, changes]), np.column_stack([of_lost, lost])


def jackknife(scores: Scores, dependence: Dependence) -> Sandwich:
    inference, fitted, engine = scores
    check_jackknife(inference.model.loss, inference.instrumented, len(dependence.ways))
    (way,) = dependence.ways
    counted = fitted.counted()
    count = way.size if counted is None else count_distinct(way.codes[counted])
    if count < 2:
        raise ValueError("by must have at least two clusters.")

    source = fitted.source
    nested = nested_sets(fitted, way, kept_rows(source) if source.screened else None)
    dummies = None if all(nested) else dummies_of(fitted, inference.model.design.absorbed, nested)
    regression = Regression(scores, dummies)
    found = LeaveOuts(regression, way, engine)
    regression.check()

    changes, lost = (regression.in_parameters(own) for own in (found.changes, found.lost))
    if inference.absorbed and inference.intercept:
        changes, lost = _Level(scores, regression, way).join(changes, lost, found.losers)
    correction = (count - 1) / count
    meat = np.array([own.T @ own for own in changes]) * correction
    expected = np.eye(meat.shape[1]) - _LOST_COST * lost.T @ lost
    return Sandwich(meat, count - 1, correction, [], expected_meat=expected)

"""What a descent is asked to do, how it ended, and its results in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._moments.parts import Covariance, PointEstimates
from ..._source.source import Coordinates, Source, kept_rows, observations
from ..._types import Array
from .objective import Objective, Scaling, dot

Advance: TypeAlias = Callable[[int], object]  # is told of so many more epochs


class Schedule(NamedTuple):
    method: str = "conjugate"
    rate: float | None = None  # None for automatic
    epochs: int = 10_000
    tol: float = 1e-10
    scaling: str | None = "std"
    start: Array | None = None
    progress: bool = False
    may_give_up: bool = False  # whether another solver is waiting to take over
    whitened: bool = False  # whether a float32 factor of the Hessian preconditions the steps


class Ending(NamedTuple):
    theta: Array  # as the objective takes it
    costs: Array  # (epochs + 1, k)
    converged: bool
    rate: float = 0.0  # of batch descent
    reached: float = float("nan")  # by conjugate gradients: the least tol that they met
    too_slow: bool = False  # whether their epochs ran out, or were sure to


@dataclass(frozen=True, eq=False)
class Descent:
    """What a fit keeps of its descent, for ``n`` features, ``p`` parameters and ``k`` targets."""

    cost_history: Array  # (epochs + 1, k)
    converged: bool
    learning_rate: float  # in the scaled coordinates, or 0 for conjugate gradients
    scaled: bool  # whether any scaling was asked for
    scaler_mean: Array  # (n,)
    scaler_scale: Array  # (n,)
    theta_scaled: Array  # (p, k): for the features as they were scaled

    @property
    def epochs(self) -> int:
        return len(self.cost_history) - 1


class Descended(NamedTuple):
    solver: str
    kept: int  # rows
    ending: Ending
    coordinates: Coordinates
    scaling: Scaling
    scaled: bool  # whether any scaling was asked for
    intercept: bool
    weight: float
    l2: Array  # for the level and the slopes
    spread: Array  # of the targets

    @property
    def features(self) -> int:
        return len(self.l2) - 1

    @property
    def converged(self) -> bool:
        return bool(self.ending.converged)

    @property
    def epochs(self) -> int:
        return len(self.ending.costs) - 1

    def _parameters(self, offset: Array, unit: Array) -> Array:
        """For the features ``(x + offset) / unit``, where x is shifted. Of shape (p, k)."""
        n = self.features
        shift, scale = self.coordinates
        levels = self.ending.theta[:, 0]
        slopes = self.ending.theta[:, 1:]
        theta = np.empty((n + 1, len(levels)))
        theta[0] = levels + shift[n:-1] - dot(slopes, offset)
        theta[1:] = (slopes * unit).T
        theta /= scale[n:-1]
        return theta if self.intercept else theta[1:]

    @property
    def theta(self) -> Array:
        shift, scale = self.coordinates
        return self._parameters(shift[: self.features], scale[: self.features])

    @property
    def unexplained(self) -> Array:
        """The residuals' mean square, in the coordinates."""
        theta = self.ending.theta
        paid = dot(theta * self.l2, theta) / self.weight
        return (2 * self.ending.costs[-1] - paid).clip(0)

    def parts(self) -> tuple[PointEstimates, Descent]:
        n = self.features
        ending = self.ending
        shift, scale = self.coordinates
        target_scale = scale[n:-1]
        offset = self.scaling.offset[1:]
        unit = self.scaling.unit[1:]
        with np.errstate(over="ignore"):
            costs = ending.costs / target_scale / target_scale
        estimates = PointEstimates(
            theta=self.theta,
            centre=shift[:n] / scale[:n],
            level=(ending.theta[:, 0] + shift[n:-1]) / target_scale,
            cost=costs[-1],
            r2=1 - self.unexplained / np.where(self.spread > 0, self.spread, np.nan),
        )
        return estimates, Descent(
            cost_history=costs,
            converged=self.converged,
            learning_rate=float(ending.rate),
            scaled=self.scaled,
            scaler_mean=(shift[:n] - offset) / scale[:n],
            scaler_scale=unit / scale[:n],
            theta_scaled=self._parameters(offset, unit),
        )


def covariance_of(source: Source, descended: Descended) -> Covariance:
    """What a direct ridge fit would keep: the residuals' size, and no standard errors."""
    n = source.features
    parameters = n + descended.intercept
    weights = source.weight_values()[kept_rows(source)]
    to_norm = np.sqrt(weights.sum()) / descended.coordinates.scale[n:-1]
    return Covariance(
        rank=min(descended.kept, parameters),
        regularised=True,
        weight=weights.sum(),
        log_weight=0.0 if source.has_counts else np.log(weights).sum(),
        residual_norm=np.sqrt(descended.unexplained) * to_norm,
        target_norm=np.sqrt(descended.spread) * to_norm,
        identified=np.zeros(parameters, bool),
        whitener=np.zeros((0, n)),
        whitened_centre=np.zeros(0),
    )


def result_of(
    objective: Objective, scaling: Scaling, schedule: Schedule, ending: Ending
) -> Descended:
    source = objective.source
    return Descended(
        solver="gradient_descent" if schedule.method == "batch" else "conjugate_gradient",
        kept=observations(source) if source.has_counts else objective.summary.kept,
        ending=ending,
        coordinates=objective.coordinates,
        scaling=scaling,
        scaled=schedule.scaling is not None,
        intercept=objective.options.intercept,
        weight=objective.weight,
        l2=objective.l2,
        spread=objective.sizes.spread[source.features :],
    )

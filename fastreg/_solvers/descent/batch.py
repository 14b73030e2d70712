"""Batch gradient descent."""

import numpy as np

from ..._errors import DivergenceError
from ..._moments.descent import Plan, Walk
from ..._types import Array
from .curvature import automatic_rate, curvatures
from .epochs import Epochs
from .objective import Objective
from .scaling import Scaling
from .schedule import Advance, Ending, Schedule


def _plan(objective: Objective, scaling: Scaling, start: Array, rate: float, tol: float) -> Plan:
    rates = rate / scaling.unit / scaling.unit
    if not objective.options.intercept:
        rates[0] = 0.0
    return Plan(
        weight=objective.weight,
        l2=objective.l2,
        rates=rates,
        offset=scaling.offset,
        standardiser=objective.standardiser,
        enough=(tol * objective.target_size) ** 2,
        slack=1e-10 * objective.size_of_terms(start),
        stop_early=tol > 0,
    )


def _divergence(
    objective: Objective, scaling: Scaling, schedule: Schedule, costs: Array, rate: float
) -> DivergenceError:
    limit = 2 / curvatures(objective, scaling).greatest
    costs = objective.in_users_units(costs)
    y = objective.source.origin.y
    cure = "" if schedule.scaling else ', or scaling="std"'
    return DivergenceError(
        f"Gradient descent diverged: the cost rose at epoch {len(costs) - 1}. learning_rate is "
        f"{rate:g}, and the largest stable rate is about {limit:.3g}. Pass a smaller rate, or "
        f'learning_rate="auto"{cure}.',
        costs[:, 0] if y is not None and y.ndim == 1 else costs,
        limit,
    )


def descend(objective: Objective, scaling: Scaling, schedule: Schedule, advance: Advance) -> Ending:
    rate = schedule.rate or automatic_rate(objective, scaling)
    theta = objective.start(schedule.start)
    plan = _plan(objective, scaling, theta, rate, schedule.tol)
    # The first step is of no length, so that the start is judged like any other iterate.
    walk = Walk(theta, step=np.zeros(theta.shape), ceiling=np.full(len(theta), np.inf))
    epochs = Epochs(objective, plan, walk)
    costs = []
    done = -1
    while True:
        stretch = epochs.run(schedule.epochs - done)
        costs.append(stretch.costs)
        advance(len(stretch.costs) - (done < 0))
        done += len(stretch.costs)
        if stretch.diverged:
            raise _divergence(objective, scaling, schedule, np.concatenate(costs), rate)
        if done == schedule.epochs or (stretch.converged and plan.stop_early):
            return Ending(walk.theta, np.concatenate(costs), stretch.converged, rate)

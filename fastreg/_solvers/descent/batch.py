"""Batch gradient descent."""

from collections.abc import Callable

import numpy as np

from .._errors import DivergenceError
from .._kernels.descend import (
    CEILING,
    CONVERGED,
    DIVERGED,
    NORM,
    OFFSET,
    PENALTY,
    SLACK,
    STEP,
    run_epochs,
    take_step,
)
from .._types import Array
from .objective import Objective

_PRODUCTS_AT_A_TIME = 2**25  # some tens of milliseconds, so that Ctrl-C is answered


def automatic_rate(objective: Objective) -> float:
    """The fastest fixed rate, less a margin for the estimate of the greatest curvature."""
    least, greatest = objective.curvatures()
    if greatest == np.inf:
        raise ValueError('X is too large for descent without scaling. Pass scaling="std".')
    return min(1.8 / greatest, 2 / (least + greatest)) if greatest > 0 else 1.0


def _plan(objective: Objective, coef: Array, rate: float, tol: float) -> Array:
    n, ones, weight = objective.n, objective.ones, objective.weight
    plan, spread = np.zeros((6, coef.shape[1])), objective.standard
    plan[PENALTY, :n], plan[PENALTY, ones] = objective.l2, weight
    plan[STEP, :n] = rate / weight / objective.unit / objective.unit
    plan[STEP, ones] = rate / weight * objective.options.intercept
    plan[OFFSET, :n], plan[NORM] = objective.offset, objective.norm / weight
    plan[NORM, n:ones], plan[CEILING] = (tol * spread[n:]) ** 2, np.inf
    plan[SLACK, n:ones] = 1e-10 * (np.abs(coef[:, :ones]) * spread).sum(axis=1) ** 2
    return plan


def _divergence(objective: Objective, history: Array, rate: float) -> DivergenceError:
    limit, costs = 2 / objective.curvatures()[1], objective.costs(history)
    cure = "" if objective.scaling else ', or scaling="std"'
    return DivergenceError(
        f"Gradient descent diverged: the cost rose at epoch {len(history) - 1}. learning_rate is "
        f"{rate:g}, and the largest stable rate is about {limit:.3g}. Pass a smaller rate, or "
        f'learning_rate="auto"{cure}.',
        costs[:, 0] if objective.source.origin[2].ndim == 1 else costs,
        limit,
    )


def descend(
    objective: Objective,
    coef: Array,
    rate: float,
    epochs: int,
    tol: float,
    advance: Callable[[int], object],
) -> tuple[Array, bool]:
    """Update ``coef`` in place. Return the costs, and whether it converged."""
    shape, products = (objective.n, objective.ones), objective.products
    plan = _plan(objective, coef, rate, tol)
    size = (
        1
        if products is None
        else max(1, _PRODUCTS_AT_A_TIME // (len(coef) * (products.size + 256)))
    )
    sums, pieces, done = np.zeros_like(coef), [], 0
    while done <= epochs:
        if products is None:
            if done:
                take_step(coef, sums, plan, *shape)
            sums = objective.sums(coef)
        costs = np.empty((min(size, epochs + 1 - done), len(coef)))
        filled, status = run_epochs(products, coef, sums, plan, *shape, costs, tol > 0, done > 0)
        pieces.append(costs[:filled])
        advance(filled - (done == 0))
        done += filled
        if status == DIVERGED:
            raise _divergence(objective, np.concatenate(pieces), rate)
        if status == CONVERGED and tol > 0:
            break
    return np.concatenate(pieces), status == CONVERGED

"""The epochs of batch gradient descent. ``coef`` and ``sums`` are laid out as for a sweep."""

from typing import Any

from .compiler import helper, kernel
from .grids import below, scalars, vectors
from .numbers import LANES

# The rows of ``plan``, each with an entry for the features, the targets and the intercept.
PENALTY = 0  # l2; under the ones, the total weight
STEP = 1  # the learning rate over the squared scale and the total weight
OFFSET = 2  # the shift minus the centre that the descent's coordinates use
NORM = 3  # standardises the gradient; for a target, the squared norm that counts as converged
CEILING = 4  # for a target, the cost that means divergence
SLACK = 5  # for a target, the rise in cost that rounding explains

RUNNING, CONVERGED, DIVERGED = 0, 1, 2


@helper
def _assess(coef: Any, sums: Any, plan: Any, features: int, ones: int, costs: Any) -> int:
    converged, diverged = True, False
    for t in range(ones - features):
        total, norm = sums[t, features + t], (sums[t, ones] * plan[NORM, ones]) ** 2
        total = 0.0 if total < 0 else total
        for j in range(features):
            total += plan[PENALTY, j] * coef[t, j] * coef[t, j]
            norm += ((sums[t, j] + plan[PENALTY, j] * coef[t, j]) * plan[NORM, j]) ** 2
        cost, own = total / (2 * plan[PENALTY, ones]), features + t
        costs[t] = cost
        # A stable rate never raises a quadratic cost.
        diverged |= not cost <= plan[CEILING, own]
        converged &= norm <= plan[NORM, own]
        plan[CEILING, own] = min(plan[CEILING, own], cost * (1 + 1e-12) + plan[SLACK, own])
    return DIVERGED if diverged else CONVERGED if converged else RUNNING


@helper
def _update(coef: Any, sums: Any, plan: Any, features: int, ones: int) -> None:
    """Move every coefficient at once: all of ``sums`` comes from the old ones."""
    for t in range(ones - features):
        level = coef[t, ones] - plan[STEP, ones] * sums[t, ones]
        for j in range(features):
            slope = sums[t, j] + plan[OFFSET, j] * sums[t, ones] + plan[PENALTY, j] * coef[t, j]
            coef[t, j] -= plan[STEP, j] * slope
            level -= plan[STEP, j] * slope * plan[OFFSET, j]
        coef[t, ones] = level


@helper
def _multiply(products: Any, coef: Any, sums: Any, features: int, ones: int) -> None:
    """What a sweep would gather, from the rows' symmetric cross-products."""
    for t in range(ones - features):
        for v in range(ones // LANES + 1):
            total = 0.0
            for i in range(ones + 1):
                total += products[i, v] * coef[t, i]
            vectors(sums)[t, v] = total
        squares = 0.0
        for i in range(ones + 1):
            squares += sums[t, i] * coef[t, i]
        sums[t, features + t] = squares


@kernel
def run_epochs(
    products: Any, coef: Any, sums: Any, plan: Any, features: int, ones: int, history: Any,
    stop_early: bool, resume: bool,
) -> tuple[int, int]:  # fmt: skip
    """Fill ``history`` with costs, stepping before each but the run's first.

    Return how many were filled, and the status. With ``products=None`` the caller has swept
    the rows into ``sums``, so there is room for one cost and the step is the caller's too.
    """
    at, gathered, steps, status = scalars(coef), scalars(sums), scalars(plan), RUNNING
    for epoch in range(history.shape[0]):
        if products is not None:
            if resume or epoch:
                _update(at, gathered, steps, features, ones)
            _multiply(vectors(products), at, gathered, features, ones)
        status = _assess(at, gathered, steps, features, ones, below(scalars(history), epoch))
        if status == DIVERGED or (status == CONVERGED and stop_early):
            return epoch + 1, status
    return history.shape[0], status


@kernel
def take_step(coef: Any, sums: Any, plan: Any, features: int, ones: int) -> None:
    _update(scalars(coef), scalars(sums), scalars(plan), features, ones)

"""The epochs of batch descent on the moments. ``_solvers/descent/batch.py`` has them in NumPy."""

from .._moments.descent import COST_ROUNDING, Plan, Quadratic, Walk
from .._types import Array
from .compiler import helper, kernel
from .simd.grids import Grid, release, scalars, vectors, zeros
from .simd.numbers import LANES


@helper
def _multiply(products: Grid, theta: Grid, target: int, p: int, out: Grid) -> None:
    """``out = theta[target] @ products``, in vectors."""
    for v in range((p + LANES - 1) // LANES):
        total = products[0, v] * theta[target, 0]
        for i in range(1, p):
            total += products[i, v] * theta[target, i]
        out[v] = total


@kernel
def run_epochs(
    quadratic: Quadratic, plan: Plan, walk: Walk, costs: Array
) -> tuple[int, bool, bool]:
    """Step and judge, once for each row of ``costs``, and fill that row.

    Return how many rows were filled, and whether the last iterate converged or diverged.
    """
    targets, p = walk.theta.shape
    width = (p + LANES - 1) // LANES * LANES
    fitted = zeros(0.0, 1, width)
    products = zeros(0.0, p, width)
    for i in range(p):
        for j in range(p):
            products[i, j] = quadratic.products[i, j]
    crossed = scalars(quadratic.crossed)
    theta = scalars(walk.theta)
    step = scalars(walk.step)
    l2 = scalars(plan.l2)
    rates = scalars(plan.rates)
    offset = scalars(plan.offset)
    standardiser = scalars(plan.standardiser)
    share = 1 / plan.weight

    filled = 0
    converged = False
    diverged = False
    while filled < len(costs) and not diverged and not (converged and plan.stop_early):
        converged = True
        for t in range(targets):
            for j in range(p):
                theta[t, j] += step[t, j]
            _multiply(vectors(products), theta, t, p, vectors(fitted))

            level_sum = fitted[0] - crossed[t, 0]
            level_step = -(rates[0] * share) * level_sum
            squares = quadratic.squares[t] + theta[t, 0] * (level_sum - crossed[t, 0])
            norm = (level_sum * share * standardiser[0]) ** 2
            paid = 0.0
            for j in range(1, p):
                residual_sum = fitted[j] - crossed[t, j]
                pull = l2[j] * theta[t, j]
                squares += theta[t, j] * (residual_sum - crossed[t, j])
                paid += pull * theta[t, j]
                norm += ((residual_sum + pull) * share * standardiser[j]) ** 2
                slope_step = -(rates[j] * share) * (residual_sum + pull + offset[j] * level_sum)
                step[t, j] = slope_step
                level_step += slope_step * offset[j]
            step[t, 0] = level_step

            cost = ((0.0 if squares < 0 else squares) + paid) * share / 2
            costs[filled, t] = cost
            converged &= norm <= plan.enough[t]
            diverged |= not cost <= walk.ceiling[t]
            allowed = cost * (1 + COST_ROUNDING) + plan.slack[t]
            if allowed < walk.ceiling[t]:
                walk.ceiling[t] = allowed
        filled += 1
    release((fitted, products))
    return filled, converged, diverged

"""Mehrotra's interior-point method on all the rows, for data on which quicker steps stall.

It takes some 25 steps of several passes each, whatever the ties or the spread of the noise. Each
row has a share ``x`` of its weight above the plane and ``s`` below, and a residual ``up - down``.
At the minimum ``x * down`` and ``s * up`` are 0, and their mean is the *gap*.
"""

import numpy as np

from ..._cholesky import inverse_root
from ..._types import Array
from .rows import Rows

_MOST_STEPS = 80
_FIRST_GAP = 0.03  # of the mean residual
_LEAST_GAP = 1e-10  # in the units of `Rows`, where a typical y is 1
_FAR = 1e4  # a residual, past which only its side matters
_INSIDE = 0.99  # of the way to the boundary


def _longest(*pairs: tuple[Array, Array]) -> float:
    """The share of a step that keeps all the values positive."""
    return _INSIDE / max(_INSIDE, *(-float((step / values).min()) for values, step in pairs))


def interior_point(rows: Rows, q: float, point: Array) -> tuple[Array, float]:
    """A point that is nearly a minimiser, and its gap."""
    m = rows.source.rows
    penalised = np.flatnonzero(rows.lasso)  # each is one more row, whose target is 0
    own = np.ones(m) if rows.weights is None else rows.weights
    weights = np.append(own, 2 * rows.lasso[penalised])
    shares = weights / weights.sum()
    residuals = np.append(rows.survey_one(point, q)[0], -point[penalised]).clip(-_FAR, _FAR)
    balanced = np.append(np.full(m, 1 - q), np.full(len(penalised), 0.5))  # an x with no force
    # Every row starts with the same gap, and a small one, since the point is already near.
    gap = _FIRST_GAP * (shares * np.abs(residuals)).sum() + _LEAST_GAP
    root_sum = np.hypot(gap, residuals / 2)
    up = root_sum + residuals / 2 + gap
    down = root_sum - residuals / 2 + gap
    x, s = gap / down, gap / up

    def newton(wanted: Array) -> tuple[Array, Array, Array, Array]:
        """The steps of the point, x, up and down, less any change in the products' targets."""
        pulls = curvatures * wanted + weights * (x - balanced)
        force = rows.times(pulls[:m])
        force[penalised] += pulls[m:]
        step = root.T @ (root @ force)
        dx = (wanted - np.append(rows.hypothesis(step), step[penalised])) * ease
        return step, dx, dx * over_s - up, -dx * over_x - down

    for _ in range(_MOST_STEPS):
        gap = (shares * (x * down + s * up)).sum() / 2
        if gap < _LEAST_GAP:
            break
        over_s, over_x = up / s, down / x
        ease = 1 / (over_s + over_x)
        curvatures = weights * ease
        products = rows.products(curvatures[:m])
        products[penalised, penalised] += curvatures[m:]
        found = inverse_root(products)
        if found is None:
            break
        root: Array = found
        residuals = up - down
        _, dx, d_up, d_down = newton(residuals)
        inner = _longest((x, dx), (s, -dx))
        outer = _longest((up, d_up), (down, d_down))
        left = (x + inner * dx) * (down + outer * d_down) + (s - inner * dx) * (up + outer * d_up)
        target = gap * ((shares * left).sum() / 2 / gap) ** 3
        more_down = (target - dx * d_down) / x
        more_up = (target + dx * d_up) / s
        step, dx, d_up, d_down = newton(residuals + more_down - more_up)
        d_up += more_up
        d_down += more_down
        outer = _longest((x, dx), (s, -dx), (up, d_up), (down, d_down))
        dx *= outer
        x += dx
        s -= dx
        up += outer * d_up
        down += outer * d_down
        point = point + outer * step
    return point, float(gap)

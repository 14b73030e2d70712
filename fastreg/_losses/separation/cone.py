"""Find a direction that raises as many as possible of a few rows, and lowers none.

By Gordan's theorem, either some direction raises every row, or some rows have a positive
combination that is zero. No direction can raise those, so they are *tied*: the search goes on
in their null space. Rows have unit length here.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Array

ROUNDING = 2.0**-45  # of a unit row's product with a unit direction
_MOST_DRIFT = 1e-7  # that rounding is taken to give the null space of ill-conditioned rows
_LEAST_SHARE = 1e-3  # of the largest multiplier, for a row to count in a combination
_FAR = 10.0  # a hypothesis past which a row's multiplier is too small to prove anything
_NEWTON_STEPS = 30
_FEW_DIMENSIONS = 40  # in which the widest margin is cheap, and spares passes over all the rows


class Cone(NamedTuple):
    direction: Array  # (p,): of unit length, or zero if it could raise no row
    null_space: Array  # (p, d): orthonormal columns that change no tied row
    tolerance: float  # a smaller change is rounding


def _null_space(tied: Array, noise: Array) -> tuple[Array, float]:
    """With its tolerance. ``noise`` is each column's own rounding."""
    basis = np.eye(len(noise))
    drift = 0.0
    if len(tied):
        _, values, right = np.linalg.svd(np.linalg.qr(tied, mode="r"))
        values = np.pad(values, (0, len(noise) - len(values)))
        is_null = values <= len(tied) ** 0.5 * (ROUNDING + np.abs(right) @ noise)
        basis = right[is_null].T
        condition = values[0] / values[~is_null].min(initial=np.inf)
        drift = min(condition * 2.0**-50, _MOST_DRIFT)
    return basis, ROUNDING + drift + noise @ np.linalg.norm(basis, axis=1)


def _rough_least_squares(rows: Array, targets: Array) -> Array:
    is_wide = len(rows) < rows.shape[1]
    products = rows @ rows.T if is_wide else rows.T @ rows
    products.flat[:: len(products) + 1] += 1e-12 * products.trace()
    if is_wide:
        return np.linalg.solve(products, targets) @ rows
    return np.linalg.solve(products, targets @ rows)


def _by_logistic_fit(rows: Array, tolerance: float) -> tuple[Array | None, Array]:
    """As `_widest_margin`, and far quicker in many dimensions, but it may find neither.

    A Newton step that raises no row by 1 gives each a positive multiplier, ``r - w * rise``,
    under which they add up to zero. So it lets go of the rows that it has pushed far.
    """
    is_large = rows.shape[1] > _FEW_DIMENSIONS
    near = np.ones(len(rows), bool)
    slopes = np.zeros(rows.shape[1])
    for taken in range(_NEWTON_STEPS):
        hypothesis = rows @ slopes
        length = np.linalg.norm(slopes)
        if hypothesis.min() > max(tolerance * length, float(is_large)):
            return slopes / length if is_large else None, np.zeros(0, int)
        is_far = np.abs(hypothesis) > _FAR
        if taken >= _NEWTON_STEPS // 2:
            near &= ~is_far
        if not near.any():
            break
        targets = np.exp(hypothesis[near].clip(-_FAR, 3 * _FAR) / -2)
        roots = 1 / (targets + 1 / targets)
        weighted = rows[near] * roots[:, None]
        step = _rough_least_squares(weighted, targets)
        if (weighted @ step < roots / 2).all():
            if not is_far[near].any():  # a rough step hides weak directions, so confirm it
                step = np.linalg.lstsq(weighted, targets, rcond=ROUNDING)[0]
                if (weighted @ step < roots / 2).all():
                    return None, np.flatnonzero(near)
            near &= ~is_far
        slopes += step
    return None, np.zeros(0, int)


def _widest_margin(rows: Array, tolerance: float) -> tuple[Array | None, Array]:
    """A unit direction that raises every row, or else None and the numbers of some tied rows.

    It is Lawson and Hanson's least distance program. The residual is formed from the orthogonal
    factor, and so keeps its direction however short it is.
    """
    from scipy.linalg import qr_delete, qr_insert, solve_triangular

    size = rows.shape[1] + 1
    q, r = np.eye(size), np.zeros((size, 0))
    support = np.zeros(0, int)
    multipliers = np.zeros(0)
    entering = 0
    for _ in range(100 * size):
        q, r = qr_insert(q, r, np.append(rows[entering], 1.0), len(support), "col")
        support = np.append(support, entering)
        multipliers = np.append(multipliers, 0.0)
        while True:
            k = len(support)
            wanted = solve_triangular(r[:k], q[-1, :k], check_finite=False)
            blocked = np.flatnonzero(wanted < 0)
            if not len(blocked):
                break
            shares = multipliers[blocked] / (multipliers[blocked] - wanted[blocked])
            leaving = blocked[shares.argmin()]
            multipliers = np.delete(multipliers + shares.min() * (wanted - multipliers), leaving)
            support = np.delete(support, leaving)
            q, r = qr_delete(q, r, leaving, which="col")
        multipliers = wanted
        nearest = -q[:-1, k:] @ q[-1, k:]  # of the rows' convex hull to the origin, in proportion
        distance = np.linalg.norm(nearest)
        if distance <= tolerance:
            break
        margins = rows @ (nearest / distance)
        entering = int(margins.argmin())
        if margins[entering] > max(0.9 * distance, tolerance):
            return nearest / distance, support
        if entering in support:  # rounding has stalled it
            break
    return None, support[multipliers >= _LEAST_SHARE * multipliers.max()]


def widest_cone(rows: Array, tied: Array, noise: Array) -> Cone:
    """``tied`` marks the rows that must not change, and gains those that cannot be raised."""
    while True:
        basis, tolerance = _null_space(rows[tied], noise)
        places = np.flatnonzero(~tied)
        projected = rows[places] @ basis if tied.any() else rows
        is_free = np.linalg.norm(projected, axis=1) > tolerance
        places, projected = places[is_free], projected[is_free]
        if not len(places):
            return Cone(np.zeros(len(noise)), basis, tolerance)
        direction, found = _by_logistic_fit(projected, tolerance)
        if direction is None and not len(found):
            direction, found = _widest_margin(projected, tolerance)
        if direction is not None:
            return Cone(basis @ direction, basis, tolerance)
        tied[places[found]] = True

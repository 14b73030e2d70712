"""Minimise over some columns by coordinate descent, with two ways to hurry it along a face.

A *face* is a choice of the slopes that are *free*, which is off 0 and their bounds, and of their
signs. On a face the cost is quadratic, and descent converges only linearly. Anderson's
extrapolation speeds that up, and Newton's step ends it once the cycles have cost as much as a
Cholesky factor would.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dgemv, dsyrk
from scipy.linalg.lapack import dpotrf, dpotrs

from ..._types import Array
from ..descent.objective import dot
from .columns import Columns
from .kernels.cycle import Limits

_REMEMBERED = 5  # cycles that an extrapolation draws on
_DAMPING = 1e-10  # which lets dependent columns be factored
_MOST_FACTORED = 4000  # slopes
_MOST_STOPS = 500  # on the way of one Newton step
_FLOPS = 30  # in a nanosecond

Inverse = Callable[[Array], Array]


def are_free(limits: Limits, slopes: Array) -> Array:
    return (limits.low < slopes) & (slopes < limits.high) & ((slopes != 0) | (limits.l1 == 0))


def violations(limits: Limits, slopes: Array, correlations: Array) -> Array:
    """How fast the cost falls as each slope moves its better way. Negative if it rises."""
    correlations = correlations - limits.l2 * slopes
    up = correlations - np.where(slopes >= 0, limits.l1, -limits.l1)
    down = np.where(slopes > 0, limits.l1, -limits.l1) - correlations
    return np.maximum(
        np.where(slopes < limits.high, up, -np.inf), np.where(slopes > limits.low, down, -np.inf)
    )


def segments(limits: Limits, slopes: Array) -> tuple[Array, Array]:
    """The breakpoints on each side of each slope."""
    kinked = limits.l1 > 0
    return (
        np.where(kinked & (slopes >= 0), np.maximum(limits.low, 0.0), limits.low),
        np.where(kinked & (slopes <= 0), np.minimum(limits.high, 0.0), limits.high),
    )


def some_of(limits: Limits, places: Array) -> Limits:
    return Limits._make(values[places] for values in limits)


def _extrapolated(history: list[Array]) -> Array:
    """The mix of the points whose steps most nearly cancel."""
    steps = np.diff(history, axis=0)
    products = np.einsum("ij,kj", steps, steps)
    products += np.eye(len(steps)) * (1e-12 * products.trace() + 1e-300)
    shares = np.linalg.solve(products / products.trace(), np.ones(len(steps)))
    gaps = np.array(history[1:]) - history[-1]
    return np.asarray(history[-1] + np.einsum("i,ij", shares / shares.sum(), gaps))


def _inverse_of(gram: Array, ridge: Array | float) -> Inverse | None:
    gram[np.diag_indices(len(gram))] += ridge
    factor, failed = dpotrf(gram, lower=1, overwrite_a=1, clean=0)
    return None if failed else lambda vector: dpotrs(factor, vector, lower=1)[0]


def _inverse_in_row_space(by_feature: Array, ridge: Array) -> Inverse | None:
    """By Woodbury's identity, which factors a matrix of rows by rows."""
    roots = np.sqrt(ridge)
    scaled = (by_feature / roots[:, None]).T
    inner = _inverse_of(dsyrk(1.0, scaled, lower=1), 1.0)
    if inner is None:
        return None

    def inverse(vector: Array) -> Array:
        vector = vector / roots
        explained = dgemv(1.0, scaled, inner(dgemv(1.0, scaled, vector)), trans=1)
        return np.asarray((vector - explained) / roots)

    return inverse


def _newton_point(
    inverse: Inverse, correlations: Array, slopes: Array, low: Array, high: Array
) -> Array:
    """Head for the face's minimum. A slope that meets a breakpoint stays, and the rest go on."""
    step = inverse(correlations)
    moving = np.ones(len(slopes), bool)
    lost = np.empty((_MOST_STOPS, len(slopes)))  # the inverse has lost each row's outer square
    for count in range(_MOST_STOPS):
        ends = np.where(step > 0, high, low)
        room = np.divide(ends - slopes, step, out=np.full(len(step), np.inf), where=step != 0)
        j = room.argmin()
        if not room[j] < 1:
            return np.asarray(slopes + step)
        slopes = slopes + room[j] * step
        slopes[j] = ends[j]
        column = inverse(np.eye(1, len(slopes), j)[0])
        column -= np.einsum("i,ij", lost[:count, j], lost[:count])
        if not column[j] > 0:
            break
        lost[count] = column / np.sqrt(column[j])
        moving[j] = False
        step = (step - column * (step[j] / column[j])) * (1 - room[j]) * moving
    return slopes


class Descent:
    """Of half the squared residual plus the penalties. It changes ``slopes`` in place."""

    def __init__(self, columns: Columns, limits: Limits, target: Array, slopes: Array) -> None:
        self.columns = columns
        self.limits = limits
        self.slopes = slopes
        self.residual = target - columns.times(slopes)
        self.spent = 0.0  # nanoseconds, by estimate, so that every run takes the same steps

    def _cycle(self, order: Array, entries: int) -> bool:
        """Whether those slopes had all converged."""
        self.spent += entries * self.columns.nanoseconds + 2e4
        return self.columns.cycle(self.limits, order, self.slopes, self.residual) <= 1

    def _move_if_better(self, free: Array, point: Array) -> None:
        limits = some_of(self.limits, free)
        old = self.slopes[free]
        new = np.clip(point, *segments(limits, old))
        step = np.zeros(len(self.slopes))
        step[free] = new - old
        change = self.columns.times(step)
        penalties = limits.l1 * np.sign(old) + limits.l2 * (new + old) / 2
        if dot(change, self.residual - change / 2) > dot(penalties, new - old):
            self.slopes[free] = new
            self.residual -= change

    def _suits_row_space(self, free: Array) -> bool:
        is_wide = self.columns.indices is None and len(free) > 1.5 * len(self.residual)
        return is_wide and bool(self.limits.l2[free].min() > _DAMPING)

    def _newton_cost(self, free: Array) -> float:
        count = len(free)
        rows = len(self.residual)
        if self._suits_row_space(free):
            return (count + rows / 3) * rows**2 / _FLOPS
        if not 0 < count <= _MOST_FACTORED:
            return np.inf
        entries = self.columns.entries(free)
        products = min(count * entries / _FLOPS, 5 * entries**2 / rows + 10 * count**2)
        surplus = max(int((self.limits.l2[free] == 0).sum()) - rows, 0)  # which must stop
        return float(products + count**3 / 3 / _FLOPS + surplus * (count**2 + 3e4))

    def _take_newton_step(self, free: Array) -> None:
        limits = some_of(self.limits, free)
        slopes = self.slopes[free]
        if self._suits_row_space(free):
            inverse = _inverse_in_row_space(self.columns.by_feature[free], limits.l2)
        else:
            inverse = _inverse_of(self.columns.gram(free), limits.l2 + _DAMPING)
        if inverse is not None:
            penalties = limits.l1 * np.sign(slopes) + limits.l2 * slopes
            correlations = self.columns.correlations(self.residual, free) - penalties
            point = _newton_point(inverse, correlations, slopes, *segments(limits, slopes))
            self._move_if_better(free, point)

    def run(self, budget: float) -> bool:
        """Whether it converges within so many nanoseconds."""
        columns = self.columns
        movable = np.flatnonzero(self.limits.low < self.limits.high)
        all_entries = columns.entries(movable)
        factored_at = 0.0
        while not self._cycle(movable, all_entries):
            if self.spent > budget:
                return False
            order = np.flatnonzero(are_free(self.limits, self.slopes))
            entries = columns.entries(order)
            if 2 * entries > all_entries:  # the rest add little, and may yet come free
                order, entries = movable, all_entries
            history = [self.slopes.copy()]
            while len(history) <= _REMEMBERED and not self._cycle(order, entries):
                history.append(self.slopes.copy())
            if len(history) <= _REMEMBERED:
                if order is movable:
                    break
                continue
            free = np.flatnonzero(are_free(self.limits, self.slopes))
            cost = self._newton_cost(free)
            if self.spent - factored_at > cost:
                self._take_newton_step(free)
                factored_at = self.spent = self.spent + cost
            else:
                self._move_if_better(free, _extrapolated([point[free] for point in history]))
                self.spent += entries * columns.nanoseconds + 2e5
        return True

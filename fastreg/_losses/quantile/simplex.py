"""Barrodale and Roberts's simplex method, on a band of rows and from a point near the minimum.

A vertex passes through u rows, its *basis*. A pivot lets one go, and follows that edge past as many
rows as still lower the loss. Rows outside the band only add a constant force.

A row that lies on the plane has a residual of `TINY` times a number of its own, as if y were
perturbed by that much. Every pivot then lowers the loss or else its tiny part, so none can cycle.
"""

import numpy as np

from ..._types import Array
from ..sample import scatter
from .rows import Gathered

TINY = 1e-150
TIED = 1e-120  # a residual under this is a multiple of TINY
ROUNDING = 2.0**-47  # of a residual, as a share of the terms that it is the sum of
_ONE_THREAD = 400_000  # multiplications
_LEAST_PIVOT = 1e-11
_LEAST_GAIN = 4e-15  # as a share of the weight, under which a slope is rounding


class Simplex:
    """Its first u rows hold each entry of the point where it starts, at no cost, until they leave.

    Then comes a row for each l1 penalty, which is the absolute value of a residual too, and then
    the band. ``force`` is that of all the data at the ``start``, and ``size`` that of y's terms.
    """

    def __init__(self, start: Array, force: Array, lasso: Array, size: float, weight: float):
        u = len(start)
        self.penalised = np.flatnonzero(lasso)
        self.first = u + len(self.penalised)  # of the band's rows
        self.z = np.hstack([np.eye(u), np.eye(u)[:, self.penalised]])
        self.initial = np.append(np.zeros(u), -start[self.penalised])  # the residuals at the start
        self.up = np.append(np.zeros(u), lasso[self.penalised])  # the loss's slope above the plane
        self.down = self.up.copy()
        self.lengths = np.ones(self.first)
        self.jitter = TINY * scatter(np.arange(self.first))
        self.residuals = self.initial.copy()
        self.basis = np.arange(u)
        at_zero = np.flatnonzero(start[self.penalised] == 0)
        self.basis[self.penalised[at_zero]] = u + at_zero
        self.outside = force.copy()  # the force of the rows that are not here
        self.size = size
        self.least_gain = _LEAST_GAIN * weight
        self.move = np.zeros(u)  # from the start
        self.pivots = 0

    def add(self, rows: Gathered, residuals: Array, q: float) -> None:
        """Widen the band. The ``residuals`` are those at the start, and none is 0."""
        z, _, weights = rows
        up = weights * q
        down = weights * (1 - q)
        self.outside -= z @ np.where(residuals > 0, up, -down)
        self.z = np.hstack([self.z, z])
        self.initial = np.append(self.initial, residuals)
        self.residuals = np.append(self.residuals, residuals)
        self.up = np.append(self.up, up)
        self.down = np.append(self.down, down)
        self.weights = self.up + self.down
        self.lengths = np.append(self.lengths, np.sqrt(np.einsum("ji,ji->i", z, z)))
        self.jitter = TINY * scatter(np.arange(len(self.up)))

    def _settle(self, residuals: Array, rounding: Array) -> None:
        """Take new residuals. Those that are only rounding become tiny, and keep their side."""
        residuals[: len(self.basis)] = np.inf  # so that they never block a step
        residuals[self.basis] = np.inf
        tied = (np.abs(residuals) <= rounding).nonzero()[0]
        if len(tied):
            before = self.residuals[tied]
            was_tied = (np.abs(before) < TIED) & (before != 0)
            residuals[tied] = np.where(was_tied, before, np.copysign(self.jitter[tied], before))
        self.residuals = residuals

    def _along(self, direction: Array) -> Array:
        """``direction @ z``, in pieces for which BLAS wakes no threads: a pivot is too short."""
        size = _ONE_THREAD // max(len(direction), 1)
        if len(self.up) <= size:
            return direction @ self.z
        starts = range(0, len(self.up), size)
        return np.concatenate([direction @ self.z[:, first : first + size] for first in starts])

    def _pulls(self) -> Array:
        pulls = np.where(self.residuals > 0, self.up, -self.down)
        pulls[self.basis] = 0.0
        return pulls

    def _refresh(self, slack: float) -> Array:
        """Work the vertex out afresh from its basis, and return each residual's rounding."""
        self.edges = np.linalg.inv(self.z[:, self.basis])  # row j moves only the basis's row j
        self.move = self.initial[self.basis] @ self.edges
        rounding = slack * ROUNDING * (self.size + np.linalg.norm(self.move)) * self.lengths
        self._settle(self.initial - self._along(self.move), rounding)
        self.force = self.outside + self.z @ self._pulls()
        return rounding

    def _blocking(self, rates: Array, gain: float, least: float) -> int | None:
        """The row at which the loss stops falling, if the residuals change at these rates."""
        delays = rates / self.residuals  # least for the row that is met first
        count = 24
        while True:
            limit = np.partition(delays, count)[count] if 8 * count < len(delays) else 0.0
            first = (delays <= limit if limit < 0 else delays < 0).nonzero()[0]
            first = first[delays[first].argsort()]
            sizes = np.abs(rates[first])
            is_met = sizes > least * self.lengths[first]
            first = first[is_met]
            slopes = (self.weights[first] * sizes[is_met]).cumsum()
            place = slopes.searchsorted(gain)
            if place < len(first):
                return int(first[place])
            if limit >= 0:
                return None
            count *= 8

    def _pivot(self, j: int, sign: float, gain: float, length: float, rounding: Array) -> bool:
        """Follow edge ``j``, and return whether any row of the band ends it."""
        rates = self._along(-sign * self.edges[j])
        entering = self._blocking(rates, gain - self.least_gain * length, _LEAST_PIVOT * length)
        if entering is None:
            return False
        before = self.residuals
        leaving = self.basis[j]
        self.basis[j] = entering
        step = -before[entering] / rates[entering]
        rates *= step
        rates += before
        rates[leaving] = before[leaving] = -sign * step
        self._settle(rates, rounding if abs(before[entering]) > TIED else np.zeros(1))
        crossed = (np.signbit(self.residuals) != np.signbit(before)).nonzero()[0]
        changes = np.copysign(self.weights[crossed], self.residuals[crossed])
        self.force += self.z[:, crossed] @ changes
        # The row that enters now counts as above, and has no pull.
        self.force -= self.z[:, entering] * self.up[entering]
        self.force += self.z[:, leaving] * (self.up[leaving] if sign < 0 else -self.down[leaving])
        column = self.edges @ self.z[:, entering]
        edge = self.edges[j] / column[j]
        self.edges -= np.dot(column[:, None], edge[None])
        self.edges[j] = edge
        self.pivots += 1
        return True

    def _descend(self, rounding: Array, rays: dict[int, Array]) -> bool:
        """Pivot along the steepest edges for a while. Return whether the vertex moved."""
        u = len(self.basis)
        before = self.pivots
        is_open = np.ones(u)
        is_open[list(rays)] = 0.0
        while u and self.pivots < before + 50 + 4 * u:
            basis = self.basis
            duals = self.edges @ self.force
            gains = np.maximum(duals - self.down[basis], -duals - self.up[basis])
            lengths = np.sqrt(np.einsum("ij,ij->i", self.edges, self.edges))
            steepness = (gains / lengths - self.least_gain) * is_open
            j = int(steepness.argmax())
            if steepness[j] <= 0:
                held = np.flatnonzero((basis < u) * is_open)
                if not len(held):
                    break
                j = int(held[0])  # the loss is flat along it, but this is no vertex yet
            sign = 1.0 if duals[j] > 0 else -1.0
            if self._pivot(j, sign, gains[j], lengths[j], rounding):
                continue
            if steepness[j] > 0 or not self._pivot(j, -sign, 0.0, lengths[j], rounding):
                rays[j] = self.edges[j] * (sign / lengths[j])
                is_open[j] = 0.0
        return self.pivots > before

    def solve(self) -> list[Array]:
        """Pivot to the minimum. Return any directions in which no row of the band stops a fall."""
        rays: dict[int, Array] = {}
        slack = 1.0
        with np.errstate(over="ignore", under="ignore", divide="ignore", invalid="ignore"):
            rounds = 0
            while self._descend(self._refresh(slack), rays):
                rounds += 1
                if rounds > 12:  # noise in y as small as rounding can undo pivots: call it ties
                    slack *= 1.5
        return list(rays.values())

    @property
    def zeros(self) -> Array:
        """The entries of the point that their penalties hold at 0."""
        residuals = np.abs(self.residuals[len(self.basis) : self.first])
        return self.penalised[(residuals < TIED) | (residuals == np.inf)]

    def band_pulls(self) -> Array:
        """With those of the basis, which balance all the others."""
        pulls = self._pulls()
        pulls[self.basis] = -self.edges @ self.force
        return pulls[self.first :]

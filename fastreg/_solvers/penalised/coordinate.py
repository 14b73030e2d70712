"""Find the minimiser by coordinate descent, in units that give each column and target length 1.

It is near enough to start the active-set method from, or to score a penalty by. On a sparse X it
can also go on until a bound on its error keeps the accuracy promise.
"""

import numpy as np

from ..._moments.promise import PROMISE
from ..._passes.extents import Extents
from ..._problem.options import Options
from ..._source.source import Source
from ..._types import Array
from ..descent.conjugate import probe
from ..descent.descended import Schedule
from ..descent.objective import Objective, Summary, dot
from .columns import Columns, DenseColumns, SparseColumns
from .face import Descent, are_free, segments, some_of, violations
from .kernels.cycle import Limits

# The derivative that a near answer may leave, as a share of its slope's l1. Newton's steps make
# digits cheap, but the faces of a large sparse X are too large for those.
_NEAR = 1e-9
_NEAR_IF_LARGE = 1e-4
_LARGE = 100_000  # entries
_LEAST = 1e-11  # the derivative itself, for a slope with no l1
_EXACT = (1e-14, 5e-16)  # the derivatives to aim for, in turn, to keep the promise
_ROUNDING = 4e-16
_FIRST_CELLS = 2**17  # of the dense columns to begin with
_FEWEST_ADDED = 64


class CoordinateDescent:
    """It keeps its slopes from one call to the next, which suits a path of penalties."""

    def __init__(
        self, source: Source, options: Options, extents: Extents, norms: Array, units: Array
    ) -> None:
        """``norms`` are the columns' lengths, and ``units`` what the penalties multiply by."""
        n = source.features
        self.source = source
        self.extents = extents
        self.units = units
        self.varies = (extents.deviation[:n] if options.intercept else norms[:n]) > 0
        self.lengths = np.where(self.varies, norms[:n], 1.0)
        self.target_lengths = norms[n:]
        mean = extents.mean * options.intercept
        kind = DenseColumns if source.sparse is None else SparseColumns
        self.columns: Columns = kind(source, options.intercept, mean[:n], self.lengths)
        y = (source.target_values()[self.columns.kept] - mean[n:]) / norms[n:]
        self.targets = [self.columns.centred(column * self.columns.roots) for column in y.T]

        self.low, self.high = (end.copy() for end in options.constraints.bounds_for(n))
        resting = np.clip(0.0, self.low, self.high)
        held = np.append(np.flatnonzero(~self.varies), self._copies(options))
        self.low[held] = self.high[held] = resting[held]
        self.slopes = resting * self.lengths / self.target_lengths[:, None]
        self.residuals = list(self.targets)
        self.earlier: list[tuple[float, Array]] = []  # the last two l1 and their slopes

    def _copies(self, options: Options) -> Array:
        """The features that can stay at 0, because a multiple of each does its job as cheaply."""
        n = self.source.features
        if not isinstance(self.columns, SparseColumns):
            return np.zeros(0, int)
        prices = options.constraints.l1_for(n) * self.units / self.lengths
        plain = self.varies & (prices > 0) & (options.penalties(n) == 0) & (self.high == np.inf)
        kinds = (np.flatnonzero(plain & (self.low == low)) for low in (0.0, -np.inf))
        return np.concatenate([self.columns.copies(kind, prices) for kind in kinds])

    def _limits(self, options: Options, t: int) -> Limits:
        n = self.source.features
        units = self.units / self.lengths
        l1 = options.constraints.l1_for(n) * units * (self.extents.weight / self.target_lengths[t])
        scale = self.lengths / self.target_lengths[t]
        l2 = options.penalties(n) * units * units
        is_large = self.source.sparse is not None and self.source.sparse.nnz > _LARGE
        near = _NEAR_IF_LARGE if is_large else _NEAR
        tolerance = np.where(l1 > 0, np.maximum(near * l1, _EXACT[0]), _LEAST)
        return Limits(l1, l2, self.low * scale, self.high * scale, tolerance)

    def _budget(self, free: int) -> float:
        """About the nanoseconds that the active-set method would need, with a generous floor."""
        return max(2.0 * free**3, 300 * len(self.columns.data) * self.columns.nanoseconds, 5e7)

    def _descend(self, limits: Limits, t: int) -> bool:
        """On the columns that are at hand."""
        features = self.columns.features
        limits = some_of(limits, features)
        descent = Descent(self.columns, limits, self.targets[t], self.slopes[t, features])
        converged = descent.run(self._budget(0))
        if not converged:
            free = min(int(are_free(limits, descent.slopes).sum()), self.source.rows)
            converged = descent.run(self._budget(free))
        self.slopes[t, features] = descent.slopes
        self.residuals[t] = descent.residual
        return converged

    def _descend_dense(self, columns: DenseColumns, limits: Limits, t: int) -> bool:
        """Take in the columns that most want to move, and descend on them, until none does."""
        slopes = self.slopes[t]
        if not len(columns.features):
            columns.add(np.flatnonzero(slopes))
        while True:
            if len(columns.features) and not self._descend(limits, t):
                return False
            gains = violations(limits, slopes, columns.all_pulls(self.residuals[t]))
            gains[columns.features] = -np.inf
            if not (gains > limits.tolerance).any():
                return True
            count = max(_FEWEST_ADDED, np.count_nonzero(slopes) // 2)
            count = max(count, _FIRST_CELLS // len(columns.kept) - len(columns.features))
            # Those that are about to move come too, which saves passes over the rest.
            wanted = np.flatnonzero(gains > -limits.l1 / 10)
            columns.add(np.sort(wanted[np.argsort(-gains[wanted])[:count]]))

    def _follow_path(self, l1: float, limits: list[Limits]) -> None:
        """On a face the slopes are linear in l1, so the last two answers point to the next."""
        (first, before), (second, last) = self.earlier
        if first > second > l1:
            for t, slopes in enumerate(last + (last - before) * (second - l1) / (first - second)):
                self.slopes[t] = np.clip(slopes, *segments(limits[t], last[t]))

    def approach(self, options: Options) -> bool:
        """Whether every target comes near its minimum. Only the penalties may differ by call."""
        limits = [self._limits(options, t) for t in range(len(self.targets))]
        l1 = float(np.max(options.constraints.l1))
        if len(self.earlier) == 2:
            self._follow_path(l1, limits)
        converged = True
        for t, own in enumerate(limits):
            if isinstance(self.columns, DenseColumns):
                converged &= self._descend_dense(self.columns, own, t)
            else:
                converged &= self._descend(own, t)
        self.earlier = [*self.earlier[-1:], (l1, self.slopes.copy())]
        return converged

    def _least_eigenvalue(self, options: Options, marked: Array) -> tuple[float, Array]:
        """A bound for the ``marked`` features' Hessian, or 0. Also mark any dependent ones."""
        kept, weight, mean, variance, _, _, scale = self.extents
        objective = Objective(self.source, options, Summary(kept, weight, mean, variance, scale))
        scaling = objective.scaling("std", automatic_rate=True)
        unit = np.where(np.append(True, marked), scaling.unit, np.inf)
        schedule = Schedule(epochs=max(int(marked.sum()), 1000))
        return probe(objective, scaling._replace(unit=unit), schedule)

    def _error(self, columns: SparseColumns, options: Options, limits: Limits, t: int) -> float:
        """A bound on the error as the promise measures it, or infinity if there is none.

        Let g be the derivatives of the slopes that are free or nearly so, and ``least`` be under
        their Hessian's eigenvalues. Then they are within ``|g| / least`` of their minimum, and
        going there changes no other derivative by more than ``|g| / sqrt(least)``.
        """
        slopes = self.slopes[t]
        residual = columns.centred(self.targets[t] - columns.times(slopes))
        gains = violations(limits, slopes, columns.pulls(residual, columns.features))
        size = max(float(np.sqrt(dot(slopes, slopes))), 1.0)
        doubtful = gains > -PROMISE * size
        least, tied = self._least_eigenvalue(options, doubtful)
        # The active-set method names the redundant features that nothing settles.
        unsettled = (limits.l1 == 0) & (limits.low == -np.inf) & (limits.high == np.inf)
        if not least or (tied & unsettled).any():
            return np.inf
        sizes = abs(columns.matrix) @ np.abs(residual) + limits.l2 * np.abs(slopes)
        derivatives = (np.abs(gains) + _ROUNDING * sizes)[doubtful]
        terms = slopes * np.hypot(1.0, columns.means)  # whose rounding is in the residual
        from_residual = _ROUNDING * np.sqrt((1 + dot(terms, terms)) / least)
        return float((np.sqrt(dot(derivatives, derivatives)) / least + from_residual) / size)

    def _finish_target(self, columns: SparseColumns, options: Options, t: int) -> bool:
        for tolerance in _EXACT:
            limits = self._limits(options, t)
            limits.tolerance[:] = tolerance
            if not self._descend(limits, t):
                return False
            # A slope that only rounding keeps off a breakpoint belongs on it.
            slopes = self.slopes[t]
            for ends in segments(limits, slopes):
                np.copyto(slopes, ends, where=np.abs(slopes - ends) < 10 * tolerance)
            error = self._error(columns, options, limits, t)
            if not PROMISE / 2 < error < np.inf:
                break
        return error <= PROMISE / 2

    def finish(self, options: Options) -> bool:
        """After `approach`, whether the slopes can be brought to keep the promise."""
        columns = self.columns
        return isinstance(columns, SparseColumns) and all(
            self._finish_target(columns, options, t) for t in range(len(self.targets))
        )

    def in_own_units(self) -> Array:
        """The slopes, of shape (k, n). Those on a bound are exactly on it."""
        scale = self.lengths / self.target_lengths[:, None]
        slopes = np.clip(self.slopes / scale, self.low, self.high)
        for ends in (self.low, self.high):
            slopes = np.where(self.slopes == ends * scale, ends, slopes)
        return slopes

    def residual_norms(self) -> Array:
        residuals = np.array(self.residuals)
        return np.asarray(np.sqrt(dot(residuals, residuals)) * self.target_lengths)

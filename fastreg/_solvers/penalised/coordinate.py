"""Find the minimiser by coordinate descent, in units that give each column and target length 1.

It is near enough to start the active-set method from, or to score a penalty by. On a sparse X, or
with a ridge, it can also go on until a bound on its error keeps the accuracy promise.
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
_EXACT = 1e-14  # the derivative to aim for, to keep the promise
_AMPLE = 1e-3  # a bound on the eigenvalues that is not worth improving
_ROUNDING = 2.0**-53
_FIRST_CELLS = 2**17  # of the dense columns to begin with
_FEWEST_ADDED = 64
_STAGE = 3  # how many times l1 falls from one to the next
_MOST_TIMES = 1e12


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
        self.low[~self.varies] = self.high[~self.varies] = resting[~self.varies]
        self.slopes = resting * self.lengths / self.target_lengths[:, None]
        self.residuals = list(self.targets)
        self.earlier: list[tuple[float, Array]] = []  # the last two l1 and their slopes
        self._hold_copies(options)

    def _hold_copies(self, options: Options) -> Array:
        """Hold at 0, and return, each feature whose job a multiple of it does as cheaply."""
        n = self.source.features
        features = self.columns.features
        prices = options.constraints.l1_for(n) * self.units / self.lengths
        plain = (options.penalties(n) == 0) & (self.high == np.inf)
        plain &= (prices > 0) | (self.low == 0)  # otherwise a copy deserves a warning
        kinds = (np.flatnonzero((plain & (self.low == low))[features]) for low in (0.0, -np.inf))
        places = np.concatenate([self.columns.copies(kind, prices[features]) for kind in kinds])
        held = features[places]
        self.low[held] = self.high[held] = self.slopes[:, held] = 0.0
        return held

    def resume(self, slopes: Array) -> None:
        """Start from some slopes in the user's units."""
        slopes = np.clip(slopes, self.low, self.high)
        self.slopes = slopes * self.lengths / self.target_lengths[:, None]

    def _limits(self, options: Options, t: int) -> Limits:
        n = self.source.features
        units = self.units / self.lengths
        l1 = options.constraints.l1_for(n) * units * (self.extents.weight / self.target_lengths[t])
        scale = self.lengths / self.target_lengths[t]
        l2 = options.penalties(n) * units * units
        is_large = self.source.sparse is not None and self.source.sparse.nnz > _LARGE
        near = _NEAR_IF_LARGE if is_large else _NEAR
        tolerance = np.where(l1 > 0, np.maximum(near * l1, _EXACT), _LEAST)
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
            free = int(are_free(limits, descent.slopes).sum())
            free = free if limits.l2.any() else min(free, self.source.rows)
            converged = descent.run(self._budget(free))
        self.slopes[t, features] = descent.slopes
        self.residuals[t] = descent.residual
        return converged

    def _descend_dense(self, columns: DenseColumns, options: Options, t: int) -> bool:
        """Take in the columns that most want to move, and descend on them, until none does.

        From a cold start l1 comes down by stages, or far more slopes would come free than can stay.
        """
        slopes = self.slopes[t]
        limits = stage = self._limits(options, t)
        if not len(columns.features):
            columns.add(np.flatnonzero(slopes))
        times = 1.0 if self.earlier else np.inf  # the stage's l1 over the real one
        while True:
            has_start = times < np.inf or slopes.any()
            was_final = has_start and stage is limits
            if has_start and len(columns.features) and not self._descend(stage, t) and was_final:
                return False
            correlations = columns.all_correlations(self.residuals[t])
            if times > 1:
                ratios = np.abs(correlations) / np.where(limits.l1 > 0, limits.l1, np.inf)
                times = min(times, ratios.max(), _MOST_TIMES) / _STAGE
                stage = limits
                if times > 1:
                    tolerance = np.maximum(limits.tolerance, limits.l1 * times / 20)
                    stage = limits._replace(l1=limits.l1 * times, tolerance=tolerance)
            gains = violations(stage, slopes, correlations)
            gains[columns.features] = -np.inf
            if was_final and stage is limits and not (gains > limits.tolerance).any():
                return True
            count = max(_FEWEST_ADDED, int((slopes != 0).sum()))
            count = max(count, _FIRST_CELLS // len(columns.kept) - len(columns.features))
            # Those that are about to move come too, which saves passes over the rest.
            wanted = np.flatnonzero(gains > -stage.l1 / 10)
            columns.add(np.sort(wanted[np.argsort(-gains[wanted])[:count]]))
            held = self._hold_copies(options)
            limits.low[held] = limits.high[held] = 0.0

    def _follow_path(self, l1: float, options: Options) -> None:
        """On a face the slopes are linear in l1, so the last two answers point to the next."""
        (first, before), (second, last) = self.earlier
        if first > second > l1:
            for t, slopes in enumerate(last + (last - before) * (second - l1) / (first - second)):
                self.slopes[t] = np.clip(slopes, *segments(self._limits(options, t), last[t]))

    def approach(self, options: Options) -> bool:
        """Whether every target comes near its minimum. Only the penalties may differ by call."""
        l1 = float(np.max(options.constraints.l1))
        if len(self.earlier) == 2:
            self._follow_path(l1, options)
        converged = True
        for t in range(len(self.targets)):
            if isinstance(self.columns, DenseColumns):
                converged &= self._descend_dense(self.columns, options, t)
            else:
                converged &= self._descend(self._limits(options, t), t)
        self.earlier = [*self.earlier[-1:], (l1, self.slopes.copy())]
        return converged

    def _least_eigenvalue(self, options: Options, limits: Limits, marked: Array) -> float:
        """A bound for the ``marked`` features' Hessian, or 0. A ridge gives one for nothing."""
        by_ridge = float(limits.l2.min(where=marked, initial=1.0))
        if by_ridge > _AMPLE or self.source.sparse is None:
            return by_ridge
        kept, weight, mean, variance, _, _, scale = self.extents
        objective = Objective(self.source, options, Summary(kept, weight, mean, variance, scale))
        scaling = objective.scaling("std", automatic_rate=True)
        unit = np.where(np.append(True, marked), scaling.unit, np.inf)
        schedule = Schedule(epochs=max(int(marked.sum()), 1000))
        least, tied = probe(objective, scaling._replace(unit=unit), schedule)
        # The active-set method names the redundant features that nothing settles.
        unsettled = (limits.l1 == 0) & (limits.low == -np.inf) & (limits.high == np.inf)
        return by_ridge if (tied & unsettled).any() else max(least, by_ridge)

    def _rounding(self, limits: Limits, t: int) -> Array:
        """What rounding may do to each slope's derivative."""
        sizes = np.ones(self.source.features)
        sizes[self.columns.features] = np.asarray(
            abs(self.columns.by_feature) @ np.abs(self.residuals[t])
        )
        return np.asarray(_ROUNDING * (sizes + limits.l2 * np.abs(self.slopes[t])))

    def _error(self, options: Options, limits: Limits, t: int) -> float:
        """A bound on the error as the promise measures it, or infinity if there is none.

        Let g be the derivatives of the slopes that are free or nearly so, and ``least`` be under
        their Hessian's eigenvalues. Then they are within ``|g| / least`` of their minimum, and
        going there changes no other derivative by more than ``|g| / sqrt(least)``.
        """
        columns = self.columns
        slopes = self.slopes[t]
        at_hand = slopes[columns.features]
        residual = self.residuals[t] = columns.centred(self.targets[t] - columns.times(at_hand))
        gains = violations(limits, slopes, columns.all_correlations(residual))
        size = max(float(np.sqrt(dot(slopes, slopes))), 1.0)
        doubtful = gains > -PROMISE * size
        least = self._least_eigenvalue(options, limits, doubtful)
        if not least:
            return np.inf
        derivatives = (np.abs(gains) + self._rounding(limits, t))[doubtful]
        terms = at_hand * np.hypot(1.0, columns.means)  # whose rounding is in the residual
        from_residual = 4 * _ROUNDING * np.sqrt((1 + dot(terms, terms)) / least)
        return float((np.sqrt(dot(derivatives, derivatives)) / least + from_residual) / size)

    def _finish_target(self, options: Options, t: int) -> bool:
        """The first tolerance nearly always serves. The second is the least that can be met."""
        limits = self._limits(options, t)
        slopes = self.slopes[t]
        limits.tolerance[:] = _EXACT
        for _ in range(2):
            self._descend(limits, t)
            # A slope that only rounding keeps off a breakpoint belongs on it.
            for ends in segments(limits, slopes):
                np.copyto(slopes, ends, where=np.abs(slopes - ends) < limits.tolerance)
            error = self._error(options, limits, t)
            if not PROMISE < error < np.inf:
                break
            spacing = 4 * _ROUNDING * (1 + limits.l2) * np.abs(slopes)
            limits.tolerance[:] = self._rounding(limits, t) + spacing + _ROUNDING / 10
        return error <= PROMISE

    def finish(self, options: Options) -> bool:
        """After `approach`, whether the slopes can be brought to keep the promise."""
        if self.source.sparse is None and not options.ridge:
            return False  # at most a slope for each row is free, and their moments cost little
        return all(self._finish_target(options, t) for t in range(len(self.targets)))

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

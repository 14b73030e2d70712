"""With many features, form the moments of only those that the answer needs.

Solve for a *working set* of features, with the others *inactive*: at 0, or the bound nearest to it.
Sweep the rows for the gradient of them all, and add those that violate the optimality conditions.
When none does, the answer is that of the whole problem.

Where X is sparse or wide, coordinate descent finds the set first, and may find the answer too.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._moments.parts import Covariance, DirectParts, FittedConstraints, PointEstimates
from ..._moments.promise import Verdict
from ..._moments.solution import Solution
from ..._moments.sums import Plane
from ..._passes.extents import Extents, measure
from ..._passes.sweep import predict, sweep
from ..._problem.options import Bounds, Constraints, Options
from ..._source.source import Coordinates, Source, kept_rows
from ..._source.subsets import some_features
from ..._types import Array
from ..direct.outcome import Outcome

if TYPE_CHECKING:
    from .coordinate import CoordinateDescent

_MANY = 400  # features
_FEWEST_ADDED = 128
_NEAR = 1e-7  # a gradient this close to moving its slope is left to the moments to judge
_ROUNDING = 1e-15  # so is one within the rounding of the predictions
_PERFECT = 1e-13  # the residual of a perfect fit, as a share of the terms that cancel in it
_FEW_FREE = 100  # slopes, whose moments cost less than descending to the promise
_CYCLES = 200  # about what descent takes, with the bound on its error
_SPARE = 16  # features, beyond one for each row, that complete a perfect fit
_FAR = 1e4  # deviations from 0, at which a mean spoils descent's uncentred sums
_MOST_MADE = 2**25  # cells of terms that descent may hold

Solver = Callable[[Source, Options, Array], Solution]  # the last is the slopes to start from


def _pivots_cost_more(source: Source) -> bool:
    """Whether freeing every slope of a sparse X in turn would cost more than descent does."""
    return bool(source.features**3 > _CYCLES * source.sparse.nnz)


def wants_working_set(source: Source, options: Options) -> bool:
    """Whether most features are likely to stay inactive, or their moments to be too large."""
    n = source.features
    if n <= _MANY:
        return False
    return (
        n > source.rows
        or bool(np.any(options.constraints.l1))
        or (source.sparse is not None and n > 4000)
        or (
            source.mostly_zeros and options.constraints.sum_to is None and _pivots_cost_more(source)
        )
    )


def _suits_descent(source: Source, options: Options, extents: Extents) -> bool:
    """On tall dense data a cycle over the rows costs more than the moments do."""
    n = source.features
    constraints = options.constraints
    if source.sparse is None and (
        n <= source.rows or (source.layout.terms is not None and n * source.rows > _MOST_MADE)
    ):
        return False
    if source.sparse is not None and not _pivots_cost_more(source):
        return False
    # With nothing to hold them back, descent would spread a perfect fit over all the slopes.
    is_held = np.any(constraints.l1) or np.isfinite(constraints.bounds_for(n)).all()
    deviation = extents.deviation
    is_far = (np.abs(extents.mean) > _FAR * deviation) & (deviation > 0)
    return bool(
        (is_held or options.ridge or n <= source.rows)
        and constraints.sum_to is None
        and (extents.scale == 1).all()
        and deviation[n:].all()
        and not is_far[:n].any()
    )


class WorkingSet:
    """It keeps its features from one solve to the next, which suits a path of penalties."""

    def __init__(self, source: Source, options: Options, solver: Solver) -> None:
        n = source.features
        self.source = source
        self.solver = solver
        self.low, self.high = options.constraints.bounds_for(n)
        self.inactive_slopes = np.clip(0.0, self.low, self.high)
        extents = measure(source)
        self.weight = extents.weight
        self.scale = extents.scale
        self.coordinates = Coordinates(np.append(extents.mean * options.intercept, 0.0), self.scale)
        squares = extents.variance + extents.mean**2 * (not options.intercept)
        self.norms = np.sqrt(squares * extents.weight)
        # What the penalties are multiplied by, as in `build_system`.
        self.units = self.scale[:n]
        if options.standardize:
            for_constant = options.intercept | (extents.mean[:n] == 0)
            self.units = np.where(extents.deviation[:n] > 0, extents.deviation[:n], for_constant)
        self.slopes = np.tile(self.inactive_slopes, (source.targets, 1))  # in the user's units
        self.chosen = np.zeros(0, int)
        self.extents = extents
        self.may_descend = _suits_descent(source, options, extents)
        self.descent: CoordinateDescent | None = None
        self.earlier_slopes: Array | None = None

    def resume(self, slopes: Array) -> None:
        """Start from the slopes of a problem that is much like this one, of shape (k, n)."""
        self.earlier_slopes = np.clip(slopes, self.low, self.high)
        if not self.may_descend:
            self.slopes = self.earlier_slopes.copy()
            self.chosen = np.flatnonzero((self.slopes != self.inactive_slopes).any(axis=0))

    def _gradient(self, options: Options) -> tuple[Array, Array]:
        """Of half the sum of squares and the ridge, in scaled units. Also the residuals' norms."""
        n = self.source.features
        slopes = self.slopes * self.scale[n:-1, None] / self.scale[:n]
        sums = sweep(self.source, self.coordinates, Plane(slopes, np.zeros(len(slopes))))
        ridge = options.penalties(n) * self.scale[-1] * self.units * self.units
        return sums.gradient + ridge * slopes, np.sqrt(sums.squares)

    def _price(self, slopes: Array, up: Array, down: Array) -> float:
        """What a unit of the sum is worth. At the optimum no chosen slope gains by moving."""
        chosen = self.chosen
        ceiling = up[chosen][slopes[chosen] < self.high[chosen]]
        floor = down[chosen][slopes[chosen] > self.low[chosen]]
        # Rounding spoils the larger columns' derivatives, so a free slope's is from the smallest.
        free = chosen[
            (up[chosen] == down[chosen])
            & (slopes[chosen] > self.low[chosen])
            & (slopes[chosen] < self.high[chosen])
        ]
        if len(free):
            return float(up[free[(self.norms[free] / self.scale[free]).argmin()]])
        if len(floor):
            return float(floor.max())
        return float(ceiling.min()) if len(ceiling) else float(np.median(up))

    def _violations(self, options: Options) -> Array:
        """How far each inactive feature is from optimal. At most 0 if it clearly is optimal."""
        n = self.source.features
        gradients, residuals = self._gradient(options)
        scale = self.scale[:n]
        norms = np.where(self.norms[:n] > 0, self.norms[:n], 1.0)
        violations = np.full(n, -np.inf)
        for t, slopes in enumerate(self.slopes):
            l1 = options.constraints.l1_for(n) * self.units * self.weight * self.scale[n + t]
            up = (gradients[t] + np.where(slopes >= 0, l1, -l1)) / scale
            down = (gradients[t] + np.where(slopes > 0, l1, -l1)) / scale
            price = 0.0 if options.constraints.sum_to is None else self._price(slopes, up, down)
            rising = np.where(slopes < self.high, price - up, -np.inf)
            falling = np.where(slopes > self.low, down - price, -np.inf)
            gain = np.maximum(rising, falling) * scale / norms
            size = self.norms[n + t] + np.abs(slopes * self.scale[n + t] / scale) @ self.norms[:n]
            slack = -_NEAR * residuals[t] - _ROUNDING * size
            if residuals[t] <= _PERFECT * size and not l1.any():
                slack = _PERFECT * size  # every gradient is rounding, and many answers serve
            inert = (self.norms[:n] == 0) & (gain <= 0)
            excess = np.where(inert, -np.inf, (gain - slack) / (size or 1))
            violations = np.maximum(violations, excess)
        violations[self.chosen] = -np.inf
        return violations

    def _first_features(self, options: Options, violations: Array) -> Array:
        """The worst violators, and as many more as the sum needs."""
        order = np.argsort(-violations, kind="stable")
        count = min(_FEWEST_ADDED, 2 * int((violations > 0).sum()) + 1)
        if options.constraints.sum_to is not None:
            shortfall = options.constraints.sum_to - self.inactive_slopes.sum()
            bound = self.high if shortfall > 0 else self.low
            room = np.abs(bound - self.inactive_slopes)[order]
            count += int(np.searchsorted(np.cumsum(room), abs(shortfall)))
        return np.sort(order[:count])

    def _solve_chosen(self, options: Options) -> Solution:
        """The inactive features' part of the prediction is one more feature, with the slope 1."""
        source = self.source
        n = source.features
        chosen = self.chosen
        inactive = self.inactive_slopes.copy()
        inactive[chosen] = 0.0
        extra = None
        if inactive.any():
            features = source.replace(source.inputs, [], None)
            extra = predict(features, 0.0, inactive[None], 0.0, allow_nan=None)
        fixed = np.ones(int(extra is not None))
        total = options.constraints.sum_to
        constraints = Constraints(
            l1=np.append(options.constraints.l1_for(n)[chosen], 0 * fixed),
            bounds=Bounds(np.append(self.low[chosen], fixed), np.append(self.high[chosen], fixed)),
            sum_to=None if total is None else math.fsum([total, *fixed, *-inactive]),
        )
        l2 = np.append(options.penalties(n)[chosen], 0 * fixed)
        own = options._replace(l2=l2).with_constraints(constraints)
        start = np.hstack([self.slopes[:, chosen], np.tile(fixed, (source.targets, 1))])
        return self.solver(some_features(source, chosen, extra), own, start)

    def _start_from(self, slopes: Array, options: Options) -> None:
        """Choose the features that descent left free, and hold the others where they are."""
        resting = np.clip(0.0, self.low, self.high)
        if np.any(options.constraints.l1) and not options.ridge:
            inside = (slopes != resting) & (self.low < slopes) & (slopes < self.high)
            if inside.sum(axis=1).max() > 2 * self.source.rows:
                return  # a lasso needs at most one for each row, so descent stalled far away
        self.slopes = slopes
        if len(slopes) > 1:  # the targets share their inactive slopes
            self.chosen = np.flatnonzero((slopes != resting).any(axis=0))
            return
        self.inactive_slopes = slopes[0].copy()
        room = np.minimum(slopes[0] - self.low, self.high - slopes[0])
        free = np.flatnonzero((room > 0) & (slopes[0] != resting))
        if not options.ridge and not np.any(options.constraints.l1):
            # So many are free only in a perfect fit, which some of them can complete.
            by_room = np.argsort(-room[free] * self.norms[free], kind="stable")
            free = np.sort(free[by_room[: self.source.rows + _SPARE]])
        self.chosen = free

    def _descend(self, options: Options, exact: bool) -> Outcome | None:
        """None if it only leaves a start for the active-set method."""
        from .coordinate import CoordinateDescent  # which imports Numba and SciPy

        descent = self.descent = self.descent or CoordinateDescent(
            self.source, options, self.extents, self.norms, self.units
        )
        if self.earlier_slopes is not None:
            descent.resume(self.earlier_slopes)
            self.earlier_slopes = None
        if descent.approach(options) and options.precision == "auto":
            is_large = descent.slopes.any(axis=0).sum() > _FEW_FREE
            if not exact or (is_large and descent.finish(options)):
                return self._descended(descent, options)
        self._start_from(descent.in_own_units(), options)
        return None

    def solve(self, options: Options, exact: bool = True) -> Outcome:
        """The options may differ from the first ones in ``l1`` and ``l2``.

        Unless ``exact``, the slopes may be those that coordinate descent finds near the minimum.
        """
        # A few slopes are found sooner than a sparse X is turned into columns.
        if not len(self.chosen) and self.descent is None and self.source.sparse is not None:
            violations = self._violations(options)
            if not (self.may_descend and (not exact or (violations > 0).sum() > _FEW_FREE)):
                self.may_descend = False
                self.chosen = self._first_features(options, violations)
        if self.may_descend and (outcome := self._descend(options, exact)):
            return outcome
        if not len(self.chosen):
            self.chosen = self._first_features(options, self._violations(options))
        while True:
            solution = self._solve_chosen(options)
            theta = solution.theta[int(options.intercept) :]
            self.slopes[:, self.chosen] = theta[: len(self.chosen)].T
            violations = self._violations(options)
            violators = int((violations > 0).sum())
            if not violators:
                break
            moved = int((self.slopes != self.inactive_slopes).any(axis=0).sum())
            # The next in line come too, since a round for a few stragglers costs as much as any.
            worst = np.argsort(-violations)[: min(2 * violators, max(_FEWEST_ADDED, moved))]
            self.chosen = np.union1d(self.chosen, worst[violations[worst] > -np.inf])
        tied = self.chosen[solution.tied[: len(self.chosen)]]
        parts = self._for_all_features(solution.parts(), options)
        return Outcome(parts, solution.moments.count, solution.verdict, tied)

    def _rank(self, slopes: Array, options: Options) -> int:
        return min(int(slopes.any(axis=0).sum()) + options.intercept, self.extents.kept)

    def _descended(self, descent: "CoordinateDescent", options: Options) -> Outcome:
        source = self.source
        n = source.features
        slopes = descent.in_own_units()
        centre, level = np.split(self.coordinates.shift[:-1], [n])
        intercepts = level - np.einsum("kj,j", slopes, centre)
        theta = np.vstack([intercepts, slopes.T]) if options.intercept else slopes.T
        residuals = descent.residual_norms()
        penalised = np.abs(slopes * self.units)
        cost = (residuals**2 + (options.penalties(n) * penalised**2).sum(axis=1)) / 2 / self.weight
        cost += (options.constraints.l1_for(n) * penalised).sum(axis=1)
        weights = source.weight_values()[kept_rows(source)]
        parts = DirectParts(
            PointEstimates(theta, centre, level, cost, r2=1 - (residuals / self.norms[n:]) ** 2),
            Covariance(
                rank=self._rank(slopes, options),
                regularised=True,
                weight=self.weight,
                log_weight=float(np.log(weights).sum()),
                residual_norm=residuals,
                target_norm=self.norms[n:],
                identified=np.zeros(len(theta), bool),
                whitener=np.zeros((0, n)),
                whitened_centre=np.zeros(0),
            ),
            FittedConstraints.of(options.constraints, n),
        )
        return Outcome(parts, self.extents.kept, Verdict.ACCEPTED)

    def _for_all_features(self, chosen: DirectParts, options: Options) -> DirectParts:
        n = self.source.features
        centre = self.coordinates.shift[:n] / self.scale[:n]
        centre[self.chosen] = chosen.estimates.centre[: len(self.chosen)]
        slopes = self.slopes.T.copy()
        theta = np.vstack([chosen.theta[:1], slopes]) if options.intercept else slopes
        inactive = self.inactive_slopes * self.units / self.scale[:n]
        inactive[self.chosen] = 0.0
        paid = options.constraints.l1_for(n) @ np.abs(inactive)
        paid += options.penalties(n) @ inactive**2 / (2 * chosen.covariance.weight)
        cost = chosen.estimates.cost + paid
        return DirectParts(
            replace(chosen.estimates, theta=theta, centre=centre, cost=cost),
            replace(
                chosen.covariance,
                rank=self._rank(self.slopes, options),
                identified=np.zeros(len(theta), bool),
                whitener=np.zeros((0, n)),
                whitened_centre=np.zeros(0),
                centre_rounding=None,
            ),
            FittedConstraints.of(options.constraints, n),
        )

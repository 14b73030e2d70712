"""The active-set method in NumPy, in float64 or double-double.

It takes the steps and reaches the verdict of ``_kernels/penalised/``, which explains them, but
works on all the slopes at once. So a row of the factor has an entry for every feature.
"""

import math
from typing import TypeAlias

import numpy as np

from ..._cholesky import inverse_root
from ..._double_double import DoubleDouble
from ..._moments.moments import Moments
from ..._moments.path import Path, Region
from ..._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    NEAR,
    Verdict,
    residual_verdict,
    slope_error,
    slope_verdict,
)
from ..._problem.options import Options
from ..._types import Array
from ..direct.lapack import describe_columns

Numbers: TypeAlias = "Array | DoubleDouble"

_MOST_L1 = 1e250  # which zeroes any slope, and leaves double-doubles room to multiply
_MOST_INFLATION = 1e10  # of a variance, under which float64 shows that the minimiser is unique
_MOST_GUESSES = 8
_MOST_TERMS = 200_000  # of a product of double-double matrices, which holds them all


def _rounded(values: Numbers) -> Array:
    return values.rounded() if isinstance(values, DoubleDouble) else values


def _gaps(ends: Array, values: Numbers) -> Array:
    """``ends - values``, where an end may be infinite."""
    return ends - values.high - values.low if isinstance(values, DoubleDouble) else ends - values


def _are_inside(values: Array, l1: Array, region: Region) -> Array:
    """Whether each slope is off every breakpoint."""
    return (region.low < values) & (values < region.high) & ((values != 0) | (l1 == 0))


def _guess(hessian: Array, products: Array, l1: Array, region: Region) -> Array:
    """A start that spares most of the moves, found by freeing and fixing many slopes at a time.

    Where there may be several minimisers it is 0, which leads to the one that the kernels find.
    """
    diagonal = hessian.diagonal()
    root = inverse_root(hessian)
    if root is None or not (root * root).sum(axis=0) @ diagonal < _MOST_INFLATION:
        return np.zeros(len(l1))
    theta = root @ products @ root
    last_face = b""
    for _ in range(_MOST_GUESSES):
        pull = theta * diagonal + products - hessian @ theta
        moved = ((pull - pull.clip(-l1, l1)) / diagonal).clip(region.low, region.high)
        free = _are_inside(moved, l1, region)
        side = np.sign(moved)
        face = np.where(free, side, 2.0).tobytes()
        if face == last_face:
            break
        last_face = face
        theta = np.where(free, 0.0, moved)
        wanted = products - l1 * side - hessian @ theta
        theta[free] = np.linalg.solve(hessian[free][:, free], wanted[free])
    return theta


class Minimiser:
    """The moments' centred products, and what is known of each column."""

    def __init__(self, moments: Moments, options: Options, extended: bool) -> None:
        self.n = moments.features
        self.extended = extended
        self.confirms = extended and moments.extended  # that a feature is redundant
        self.roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
        intercept = options.intercept
        if extended:
            self.gram: Numbers = moments.precise_centred(intercept)
            self.means: Numbers = moments.precise_means() * float(intercept)
            self.weight: Numbers = DoubleDouble(*moments.products[:, -1, -1])
        else:
            self.gram = moments.centred(intercept)
            self.means = moments.means * intercept
            self.weight = moments.products[0, -1, -1]
        self.centre = _rounded(self.means)
        squares = _rounded(self.gram).diagonal()
        self.facts = describe_columns(moments, options._replace(l2=0.0), squares, self.roundoff)
        self.spread = self.facts.spread
        self.unit = np.ones(self.n)
        if options.standardize:
            by_one = describe_columns(moments, options._replace(l2=1.0), squares, self.roundoff)
            self.unit = by_one.penalty[: self.n] / moments.coordinates.scale[-1]

    def precise(self, values: Array) -> Numbers:
        return DoubleDouble.of(values) if self.extended else values

    def follow(self, path: Path, region: Region, target: int, start: Array | None) -> Array:
        """Fill in the path, and return which slopes nothing determines at its end."""
        with np.errstate(all="ignore"):  # what is not finite spoils the verdict
            most = _MOST_L1 / max(float(_rounded(self.weight)), 1.0)
            l1s = self.weight * np.minimum(path.l1 * np.sqrt(self.unit), most)
            ridges = path.l2 * self.unit
            active = _ActiveSet(self, region, target)
            for at, ridge in enumerate(ridges):
                active.set_l1(l1s[at])
                if at == 0 or ridge.tobytes() != ridges[at - 1].tobytes():
                    active.restart(ridge, _rounded(active.theta) if at else start)
                path.verdict[at] = active.minimise()
                active.sum_up(path, at)
            accuracy = residual_verdict(path.residual_error, path.residual)
            accuracy += slope_verdict(path.estimate)
        path.verdict[:] = path.verdict.astype(int) | accuracy.astype(int)
        return active.tied


class _ActiveSet:
    """One target's slopes, the *members* among them that are free to move, and their factor."""

    def __init__(self, system: Minimiser, region: Region, target: int) -> None:
        n = self.n = system.n
        self.system = system
        self.region = region
        self.target = target
        self.has_sum = not math.isnan(region.total)
        self.products = system.gram[target, :n]
        self.spread = system.spread[:n]
        self.floor = system.facts.floor[:n]
        self.members: list[int] = []  # with a sum, the first is the anchor, whose row is 0
        self.rows = system.precise(np.zeros((n, n)))
        self.inverses = system.precise(np.zeros(n))  # of the curvature along each row
        self.side = np.zeros(n)  # the sign that a member keeps to
        self.tied = np.zeros(n, bool)
        self.doubt = 0.0
        self.flags = 0

    def set_l1(self, l1: Numbers) -> None:
        self.l1 = l1
        self.kink = _rounded(l1)
        self.low_if_positive = np.maximum(self.region.low, np.where(self.kink > 0, 0.0, -np.inf))
        self.high_if_negative = np.minimum(self.region.high, np.where(self.kink > 0, 0.0, np.inf))

    def _segments(self) -> tuple[Array, Array]:
        """The breakpoints on each side of each member."""
        positive = self.side > 0
        return (
            np.where(positive, self.low_if_positive, self.region.low),
            np.where(positive, self.region.high, self.high_if_negative),
        )

    def _is_inside(self, j: int) -> bool:
        return bool(_are_inside(_rounded(self.theta), self.kink, self.region)[j])

    def restart(self, ridge: Array, start: Array | None) -> None:
        """Make the start feasible, and free the slopes that are off 0 and their bounds."""
        system, region, n = self.system, self.region, self.n
        self.ridge = ridge
        self.hessian = system.gram[:n, :n] + np.diag(ridge)
        self.error = system.facts.error[:n] + ridge * (system.roundoff / 4)
        self.squares = _rounded(self.hessian).diagonal()
        self.unit_sizes = self.squares / region.sum_weight / region.sum_weight
        if start is None:
            start = _guess(_rounded(self.hessian), _rounded(self.products), self.kink, region)
        theta = self.theta = system.precise(start.clip(region.low, region.high))
        if self.has_sum:
            free = _are_inside(_rounded(theta), self.kink, region) & (_rounded(theta) != 0)
            for j in [*np.flatnonzero(free), *range(n)]:
                theta[j] = self._making_up_sum(j)
                value = _rounded(theta[j])
                if region.low[j] <= value <= region.high[j]:
                    break
                theta[j] = value.clip(region.low[j], region.high[j])
        values = _rounded(theta)
        self.side = np.sign(values)
        self._rebuild(
            np.flatnonzero(_are_inside(values, self.kink, region) & (values != 0)).tolist()
        )

    def _making_up_sum(self, j: int) -> Numbers:
        _, _, weights, total = self.region
        return self.theta[j] + (total - self.theta @ weights) / weights[j]

    def _anchor(self) -> None:
        """Have an anchor if any slope can move, and let it take up the sum's rounding."""
        low, high, _, _ = self.region
        if not self.members and (low < high).any():
            j = int((low < high).argmax())
            value = _rounded(self.theta[j])
            self.side[j] = np.sign(value) or (1.0 if value < high[j] else -1.0)
            self._rebuild([j])
        if self.members and self._is_inside(j := self.members[0]):
            self.theta[j] = self._making_up_sum(j)
            value = _rounded(self.theta[j])
            low, high = self._segments()
            if not low[j] < value < high[j]:  # a vertex, where every slope is on a breakpoint
                self.theta[j] = value.clip(low[j], high[j])

    def _newton_step(self, slope: Numbers) -> tuple[Numbers, Numbers]:
        """The members' step against ``slope``, and twice what the objective loses by it."""
        count = len(self.members)
        rows = self.rows[:count]
        along = rows @ slope
        lengths = along * self.inverses[:count]
        return -(lengths @ rows), lengths @ along

    def _direction(self, j: int) -> tuple[Numbers, Numbers]:
        """The row that slope ``j`` would have, and its curvature."""
        first = np.zeros(self.n)
        first[j] = 1.0
        if self.has_sum:
            anchor = self.members[0]
            first[anchor] = -self.region.sum_weight[j] / self.region.sum_weight[anchor]
        direction = self.system.precise(first)
        for _ in range(2):  # the second time removes what rounding left the first
            image = self.hessian @ direction
            step, gain = self._newton_step(image)
            curvature = image @ direction - gain
            direction = direction + step
        return direction, curvature

    def _admit(self, j: int, direction: Numbers, curvature: Numbers) -> None:
        self.rows[len(self.members)] = direction
        self.inverses[len(self.members)] = self.system.precise(np.array(1.0)) / curvature
        self.members.append(j)

    def _factor_at_once(self, others: list[int]) -> bool:
        """Admit them all by Cholesky's method, unless float64 is too coarse for that."""
        if self.system.extended and len(others) * self.n**2 > _MOST_TERMS:
            return False
        basis = np.eye(self.n)[others]
        if self.has_sum:
            weights = self.region.sum_weight
            basis[:, self.members[0]] = -weights[others] / weights[self.members[0]]
        root = inverse_root(basis @ _rounded(self.hessian) @ basis.T)
        if root is None:
            return False
        roots = root.diagonal()
        unit_rows = self.system.precise(root / roots[:, None])
        rows = unit_rows @ basis
        inverses = self.system.precise(roots * roots)
        if isinstance(rows, DoubleDouble):
            if not (_rounded(rows) ** 2 @ self.squares * roots**2 < _MOST_INFLATION).all():
                return False
            for _ in range(2):  # each squares what the rows lack of being conjugate
                overlaps = rows @ self.hessian @ rows.T
                curvatures = overlaps[np.diag_indices(len(others))]
                rows = rows - np.tril(_rounded(overlaps), -1) / _rounded(curvatures) @ _rounded(
                    rows
                )
            inverses = DoubleDouble.of(1.0) / curvatures
        if not (_rounded(rows) ** 2 @ self.floor * _rounded(inverses) < 1).all():
            return False
        places = slice(len(self.members), len(self.members) + len(others))
        self.rows[places] = rows
        self.inverses[places] = inverses
        self.members += others
        return True

    def _rebuild(self, members: list[int]) -> None:
        """Factor these afresh, leaving out dependent ones."""
        self.members = []
        if self.has_sum and members:  # the smallest column anchors, since it then blurs no other
            best = int(self.unit_sizes[members].argmin())
            members[0], members[best] = members[best], members[0]
            self.members = [members.pop(0)]
            self.rows[0] = self.inverses[0] = 0.0
        if members and not self._factor_at_once(members):
            for j in members:
                direction, curvature = self._direction(j)
                if _rounded(curvature) > _rounded(direction) ** 2 @ self.floor:
                    self._admit(j, direction, curvature)

    def _dismiss(self, j: int) -> None:
        """Fix member ``j``. The later rows lose their part in it, and stay conjugate."""
        place = self.members.index(j)
        del self.members[place]
        if place == 0 and self.has_sum:
            self._rebuild(self.members)
            return
        rows, inverses = self.rows, self.inverses
        carried = rows[place] * inverses[place]  # the column of the inverse, over the rows so far
        for q in range(place, len(self.members)):
            row, inverse = rows[q + 1], inverses[q + 1]
            ratio = row[j] / carried[j]
            rows[q] = row - carried * ratio
            inverses[q] = inverse / (inverse * ratio * row[j] + 1.0)
            carried = carried + row * (row[j] * inverse)
        rows[:, j] = 0.0

    def _move(self, step: Numbers, most: float) -> int | None:
        """Move by up to ``most`` steps, and return any slope whose breakpoint stopped that."""
        change = _rounded(step)
        low, high = self._segments()
        ends = np.where(change > 0, high, low)
        room = np.where(change != 0, _gaps(ends, self.theta) / change, np.inf)
        j = int(room.argmin())
        if room[j] < most:
            self.theta = self.theta + step * max(room[j], 0.0)
            self.theta[j] = ends[j]
            return j
        if most == 1:
            self.theta = self.theta + step
        return None

    def _keenest(self) -> list[tuple[int, float]]:
        """The other slopes that want to move, or nearly do, and their ways. The keenest first."""
        if len(self.members) == self.n:
            return []
        low, high, weights, _ = self.region
        gradient, errors = self.gradient, self.error
        if self.has_sum and self.members:
            anchor = self.members[0]
            shares = weights / weights[anchor]
            gradient = gradient - self.slope[anchor] * shares
            errors = errors + errors[anchor] * shares * shares
        values = _rounded(self.theta)
        up = -_rounded(gradient + self.l1 * np.where(values >= 0, 1.0, -1.0))
        down = _rounded(gradient + self.l1 * np.where(values > 0, 1.0, -1.0))
        up[values >= high] = down[values <= low] = -np.inf
        gains = np.maximum(up, down)
        gains[self.members] = -np.inf
        keen = np.flatnonzero((gains > 0) | (gains * gains < NEAR**2 * self.noise * errors))
        if len(keen) > 1:
            keen = keen[(-gains / np.sqrt(self.squares + self.floor))[keen].argsort(kind="stable")]
        return [(j, 1.0 if up[j] > down[j] else -1.0) for j in keen.tolist()]

    def _try_to_free(self, j: int, way: float) -> bool:
        """Free or move slope ``j`` if that surely helps. If rounding hides that, note so."""
        self.side[j] = np.sign(_rounded(self.theta[j])) or way
        direction, curvature = self._direction(j)
        squares = _rounded(direction) ** 2
        gain = -way * _rounded((self.gradient + self.l1 * self.side) @ direction)
        noise = np.sqrt(squares @ self.error * self.noise)
        if gain < -noise and not self._is_inside(j):
            return False
        leftover = squares @ self.floor
        if _rounded(curvature) > leftover:
            if gain <= noise:
                reach = np.sqrt(squares @ self.spread)
                self.doubt = max(self.doubt, reach * (abs(gain) + noise) / _rounded(curvature))
                return False
            self._admit(j, direction, curvature)
            if self.has_sum and 16 * self.unit_sizes[j] < self.unit_sizes[self.members[0]]:
                self._rebuild(self.members)
            return True
        # The members can undo it all, so only the penalty changes, until one meets a breakpoint.
        if gain > noise + np.sqrt(leftover * (self._residual() + self.noise)):
            stopper = self._move(direction * way, math.inf)
            if self.has_sum and stopper == self.members[0]:
                self._rebuild([j, *self.members[1:]])
            elif stopper in self.members:
                self._dismiss(stopper)
            if stopper is not None:
                return True
        is_constant = self.squares[j] == self.error[j] == 0 and not self.has_sum
        if not (is_constant or self.system.confirms):
            self.flags |= Verdict.UNCONFIRMED
        elif -self.region.low[j] == self.region.high[j] == math.inf and self.kink[j] == 0:
            self.tied[j] = True
            self.flags |= Verdict.REDUNDANT
        return False

    def _variances(self) -> Array:
        count = len(self.members)
        return _rounded(self.inverses[:count]) @ _rounded(self.rows[:count]) ** 2

    def _settle_on_breakpoint(self) -> bool:
        """Fix a member that only rounding keeps off a breakpoint, if there is one."""
        allowed = self._variances() * np.sqrt(self.error * (self.noise / 16))
        ends = np.array(self._segments())
        gaps = np.abs(ends - _rounded(self.theta))
        near = (gaps != 0) & (gaps < allowed)
        if not near.any():
            return False
        j = next(j for j in self.members if near[:, j].any())
        self.theta[j] = ends[near[:, j].argmax(), j]
        self._dismiss(j)
        return True

    def _residual(self) -> float:
        explained = self.theta @ (self.gradient - self.theta * self.ridge - self.products)
        return max(float(_rounded(self.system.gram[self.target, self.target] + explained)), 0.0)

    def minimise(self) -> int:
        """Return the verdict, but for the accuracy that `sum_up` estimates."""
        repeats = 0
        for _ in range(100 * (self.n + 10)):  # ties that rounding breaks could go round for ever
            if self.has_sum:
                self._anchor()
            self.gradient = self.hessian @ self.theta - self.products
            self.slope = self.gradient + self.l1 * self.side
            # The error of the residual sum of squares.
            self.noise = (
                self.system.facts.error[self.target] + _rounded(self.theta) ** 2 @ self.error
            )
            if self.members:
                step, precise_gain = self._newton_step(self.slope)
                gain = _rounded(precise_gain)
                inverses = _rounded(self.inverses)[: len(self.members)]
                blur = self.error.take(self.members) @ inverses * self.noise
                if repeats < (32 if gain > NEAR**2 * blur else 4 if gain > blur else 1):
                    repeats += 1
                    if (stopper := self._move(step, 1.0)) is not None:
                        self._dismiss(stopper)
                        repeats = 0
                    continue
            repeats = self.flags = 0
            self.doubt = 0.0
            self.tied[:] = False
            has_freed = any(self._try_to_free(j, way) for j, way in self._keenest())
            if not has_freed and not self._settle_on_breakpoint():
                return self.flags
        return self.flags | Verdict.INEXACT

    def sum_up(self, path: Path, at: int) -> None:
        system = self.system
        values = path.theta[at, 1:] = _rounded(self.theta)
        intercept = system.means[self.target] - system.means[: self.n] @ self.theta
        path.theta[at, 0] = _rounded(intercept)
        variances = self._variances()
        moved = (
            slope_error(self.noise, variances @ self.spread, variances @ self.error) + self.doubt
        )
        size = max(values * values @ self.spread, system.spread[self.target])
        path.estimate[at] = moved / np.sqrt(size) if moved else 0.0
        path.residual[at] = self._residual()
        path.residual_error[at] = self.noise
        path.penalty_paid[at] = self.ridge * values @ values + 2 * self.kink @ np.abs(values)

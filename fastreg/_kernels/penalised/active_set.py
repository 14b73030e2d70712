"""The active-set method, in float64 or double-double.

Move the members to their minimum, fixing any that meets a breakpoint on the way. Then free the
slope that most wants to move. When none does, the optimality conditions hold, and the answer is as
exact as the members' linear system.
"""

import math

from ..._moments.promise import NEAR, Verdict
from ..._types import Array
from ..compiler import helper, kernel
from ..simd.grids import Grid
from ..simd.numbers import is_extended, rounded
from ..solve import residual_verdict, slope_error, slope_verdict
from .face import (
    admit,
    dismiss,
    find_direction,
    has_sum,
    is_independent,
    newton_step,
    rebuild,
    unit_size,
    weigh_squares,
)
from .state import Numbers, State, as_numbers, as_state

UNFINISHED = -1
_INEXACT = int(Verdict.INEXACT)
_REDUNDANT = int(Verdict.REDUNDANT)
_UNCONFIRMED = int(Verdict.UNCONFIRMED)
_NEAR_SQUARED = NEAR**2


@helper
def _segment(state: State, numbers: Numbers, j: int) -> tuple[float, float]:
    """The breakpoints on each side of a member."""
    if rounded(numbers.l1[j]) == 0:
        return state.low[j], state.high[j]
    if state.side[j] > 0:
        return max(state.low[j], 0.0), state.high[j]
    return state.low[j], min(state.high[j], 0.0)


@helper
def _is_inside(state: State, numbers: Numbers, j: int) -> bool:
    """Whether a slope is off every breakpoint."""
    value = rounded(numbers.theta[j])
    return state.low[j] < value < state.high[j] and (value != 0 or rounded(numbers.l1[j]) == 0)


@helper
def _side_towards(value: float, way: float) -> float:
    return 1.0 if value > 0 or (value == 0 and way > 0) else -1.0


@helper
def _start(gram: Grid, factor: Grid, state: State, numbers: Numbers, n: int) -> None:
    """Make ``theta`` feasible, and free the slopes that are off 0 and their bounds."""
    theta = numbers.theta
    shortfall = state.total[0]
    for j in range(n):
        theta[j] = min(max(rounded(theta[j]), state.low[j]), state.high[j])
        shortfall -= theta[j] * state.sum_weight[j]
    for turn in range(2 * n if has_sum(state) else 0):
        # First among the slopes that are free already, so that a warm start stays warm.
        j = turn if turn < n else turn - n
        if turn >= n or (_is_inside(state, numbers, j) and rounded(theta[j]) != 0):
            old = theta[j]
            theta[j] += shortfall / state.sum_weight[j]
            value = rounded(theta[j])
            if state.low[j] <= value <= state.high[j]:
                break
            theta[j] = min(max(value, state.low[j]), state.high[j])
            shortfall -= (theta[j] - old) * state.sum_weight[j]
    count = 0
    for j in range(n):
        if _is_inside(state, numbers, j) and rounded(theta[j]) != 0:
            state.side[j] = _side_towards(rounded(theta[j]), 1.0)
            state.member[count] = float(j)
            count += 1
    rebuild(gram, factor, state, numbers, n, count)


@helper
def _anchor(gram: Grid, factor: Grid, state: State, numbers: Numbers, n: int) -> None:
    """Have an anchor if any slope can move, and let it take up the sum's rounding."""
    for j in range(n):
        if state.members[0] == 0 and state.low[j] < state.high[j]:
            value = rounded(numbers.theta[j])
            state.side[j] = _side_towards(value, 1.0 if value < state.high[j] else -1.0)
            state.member[0] = float(j)
            rebuild(gram, factor, state, numbers, n, 1)
    if state.members[0] == 0:
        return
    anchor = int(state.member[0])
    shortfall = state.total[0]
    for j in range(n):
        shortfall -= numbers.theta[j] * state.sum_weight[j]
    value = numbers.theta[anchor] + shortfall / state.sum_weight[anchor]
    low, high = _segment(state, numbers, anchor)
    if _is_inside(state, numbers, anchor):
        numbers.theta[anchor] = value
        if not low < rounded(value) < high:  # a vertex, where every slope is on a breakpoint
            numbers.theta[anchor] = min(max(rounded(value), low), high)


@helper
def _find_gradient(gram: Grid, state: State, numbers: Numbers, n: int, target: int) -> float:
    """Also return the error of the residual sum of squares."""
    error = state.error[target]
    for i in range(n):
        numbers.gradient[i] = state.ridge[i] * numbers.theta[i] - gram[target, i]
    for j in range(n):
        value = numbers.theta[j]
        error += rounded(value) * rounded(value) * state.error[j]
        for i in range(n if rounded(value) != 0 else 0):
            numbers.gradient[i] += gram[j, i] * value
    return error


@helper
def _residual(gram: Grid, state: State, numbers: Numbers, n: int, target: int) -> float:
    """The residual sum of squares, from the gradient."""
    total = gram[target, target]
    for j in range(n):
        value = numbers.theta[j]
        total += value * (numbers.gradient[j] - state.ridge[j] * value - gram[target, j])
    return max(rounded(total), 0.0)


@helper
def _find_slopes(state: State, numbers: Numbers, count: int) -> None:
    for q in range(count):
        j = int(state.member[q])
        numbers.slope[q] = numbers.gradient[j] + numbers.l1[j] * state.side[j]


@helper
def _move(state: State, numbers: Numbers, step: Array, count: int, most: float) -> int:
    """Move by up to ``most`` steps. Return the place of the member that stopped it, or -1."""
    stopper = -1
    end = 0.0
    for q in range(count):
        j = int(state.member[q])
        change = rounded(step[q])
        low, high = _segment(state, numbers, j)
        limit = high if change > 0 else low
        if change != 0 and abs(limit) < math.inf:
            room = max(rounded(limit - numbers.theta[j]) / change, 0.0)
            if room < most:
                most = room
                stopper = q
                end = limit
    for q in range(count if most < math.inf else 0):
        numbers.theta[int(state.member[q])] += step[q] * most
    if stopper >= 0:
        numbers.theta[int(state.member[stopper])] = end
    return stopper


@helper
def _find_variances(factor: Grid, state: State, numbers: Numbers, count: int) -> None:
    for q in range(count):
        inverse = rounded(numbers.inverse[q])
        state.variance[q] = 0.0
        for i in range(q + 1):
            state.variance[i] += rounded(factor[q, i]) * rounded(factor[q, i]) * inverse


@helper
def _keenest(gram: Grid, state: State, numbers: Numbers, n: int, error: float) -> tuple[int, float]:
    """The unchecked slope that most wants to move, or nearly does, and its way. -1 if none."""
    price = 0.0  # of a unit of the sum
    price_error = 0.0
    if has_sum(state) and state.members[0]:
        anchor = int(state.member[0])
        price = numbers.gradient[anchor] + numbers.l1[anchor] * state.side[anchor]
        price = price / state.sum_weight[anchor]
        price_error = state.error[anchor] / state.sum_weight[anchor] / state.sum_weight[anchor]
    best = -1
    best_way = 0.0
    best_gain = -math.inf
    for j in range(n):
        if state.checked[j]:
            continue
        value = rounded(numbers.theta[j])
        gradient = numbers.gradient[j] - price * state.sum_weight[j]
        up = -rounded(gradient + numbers.l1[j] * _side_towards(value, 1.0))
        down = rounded(gradient + numbers.l1[j] * _side_towards(value, -1.0))
        up = up if value < state.high[j] else -math.inf
        down = down if value > state.low[j] else -math.inf
        gain = max(up, down)
        noise = (state.error[j] + price_error * state.sum_weight[j] * state.sum_weight[j]) * error
        if gain > 0 or gain * gain < _NEAR_SQUARED * noise:
            gain /= math.sqrt(rounded(gram[j, j]) + state.ridge[j] + state.floor[j])
            if gain > best_gain:
                best = j
                best_way = 1.0 if up > down else -1.0
                best_gain = gain
    return best, best_way


@helper
def _try_to_free(
    gram: Grid, factor: Grid, state: State, numbers: Numbers, n: int, j: int, way: float,
    error: float, residual: float,
) -> bool:  # fmt: skip
    """Free or move slope ``j`` if that surely helps. If rounding hides whether it does, note so."""
    count = int(state.members[0])
    state.side[j] = _side_towards(rounded(numbers.theta[j]), way)
    curvature = find_direction(gram, factor, state, numbers, n, j)
    direction = numbers.direction
    _find_slopes(state, numbers, count + 1)
    slope = 0.0
    for q in range(count + 1):
        slope += numbers.slope[q] * direction[q]
    gain = -way * rounded(slope)
    noise = math.sqrt(weigh_squares(direction, state, count + 1, state.error) * error)
    inside = _is_inside(state, numbers, j)
    if gain < -noise and not inside:
        return False
    if is_independent(state, numbers, curvature):
        if gain <= noise:
            reach = math.sqrt(weigh_squares(direction, state, count + 1, state.spread))
            state.doubt[0] = max(state.doubt[0], reach * (abs(gain) + noise) / rounded(curvature))
            return False
        admit(factor, state, numbers, curvature)
        if has_sum(state) and 16 * unit_size(gram, state, j) < unit_size(
            gram, state, int(state.member[0])
        ):
            rebuild(gram, factor, state, numbers, n, count + 1)
        return True
    # The members can undo it all, so only the penalty changes, until one meets a breakpoint.
    # What they cannot undo is the data's rounding, and that much gain is no reason to move.
    leftover = weigh_squares(direction, state, count + 1, state.floor)
    if gain > noise + math.sqrt(leftover * (residual + error)):
        for q in range(count + 1):
            direction[q] *= way
        stopper = _move(state, numbers, direction, count + 1, math.inf)
        if stopper == 0 and has_sum(state):
            state.member[0] = float(j)
            rebuild(gram, factor, state, numbers, n, count)
        elif 0 <= stopper < count:
            dismiss(gram, factor, state, numbers, n, stopper)
        if stopper >= 0:
            return True
    is_constant = rounded(gram[j, j]) == 0 and state.error[j] == 0 and not has_sum(state)
    unbounded = state.low[j] == -math.inf and state.high[j] == math.inf
    if not (is_constant or (is_extended(gram) and not state.rough[0])):
        state.flags[0] = float(int(state.flags[0]) | _UNCONFIRMED)
    elif unbounded and rounded(numbers.l1[j]) == 0:
        state.tied[j] = 1.0
        state.flags[0] = float(int(state.flags[0]) | _REDUNDANT)
    return False


@helper
def _settled_on_breakpoint(state: State, numbers: Numbers, count: int, error: float) -> int:
    """Put on its breakpoint a member that only rounding keeps off it. Return its place, or -1."""
    for q in range(count):
        j = int(state.member[q])
        for limit in _segment(state, numbers, j):
            gap = rounded(numbers.theta[j]) - limit
            allowed = state.variance[q] * math.sqrt(state.error[j] * error) / 4
            if gap != 0 and abs(gap) < allowed:
                numbers.theta[j] = limit
                return q
    return -1


@helper
def _conclude(gram: Grid, state: State, numbers: Numbers, n: int, target: int, error: float) -> int:
    """Sum up, and judge the members' system as `judge` does a whole one."""
    paid = 0.0
    size = 0.0
    for j in range(n):
        slope = rounded(numbers.theta[j])
        paid += state.ridge[j] * slope * slope + 2 * rounded(numbers.l1[j]) * abs(slope)
        size += slope * slope * state.spread[j]
    growth = 0.0
    noise = 0.0
    for q in range(int(state.members[0])):
        growth += state.variance[q] * state.spread[int(state.member[q])]
        noise += state.variance[q] * state.error[int(state.member[q])]
    moved = slope_error(error, growth, noise) + state.doubt[0]  # not yet over the target's size
    state.estimate[0] = moved / math.sqrt(max(size, state.spread[target])) if moved != 0 else 0.0
    state.residual[0] = _residual(gram, state, numbers, n, target)
    state.residual_error[0] = error
    state.penalty_paid[0] = paid
    accuracy = slope_verdict(state.estimate[0]) + residual_verdict(error, state.residual[0])
    return int(state.flags[0]) | int(accuracy)


@kernel
def minimise(
    gram: Grid, factor: Grid, state_rows: Grid, number_rows: Grid, n: int, target: int, keep: bool,
    budget: int,
) -> int:  # fmt: skip
    """Minimise from ``theta`` as it stands, and return the verdict. It is called by address.

    ``factor`` is scratch of n + 1 by n + 1. With ``keep``, the last call's members and factor
    still hold, as they do if at most ``l1`` has changed. After about ``budget`` multiplications
    it returns ``UNFINISHED``, and a call with ``keep`` goes on.
    """
    state = as_state(state_rows)
    numbers = as_numbers(number_rows)
    if not keep:
        _start(gram, factor, state, numbers, n)
    state.repeats[0] = 0.0
    state.moves[0] = 1.0
    while True:
        if has_sum(state):
            _anchor(gram, factor, state, numbers, n)
        count = int(state.members[0])
        error = _find_gradient(gram, state, numbers, n, target)
        state.moves[0] += 1
        if state.moves[0] > 100 * (n + 10):  # ties that rounding breaks could go round for ever
            state.flags[0] = float(int(state.flags[0]) | _INEXACT)
            break
        budget -= 4 * n * (count + 1)
        if budget < 0:
            return UNFINISHED

        _find_slopes(state, numbers, count)
        gain = rounded(newton_step(factor, numbers, count))
        blur = 0.0  # the gain that the gradient's rounding alone could promise
        for q in range(count):
            blur += state.error[int(state.member[q])] * rounded(numbers.inverse[q]) * error
        # A second step only corrects the first one's rounding, but from afar that is much.
        most_repeats = 32 if gain > _NEAR_SQUARED * blur else 4 if gain > blur else 1
        if count and state.repeats[0] < most_repeats:
            stopper = _move(state, numbers, numbers.step, count, 1.0)
            state.repeats[0] += 1
            if stopper >= 0:
                dismiss(gram, factor, state, numbers, n, stopper)
                state.repeats[0] = 0.0
            continue

        residual = _residual(gram, state, numbers, n, target)
        for j in range(n):
            state.checked[j] = 0.0
            state.tied[j] = 0.0
        for q in range(count):
            state.checked[int(state.member[q])] = 1.0
        state.doubt[0] = 0.0
        state.flags[0] = 0.0
        state.repeats[0] = 0.0
        while True:
            j, way = _keenest(gram, state, numbers, n, error)
            if j < 0 or _try_to_free(gram, factor, state, numbers, n, j, way, error, residual):
                break
            state.checked[j] = 1.0
        if j < 0:
            _find_variances(factor, state, numbers, count)
            place = _settled_on_breakpoint(state, numbers, count, error)
            if place < 0:
                break
            dismiss(gram, factor, state, numbers, n, place)
    return _conclude(gram, state, numbers, n, target, error)

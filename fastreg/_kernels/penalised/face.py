"""Keep a factor of the members' curvature up to date as they come and go.

Row ``q`` of ``factor`` is a direction that moves member ``q`` by 1, and the earlier members so as
to undo as much of that as they can. The rows are conjugate, so each is minimised along by itself.
With a fixed sum, the first member is the *anchor*: it has no row, and makes up the sum in the rest.
"""

from ..._types import Array
from ..compiler import helper
from ..simd.grids import Grid
from ..simd.numbers import rounded
from .state import Numbers, State


@helper
def has_sum(state: State) -> bool:
    return state.total[0] == state.total[0]


@helper
def weigh_squares(values: Array, state: State, count: int, weights: Array) -> float:
    """The sum of each member's weight times its squared value."""
    total = 0.0
    for q in range(count):
        total += rounded(values[q]) * rounded(values[q]) * weights[int(state.member[q])]
    return total


@helper
def newton_step(factor: Grid, numbers: Numbers, count: int) -> float:
    """Set ``step`` against the members' ``slope``. Return twice what the objective loses by it."""
    gain = 0.0
    for q in range(count):
        numbers.step[q] = 0.0
        # Two sums, so that each addition need not wait for the last.
        even = factor[q, q] * numbers.slope[q] if q % 2 == 0 else 0.0
        odd = 0.0
        for i in range(0, q, 2):
            even += factor[q, i] * numbers.slope[i]
            odd += factor[q, i + 1] * numbers.slope[i + 1]
        length = (even + odd) * numbers.inverse[q]
        gain += length * (even + odd)
        for i in range(q + 1):
            numbers.step[i] -= factor[q, i] * length
    return gain


@helper
def find_direction(
    gram: Grid, factor: Grid, state: State, numbers: Numbers, n: int, j: int
) -> float:
    """Set ``direction`` to the row that slope ``j`` would have, and return its curvature."""
    count = int(state.members[0])
    state.member[count] = float(j)
    for q in range(count):
        numbers.direction[q] = 0.0
    numbers.direction[count] = 1.0
    if has_sum(state):
        numbers.direction[0] = -state.sum_weight[j] / state.sum_weight[int(state.member[0])]
    curvature = 0.0
    for _ in range(2 if count else 1):  # the second time removes what rounding left the first
        for i in range(n):
            numbers.image[i] = 0.0
        for q in range(count + 1):
            value = numbers.direction[q]
            member = int(state.member[q])
            for i in range(n if rounded(value) != 0 else 0):
                numbers.image[i] += gram[member, i] * value
            numbers.image[member] += state.ridge[member] * value
        curvature = 0.0
        for q in range(count + 1):
            numbers.slope[q] = numbers.image[int(state.member[q])]
            curvature += numbers.slope[q] * numbers.direction[q]
        curvature -= newton_step(factor, numbers, count)
        for q in range(count):
            numbers.direction[q] += numbers.step[q]
    return curvature


@helper
def is_independent(state: State, numbers: Numbers, curvature: float) -> bool:
    count = int(state.members[0])
    return rounded(curvature) > weigh_squares(numbers.direction, state, count + 1, state.floor)


@helper
def admit(factor: Grid, state: State, numbers: Numbers, curvature: float) -> None:
    """Make a member of the slope whose direction was last found."""
    count = int(state.members[0])
    for q in range(count + 1):
        factor[count, q] = numbers.direction[q]
    numbers.inverse[count] = 1.0 / curvature
    state.members[0] = count + 1.0


@helper
def unit_size(gram: Grid, state: State, j: int) -> float:
    """A column's sum of squares for each unit that it adds to the sum."""
    return (rounded(gram[j, j]) + state.ridge[j]) / state.sum_weight[j] / state.sum_weight[j]


@helper
def rebuild(gram: Grid, factor: Grid, state: State, numbers: Numbers, n: int, count: int) -> None:
    """Factor the first ``count`` of the listed members afresh, leaving out dependent ones."""
    first = 0
    if has_sum(state) and count:
        # The smallest column anchors, since it then blurs no other.
        best = 0
        for q in range(count):
            if unit_size(gram, state, int(state.member[q])) < unit_size(
                gram, state, int(state.member[best])
            ):
                best = q
        state.member[0], state.member[best] = state.member[best], state.member[0]
        factor[0, 0] = 0.0
        numbers.inverse[0] = 0.0
        first = 1
    state.members[0] = float(first)
    for q in range(first, count):
        curvature = find_direction(gram, factor, state, numbers, n, int(state.member[q]))
        if is_independent(state, numbers, curvature):
            admit(factor, state, numbers, curvature)


@helper
def dismiss(gram: Grid, factor: Grid, state: State, numbers: Numbers, n: int, place: int) -> None:
    """Fix the member at ``place``. The later rows lose their part in it, and stay conjugate."""
    count = int(state.members[0])
    for q in range(place, count - 1):
        state.member[q] = state.member[q + 1]
    if place == 0 and has_sum(state):
        rebuild(gram, factor, state, numbers, n, count - 1)
        return
    carried = numbers.direction  # the column of the inverse, over the rows so far
    for i in range(count):
        carried[i] = factor[place, i] * numbers.inverse[place] if i <= place else 0.0
    for q in range(place + 1, count):
        entry = factor[q, place]
        ratio = entry / carried[place]
        weight = entry * numbers.inverse[q]
        numbers.inverse[q - 1] = 1.0 / (1.0 / numbers.inverse[q] + ratio * entry)
        for i in range(q + 1):
            if i != place:
                factor[q - 1, i - (i > place)] = factor[q, i] - ratio * carried[i]
            carried[i] += factor[q, i] * weight
    state.members[0] = count - 1.0

"""The problem that the active-set method solves, and where it stands. It minimises::

    theta' (G + ridge) theta / 2 - g' theta + sum(l1 * abs(theta))

within ``low <= theta <= high`` and, unless ``total`` is NaN, with ``share @ theta == total``.
``gram`` is the full symmetric matrix that holds G, and g in a target's row.

A slope's *breakpoints* are its bounds and, if it has an l1, 0. Between two of them the objective
is quadratic. The *members* are the slopes that are free to move there; the others stay put.
"""

from typing import NamedTuple

from ..._types import Array
from ..simd.named import naming


class State(NamedTuple):
    """The rows of one float64 array, with an entry for each feature and target."""

    # Given.
    ridge: Array
    low: Array
    high: Array
    sum_weight: Array
    spread: Array  # these three are as in `Report`
    error: Array
    floor: Array
    total: Array  # one number
    rough: Array  # one number: 1 if double-doubles hold sums that were only float64
    # For each slope.
    side: Array  # the sign that a member keeps to
    checked: Array  # 1 for a member, or for another that is known not to want to move
    tied: Array  # 1 if nothing determines it
    # For each place among the members.
    member: Array
    variance: Array
    # One number each.
    members: Array
    repeats: Array  # Newton steps since the members changed
    moves: Array
    doubt: Array  # how far the slopes that rounding may have kept out could move the others
    flags: Array
    estimate: Array
    residual: Array
    residual_error: Array
    penalty_paid: Array


class Numbers(NamedTuple):
    """The rows of one array in the precision of ``gram``."""

    theta: Array
    l1: Array
    gradient: Array  # of the quadratic part
    image: Array  # scratch
    # For each place among the members.
    inverse: Array  # of the curvature along that row of the factor
    slope: Array
    step: Array
    direction: Array


as_state = naming(State._fields)
as_numbers = naming(Numbers._fields)
STATE_ROWS = len(State._fields)
NUMBER_ROWS = len(Numbers._fields)
ROW = State._make(range(STATE_ROWS))  # where each is, for Python

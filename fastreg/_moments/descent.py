"""What the epochs of batch descent take and give, on either route.

There are k targets and p parameters: the level, and then the slopes.
"""

from typing import NamedTuple

from .._types import Array

COST_ROUNDING = 1e-12  # the relative rise in a cost that is not yet divergence


class Quadratic(NamedTuple):
    """The moments without the targets' products with one another. A row is ``a = [1, x]``."""

    products: Array  # (p, p): the sum of w a a'
    crossed: Array  # (k, p): the sum of w y a
    squares: Array  # (k,): the sum of w y y


class Plan(NamedTuple):
    """What stays the same from epoch to epoch."""

    weight: float  # of all the rows
    l2: Array  # (p,)
    rates: Array  # (p,): the learning rate over the squared unit, or 0 for a fixed level
    offset: Array  # (p,): the shift minus the centre of the scaled coordinates
    standardiser: Array  # (p,): times the gradient, it gives the standardised gradient
    enough: Array  # (k,): that gradient's squared norm at convergence
    slack: Array  # (k,): the rise in cost that cancellation explains
    stop_early: bool


class Walk(NamedTuple):
    """Where a descent stands. Epochs change these arrays in place."""

    theta: Array  # (k, p): the last iterate that was judged
    step: Array  # (k, p): from there to the next
    ceiling: Array  # (k,): a stable rate never raises a quadratic cost, so more means divergence


class Stretch(NamedTuple):
    """The iterates that were judged in one go, and how the last of them fared."""

    costs: Array  # (iterates, k)
    converged: bool
    diverged: bool

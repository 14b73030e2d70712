"""A better basis for nearly dependent columns, in which one float64 pass is enough.

Rounding errors in plain moments grow with the square of the condition number. If each nearly
dependent column first loses what earlier ones predict of it, the moments are well conditioned,
and the errors grow with the condition number itself. A sample's predictions are good enough.
"""

from typing import NamedTuple

from .._types import Array


class Basis(NamedTuple):
    """Column ``j`` is summed as ``z[j] + mixing[j] @ z``."""

    mixing: Array  # strictly lower triangular, over the features and targets
    # For each column, a number that dwarfs every term of that sum. Added first, it makes each
    # rounding error easy to recover. It is 0 for a column that takes no part.
    biases: Array


class Mixed(NamedTuple):
    """What moments keep of the basis that they were summed in."""

    mixing: Array
    noise: Array  # the error of each mixed column's sum of squares

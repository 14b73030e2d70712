"""Which features the dependencies tie together, and the smallest slopes that they allow.

A *dependency* is a redundant feature's row of the `InverseFactor`: slopes that change no fitted
value. `resolve_redundancy` in ``_kernels/solve.py`` does the same for vectors of fits.
"""

from typing import NamedTuple

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.promise import PROMISE
from ..._moments.solution import InverseFactor
from ..._types import Array

_DOUBTFUL = 100 * PROMISE  # RANK_CUT is a hundred times the data's own rounding


class Ties(NamedTuple):
    members: Array  # (dependencies, n): marks the entries that are more than rounding
    free: Array  # marks the dependencies along which the slopes may move
    intercept_tied: bool
    ambiguous: bool  # whether some member's share is too uncertain to find the smallest slopes

    @property
    def tied(self) -> Array:
        return np.logical_or.reduce(self.members)


def find_ties(
    factor: InverseFactor, penalties: Array, weight: float, misfits: Array | float = np.inf
) -> Ties:
    """``misfits`` bound the squared rounding in each feature's row, as its floor does too."""
    redundant = factor.redundant
    squared = factor.rows**2
    thresholds = squared @ factor.floors
    # Each dependency is judged by the features before it.
    variances = np.cumsum(squared * factor.inverses[:, None], axis=0)[redundant]
    uncertainty = np.minimum(thresholds, misfits)[redundant, None] * variances
    members = squared[redundant] > uncertainty
    doubtful = members & (uncertainty > _DOUBTFUL**2 * squared[redundant])

    penalised = np.count_nonzero(members & (penalties > 0), axis=1)
    has_penalty = penalties[redundant] > 0
    # Rounding hid that such a tie pays a penalty, which another order may avoid.
    hidden = (penalised > 0) & ~has_penalty
    # Any penalty, however small, keeps at 0 a slope that unpenalised ones can replace.
    alone = (penalised <= 1) & has_penalty

    moves = factor.whitened_centre**2
    intercept_variances = 1 / weight + np.cumsum(moves * factor.inverses)
    intercept_tied = (moves > thresholds * intercept_variances)[redundant].any()
    return Ties(members, ~alone, bool(intercept_tied), bool(doubtful.any() or hidden.any()))


def shortest(
    slopes: DoubleDouble, dependencies: DoubleDouble, ties: Ties, scale: Array
) -> DoubleDouble:
    """The slopes of least norm in the user's units, by Gram and Schmidt's method.

    Each row is held twice. The first half, in the user's units and without its rounding-level
    entries, picks a step. The second takes it, so that the residual stays least.
    """
    # A constant's dependency is itself alone, and its slope is 0 already.
    used = ties.free & (np.count_nonzero(dependencies.high, axis=1) > 1)
    count = np.count_nonzero(used)
    if not count:
        return slopes
    members = ties.members[used]
    tied = np.flatnonzero(members.any(axis=0))
    own_scale = (members * scale).max(axis=1, keepdims=True)  # which keeps the squares in range

    def twice(nulls: Array, slopes: Array) -> Array:
        nulls = nulls[used] / own_scale
        picking = np.concatenate([nulls * members, slopes]) * scale
        return np.hstack([picking[:, tied], np.concatenate([nulls, slopes])])

    rows = DoubleDouble(twice(dependencies.high, slopes.high), twice(dependencies.low, slopes.low))
    for place in range(count):
        along = (rows[place:, : len(tied)] * rows[place, : len(tied)]).T.sum()
        if along.high[0] > 0:
            rows[place + 1 :] = rows[place + 1 :] - (along[1:] / along[0])[:, None] * rows[place]
    return rows[count:, len(tied) :]

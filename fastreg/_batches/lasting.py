"""Decide whether float64 moments will serve whatever rows and penalties come later.

If the sums' errors ``E`` are small beside their own matrix ``G`` in every direction, so that
``-e G <= E <= e G``, they stay so: more rows and penalties only add to ``G``. Such moments can
be merged and solved as double-doubles that carry their own ``noise``.
"""

import math
from dataclasses import replace

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, PROMISE, RESIDUAL_PROMISE, needs_precision
from .._problem.options import Options
from .._solvers.direct.precision import solve_moments

_MARGIN = 4  # since batches that are each weak in another direction add up their weaknesses


def will_last(moments: Moments, intercept: bool) -> bool:
    """Whether the solver's estimates of its errors keep the promises, for any slopes."""
    solution = solve_moments(moments, Options(intercept), extended=False)
    if needs_precision(solution.verdict):
        return False
    if (_MARGIN * solution.residual_error > RESIDUAL_PROMISE * solution.residual).any():
        return False
    n = moments.features
    factor = solution.factor
    noise = moments.noise[:n]
    variances = factor.inverses @ np.tril(factor.rows) ** 2
    if_orthogonal = np.divide(noise, moments.squares[:n], out=np.zeros(n), where=noise > 0).sum()
    inflated = if_orthogonal + _MARGIN * (noise @ variances - if_orthogonal)
    return bool(math.sqrt(2 * (moments.columns - n)) * inflated < PROMISE)


def as_lasting(moments: Moments) -> Moments:
    """The same sums, whose noise does not grow when a merge moves them to other means."""
    if moments.extended:
        return moments
    noise = moments.noise
    if moments.mixed is not None:  # their errors are small in every direction, as in `will_last`
        noise = noise * (EXTENDED_ROUNDOFF / moments.roundoff)
    return replace(moments, noise=noise, roundoff=EXTENDED_ROUNDOFF, mixed=None)

"""Correct a solution with double-double residuals until it settles, and so learn its error."""

from typing import NamedTuple

import numpy as np

from ...._double_double import DoubleDouble
from ...._moments.promise import EXTENDED_ROUNDOFF
from ...._moments.solution import generic
from ...._types import Array
from .equations import Equations, Factor, Step

_MOST_STEPS = 16
_SETTLED = 1e-14


class Answer(NamedTuple):
    factor: Factor
    slopes: Array
    level: Array  # the prediction at the centre
    residuals: Array  # each times the root of its weight
    error: float  # as the accuracy promise measures it


def _dual_sums(equations: Equations, weighted_dual: DoubleDouble) -> DoubleDouble:
    """``Z' a``, with a last row for the intercept."""
    n = len(equations.roots)
    sums = DoubleDouble.of(np.zeros((n + 1, weighted_dual.high.shape[1])))
    sums[:n] = equations.rows.precise_transposed_times(weighted_dual)
    if equations.intercept:
        sums[n] = weighted_dual.sum()
    return sums


def _noise_floor(equations: Equations, factor: Factor, slopes: Array, dual: Array) -> float:
    """The error that the double-double sums' own rounding can leave, and no step reveals."""
    rows = equations.rows
    probes = 2
    sums_noise = np.outer(rows.norms * (rows.sizes > 0), np.hypot.reduce(dual, axis=0))
    gaps = np.vstack([sums_noise, np.zeros(slopes.shape[1])])
    rest = rows.root_weights * (rows.sizes @ np.abs(slopes))
    worst = 0.0
    for signs in generic(probes * (len(gaps) + len(rest))).reshape(probes, -1) * EXTENDED_ROUNDOFF:
        for_gaps, for_rest = np.split(signs[:, None], [len(gaps)])
        step = equations.solve(factor, rest * for_rest, gaps * for_gaps)
        worst = max(worst, equations.relative_size(step.slopes, slopes))
    return worst


def refine(equations: Equations, factor: Factor, first: Step) -> Answer:
    rows = equations.rows
    weights = rows.weights[:, None]
    unit = equations.unit
    damping = equations.damping
    rows_are_dependent = factor.rank + equations.free_basis.shape[1] < rows.count
    slopes = DoubleDouble.of(first.slopes)
    level = DoubleDouble.of(first.level) + rows.level
    # Held times the roots of the weights, so that the exact equations have no roots in them.
    weighted_dual = DoubleDouble.of(first.dual * rows.root_weights)
    changes = [np.inf, np.inf]
    for _ in range(_MOST_STEPS):
        gaps = _dual_sums(equations, weighted_dual)
        gaps[:-1] = gaps[:-1] - slopes * unit * equations.penalties[:, None] * unit
        residuals = rows.targets - level - rows.precise_times(slopes)
        unexplained = residuals - weighted_dual * damping * damping / weights
        rest = unexplained.rounded() * rows.root_weights
        if rows_are_dependent:
            # Float64 cannot cleanly remove the part that no slopes can fit, but Z' ignores it.
            sums = _dual_sums(equations, unexplained * weights).rounded()
            rest = -equations.solve(factor, np.zeros_like(rest), sums).dual
        step = equations.solve(factor, rest, gaps.rounded())
        change = equations.relative_size(step.slopes, slopes.high)
        stalled = not change < changes[-2] / 4  # progress may pause for one step
        changes.append(change if np.isfinite(change) else np.inf)
        if stalled:
            break
        slopes = slopes + step.slopes
        level = level + step.level
        weighted_dual = weighted_dual + step.dual * rows.root_weights
        if change < _SETTLED and changes[-2] < _SETTLED**0.5:
            break
    dual = weighted_dual.high / rows.root_weights
    error = changes[-1] + _noise_floor(equations, factor, slopes.high, dual)
    residual_values = residuals.rounded() * rows.root_weights
    if not rows_are_dependent:
        residual_values = dual * damping * damping  # which does not cancel
    return Answer(factor, slopes.rounded(), level.rounded(), residual_values, error)

"""The one place that decides to accept a direct solution or to climb to more precision.

The rungs are float64 moments, one step of refinement with double-double residuals, and
double-double moments.
"""

import math

import numpy as np

from .._inputs.faults import no_rows
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.solve import CANCELLED, ERROR, ESTIMATE, INEXACT, LEVER, PENALTY, RESIDUAL, THETA
from .._kernels.tiles import SHIFT
from .._passes.moments import Moments
from .._passes.reduce import is_small, reduce
from .._passes.sweep import coefficients, sweep, sweep_extended
from .solution import UNCONFIRMED, Solution, solve_moments

DOUBTS = INEXACT | UNCONFIRMED
_REFINABLE = 1e-6  # a step squares the relative error


def _refine(source: Source, solution: Solution, step: bool) -> None:
    """Recompute the residual from the rows and, if ``step``, correct the coefficients."""
    moments, report, slopes = solution.moments, solution.report, solution.slopes
    n, ones, intercept = moments.features, moments.ones, solution.options.intercept
    affine, offsets = moments.affine.copy(), moments.offsets[:n] * intercept
    affine[SHIFT] *= intercept
    levels = solution.levels_at(affine[SHIFT])
    # A residual that kept a digit in the moments keeps six in a plain sweep.
    errors = (slopes**2 * report[ERROR, :n]).sum(axis=1) + report[ERROR, n:ones]
    plain = (
        step and not solution.verdict & INEXACT and (report[RESIDUAL, n:ones] > 10 * errors).all()
    )
    coef = coefficients(n, ones, source.width, slopes, levels)
    sums = (sweep if plain else sweep_extended)(source, affine, coef)
    total, penalty = sums[:, ones] * intercept, report[PENALTY, :n]
    gradient, whitener = sums[:, :n] - total[:, None] * offsets, solution.whitener()[0]
    whitened = np.einsum("rj,kj->kr", whitener, gradient + penalty * slopes)
    change = -np.einsum("rj,kr->kj", whitener, whitened)
    gain = (change * (2 * gradient - penalty * change)).sum(axis=1) + (whitened**2).sum(axis=1)
    report[RESIDUAL, n:ones] = (sums[:, n:ones].diagonal() - total**2 / moments.weight + gain).clip(
        0
    )
    solution.verdict &= ~CANCELLED
    if step:
        levels += -total / moments.weight - (change * offsets).sum(axis=1)
        slopes += change
        for t, (level, row) in enumerate(zip(levels, slopes, strict=True)):
            report[THETA + t, 0] = math.fsum(
                [level, affine[SHIFT, n + t], *-row * affine[SHIFT, :n]]
            )
        report[PENALTY, n:ones] = (penalty * slopes**2).sum(axis=1)
        report[LEVER, n:ones] = affine[SHIFT, n:ones] + levels + (slopes * offsets).sum(axis=1)
        solution.verdict, solution.refined = solution.verdict & ~INEXACT, True


def solve_without_rows(moments: Moments, options: Options) -> Solution:
    """The best that the moments alone allow."""
    if not (moments.extended and moments.ones < 64):
        solution = solve_moments(moments, options, False)
        if not solution.verdict & (DOUBTS | CANCELLED):
            return solution
    return solve_moments(moments, options, True)


def climb(source: Source, options: Options, moments: Moments | None = None) -> Solution:
    """Solve on the lowest rung that keeps the promise, starting from any given moments."""
    extended = options.precision == "extended" or is_small(source)
    if (moments := moments or reduce(source, extended)) is None:
        raise no_rows()
    solution = solve_moments(moments, options, extended)
    if not solution.verdict & (DOUBTS | CANCELLED):
        return solution
    if not extended:
        refinable = not solution.verdict & UNCONFIRMED and solution.report[ESTIMATE, 0] < _REFINABLE
        if refinable and source.sparse is None:
            _refine(source, solution, step=True)
            return solution
        solution = solve_moments(
            moments if moments.extended else reduce(source, True), options, True
        )
    if solution.verdict & CANCELLED and moments.count > moments.features + options.intercept:
        _refine(source, solution, step=False)
    return solution

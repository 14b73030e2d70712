"""Correct a solution from its residuals on the rows."""

from dataclasses import replace

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.promise import PROMISE, Verdict
from ..._moments.solution import Solution
from ..._passes.sweep import sweep
from ..._source.source import Source

_MOST_STEPS = 6


def refine(solution: Solution, rows: Source, move_slopes: bool) -> Solution:
    """Recompute the residual sum of squares and, with ``move_slopes``, take a Newton step.

    For residuals r, penalties L and a whitener W, the step is ``-W'W (X'r + L slopes)``. It
    changes the sum of squares by ``2 step X'r + step X'X step``, and squares the relative error.
    """
    moments = solution.moments
    n = moments.features
    intercept = solution.options.intercept
    shift = moments.coordinates.shift
    coordinates = moments.coordinates._replace(shift=shift * intercept)
    # A residual that kept a digit in the moments keeps six in a float64 sweep.
    float64_serves = (
        move_slopes
        and not solution.verdict & Verdict.INEXACT
        and (solution.residual > 10 * solution.residual_error).all()
    )
    plane = solution.plane_about(coordinates.shift)
    sums = sweep(rows, coordinates, plane, extended=not float64_serves)

    # Centring the sums is the step's part for the intercept.
    total = sums.total * intercept
    gradient = sums.gradient - total[:, None] * moments.offsets[:n]
    squares = sums.squares - total**2 / moments.weight

    penalties = solution.penalties
    whitener, _ = solution.factor.whitener()
    whitened = np.einsum("rj,kj->kr", whitener, gradient + penalties * solution.slopes)
    step = -np.einsum("rj,kr->kj", whitener, whitened)
    curvature = (whitened**2).sum(axis=1) - (penalties * step**2).sum(axis=1)
    residual = (squares + 2 * (step * gradient).sum(axis=1) + curvature).clip(0)
    solution = replace(solution, residual=residual, verdict=solution.verdict & ~Verdict.CANCELLED)
    if not move_slopes:
        return solution

    slopes = DoubleDouble.of(solution.slopes) + step
    levels = plane.levels - total / moments.weight - (step * moments.offsets[:n]).sum(axis=1)
    intercepts = (DoubleDouble.of(levels) + shift[n:-1]) - (slopes * shift[:n]).T.sum()
    return replace(
        solution,
        slopes=slopes.rounded(),
        intercepts=intercepts.rounded(),
        penalty_paid=(penalties * slopes.high**2).sum(axis=1),
        verdict=solution.verdict & ~Verdict.INEXACT,
        refined=True,
    )


def refine_until_settled(solution: Solution, rows: Source) -> Solution | None:
    """Step until what is left to correct keeps the promise. None if that does not come soon."""
    moments = solution.moments
    n = moments.features
    squares = moments.variances + moments.means**2 * (not solution.options.intercept)
    contraction = solution.error
    for _ in range(_MOST_STEPS):
        doubted = replace(solution, verdict=solution.verdict | Verdict.INEXACT)
        solution = refine(doubted, rows, move_slopes=True)
        moves = (solution.slopes - doubted.slopes) ** 2 @ squares[:n]
        sizes = np.maximum(solution.slopes**2 @ squares[:n], squares[n:])
        if (moves * contraction <= PROMISE**2 * sizes).all():  # a root short, for safety
            return solution
    return None

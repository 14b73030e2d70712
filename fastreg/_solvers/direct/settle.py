"""What either solver does next when it has found redundant features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._moments.moments import Moments
from ..._moments.promise import Verdict
from ..._moments.solution import Solution
from ..._problem.options import Options
from ..._types import Array

Solver = Callable[[Moments, Options], Solution]  # in double-double


def _in_better_order(solution: Solution, solve: Solver) -> Solution:
    """Solve again with the features last that the others determine best."""
    from scipy.linalg import qr

    moments = solution.moments
    factor = solution.factor
    n = moments.features
    options = solution.options
    l2 = options.penalties(n)
    dependencies = np.tril(factor.rows)[factor.redundant] * np.sqrt(factor.floors)
    basis = qr(dependencies.T, mode="economic")[0].T
    last = qr(basis, mode="r", pivoting=True)[1][: len(basis)]
    order = np.concatenate([np.setdiff1d(np.arange(n), last), last])
    # A penalty is no part of a dependency, but one near the rounding level can hide it.
    order = order[np.argsort(l2[order] > 0, kind="stable")]
    reordered = moments.select(order, np.arange(n, moments.columns))
    again = solve(reordered, options._replace(l2=l2[order]))
    return in_own_order(replace(again, options=options), moments, order)


def in_own_order(again: Solution, moments: Moments, order: Array) -> Solution:
    """The solution of some ``moments``, from one with their features in another ``order``."""
    back = np.argsort(order)
    return replace(
        again,
        moments=moments,
        factor=again.factor._replace(order=order),
        slopes=again.slopes[:, back],
        centre=again.centre[back],
        penalties=again.penalties[back],
        tied=again.tied[back],
    )


def _confirm_constants(solution: Solution) -> None:
    """Short of double-doubles throughout, only an exactly constant feature is surely redundant."""
    moments = solution.moments
    redundant = solution.factor.redundant
    shifted = moments.coordinates.shift[: moments.features] != 0
    constant = moments.squares[: moments.features] == 0
    if not solution.options.intercept:
        constant &= ~shifted
    if solution.verdict & Verdict.INEXACT or (redundant & ~constant).any():
        solution.verdict |= Verdict.UNCONFIRMED
    else:
        solution.tied = redundant
        solution.intercept_tied = bool((redundant & shifted).any())


def settle(solution: Solution, solve: Solver) -> Solution:
    """Try another order if this one is ambiguous, and doubt a rank that float64 has touched."""
    if solution.verdict & Verdict.AMBIGUOUS:
        solution = _in_better_order(solution, solve)
    if solution.verdict & Verdict.REDUNDANT and not (
        solution.extended and solution.moments.extended
    ):
        _confirm_constants(solution)
    return solution

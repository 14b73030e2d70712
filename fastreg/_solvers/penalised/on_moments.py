"""The exact minimiser under ``l1``, ``bounds`` and ``sum_to``, from the moments alone."""

from collections.abc import Sequence

import numpy as np

from ..._kernels.penalised import state
from ..._kernels.penalised.path import Path, Work, build_gram, follow_path
from ..._kernels.solve import FIXED_ROWS, ROW
from ..._moments.moments import Moments
from ..._moments.promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, Verdict
from ..._moments.solution import InverseFactor, Solution
from ..._passes.compiled.minimiser import minimiser
from ..._problem.options import Options
from ..._types import Array


def _new_work(moments: Moments, options: Options, extended: bool) -> Work:
    n = moments.features
    columns = moments.columns
    parts = (2,) if extended else ()
    work = Work(
        gram=np.zeros((*parts, columns + 1, columns)),
        report=np.zeros((FIXED_ROWS, columns + 1)),
        factor=np.zeros((*parts, n + 1, n + 1)),
        state=np.zeros((state.STATE_ROWS, columns + 1)),
        numbers=np.zeros((*parts, state.NUMBER_ROWS, columns + 1)),
    )
    work.report[ROW.shift] = moments.coordinates.shift
    work.report[ROW.noise] = moments.noise
    work.state[state.ROW.rough] = not moments.extended
    build_gram(moments.products, options.intercept, options.standardize, work)
    return work


def _follow(
    moments: Moments, grid: Sequence[Options], work: Work, t: int, start: Array | None
) -> Path:
    """A slope here is the user's times ``target_scale / feature_scale``."""
    n = moments.features
    options = grid[0]
    scale = moments.coordinates.scale
    feature_scale = scale[:n]
    target_scale = scale[n + t]
    extended = work.gram.ndim == 3
    low, high = options.constraints.bounds_for(n)
    with np.errstate(over="ignore"):
        work.state[state.ROW.low, :n] = low * target_scale / feature_scale
        work.state[state.ROW.high, :n] = high * target_scale / feature_scale
    work.state[state.ROW.sum_weight, :n] = feature_scale
    work.state[state.ROW.total] = (
        np.nan if options.constraints.sum_to is None else options.constraints.sum_to * target_scale
    )
    work.numbers[:] = 0.0
    if start is not None:
        theta = work.numbers[0, 0] if extended else work.numbers[0]
        theta[:n] = start[t] * target_scale / feature_scale
    l1 = np.array([step.constraints.l1_for(n) for step in grid]) * target_scale
    l2 = np.array([step.scaled_penalties(scale, n)[:n] for step in grid])
    if not options.standardize:
        l1 *= feature_scale
    path = Path(l1, l2, np.empty((len(grid), n + 1)), *np.empty((5, len(grid))))
    roundoff = (EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF) / 4
    done = 0
    resume = False
    while done < len(grid):
        done = follow_path(
            minimiser(extended), moments.products, work, path, n + t, done, resume, roundoff
        )
        resume = True
    return path


def solve_path(
    moments: Moments, grid: Sequence[Options], extended: bool, start: Array | None = None
) -> list[Solution]:
    """A solution for each of some options that differ only in ``l1`` and ``l2``.

    Each starts from the one before, and the first from any ``start``: slopes of shape (k, n) in
    the user's units. So a long grid is best taken from its strongest penalty down.
    """
    n = moments.features
    for options in (grid[0], grid[-1]):
        moments = moments.rescaled(options.scale_for_penalties(moments.coordinates.scale, n))
    work = _new_work(moments, grid[0], extended)
    paths = []
    tied = np.zeros(n, bool)
    for t in range(moments.columns - n):
        paths.append(_follow(moments, grid, work, t, start))
        tied |= work.state[state.ROW.tied, :n] > 0
    found = Path._make(np.stack(parts, axis=1) for parts in zip(*paths, strict=True))
    verdicts = np.bitwise_or.reduce(found.verdict.astype(int), axis=1).tolist()
    factor = InverseFactor(np.zeros((0, n)), np.zeros(0), np.zeros(0), np.zeros(0))
    return [
        Solution(
            moments=moments,
            options=options,
            factor=factor,
            slopes=found.theta[i, :, 1:],
            intercepts=found.theta[i, :, 0],
            centre=work.report[ROW.centre, :n],
            penalties=found.l2[i, 0] * work.report[ROW.unit, :n],
            penalty_paid=found.penalty_paid[i],
            spread=work.report[ROW.spread, n:-1],
            residual=found.residual[i],
            residual_error=found.residual_error[i],
            tied=tied,
            intercept_tied=False,
            error=found.estimate[i].max(),
            verdict=Verdict(verdicts[i]),
            extended=extended,
        )
        for i, options in enumerate(grid)
    ]

"""Solve the normal equation from moments by the kernels, which can also resolve redundancy."""

from dataclasses import replace

import numpy as np

from ..._double_double import DoubleDouble
from ..._kernels.mixing import judge_mixed
from ..._kernels.single import UNRESOLVED, resolve_one, solve_one
from ..._kernels.solve import FIXED_ROWS, ROW
from ..._moments.moments import Moments
from ..._moments.promise import EXTENDED_ROUNDOFF, Verdict
from ..._moments.solution import InverseFactor, Solution
from ..._passes.in_numpy import precise_gram
from ..._problem.options import Options
from ..._source.source import Coordinates
from ..._types import Array
from .diagonal import Block, block_first, find_block, whole_rows
from .settle import in_own_order, settle

# Each sum of the kernels' flags, without one that `reduce` has already seen to.
_VERDICTS = [Verdict(flags) & ~Verdict.EXTREME for flags in range(2 * Verdict.EXTREME)]
_LARGE = 200  # features
_AT_A_TIME = 10**8  # steps of the elimination: a fraction of a second, so that Ctrl-C is answered
_MANY_DEPENDENCIES = 10**7  # steps that the kernels would need for the smallest slopes


def read_solution(
    moments: Moments, options: Options, system: Array, rows: Array, extended: bool
) -> Solution:
    """Name what the kernels left in the high parts of their ``system``, and in their report."""
    n = moments.features
    k = moments.columns - n
    factor = InverseFactor(
        system[:n, :n], rows[ROW.inverse, :n], rows[ROW.whitened_centre, :n], rows[ROW.floor, :n]
    )
    theta = rows[FIXED_ROWS:]
    return Solution(
        moments=moments,
        options=options,
        factor=factor,
        slopes=theta[:, 1 : n + 1],
        intercepts=theta[:, 0],
        centre=rows[ROW.centre, :n],
        penalties=rows[ROW.penalty, :n],
        penalty_paid=rows[ROW.penalty_paid, :k],
        spread=rows[ROW.spread, n:-1],
        residual=rows[ROW.residual, :k],
        residual_error=rows[ROW.residual_error, :k],
        tied=rows[ROW.tied, :n] > 0,
        intercept_tied=bool(rows[ROW.intercept_tied, 0]),
        error=rows[ROW.estimate, 0],
        verdict=_VERDICTS[int(rows[ROW.verdict, 0])],
        extended=extended,
    )


def _eliminate_block(
    moments: Moments, intercept: bool, levels: int, work: Array, rows: Array
) -> None:
    """Do what the kernels would to a new double-double system that starts with a `Block`."""
    block = Block.of(moments, np.arange(levels), rows[ROW.penalty, :levels], intercept)
    others = DoubleDouble(*work[:, levels:-1])
    cross = others[:, :levels]
    shared = (cross * block.shares).T.sum()
    step = (shared / block.outside)[:, None]
    explained = precise_gram(cross / block.diagonal.sqrt()) + step * shared
    others[:, levels:] = others[:, levels:] - explained
    others[:, :levels] = -(cross / block.diagonal + step * block.shares)
    # Only sums of like signs are taken from the block's own rows, so float64 serves them.
    block.write_rows(work[0, :levels, :levels])
    work[1, :levels, :levels] = 0.0
    rows[ROW.pivot, :levels] = block.pivots
    rows[ROW.inverse, :levels] = 1 / block.pivots


def _solve(
    moments: Moments, options: Options, l2: Array, extended: bool, levels: int = 0
) -> Solution:
    """So many ``levels`` at the start are a diagonal block."""
    n = moments.features
    columns = moments.columns
    system = np.zeros((2, columns + 1, columns) if extended else (columns + 1, columns))
    rows = np.zeros((FIXED_ROWS + columns - n, columns + 1))
    rows[ROW.shift] = moments.coordinates.shift
    rows[ROW.scale] = moments.coordinates.scale
    rows[ROW.noise] = moments.noise
    if moments.mixed is not None:  # `judge_mixed` accounts for the rest
        rows[ROW.noise] *= EXTENDED_ROUNDOFF / moments.roundoff
    shortest = extended and options.collinear != "drop"
    problem = moments.products, l2, n, options.intercept, options.standardize
    if levels:
        solve_one(*problem, system, rows, 0, 0)
        _eliminate_block(moments, options.intercept, levels, system, rows)
    done = levels
    while n > _LARGE and done < n - 1:
        stop = min(done + max(1, _AT_A_TIME // (columns * (columns - levels))), n - 1)
        solve_one(*problem, system, rows, done, stop)
        done = stop
    dependencies = done - np.count_nonzero(rows[ROW.inverse]) if done else 0
    by_lapack = shortest and dependencies**2 * n > _MANY_DEPENDENCIES
    if solve_one(*problem, system, rows, done, n) == UNRESOLVED:
        resolve_one(system, rows, n, shortest and not by_lapack)
        solve_one(*problem, system, rows, n, n)
    high = system[0] if extended else system
    doubts = 0 if moments.mixed is None else judge_mixed(high, rows, n, *moments.mixed)
    solution = read_solution(moments, options, high, rows, extended)
    if doubts:
        solution.verdict |= doubts
    return _shorten(solution) if by_lapack and solution.verdict & Verdict.REDUNDANT else solution


def _around_block(moments: Moments, options: Options, l2: Array) -> Solution | None:
    """Solve in double-double with a diagonal block first, if there is one and it may go first."""
    block = find_block(moments)
    if block is None:
        return None
    levels = len(block)
    order = block_first(block, moments.columns + 1)
    products = np.zeros(moments.products.shape)
    products[:, range(levels), range(levels)] = moments.products[:, block, block]
    products[:, levels:] = whole_rows(moments.products, order[levels:], order)
    shift, scale = moments.coordinates
    coordinates = Coordinates(shift[order], scale[order])
    moved = replace(moments, products=products, coordinates=coordinates, noise=moments.noise[order])
    solution = _solve(moved, options, l2[order[:-1]], extended=True, levels=levels)
    solution = in_own_order(solution, moments, order[: moments.features])
    # Of features that are tied, the last is the one to drop.
    empty = (moments.squares == 0) & (shift[:-1] == 0)
    overtaken = solution.factor.redundant & ~empty[: moments.features]
    if options.collinear == "drop" and overtaken[: block[-1]].any():
        return None
    return None if solution.verdict & Verdict.AMBIGUOUS else solution


def solve_by_elimination(moments: Moments, options: Options, extended: bool) -> Solution:
    """Eliminate in float64, or in double-double, which also resolves redundant features."""
    l2 = options.scaled_penalties(moments.coordinates.scale, moments.features)
    solution = _around_block(moments, options, l2) if extended else None
    solution = solution or _solve(moments, options, l2, extended or moments.mixed is not None)
    if not solution.verdict:
        return solution
    if moments.mixed is not None:  # its account of the errors holds only in this order
        if solution.verdict & Verdict.AMBIGUOUS:
            solution.verdict |= Verdict.UNCONFIRMED
        return solution
    return settle(solution, _solve_precisely)


def _solve_precisely(moments: Moments, options: Options) -> Solution:
    l2 = options.scaled_penalties(moments.coordinates.scale, moments.features)
    return _solve(moments, options, l2, extended=True)


def _shorten(solution: Solution) -> Solution:
    """Turn a solution whose redundant features have slope 0 into the one of least norm.

    If the redundant features are ``C`` times the others, which have the slopes ``b``, then giving
    them the slopes ``u`` leaves ``b - C'u`` for the others. The least norm is a least-squares
    problem, which is solved through its smaller side.
    """
    from scipy.linalg import qr, solve_triangular

    moments = solution.moments
    redundant = solution.factor.redundant
    scale = moments.coordinates.scale[: moments.features]
    multiples = -np.tril(solution.factor.rows)[np.ix_(redundant, ~redundant)]
    # In the user's units, and without the entries that are only rounding.
    C = multiples * (solution.tied * scale)[~redundant] / scale[redundant, None]
    b = (solution.slopes * scale)[:, ~redundant].T
    count, rank = C.shape
    if count <= rank:
        q, r = qr(np.vstack([C.T, np.eye(count)]), mode="economic")
        u = solve_triangular(r, q[:rank].T @ b)
    elif rank:
        q, r = qr(np.vstack([C, np.eye(rank)]), mode="economic")
        u = q[:count] @ solve_triangular(r, b, trans="T")
    else:
        return solution
    slopes = solution.slopes.copy()
    slopes[:, redundant] = u.T / scale[redundant]
    slopes[:, ~redundant] -= slopes[:, redundant] @ multiples
    moved = ((DoubleDouble.of(slopes) - solution.slopes) * solution.centre).T.sum()
    return replace(solution, slopes=slopes, intercepts=(solution.intercepts - moved).rounded())

"""The one place that decides to accept a direct solution or to raise the precision.

The levels of precision are float64 moments, which may have been summed in a sample's better basis;
one step of refinement with double-double residuals; float64 moments in the basis that all the rows
suggest; and double-double moments.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..._moments.moments import Moments
from ..._moments.promise import Verdict, needs_precision, slopes_need_precision
from ..._moments.solution import Solution
from ..._passes.reduce import reduce_mixed
from ..._problem.options import Options
from ..._route import choose_route
from ..._source.source import Source
from ..._types import Array
from .lapack import solve_by_lapack
from .refinement import refine, refine_until_settled

_REFINABLE = 1e-6  # a step squares the relative error
_CONVERGENT = 0.01  # an error that repeated steps still remove
_SWEEPS = 20  # a refinement's work for each cell, in steps of such an elimination
_FEW_COLUMNS = 64  # columns whose double-double elimination costs next to nothing
# With fewer, LAPACK gains little over the kernels, and its threads then spin on and slow a pass.
_LAPACK_FEATURES = 400


@cache
def _kernels_solver() -> Callable[[Moments, Options, bool], Solution]:
    from .elimination import solve_by_elimination  # which imports Numba

    return solve_by_elimination


def solve_moments(
    moments: Moments, options: Options, extended: bool, start: Array | None = None
) -> Solution:
    """Solve in float64, or with ``extended`` in double-double."""
    if options.constraints:
        from ..penalised.on_moments import solve_path  # which imports Numba

        return solve_path(moments, [options], extended, start)[0]
    n = moments.features
    if options.ridge:
        moments = moments.rescaled(options.scale_for_penalties(moments.coordinates.scale, n))
    size = moments.columns
    nanoseconds = 5e5 + n * (1e5 + 20 * size**2) if extended else 3e5 + n * n * (30 + n / 50)
    for_lapack = n > _LAPACK_FEATURES and not extended
    route = options.route or choose_route(moments.count * size)
    if moments.mixed is None and (for_lapack or route.in_numpy(nanoseconds)):
        solution = solve_by_lapack(moments, options, extended)
        if not (extended and solution.verdict & Verdict.UNCONFIRMED):
            return solution
    return _kernels_solver()(moments, options, extended)


def extended_would_mend_slopes(solution: Solution) -> bool:
    """Whether double-double would mend the slopes, whatever it would do for the residual."""
    return slopes_need_precision(solution.verdict) and not solution.extended


def _wants_precision(solution: Solution) -> bool:
    if solution.moments.mixed is not None:  # a residual that even these lose needs the rows
        return slopes_need_precision(solution.verdict)
    return needs_precision(solution.verdict) and not solution.extended


def _is_refinable(solution: Solution, most_error: float = _REFINABLE) -> bool:
    """A step would not keep the slopes smallest among features that are tied to one another."""
    only_constants = np.array_equal(solution.tied, solution.factor.redundant)
    confirmed = not solution.verdict & Verdict.UNCONFIRMED
    return solution.error < most_error and confirmed and only_constants


def _refined_if_cheaper(solution: Solution, rows: Source) -> Solution | None:
    """With many features, a few sweeps cost less than an elimination in double-double."""
    if rows.features <= _LAPACK_FEATURES:
        return None
    if solution.moments.extended and _SWEEPS * rows.rows * rows.targets > rows.features**2:
        return None
    # Standard errors come from the float64 factor, and ridge has none.
    if not _is_refinable(solution, _CONVERGENT if solution.options.ridge else _REFINABLE):
        return None
    return refine_until_settled(solution, rows)


def solve_accurately(
    moments: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None = None,
    rows: Source | None = None,
    start: Array | None = None,
) -> Solution:
    """Solve at the lowest precision that keeps the promise, or else the highest within reach.

    An array can give both its moments again in double-double, and its ``rows``. Folds and Dask
    can give only the first, and an accumulator neither. A constrained fit is quicker from a
    ``start``: nearly right slopes of shape (k, n), in the user's units.
    """
    if options.route is None:  # the moments are all that this call has
        options = options._replace(route=choose_route(moments.count * moments.columns))
    extended = moments.extended and (
        options.precision == "extended" or moments.columns < _FEW_COLUMNS
    )
    solution = solve_moments(moments, options, extended, start)
    if not solution.verdict or not needs_precision(solution.verdict):
        return solution

    linear = not options.constraints
    if rows is not None and rows.sparse is None and linear and _wants_precision(solution):
        if _is_refinable(solution):
            return refine(solution, rows, move_slopes=True)
        mixed = reduce_mixed(rows, moments)
        if mixed is not None:
            solution = solve_moments(mixed, options, extended=False)

    if rows is not None and linear and _wants_precision(solution):
        solution = _refined_if_cheaper(solution, rows) or solution

    if _wants_precision(solution):
        if reduce_precisely is not None and not moments.extended:
            moments = reduce_precisely()
        solution = solve_moments(moments, options, extended=True, start=start)

    has_residual = moments.count > moments.features + options.intercept or options.constraints
    if solution.verdict & Verdict.CANCELLED and has_residual and rows is not None:
        return refine(solution, rows, move_slopes=False)
    return solution

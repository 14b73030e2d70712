"""The one decision to accept a direct solution or to raise the precision.

A solver lists its *levels* of precision, cheapest first, and `raise_precision` stops at the first
that keeps the promise. Those of the normal equation are here too: float64 moments, which may have
been summed in a sample's better basis; refinement with double-double residuals; float64 moments in
the basis that all the rows suggest; and double-double moments.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Protocol, TypeVar

import numpy as np

from ..._double_double import DoubleDouble
from ..._moments.moments import Moments
from ..._moments.promise import (
    EXTENDED_ROUNDOFF,
    FLOAT_ROUNDOFF,
    PROMISE,
    RESIDUAL_PROMISE,
    Verdict,
    needs_precision,
    residual_verdict,
    slope_verdict,
    slopes_need_precision,
)
from ..._moments.solution import Solution
from ..._moments.sums import Plane, ResidualSums
from ..._passes.reduce import reduce, reduce_many, reduce_mixed
from ..._passes.sweep import sweep, sweep_moments, sweep_sliced, takes_products
from ..._problem.options import Options
from ..._route import choose_route, solves_by_lapack
from ..._source.faults import no_rows
from ..._source.source import Coordinates, Source
from ..._source.subsets import some_targets, split_targets
from ..._types import Array
from ..penalised.on_moments import solve_path
from .diagonal import is_cheap_to_extend, solve_around_block
from .lapack import describe_columns, product, solve_by_lapack
from .settle import settle
from .suspects import with_smallest_slopes, without_suspects

FEW_PRODUCTS = 10_000  # which are all but free to sum in double-double
_FEW_COLUMNS = 64  # whose double-double elimination costs next to nothing
_ONE_STEP = 1e-6  # an error that one step of refinement removes, since a step squares it
_MOST_SLICED = 1e-5  # an error that six more digits bring well within the promise
_CONVERGENT = 0.01  # an error that repeated steps still remove
_SPARE_RESIDUAL = RESIDUAL_PROMISE / 1000
_MOST_STEPS = 6
_SWEEPS = 20  # a refinement's work for each cell, in steps of a double-double elimination
# With fewer, LAPACK gains little over the kernels, and its threads then spin on and slow a pass.
_LAPACK_FEATURES = 400
_SHARING_TARGETS = 64  # from which their products with one another are worth leaving out


class Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...


Result = TypeVar("Result", bound=Judged)


def starts_extended(source: Source, options: Options) -> bool:
    """Whether to sum in double-double from the start: it is asked for, or all but free."""
    products = source.rows * (source.columns + 1) ** 2
    return options.precision == "extended" or products <= FEW_PRODUCTS


def raise_precision(levels: Iterator[Result], for_residual: bool = True) -> Result:
    """The first result that keeps the promise, or else the last.

    ``levels`` is a generator, so a level costs nothing unless those before it fall short. Without
    ``for_residual``, only the slopes and the rank are worth another level.
    """
    for result in levels:
        if not result.verdict:
            break
        # A residual that even a better basis loses needs the rows, and no other moments.
        is_mixed = isinstance(result, Solution) and result.moments.mixed is not None
        falls_short = needs_precision if for_residual and not is_mixed else slopes_need_precision
        if not falls_short(result.verdict):
            break
    return result


def moments_of(source: Source, extended: bool, mix: bool = False) -> Moments:
    moments = reduce(source, extended, mix)
    if moments is None:
        raise no_rows(source)
    return moments


@cache
def _kernels_solver() -> Callable[[Moments, Options, bool], Solution]:
    from .elimination import solve_by_elimination  # which imports Numba

    return solve_by_elimination


def solve_moments(
    moments: Moments,
    options: Options,
    extended: bool,
    start: Array | None = None,
    by_lapack: bool = False,
) -> Solution:
    """Solve in float64, or with ``extended`` in double-double."""
    if options.constraints:
        return solve_path(moments, [options], extended, start)[0]
    n = moments.features
    if options.ridge:
        moments = moments.rescaled(options.scale_for_penalties(moments.coordinates.scale, n))
    if not extended and (solution := solve_around_block(moments, options)):
        return solution
    size = moments.columns
    nanoseconds = 3e5 + n * (8e4 + 20 * size**2) if extended else 6e4 + n * n * (30 + n / 50)
    for_lapack = by_lapack or (n > _LAPACK_FEATURES and not extended)
    route = options.route or choose_route(moments.count * size)
    if moments.mixed is None and (for_lapack or route.in_numpy(nanoseconds)):
        solution = solve_by_lapack(moments, options, extended)
        return settle(solution, partial(solve_by_lapack, extended=True)) if extended else solution
    return _kernels_solver()(moments, options, extended)


def extended_would_mend_slopes(solution: Solution) -> bool:
    """Whether double-double would mend the slopes, whatever it would do for the residual."""
    return slopes_need_precision(solution.verdict) and not solution.extended


def _sweep_for_step(
    solution: Solution, rows: Source, coordinates: Coordinates, plane: Plane
) -> ResidualSums:
    """The sums of dense rows, in the least precision that a step needs."""
    # A residual that kept a digit in the moments keeps six in a float64 sweep.
    lost = np.flatnonzero(~(solution.residual >= 10 * solution.residual_error))
    inexact = bool(solution.verdict & Verdict.INEXACT)
    by_products = takes_products(rows, rows.targets) and solution.error < _MOST_SLICED
    if not by_products or 2 * len(lost) > rows.targets:
        return sweep(rows, coordinates, plane, extended=inexact or len(lost) > 0)
    sums = sweep_sliced(rows, coordinates, plane) if inexact else sweep(rows, coordinates, plane)
    if len(lost):
        places = np.r_[: rows.features, rows.features + lost, rows.columns]
        own = Coordinates(coordinates.shift[places], coordinates.scale[places])
        own_plane = Plane(plane.slopes[lost], plane.levels[lost])
        precise = sweep(some_targets(rows, lost), own, own_plane, extended=True)
        for values, theirs in zip(sums, precise, strict=True):
            values[lost] = theirs
    return sums


def _newton_step(solution: Solution, rows: Source | None, move_slopes: bool) -> Solution:
    """Recompute the residual sum of squares and, with ``move_slopes``, take a Newton step.

    Without ``rows``, the sums come from the solution's own double-double moments.
    For residuals r, penalties L and a whitener W, the step is ``-W'W (X'r + L slopes)``. It
    changes the sum of squares by ``2 step X'r + step X'X step``, and squares the relative error.
    """
    moments = solution.moments
    n = moments.features
    intercept = solution.options.intercept
    shift = moments.coordinates.shift
    coordinates = moments.coordinates._replace(shift=shift * intercept)
    plane = solution.plane_about(coordinates.shift)
    if rows is None:
        sums = sweep_moments(moments, coordinates.shift, plane, solution.options.route)
    elif move_slopes and rows.sparse is None:
        sums = _sweep_for_step(solution, rows, coordinates, plane)
    else:
        sums = sweep(rows, coordinates, plane, extended=True)

    # Centring the sums is the step's part for the intercept.
    total = sums.total * intercept
    gradient = sums.gradient - total[:, None] * moments.offsets[:n]
    squares = sums.squares - total**2 / moments.weight

    penalties = solution.penalties
    whitener, _ = solution.factor.whitener()
    whitened = product(gradient + penalties * solution.slopes, whitener.T)
    step = -product(whitened, whitener)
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


def _refine(solution: Solution, rows: Source | None) -> Solution:
    """Step until what is left to correct keeps the promise. INEXACT if that does not come soon."""
    if solution.error < _ONE_STEP:
        return _newton_step(solution, rows, move_slopes=True)
    moments = solution.moments
    n = moments.features
    squares = moments.variances + moments.means**2 * (not solution.options.intercept)
    for _ in range(_MOST_STEPS):
        before = solution.slopes
        solution = _newton_step(solution, rows, move_slopes=True)
        moves = (solution.slopes - before) ** 2 @ squares[:n]
        sizes = np.maximum(solution.slopes**2 @ squares[:n], squares[n:])
        if (moves * solution.error <= PROMISE**2 * sizes).all():  # a root short, for safety
            break
        solution.verdict |= Verdict.INEXACT
    return solution


def _refine_on_moments(solution: Solution) -> Solution:
    """Refine a float64 solution of double-double moments, whose own errors then remain."""
    moments, options = solution.moments, solution.options
    spreads = moments.spreads(options.intercept)
    before = describe_columns(moments, options, spreads, FLOAT_ROUNDOFF).error
    after = describe_columns(moments, options, spreads, EXTENDED_ROUNDOFF).error
    counted = before > 0
    counted[: moments.features] &= ~solution.factor.redundant
    # Both estimates are proportional to the columns' errors.
    share = (after[counted] / before[counted]).max(initial=0.0)
    refined = _refine(solution, None)
    # A float64 factor predicts the last step's gain only so well.
    residual_error = solution.residual_error * (share + min(solution.error, _ONE_STEP) ** 2)
    flags = slope_verdict(solution.error * share)
    flags = flags + residual_verdict(residual_error, refined.residual).max()
    return replace(refined, residual_error=residual_error, verdict=refined.verdict | int(flags))


def _is_refinable(solution: Solution, most_error: float = _ONE_STEP) -> bool:
    """A step would not keep the slopes smallest among features that are tied to one another."""
    only_constants = np.array_equal(solution.tied, solution.factor.redundant)
    confirmed = not solution.verdict & Verdict.UNCONFIRMED
    return solution.error < most_error and confirmed and only_constants


def _is_cheaper_to_refine(solution: Solution, rows: int) -> bool:
    """With many features, a few sweeps of ``rows`` cost less than a double-double elimination."""
    moments = solution.moments
    n = moments.features
    if n <= _LAPACK_FEATURES:
        return False
    if moments.extended and _SWEEPS * rows * (moments.columns - n) > n**2:
        return False
    # Standard errors come from the float64 factor, and ridge has none.
    return _is_refinable(solution, _CONVERGENT if solution.options.ridge else _ONE_STEP)


def _around_suspects(doubted: Solution, rows: Source) -> Solution | None:
    """Solve in float64 although some features are redundant, if NumPy has the rows to show that."""
    if doubted.options.ridge or not rows.route.in_numpy(5e5 + 3 * rows.rows * rows.columns):
        return None
    found = without_suspects(doubted, rows)
    if found is None:
        return None
    solution, ties = found
    if needs_precision(solution.verdict):
        solution = _refine(solution, rows)
    return (
        solution if solution.options.collinear == "drop" else with_smallest_slopes(solution, ties)
    )


def _levels(
    moments: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None,
    rows: Source | None,
    start: Array | None,
) -> Iterator[Solution]:
    if not moments.extended or (options.precision == "auto" and moments.columns >= _FEW_COLUMNS):
        by_lapack = rows is not None and solves_by_lapack(rows.rows, rows.columns)
        solution = solve_moments(moments, options, False, start, by_lapack)
        yield solution
        may_refine = not options.constraints and not is_cheap_to_extend(moments)
        if may_refine and moments.extended and _is_cheaper_to_refine(solution, moments.columns):
            yield _refine_on_moments(solution)
        if may_refine and rows is not None:
            if rows.sparse is None:
                if _is_refinable(solution):
                    yield _refine(solution, rows)
                if solution.verdict & Verdict.UNCONFIRMED and (
                    confirmed := _around_suspects(solution, rows)
                ):
                    yield confirmed
                if mixed := reduce_mixed(rows, moments):
                    solution = solve_moments(mixed, options, extended=False)
                    yield solution
            if _is_cheaper_to_refine(solution, rows.rows):
                yield _refine(solution, rows)
        if reduce_precisely is not None and not moments.extended:
            moments = reduce_precisely()
    yield solve_moments(moments, options, True, start)


def solve_accurately(
    moments: Moments,
    options: Options,
    reduce_precisely: Callable[[], Moments] | None = None,
    rows: Source | None = None,
    start: Array | None = None,
) -> Solution:
    """Solve at the lowest precision that keeps the promise, or else the highest within reach.

    An array can give both its moments again in double-double, and its ``rows``. Folds can give
    only the first, and totals neither. A constrained fit is quicker from a ``start``: nearly
    right slopes of shape (k, n), in the user's units.
    """
    if options.route is None:  # the moments are all that this call has
        options = options._replace(route=choose_route(moments.count * moments.columns))
    solution = raise_precision(_levels(moments, options, reduce_precisely, rows, start))
    if rows is None or not solution.verdict or not solution.verdict & Verdict.CANCELLED:
        return solution
    has_residual = moments.count > moments.features + options.intercept or options.constraints
    return _newton_step(solution, rows, move_slopes=False) if has_residual else solution


def _has_digits_to_spare(solution: Solution) -> bool:
    """Whether double-doubles would add only the last two or three digits."""
    if solution.verdict or solution.error > PROMISE / 10:
        return False
    return not np.count_nonzero(solution.residual_error > solution.residual * _SPARE_RESIDUAL)


def solve_rows(
    source: Source, options: Options, start: Array | None = None, moments: Moments | None = None
) -> Solution:
    """Solve with the rows at hand, from their moments if those are known."""
    if moments is None:
        extended = starts_extended(source, options)
        is_optional = extended and options.precision == "auto" and not options.constraints
        if is_optional and source.route.in_numpy():  # where double-doubles are far from free
            solution = solve_moments(moments_of(source, extended=False), options, extended=False)
            if _has_digits_to_spare(solution):
                return solution
        moments = moments_of(source, extended, mix=not options.constraints)
    return solve_accurately(
        moments, options, lambda: moments_of(source, extended=True), source, start
    )


def solve_together(source: Source, options: Options, moments: Moments) -> Solution | None:
    """From the `ManyMoments`, one factor, and a refinement if need be. None if those fall short."""
    solution = solve_by_lapack(moments, options, extended=False)
    if not needs_precision(solution.verdict):
        return solution
    # Standard errors come from the float64 factor, and ridge has none.
    if not _is_refinable(solution, _MOST_SLICED if options.ridge else _ONE_STEP):
        return None
    solution = _refine(solution, source)
    return None if needs_precision(solution.verdict) else solution


def solve_targets(source: Source, options: Options) -> list[Solution]:
    """One solution for all the targets, or else one for each chunk of them."""
    is_plain = source.sparse is None and not source.layout.levels and not options.constraints
    shares = source.targets >= _SHARING_TARGETS and is_plain and options.precision == "auto"
    if shares and not source.route.in_numpy():
        moments = reduce_many(source)
        if moments is not None and (solution := solve_together(source, options, moments)):
            return [solution]
    return [solve_rows(chunk, options) for chunk in split_targets(source)]

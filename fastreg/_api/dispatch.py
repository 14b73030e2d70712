"""Send a `Problem` to its solver, and make the `Fit`. docs/solvers.md has the same table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.containers import as_columns
from .._effects.least_squares import solve_absorbed
from .._effects.reading import PanelData, read_absorbed
from .._iv import result as instrumented
from .._iv.solve import solve_absorbed_iv, solve_instrumented
from .._losses.result import LossFit
from .._model import Result, compose
from .._problem.losses import Huber, Loss, Quantile, Squared
from .._problem.offsets import posed, read_offset, without_offset_column, without_offsetless_rows
from .._problem.options import Options
from .._problem.problem import Problem, is_column_of, read_problem
from .._problem.response import split_off_weights
from .._problem.supported import check_not_text, check_supported
from .._results.fit import Fit
from .._route import kernels_in_charge
from .._solvers.choice import iterate_if_better, solve_directly
from .._solvers.descent.descended import Schedule, covariance_of
from .._solvers.descent.iterative import iterate, warn_if_unconverged
from .._solvers.direct.outcome import warn_of_outcome
from .._solvers.direct.small import solve_small, solve_small_source
from .._source.design import Design
from .._types import Data

_ALWAYS_DIRECT = 1000  # features or rows


def solve(problem: Problem, *, may_iterate: bool = False) -> Fit:
    """Minimise the problem's loss."""
    if isinstance(problem.loss, Squared):
        design, result = _least_squares(problem, may_iterate)
    else:
        check_supported(problem)
        design, result = _solver_of(problem)(problem)
    if isinstance(problem.loss, Quantile) and problem.loss.targets:
        design = design._replace(targets=problem.loss.targets, named_targets=True)
    if problem.source.base:
        result = compose(design, result, problem.loss).raised_by(problem.source.base)
    return Fit(design, result, problem.loss)


def _solver_of(problem: Problem) -> Callable[[Problem], tuple[Design, LossFit]]:
    """Each is imported when it is needed, so that least squares does not wait for it."""
    if isinstance(problem.loss, Quantile):
        from .._losses.quantile.solve import solve_quantile

        return solve_quantile
    if isinstance(problem.loss, Huber):
        from .._losses.huber.solve import solve_huber

        return solve_huber
    if problem.panel is not None:
        from .._losses.absorbed import solve_absorbed_likelihood

        return solve_absorbed_likelihood
    from .._losses.newton.solve import solve_likelihood

    return solve_likelihood


def _least_squares(problem: Problem, may_iterate: bool) -> tuple[Design, Result]:
    """The first case that applies decides."""
    design, source, options = problem.design, problem.source, problem.options
    if design.instruments is not None and problem.panel is not None:
        return solve_absorbed_iv(PanelData.of(design, source, problem.panel), options)
    if design.instruments is not None:
        return design, solve_instrumented(design, source, options)
    if problem.panel is not None:
        return solve_absorbed(PanelData.of(design, source, problem.panel), options)
    is_large = source.rows > _ALWAYS_DIRECT and source.features > _ALWAYS_DIRECT
    if may_iterate and is_large and not options.needs_direct_solver:
        descended = iterate_if_better(design, source, options)
        if descended is not None:
            # Ridge has no standard errors, so it lacks nothing that the direct solver gives.
            covariance = covariance_of(source, descended) if np.all(options.l2) else None
            return design, replace(compose(design, descended), covariance=covariance)
    outcome = solve_directly(source, options)
    warn_of_outcome(design, options, outcome)
    return design, outcome


def descend(problem: Problem, schedule: Schedule) -> Fit:
    """Gradient descent, with the user's own rate, epochs and tolerance."""
    descended = iterate(problem.source, problem.options, schedule)
    warn_if_unconverged(descended, schedule)
    return Fit(problem.design, descended)


def fit_rows(
    X: Data, y: Data, weights: Data, absorb: Data, options: Options, *, may_iterate: bool
) -> Fit:
    """Read the data and solve. Small, plain data takes one kernel, if the kernels are loaded."""
    if absorb is not None:
        return solve(read_absorbed(X, y, weights, absorb, options))
    is_plain = weights is None and kernels_in_charge() and options.is_plain
    packed = solve_small(X, y, options.intercept, options.l2) if is_plain else None
    if packed is not None and not is_column_of(X, y):  # which reading refuses
        return Fit._of_small(packed)
    problem = read_problem(X, y, weights, options, fit_each_serves=True)
    if is_plain and type(X) is not np.ndarray:
        packed = solve_small_source(problem.design, problem.source, options)
    return solve(problem, may_iterate=may_iterate) if packed is None else Fit._of_small(packed)


def read_with_loss(
    X: Data, y: Data, weights: Data, absorb: Data, options: Options, loss: Loss, offset: Data
) -> Problem:
    """The problem of a call with another loss, or with an offset."""
    check_not_text(y, loss)
    X, values = split_off_weights(X, weights)
    if offset is not None:
        X = as_columns(X, "X")
        offset = read_offset(X, offset)
        if options.missing == "drop":
            values = without_offsetless_rows(offset, values, X)
        X = without_offset_column(X, offset)
    if absorb is None:
        return posed(read_problem(X, y, values, options).knowing(weights), loss, offset)
    return posed(read_absorbed(X, y, values, absorb, options).knowing(weights), loss, offset)


def warn_of_instruments(fit: Fit) -> None:
    """Judge any instruments with classical errors. `Fit.robust` does so with its own."""
    if fit._design.instruments is not None:
        instrumented.warn_of_instruments(fit._design, fit._model.first_stage)

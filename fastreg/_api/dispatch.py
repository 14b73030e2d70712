"""Send a `Problem` to its solver, and make the `Fit`. docs/solvers.md has the same table."""

import numpy as np

from .._effects.least_squares import fit_absorbed
from .._effects.reading import PanelData, read_absorbed
from .._iv import messages as iv_messages
from .._iv.absorbed import fit_absorbed_iv
from .._iv.result import warn_of_tests
from .._iv.solve import solve_instrumented
from .._problem.options import Options
from .._problem.prepare import Problem, is_column_of, read_problem
from .._results.fit import Fit
from .._route import kernels_in_charge
from .._solvers.choice import iterate_if_better
from .._solvers.descent.iterative import Schedule, iterate, warn_if_short
from .._solvers.direct.messages import tell_and_fit
from .._solvers.direct.small import fit_small, fit_small_source
from .._solvers.direct.solve import solve_directly
from .._types import Data

_ALWAYS_DIRECT = 1000  # features or rows


def solve(problem: Problem, *, may_iterate: bool = False) -> Fit:
    """The first case that applies decides."""
    design, source, options = problem.design, problem.source, problem.options
    if design.instruments is not None and problem.panel is not None:
        return fit_absorbed_iv(PanelData.of(problem), options)
    if design.instruments is not None:
        found = solve_instrumented(design, source, options)
        return iv_messages.tell_and_fit(design, options, found)
    if problem.panel is not None:
        return fit_absorbed(PanelData.of(problem), options)
    is_large = source.rows > _ALWAYS_DIRECT and source.features > _ALWAYS_DIRECT
    if may_iterate and is_large and not options.needs_direct_solver:
        fit = iterate_if_better(design, source, options)
        if fit is not None:
            return fit
    return tell_and_fit(design, options, solve_directly(source, options))


def descend(problem: Problem, schedule: Schedule) -> Fit:
    """Gradient descent, with the user's own rate, epochs and tolerance."""
    fit = iterate(problem.design, problem.source, problem.options, schedule)
    return warn_if_short(fit, schedule)


def fit_rows(
    X: Data, y: Data, weights: Data, absorb: Data, options: Options, *, may_iterate: bool
) -> Fit:
    """Read the data and solve. Small, plain data takes one kernel, if the kernels are loaded."""
    if absorb is not None:
        return solve(read_absorbed(X, y, weights, absorb, options))
    is_plain = weights is None and kernels_in_charge() and options.is_plain
    fit = fit_small(X, y, options.intercept, options.l2) if is_plain else None
    if fit is not None and not is_column_of(X, y):  # which reading refuses
        return fit
    problem = read_problem(X, y, weights, options, fit_each_serves=True)
    if is_plain and type(X) is not np.ndarray:
        fit = fit_small_source(problem.design, problem.source, options)
    return fit or solve(problem, may_iterate=may_iterate)


def warn_of_instruments(fit: Fit) -> None:
    """Judge any instruments with classical errors. `Fit.robust` does so with its own."""
    warn_of_tests(fit._design, fit._record)

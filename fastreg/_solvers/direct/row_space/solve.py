"""Solve in the row space, on the lowest rung that keeps the promise.

The rungs are the Gram matrix in float64, the same refined with double-double residuals, and an
orthogonal factorisation refined likewise.
"""

from collections.abc import Callable

import numpy as np

from ...._double_double import DoubleDouble
from ...._errors import MEMORY_LIMIT, check_memory
from ...._moments.promise import PROMISE, Verdict
from ...._passes.wide import WideRows
from ...._problem.options import Options
from ...._source.design import Layout
from ...._source.source import Source
from ..outcome import Outcome
from .equations import Equations, Factor
from .factors import Gram, NoFactor, OrthogonalFactor, orthogonal_size
from .refine import Answer, refine
from .result import DENSE_CELLS, parts_of

Solver = Callable[[Source, Options], Outcome]


def _refined(equations: Equations, factor: Factor) -> Answer:
    return refine(equations, factor, equations.solve(factor, equations.rows.y))


def _climb(equations: Equations, precision: str) -> Answer:
    rows = equations.rows
    if not equations.roots.any() or equations.free_basis.shape[1] == rows.count:
        return _refined(equations, NoFactor(equations))

    gram = Gram(equations)
    answer = None
    if factor := gram.by_cholesky():
        first = equations.solve(factor, rows.y)
        error = factor.error_of(first)
        if error < PROMISE and precision == "auto" and not len(equations.free):
            residuals = first.dual * equations.damping * equations.damping
            return Answer(factor, first.slopes, rows.level + first.level, residuals, error)
        answer = refine(equations, factor, first)
        if answer.error < PROMISE:
            return answer

    has_room = orthogonal_size(equations) <= MEMORY_LIMIT
    if not has_room or (rows.sparse and rows.count * len(equations.roots) > DENSE_CELLS):
        if answer is None and not (equations.ridge and has_room):
            factor, sound = gram.by_eigenvectors()
            answer = _refined(equations, factor)
            if equations.ridge or not sound:
                answer = answer._replace(error=np.inf)
        if answer is not None and (answer.error < PROMISE or not has_room):
            return answer

    answer = _refined(equations, OrthogonalFactor(equations, truncate=not equations.ridge))
    if equations.ridge and not answer.error < 1e-3:
        # The penalty is lost in the rounding of dependent rows, so it is best taken as nothing.
        answer = _refined(equations, OrthogonalFactor(equations, truncate=True))
        return answer._replace(error=np.inf)
    return answer


def _shorten_free_slopes(
    equations: Equations, answer: Answer, options: Options, solver: Solver
) -> Answer:
    """Dependent free features can share their fit in many ways. Find the smallest slopes."""
    rows = equations.rows
    free = equations.free
    own_slopes = np.zeros_like(answer.slopes)
    own_slopes[free] = answer.slopes[free]
    fitted = rows.precise_times(DoubleDouble.of(own_slopes)).rounded()
    columns = rows.matrix[:, free][rows.kept]
    if rows.sparse:
        columns = columns.toarray()
    weights = rows.weights[:, None]
    source = Source(
        Layout(len(free)),
        [columns],
        [fitted],
        weights,
        False,
        rows.source.origin,
        rows.source.route,
    )
    outcome = solver(source, options._replace(l2=0.0))
    answer.slopes[free] = outcome.theta[-len(free) :]
    return answer._replace(error=np.inf) if outcome.verdict & Verdict.INEXACT else answer


def solve_in_row_space(source: Source, options: Options, solver: Solver) -> Outcome:
    """``solver`` fits the unpenalised features alone, should they be dependent."""
    request = f"The row space of {source.rows:,} rows"
    cure = "Use fr.fit with the default collinear= and precision=, which takes conjugate gradients."
    check_memory(48 * source.rows**2, request, cure)
    with np.errstate(all="ignore"):  # whatever overflows ends in an error that is not finite
        equations = Equations(WideRows(source, options.intercept), options)
        answer = _climb(equations, options.precision)
        dependent = len(equations.triplets.values) < len(equations.free)
        if dependent and options.ridge:
            answer = _shorten_free_slopes(equations, answer, options, solver)
        redundant = dependent or len(equations.dropped) > 0 or not options.ridge
        parts = parts_of(equations, answer, redundant)
    verdict = Verdict.REDUNDANT if redundant else Verdict.ACCEPTED
    if not answer.error < PROMISE:
        verdict |= Verdict.INEXACT
    tied = np.flatnonzero(equations.l2 == 0)
    return Outcome(parts, equations.rows.observations, verdict, tied, equations.dropped)

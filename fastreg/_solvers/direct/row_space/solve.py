"""Solve in the row space, and describe the solution as every direct fit is described.

The levels of precision are the Gram matrix in float64, the same refined with double-double
residuals, and an orthogonal factorisation refined likewise.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...._double_double import DoubleDouble
from ...._errors import MEMORY_LIMIT, check_memory
from ...._moments.parts import Covariance, DirectParts, PointEstimates
from ...._moments.promise import RANK_CUT, Verdict
from ...._moments.solution import generic
from ...._passes.wide import WideRows
from ...._problem.options import Options
from ...._source.design import Layout
from ...._source.source import Source
from ...._types import Array
from ..outcome import Outcome
from ..precision import raise_precision
from .equations import Answer, Equations, refine, significant_triplets
from .factors import Gram, NoFactor, OrthogonalFactor, orthogonal_size

_DENSE_CELLS = 2**22  # a sparse matrix no larger than this may be made dense
Solver = Callable[[Source, Options], Outcome]


def _with_whitener(covariance: Covariance, equations: Equations) -> Covariance:
    """What inference needs, in the rare case that dependent rows leave degrees of freedom."""
    rows = equations.rows
    n = len(rows.centre)
    kept = np.setdiff1d(np.arange(n), equations.dropped)
    if rows.sparse and rows.count * len(kept) > _DENSE_CELLS:
        return replace(covariance, whitener=np.full((1, n), np.nan), whitened_centre=np.zeros(1))
    norms = rows.norms[kept]
    _, values, right = significant_triplets(rows.columns(kept), norms)
    whitener = np.zeros((len(values), n))
    whitener[:, kept] = right / values[:, None] / norms
    # A parameter is identified if the rows span its direction.
    centre = rows.centre[kept] / norms
    identified = np.zeros(n + 1, bool)
    identified[kept + 1] = (right**2).sum(axis=0) > 1 - 1e-12
    identified[0] = ((right @ centre) ** 2).sum() >= (1 - 1e-12) * centre @ centre
    return replace(
        covariance,
        whitener=whitener,
        whitened_centre=whitener @ rows.centre,
        identified=identified[1 - equations.intercept :],
    )


def _null_vector(equations: Equations, answer: Answer) -> Array:
    """Slopes that change no fitted value, scaled so that rounding changes them by about 1."""
    rows = equations.rows
    direction = (generic(len(rows.norms)) * (equations.l2 == 0) / rows.norms)[:, None]
    for _ in range(2):
        direction -= equations.solve(answer.factor, rows.times(direction)).slopes
    left_over = np.abs(rows.times(direction) / rows.root_weights).max()
    rounding = RANK_CUT * np.hypot.reduce(direction[:, 0] * rows.sizes)
    return direction[:, 0] / max(left_over, rounding, 1e-150)


def _parts_of(equations: Equations, answer: Answer, redundant: bool) -> DirectParts:
    rows = equations.rows
    slopes = answer.slopes
    residual = np.hypot.reduce(answer.residuals, axis=0, initial=0)
    spread = np.hypot.reduce(rows.y, axis=0, initial=0)
    penalty_paid = (equations.l2[:, None] * slopes * slopes).sum(axis=0)
    theta = slopes
    if equations.intercept:
        theta = np.vstack([answer.level - np.einsum("j,jk", rows.centre, slopes), slopes])
    rank = min(rows.observations, len(theta))
    if not equations.ridge:
        rank = answer.factor.rank + equations.free_basis.shape[1]
    estimates = PointEstimates(
        theta=theta,
        centre=rows.centre,
        level=answer.level,
        cost=(residual**2 + penalty_paid) / (2 * rows.weight),
        r2=np.where(spread > 0, 1 - (residual / spread) ** 2, np.nan),
    )
    has_null_vector = redundant and (equations.ridge or rank < rows.observations)
    covariance = Covariance(
        rank=int(rank),
        regularised=equations.ridge,
        weight=rows.weight,
        log_weight=rows.log_weight,
        residual_norm=residual,
        target_norm=spread,
        identified=np.zeros(len(theta), bool),
        whitener=np.zeros((0, len(slopes))),
        whitened_centre=np.zeros(0),
        null_vector=_null_vector(equations, answer) if has_null_vector else None,
    )
    if rank < rows.observations and not equations.ridge:
        covariance = _with_whitener(covariance, equations)
    return DirectParts(estimates, covariance)


def _levels(equations: Equations, options: Options) -> Iterator[Answer]:
    rows = equations.rows
    if not equations.roots.any() or equations.free_basis.shape[1] == rows.count:
        yield refine(equations, NoFactor(equations))
        return

    gram = Gram(equations)
    has_room = orthogonal_size(equations) <= MEMORY_LIMIT
    best_left_sparse = rows.sparse and rows.count * len(equations.roots) > _DENSE_CELLS
    if factor := gram.by_cholesky():
        first = equations.solve(factor, rows.y)
        if options.precision == "auto" and not len(equations.free):
            residuals = first.dual * equations.damping * equations.damping
            error = gram.error_of(first, factor.inverse_trace)
            yield Answer(factor, first.slopes, rows.level + first.level, residuals, error)
        yield refine(equations, factor, first)
    elif not has_room or (best_left_sparse and not equations.ridge):
        factor, sound = gram.by_eigenvectors()
        answer = refine(equations, factor)
        yield answer if sound and not equations.ridge else answer._replace(error=np.inf)

    if has_room:
        answer = refine(equations, OrthogonalFactor(equations, truncate=not equations.ridge))
        yield answer
        if equations.ridge and not answer.error < 1e-3:
            # The penalty is lost in the rounding of dependent rows, so it is best taken as nothing.
            answer = refine(equations, OrthogonalFactor(equations, truncate=True))
            yield answer._replace(error=np.inf)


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
        answer = raise_precision(_levels(equations, options))
        dependent = len(equations.triplets.values) < len(equations.free)
        if dependent and options.ridge:
            answer = _shorten_free_slopes(equations, answer, options, solver)
        redundant = dependent or len(equations.dropped) > 0 or not options.ridge
        parts = _parts_of(equations, answer, redundant)
    verdict = answer.verdict | (Verdict.REDUNDANT if redundant else Verdict.ACCEPTED)
    tied = np.flatnonzero(equations.l2 == 0)
    return Outcome(parts, equations.rows.observations, verdict, tied, equations.dropped)

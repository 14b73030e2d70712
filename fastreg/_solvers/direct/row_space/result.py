"""Describe a solution of the row space as every direct fit is described."""

from dataclasses import replace

import numpy as np

from ...._moments.parts import Covariance, DirectParts, PointEstimates
from ...._moments.promise import RANK_CUT
from ...._moments.solution import generic
from ...._types import Array
from .equations import Equations, significant_triplets
from .refine import Answer

DENSE_CELLS = 2**22  # a sparse matrix no larger than this may be made dense


def _with_whitener(covariance: Covariance, equations: Equations) -> Covariance:
    """What inference needs, in the rare case that dependent rows leave degrees of freedom."""
    rows = equations.rows
    n = len(rows.centre)
    kept = np.setdiff1d(np.arange(n), equations.dropped)
    if rows.sparse and rows.count * len(kept) > DENSE_CELLS:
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


def parts_of(equations: Equations, answer: Answer, redundant: bool) -> DirectParts:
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

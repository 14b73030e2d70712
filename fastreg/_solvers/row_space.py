"""Solve with more features than rows, through an m-by-m system and no n-by-n one.

With ``Z`` the centred, weighted features and ``D`` the reciprocal penalties, the slopes are
``D Z' a`` for ``(Z D Z' + I) a = y``. Without ridge, ``D`` is 1 and ``I`` vanishes, which gives
the smallest slopes. The intercept and any unpenalised features are projected out first.
"""

from typing import Any

import numpy as np

from .._errors import check_memory
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.solve import INEXACT, PROMISE, RANK_CUT, REDUNDANT
from .._passes.wide import WideRows
from .._types import Array, Record
from .solution import invert

_EPS = 2.0**-52
_WELL_CONDITIONED, _REFINABLE = 5e4, 1e9
_DENSE_CELLS = 2**22  # a sparse matrix no larger than this may be made dense

_Slopes = tuple[Array, int, float]  # with their rank, and an estimate of their relative error


def _range_of(matrix: Array, norms: Array) -> tuple[Array, Array, Array]:
    """The singular triplets of centred columns over their uncentred norms that are not rounding."""
    right, values, left = np.linalg.svd((matrix / norms).T, full_matrices=False)
    noise = 16 * _EPS * len(values) ** 0.5 * values.max(initial=0)  # the SVD's own rounding
    kept = values > max(RANK_CUT, noise)
    return left[kept].T, values[kept], right[:, kept].T


def _by_gram(rows: WideRows, roots: Array, ridge: bool, free: Array, y: Array) -> _Slopes | None:
    """Factor the rows' Gram matrix, or return None if that is too ill-conditioned."""

    def project(values: Array) -> Array:
        return values - np.einsum("if,fk", free, np.einsum("if,ik", free, values))

    gram = rows.gram(roots)
    size, typical = np.abs(gram).sum(axis=0).max() + ridge, gram.trace() / len(gram) or 1.0
    if not 1e-250 < size < 1e250:
        return None
    gram = project(project(gram).T) + typical * np.einsum("if,jf", free, free)
    gram.flat[:: len(gram) + 1] += ridge
    root: Any = invert(gram)
    condition = np.inf if root is None else size * np.einsum("ij,ij", root, root)  # at most
    rank, error = len(gram) - free.shape[1], 0.0
    if not condition < _REFINABLE:
        if not rows.sparse or rows.count * len(roots) <= _DENSE_CELLS:
            return None
        values, vectors = np.linalg.eigh(gram)
        kept = values > size * 1e-12
        rank -= np.count_nonzero(~kept)
        probe = vectors[:, ~kept] @ np.cos(np.arange(len(gram) - kept.sum()))[:, None]
        leak = np.abs(rows.transposed_times(probe)[:, 0] / rows.norms).max()
        error = 0.0 if leak < 1e-12 and values[kept].min() > size / _REFINABLE else 1.0
        root = (vectors[:, kept] / np.sqrt(values[kept])).T
    dual, slopes, rest = np.zeros_like(y), np.zeros((len(roots), y.shape[1])), y
    for step in range(1 if condition < _WELL_CONDITIONED else 3):
        if step:
            rest = y - rows.times(slopes) - ridge * dual
        change = project(np.einsum("ri,rk", root, np.einsum("ri,ik->rk", root, project(rest))))
        dual += change
        slopes += (roots**2)[:, None] * rows.transposed_times(change)
    return slopes, rank, error


def _by_orthogonal_factors(
    rows: WideRows, roots: Array, ridge: bool, free: Array, y: Array
) -> _Slopes:
    from scipy.linalg import qr, solve_triangular

    matrix = rows.dense() * (roots > 0)
    matrix -= free @ (free.T @ matrix)
    left, values, _ = _range_of(matrix, rows.norms)
    slopes = np.zeros((len(roots) + ridge * len(values), y.shape[1]))
    if not len(values):
        return slopes, 0, 0.0
    tall = (left.T @ matrix * roots).T
    tall = np.vstack([tall, np.eye(len(values))]) if ridge else tall
    order = np.argsort(-np.abs(tall).max(axis=1))  # keeps the digits of small columns
    q, r, pivots = qr(tall[order], mode="economic", pivoting=True)
    slopes[order] = q @ solve_triangular(r, (left.T @ y)[pivots], trans="T")
    condition = values[0] / values[-1]
    if ridge:
        condition = min(condition, np.abs(r.diagonal()).max() / np.abs(r.diagonal()).min())
    return slopes[: len(roots)] * roots[:, None], len(values), 10 * _EPS * condition


def _earliest_columns(rows: WideRows, candidates: Array, basis: Array) -> Array:
    """The first of the candidates that are independent of ``basis`` and of those before them."""
    chosen: list[int] = []
    for first in range(0, len(candidates), 256):
        block = candidates[first : first + 256]
        for j, column in zip(block, (rows.columns(block) / rows.norms[block]).T, strict=True):
            if basis.shape[1] == rows.count:
                return np.array(chosen, int)
            for _ in range(2):
                column = column - basis @ (basis.T @ column)
            if (size := np.linalg.norm(column)) > 10 * RANK_CUT:
                chosen.append(j)
                basis = np.column_stack([basis, column / size])
    return np.array(chosen, int)


def solve_in_row_space(source: Source, options: Options) -> tuple[Record, int, int, Any, Any]:
    """The record, the count of rows, the verdict, and the tied and the dropped features."""
    request = f"The row space of {source.rows:,} rows"
    check_memory(48 * source.rows**2, request, 'Use gradient_descent(method="conjugate").')
    rows, n = WideRows(source, options.intercept), source.features
    l2 = options.penalties(n, n)
    if options.standardize and options.ridge:
        l2 *= rows.deviations**2
    ridge, y = options.ridge, rows.y
    free = (rows.root_weights / rows.weight**0.5)[:, None][:, : int(options.intercept)]
    loose = np.flatnonzero(l2 == 0) if ridge or options.collinear == "drop" else np.zeros(0, int)
    dropped = loose[:0]
    if options.collinear == "drop":
        loose, every = _earliest_columns(rows, loose, free), loose
        dropped = np.setdiff1d(every, loose)
    roots = np.full(n, float(options.collinear != "drop"))
    if ridge:
        roots = np.where(l2 > 0, l2, np.inf) ** -0.5
    block = rows.columns(loose)
    left, values, right = _range_of(block, rows.norms[loose] if len(loose) else np.ones(0))
    free = np.linalg.qr(np.column_stack([free, left]))[0]
    slopes, rank, error = np.zeros((n, y.shape[1])), 0, 0.0
    if roots.any() and free.shape[1] < rows.count:
        problem = rows, roots, ridge, free, y
        slopes, rank, error = _by_gram(*problem) or _by_orthogonal_factors(*problem)
    rest = y - rows.times(slopes)
    if len(values):
        slopes[loose] = right.T @ (left.T @ rest / values[:, None]) / rows.norms[loose, None]
        if len(values) < len(loose):
            span = np.linalg.qr((right * rows.norms[loose]).T)[0]
            slopes[loose] = span @ (span.T @ slopes[loose])
        rest -= block @ slopes[loose]
        error = max(error, 10 * _EPS * values[0] / values[-1])
    redundant = not ridge or len(values) < len(loose) + len(dropped)
    rank = rows.count if ridge else rank + free.shape[1]
    record = _record(rows, options, slopes, rest, l2, rank)
    if not ridge and rank < rows.count:
        record |= _covariance(rows, options.intercept, np.setdiff1d(np.arange(n), dropped))
    verdict = REDUNDANT * redundant + INEXACT * (error > PROMISE)
    return record, rows.count, verdict, np.flatnonzero(l2 == 0), dropped


def _covariance(rows: WideRows, intercept: bool, kept: Array) -> Record:
    """What inference needs, in the rare case that dependent rows leave degrees of freedom."""
    n = len(rows.centre)
    if rows.sparse and rows.count * len(kept) > _DENSE_CELLS:
        return {"whitener": np.full((1, n), np.nan), "lever": np.zeros(1)}
    norms, identified = rows.norms[kept], np.zeros(n + 1, bool)
    _, values, right = _range_of(rows.columns(kept), norms)
    whitener, centre = np.zeros((len(values), n)), rows.centre[kept] / norms
    whitener[:, kept] = right / values[:, None] / norms
    identified[kept + 1] = (right**2).sum(axis=0) > 1 - 1e-12
    identified[0] = ((right @ centre) ** 2).sum() >= (1 - 1e-12) * centre @ centre
    lever = whitener @ rows.centre
    return {"whitener": whitener, "lever": lever, "identified": identified[1 - intercept :]}


def _record(
    rows: WideRows, options: Options, slopes: Array, rest: Array, l2: Array, rank: int
) -> Record:
    residual, spread = (
        np.hypot.reduce(rest, axis=0, initial=0),
        np.hypot.reduce(rows.y, axis=0, initial=0),
    )
    intercept = rows.level - np.einsum("j,jk", rows.centre, slopes)
    theta = np.vstack([intercept, slopes]) if options.intercept else slopes
    with np.errstate(all="ignore"):
        return {
            "theta": theta,
            "centre": rows.centre,
            "level": rows.level,
            "cost": (residual**2 + (l2[:, None] * slopes * slopes).sum(axis=0)) / (2 * rows.weight),
            "r2": np.where(spread > 0, 1 - (residual / spread) ** 2, np.nan),
            "rank": rank,
            "ridge": options.ridge,
            "weight": rows.weight,
            "log_weight": 2 * np.log(rows.root_weights).sum(),
            "residual": residual,
            "spread": spread,
            "identified": np.zeros(len(theta), bool),
            "whitener": np.zeros((0, len(slopes))),
            "lever": np.zeros(0),
        }

"""On many rows, search only the band of those that may yet change sides, and then check the rest.

A sample's fit starts one Newton step on all the rows. After it, rows that are clearly inside are
held as their moments, and those that are clearly outside as one sum.
"""

import numpy as np

from ..._problem.losses import Huber
from ..._types import Array
from ..sample import sample_of
from .line import sides_of
from .median import NORMAL_QUARTILE
from .rows import Rows
from .search import Estimate, Held, Search, penalty_at

_SAMPLE_ROWS = 2500
_ROWS_PER_PARAMETER = 60
_LEAST_CURVATURE = 1e-3  # of the inliers, for it to be found as what the outliers leave
_ATTEMPTS = 3


def few_of(rows: Rows) -> Rows | None:
    """Rows that stand for them all, unless there are too few to gain by that."""
    count = _SAMPLE_ROWS + _ROWS_PER_PARAMETER * len(rows.frame.basis)
    if len(rows.y) < 4 * count:
        return None
    sample = rows.take(sample_of(len(rows.y), None, count))
    weights = sample.weighted(np.ones(count))
    weights *= rows.frame.weight / weights.sum()
    return Rows(rows.frame, sample.features, sample.y, weights)


def _hold_all(rows: Rows, residuals: Array, sides: Array) -> Held:
    """It overwrites the residuals."""
    roots = rows.frame.basis * rows.frame.root_penalties
    outliers = np.flatnonzero(sides != 0)
    products, pull = rows.moments(outliers, sides[outliers].astype(float))
    hessian = np.eye(len(pull)) - roots @ roots.T - products
    inliers = np.multiply(residuals, sides == 0, out=residuals)
    squares = rows.total(inliers, inliers)
    return Held(hessian, rows.gradient(inliers), pull, squares, rows.weight_where(sides != 0))


def _without(held: Held, band: Rows, point: Array, sides: Array) -> Held:
    inside = sides == 0
    inliers = band.residuals(point) * inside
    hessian, pull = band.side_sums(sides)
    return Held(
        held.hessian - hessian,
        held.gradient - band.gradient(inliers),
        held.pull - pull,
        held.squares - band.total(inliers, inliers),
        held.outside - band.weight_where(~inside),
    )


def _between(values: Array, middle: float, margin: float) -> Array:
    return (values >= middle - margin) & (values <= middle + margin)


def search_band(rows: Rows, loss: Huber, start: Estimate) -> tuple[Estimate, Array | None]:
    """The minimum and its residuals, or else a start for a search of all the rows and None."""
    frame = rows.frame
    residuals = rows.residuals(start.point)
    limit = loss.threshold * start.scale
    sides = sides_of(residuals, limit)
    held = _hold_all(rows, residuals, sides)
    penalty, shrinkage = penalty_at(rows, loss, start)
    if np.linalg.eigvalsh(held.hessian + penalty).min(initial=1.0) < _LEAST_CURVATURE:
        return start, None
    step = np.linalg.solve(held.hessian + penalty, held.gradient + limit * held.pull - shrinkage)
    move = float(np.linalg.norm(step)) / frame.weight**0.5  # of a usual residual
    if move > 2 * min(limit, start.scale):
        return start, None

    point, scale = start.point + step @ frame.basis, start.scale
    residuals = rows.residuals(point)
    sizes = np.abs(residuals)
    if loss.scale == "mad":
        scale = rows.median(sizes) / NORMAL_QUARTILE
    elif loss.scale == "joint":
        squares = held.moved(step).squares
        scale = (
            max(squares, 0.0) / max(frame.weight - held.outside * loss.threshold**2, 1e-300)
        ) ** 0.5
    if not 0.5 < scale / start.scale < 2:
        return start, None
    estimate = Estimate(point, scale)
    # The next step is of second order, but for the noise of the rows that this one moved across.
    move += abs(scale - start.scale)
    margin = move * (move / scale + 8 * (len(step) * scale / (move or 1.0) / len(sides)) ** 0.5)
    median = scale * NORMAL_QUARTILE
    below = sizes < median
    in_band = _between(sizes, loss.threshold * scale, margin)
    in_band |= sides_of(residuals, loss.threshold * scale) != sides
    if loss.scale == "mad":
        in_band |= _between(sizes, median, margin)

    for _ in range(_ATTEMPTS):
        chosen = np.flatnonzero(in_band)
        if not 0 < len(chosen) < len(sides) / 3:
            break
        band = rows.take(chosen)
        rest = _without(held, band, start.point, sides[chosen]).moved(step)
        rest = rest._replace(below=rows.weight_where(below & ~in_band))
        search = Search(band, loss, Estimate(point, scale), rest)
        if not search.run(reach=2.0):
            break
        estimate = search.estimate
        residuals = rows.residuals(estimate.point)
        strays = sides_of(residuals, search.limit) != sides
        if loss.scale == "mad":
            strays |= (np.abs(residuals, out=sizes) < estimate.scale * NORMAL_QUARTILE) != below
        if not (strays & ~in_band).any():
            return estimate, residuals
        in_band |= strays | _between(np.abs(residuals, out=sizes), search.limit, margin / 2)
        if loss.scale == "mad":
            in_band |= _between(sizes, estimate.scale * NORMAL_QUARTILE, margin / 2)
    return estimate, None

"""What a Huber fit reports besides its slopes, in the user's units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._moments.parts import PointEstimates
from ..._moments.solution import Solution
from ..._problem.losses import Huber
from ..._types import Array
from ..result import LossFit, Minimum
from ..sample import sample_of
from .frame import Units
from .rows import Rows
from .search import Estimate

_CHUNK = 2**15  # rows that stay in cache
_LEAST_LIMIT = 1e-100  # at which the deviances' ratio is that of the absolute residuals


class _Sums(NamedTuple):
    deviance: float
    squares: float  # of the scores, which are the clipped residuals
    scores: float
    inside: float  # the inliers' weight


def _sums(rows: Rows, values: Array, level: float, limit: float) -> _Sums:
    """Of the residuals ``values - level``."""
    sums = np.zeros(4)
    for start in range(0, len(values), _CHUNK):
        some = slice(start, start + _CHUNK)
        residuals = values[some] - level if level else values[some]
        scores = residuals.clip(-limit, limit)
        inside = scores == residuals
        weighted, weight = scores, np.count_nonzero(inside)
        if rows.weights is not None:
            weighted = scores * rows.weights[some]
            weight = np.einsum("i,i", rows.weights[some], inside)
        squares = np.einsum("i,i", weighted, scores)
        deviance = 2 * np.einsum("i,i", weighted, residuals) - squares
        sums += deviance, squares, weighted.sum(), weight
    return _Sums(*sums)


def _null_deviance(rows: Rows, limit: float, intercept: bool) -> float:
    """That of the best constant. A Newton step's gain is known, so a tiny one is not taken."""
    level, low, high = 0.0, -np.inf, np.inf
    if intercept and len(rows.y) > _CHUNK:
        level = float(np.median(rows.y[sample_of(len(rows.y), None, _CHUNK // 4)]))
    for _ in range(200):
        deviance, _, descent, curvature = _sums(rows, rows.y, level, limit)
        if not intercept or not descent:
            break
        step = descent / curvature if curvature else np.sign(descent) * np.inf
        # The curvature hardly changes over such a step, so the gain has digits of its own.
        if descent * step <= 1e-11 * deviance and abs(step) < 1e-5 * limit:
            return float(deviance - descent * step)
        low, high = (level, high) if descent > 0 else (low, level)
        if high - low <= 1e-13 * deviance / abs(descent):
            break
        reach = 1.0 + 8 * abs(level)
        level += float(np.clip(step, -reach, reach))
        level = level if low < level < high else (low + high) / 2
    return float(deviance)


def _sigma(sums: _Sums, weight: float, count: int, rank: int) -> float:
    """With Huber's correction for a finite sample, which statsmodels calls H1."""
    if count <= rank:
        return np.nan
    if not sums.squares:
        return 0.0
    share = sums.inside / weight
    correction = 1 + rank / count * (1 - share) / share
    return correction / share * (sums.squares / (count - rank)) ** 0.5


def loss_fit(
    rows: Rows, units: Units, loss: Huber, found: Estimate, residuals: Array, plain: Solution
) -> LossFit:
    """``loss`` and what was found are in the search's units. Least squares gives the bread."""
    frame, parts, count = rows.frame, plain.parts(), plain.moments.count
    (point, scale), size, has_intercept = found, units.size, plain.options.intercept
    limit = loss.threshold * scale
    sums = _sums(rows, residuals, 0.0, limit)
    least = max(limit, _LEAST_LIMIT)
    unexplained = (sums if limit == least else _sums(rows, residuals, 0.0, least)).deviance
    null = _null_deviance(rows, least, has_intercept)
    penalty = np.sum((frame.root_penalties * point) ** 2) * (scale if loss.scale == "joint" else 1)

    slopes = point[:-1] * size
    centre = parts.estimates.centre
    intercept = units.middle + (point[-1] * size - frame.centre @ slopes)
    estimates = PointEstimates(
        theta=(np.append(intercept, slopes) if has_intercept else slopes)[:, None],
        centre=centre,
        level=np.array([units.middle + (point[-1] * size + (centre - frame.centre) @ slopes)]),
        cost=np.array([(sums.deviance + penalty) / (2 * frame.weight) * size * size]),
        r2=np.array([1 - unexplained / null if null else np.nan]),
    )
    sigma = _sigma(sums, frame.weight, count, parts.covariance.rank)
    minimum = Minimum(
        deviance=np.array([sums.deviance * size * units.weight * size]),
        null_deviance=np.array([null * size * units.weight * size if limit else 0.0]),
        log_likelihood=np.array([np.nan]),
        scale=np.array([scale * size]),
        sigma=np.array([sigma * size * units.weight**0.5]),
    )
    # Inference tells an exact fit by these norms, in which the outliers must have no say.
    spread = (1 + np.abs(point[:-1]) @ frame.sizes[:-1]) * frame.weight**0.5
    norms = np.array([[sums.squares**0.5], [spread]]) * size * units.weight**0.5
    covariance = replace(parts.covariance, residual_norm=norms[0], target_norm=norms[1])
    return LossFit("active_set", count, estimates, minimum, covariance)

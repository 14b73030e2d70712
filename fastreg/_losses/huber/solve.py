"""Minimise Huber's loss: choose the start, the rows to search, and the precision."""

from dataclasses import replace

import numpy as np

from ..._double_double import DoubleDouble
from ..._errors import AccuracyWarning, warn
from ..._moments.promise import Verdict
from ..._problem.losses import Huber
from ..._problem.options import Options
from ..._problem.problem import Problem
from ..._solvers.direct.outcome import outcome_of, warn_of_outcome
from ..._solvers.direct.precision import solve_rows
from ..._source.design import Design
from ..._source.source import kept_rows
from ..._types import Array
from ..result import LossFit
from .band import few_of, search_band
from .exact import exact_fit
from .frame import point_of, rows_of, units_of
from .median import NORMAL_QUARTILE
from .rows import EPSILON, Frame, Rows
from .search import Estimate, Search
from .statistics import loss_fit

_HARD = 1e4  # the cancellation, in a residual or in whitening, past which float64 falls short
_FAR = 1e100  # a threshold or a scale that is as good as infinite
_LEAST_LIMIT = 1e-8  # under which a sample fits exactly, and says nothing of the scale
_SWAMPED = 100.0  # the scale of the residuals, in units of the spread of y


def _search_all(rows: Rows, loss: Huber, start: Estimate) -> tuple[Estimate, Array]:
    search = Search(rows, loss, start)
    if not search.run():
        warn(
            "Huber's fit stopped short of its minimum, as rounding hides which rows are inliers. "
            "Remove nearly redundant features, or add l2=.",
            AccuracyWarning,
        )
    return search.estimate, search.residuals


def _start(rows: Rows, loss: Huber, plain: Array) -> Estimate:
    """Least squares, as for statsmodels, unless outliers have swamped it. Most rows are inliers."""
    point, scale = plain, rows.median(np.abs(rows.residuals(plain))) / NORMAL_QUARTILE
    if not scale < _SWAMPED:
        point, scale = np.zeros(len(plain)), 2.0
    scale = max(scale, _LEAST_LIMIT) / min(loss.threshold, 1.0)
    return Estimate(point, scale if isinstance(loss.scale, str) else max(scale, loss.scale))


def _search(rows: Rows, sample: Rows | None, loss: Huber, plain: Array) -> tuple[Estimate, Array]:
    frame = rows.frame
    estimate = _start(sample or rows, loss, plain)
    if sample is not None:
        search = Search(sample, loss, estimate)
        if search.run() and search.limit > _LEAST_LIMIT:
            estimate = search.estimate
            if frame.condition < 10 * _HARD:
                estimate, residuals = search_band(rows, loss, estimate)
                if residuals is not None and frame.is_easy:
                    return estimate, residuals
    return _search_all(rows, loss, estimate)


def _minimum(rows: Rows, loss: Huber, plain: Array) -> tuple[Estimate, Array]:
    """The minimum and its residuals, given the point of least squares."""
    sample = few_of(rows)
    estimate, residuals = _search(rows, sample, loss, plain)
    # Under a penalty, the slopes fall to 0 with the scale.
    if loss.scale == "mad" and estimate.scale and not rows.frame.root_penalties.any():
        return exact_fit(rows, sample, estimate) or (estimate, residuals)
    return estimate, residuals


def _needs_refinement(frame: Frame, loss: Huber, estimate: Estimate) -> bool:
    """Whether float64 residuals have too few digits, though enough to tell the inliers by."""
    sizes = np.abs(estimate.point)
    is_clear = loss.threshold * estimate.scale > 1e3 * EPSILON * (sizes @ frame.usual_sizes)
    is_close = sizes @ frame.sizes > 10 * _HARD * estimate.scale
    return bool(is_clear and (is_close or frame.condition > _HARD))


def _in_units(loss: Huber, unit: float) -> Huber:
    """For y over ``unit``, and short of the extremes whose squares would overflow."""
    threshold = min(max(loss.threshold, 1 / _FAR), _FAR)
    if isinstance(loss.scale, str):
        return Huber(threshold, loss.scale)
    scale = loss.scale * (loss.threshold / threshold) / unit
    return Huber(threshold, min(max(scale, 1 / _FAR), _FAR / min(threshold, 1.0)))


def _smallest_slopes(rows: Rows, point: Array, options: Options) -> Array:
    """Of all those with the same fitted values, as least squares picks them."""
    fitted = rows.hypothesis(point)[:, None]
    weights = None if rows.weights is None else rows.weights[:, None]
    solution = solve_rows(rows.features.replace(rows.features.inputs, [fitted], weights), options)
    return point_of(solution.parts().estimates, rows.frame)


def solve_huber(problem: Problem) -> tuple[Design, LossFit]:
    design, source, options, asked = problem.design, problem.source, problem.options, problem.loss
    assert isinstance(asked, Huber)
    counted = source
    if source.screened and not (kept := kept_rows(source)).all():
        counted = source.take(np.flatnonzero(kept))
    y = counted.target_values()[:, 0]
    with np.errstate(all="ignore"):
        units = units_of(y, options.intercept)

    # Least squares checks the rows, finds redundancy, and gives the whitener and the bread.
    l2 = options.l2 * units.size if asked.scale == "joint" else options.l2
    plain = solve_rows(source, options._replace(l2=l2))
    warn_of_outcome(design, options, outcome_of([plain]))
    is_tied = plain.verdict & Verdict.REDUNDANT and not options.ridge

    loss = _in_units(asked, units.size)
    with np.errstate(all="ignore"):
        rows, units = rows_of(counted, y, plain, units)
        start = point_of(plain.parts().estimates, rows.frame, units.middle) / units.size
        found, residuals = _minimum(rows, loss, start)
        if _needs_refinement(rows.frame, loss, found):
            unrounded = DoubleDouble.sum_of(y / units.size, np.array(-units.middle / units.size))
            refined = rows.refined(found.point, unrounded)
            step, residuals = _search_all(refined, loss, found._replace(point=0 * found.point))
            found = step._replace(point=found.point + step.point)
        if is_tied and options.collinear != "drop":
            found = found._replace(point=_smallest_slopes(rows, found.point, options))
        fit = loss_fit(rows, units, loss, found, residuals, plain)
    if isinstance(asked.scale, str):
        return design, fit
    return design, replace(fit, minimum=replace(fit.minimum, scale=np.array([asked.scale])))

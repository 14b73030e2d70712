"""Minimise Huber's loss: set the rows up, search, and work out the fit's statistics."""

import numpy as np

from ..._double_double import DoubleDouble
from ..._errors import AccuracyWarning, warn
from ..._moments.parts import PointEstimates
from ..._moments.promise import Verdict
from ..._moments.solution import Solution
from ..._problem.losses import Huber
from ..._problem.options import Options
from ..._problem.problem import Problem
from ..._solvers.direct.outcome import outcome_of, warn_of_outcome
from ..._solvers.direct.precision import solve_rows
from ..._source.design import Design
from ..._source.source import Source, kept_rows, load
from ..._types import Array
from ..result import LossFit, Minimum
from ..sample import sample_of
from .band import few_of, search_band
from .exact import exact_fit
from .median import NORMAL_QUARTILE
from .rows import EPSILON, Frame, Rows
from .search import Estimate, Search

_USUAL_ROWS = 101  # whose medians describe the bulk
_HARD = 1e4  # the cancellation, in a residual or in whitening, past which float64 falls short
_FAR = 1e100
_LEAST_LIMIT = 1e-8  # under which a sample fits exactly, and says nothing of the scale
_SWAMPED = 100.0  # the scale of the residuals, in units of the spread of y
_CHUNK = 2**15  # rows that stay in cache


def _middle(values: Array) -> Array:
    """A median along the last axis that is one of the values."""
    return np.sort(values)[..., values.shape[-1] // 2]


def _target_frame(y: Array, intercept: bool) -> tuple[float, float]:
    """The middle of y, and a power of two near its usual distance from there."""
    sample = y[sample_of(len(y), None, _USUAL_ROWS)]
    centre = float(_middle(sample)) if intercept else 0.0
    differing = sample[sample != centre]
    if not len(differing):
        differing = y[y != centre]
    if not len(differing) or not np.isfinite(differing).all():  # which least squares refuses
        return centre, 1.0
    # A low quantile, in case most of those that differ are outliers.
    gap = np.sort(np.abs(differing - centre))[len(differing) // 3]
    return centre, float(np.ldexp(1.0, np.frexp(gap)[1].clip(-1000, 1000)))


def _frame(features: Source, plain: Solution, weight: float) -> Frame:
    """``plain`` is the least-squares fit, and ``weight`` the rows' in the search's units."""
    moments, intercept = plain.moments, plain.options.intercept
    n = moments.features
    scale = moments.coordinates.scale
    sample = features.take(sample_of(features.rows, None, _USUAL_ROWS))
    values = load(sample, 0, sample.rows).values
    centre = _middle(values) * intercept
    gaps = (moments.precise_means()[:n] - centre * scale[:n]).rounded() * intercept
    rescaling = (moments.weight / weight) ** 0.5
    whitener = plain.factor.whitener()[0] * rescaling
    basis = np.column_stack([whitener * scale[:n], -whitener @ gaps])
    if intercept:
        basis = np.vstack([basis, np.append(np.zeros(n), weight**-0.5)])
    sizes = np.sqrt(moments.spreads(intercept)[:n].clip(0) / moments.weight + gaps**2) / scale[:n]
    return Frame(
        centre,
        basis,
        np.append(np.sqrt(plain.penalties) / rescaling / scale[:n], 0.0),
        np.append(_middle(np.abs(values - centre[:, None])), 1.0),
        np.append(sizes, 1.0),
        weight,
    )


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


def _sums(rows: Rows, values: Array, level: float, limit: float) -> Array:
    """For ``values - level``: the deviance, the scores' squares, their sum, the inliers' weight."""
    sums = np.zeros(4)
    for start in range(0, len(values), _CHUNK):
        some = slice(start, start + _CHUNK)
        residuals = values[some] - level if level else values[some]
        scores = residuals.clip(-limit, limit)
        inside = scores == residuals
        weighted = scores if rows.weights is None else scores * rows.weights[some]
        squares = np.einsum("i,i", weighted, scores)
        sums += (
            2 * np.einsum("i,i", weighted, residuals) - squares,
            squares,
            weighted.sum(),
            np.count_nonzero(inside)
            if rows.weights is None
            else np.einsum("i,i", rows.weights[some], inside),
        )
    return sums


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


def _point_of(estimates: PointEstimates, frame: Frame, middle: float = 0.0) -> Array:
    slopes = estimates.slopes[:, 0]
    return np.append(slopes, estimates.level - middle + (frame.centre - estimates.centre) @ slopes)


def _smallest_slopes(rows: Rows, point: Array, options: Options) -> Array:
    """Of all those with the same fitted values, as least squares picks them."""
    fitted = rows.hypothesis(point)[:, None]
    weights = None if rows.weights is None else rows.weights[:, None]
    solution = solve_rows(rows.features.replace(rows.features.inputs, [fitted], weights), options)
    return _point_of(solution.parts().estimates, rows.frame)


def solve_huber(problem: Problem) -> tuple[Design, LossFit]:
    design, source, options, asked = problem.design, problem.source, problem.options, problem.loss
    assert isinstance(asked, Huber)
    counted = source
    if source.screened and not (kept := kept_rows(source)).all():
        counted = source.take(np.flatnonzero(kept))
    y = counted.target_values()[:, 0]
    with np.errstate(all="ignore"):
        middle, unit = _target_frame(y, options.intercept) if len(y) else (0.0, 1.0)

    # Least squares checks the rows, finds redundancy, and gives the whitener and the bread.
    is_joint = asked.scale == "joint"
    plain = solve_rows(source, options._replace(l2=options.l2 * unit) if is_joint else options)
    outcome = outcome_of([plain])
    warn_of_outcome(design, options, outcome)
    parts = plain.parts()

    features = counted.replace(counted.inputs, [], None)
    features.drop = features.screened = features.has_counts = False
    weights, heaviest = None, 1.0
    if counted.weights is not None:
        weights = counted.weight_values()
        heaviest = float(np.ldexp(0.5, np.frexp(weights.max())[1]))
        weights /= heaviest
    weight = float(len(y) if weights is None else weights.sum())
    frame = _frame(features, plain, weight)
    loss = _in_units(asked, unit)

    with np.errstate(all="ignore"):
        centred = y - middle
        rows = Rows(frame, features, np.divide(centred, unit, out=centred), weights)
        (point, scale), residuals = _minimum(
            rows, loss, _point_of(parts.estimates, frame, middle) / unit
        )
        if _needs_refinement(frame, loss, Estimate(point, scale)):
            refined = rows.refined(point, DoubleDouble.sum_of(y / unit, np.array(-middle / unit)))
            (step, scale), residuals = _search_all(refined, loss, Estimate(0 * point, scale))
            point = point + step
        if (
            outcome.verdict & Verdict.REDUNDANT
            and options.collinear != "drop"
            and not options.ridge
        ):
            point = _smallest_slopes(rows, point, options)
        limit = loss.threshold * scale
        deviance, squares, _, inside = _sums(rows, residuals, 0.0, limit)
        # As the limit falls to 0, the deviances' ratio becomes that of the absolute residuals.
        least = max(limit, 1e-100)
        shrunk = deviance if limit == least else _sums(rows, residuals, 0.0, least)[0]
        null = _null_deviance(rows, least, options.intercept)
        penalty = np.sum((frame.root_penalties * point) ** 2) * (scale if is_joint else 1.0)

        # Huber's correction for a finite sample, which statsmodels calls H1.
        count, rank, share = outcome.kept, parts.covariance.rank, inside / weight
        correction = 1 + rank / count * (1 - share) / share
        sigma = correction / share * np.sqrt(squares / (count - rank)) if squares else 0.0

        slopes = point[:-1] * unit
        centre = parts.estimates.centre
        level = middle + (point[-1] * unit + (centre - frame.centre) @ slopes)
        intercept = middle + (point[-1] * unit - frame.centre @ slopes)
        estimates = PointEstimates(
            theta=(np.append(intercept, slopes) if options.intercept else slopes)[:, None],
            centre=centre,
            level=np.array([level]),
            cost=np.array([(deviance + penalty) / (2 * weight) * unit * unit]),
            r2=np.array([1 - shrunk / null if null else np.nan]),
        )
        minimum = Minimum(
            deviance=np.array([deviance * unit * heaviest * unit]),
            null_deviance=np.array([null * unit * heaviest * unit if limit else 0.0]),
            log_likelihood=np.array([np.nan]),
            scale=np.array([scale * unit if isinstance(asked.scale, str) else asked.scale]),
            sigma=np.array([sigma * unit * heaviest**0.5 if count > rank else np.nan]),
        )
    return design, LossFit("active_set", count, estimates, minimum, parts.covariance)

"""Fit quantiles, and put the result together. `band.minimise` finds each minimum."""

from dataclasses import replace

import numpy as np

from ..._moments.parts import Covariance, FittedConstraints, PointEstimates, RobustCovariance
from ..._problem.losses import Quantile
from ..._problem.options import Options
from ..._problem.problem import Problem
from ..._solvers.choice import solve_directly
from ..._solvers.direct.outcome import warn_of_outcome
from ..._source.design import Design
from ..._source.source import Source, observations
from ..._types import Array
from ..result import LossFit, Minimum
from .band import Vertex, minimise
from .duplicates import merged
from .errors import Sandwiches
from .frame import Frame, exact_plane, whitener_of
from .lasso import Lasso
from .rows import Rows


def solve_quantile(problem: Problem) -> tuple[Design, LossFit]:
    assert isinstance(problem.loss, Quantile)
    solver = _penalised if problem.options.constraints else _plain
    return problem.design, solver(problem, problem.loss.levels)


def _parts(
    source: Source, frame: Frame, q: Array, planes: Array, intercepts: Array, losses: Array
) -> tuple[PointEstimates, Minimum]:
    """From the planes, which are slopes and then a level, and their mean losses."""
    y = np.ascontiguousarray(source.target_values()[:, 0])
    null = np.array([frame.null_loss(y, level) for level in q.tolist()])
    losses = losses.clip(0)
    theta = np.vstack([intercepts, planes[:, :-1].T])[1 - frame.intercept :]
    r2 = 1 - losses / np.where(null > 0, null, np.nan)
    twice = 2 * frame.weight * frame.unit
    nothing = np.full(len(q), np.nan)
    return (
        PointEstimates(theta, frame.centre, planes[:, -1].copy(), losses, r2),
        Minimum(twice * losses, twice * null, nothing, nothing, np.ones(len(q))),
    )


def _penalised(problem: Problem, q: Array) -> LossFit:
    source, options = problem.source, problem.options
    n = source.features
    lasso = Lasso(problem, source)
    frame = lasso.frame
    planes, intercepts, losses = lasso.solve(q)
    estimates, minimum = _parts(source, frame, q, planes, intercepts, losses)
    kept = observations(source) if source.has_counts else lasso.extents.kept
    unknown = np.full(len(q), np.nan)
    covariance = Covariance(
        rank=min(int(planes[:, :n].any(axis=0).sum()) + options.intercept, kept),
        regularised=True,
        weight=frame.weight * frame.unit,
        log_weight=0.0,
        residual_norm=unknown,
        target_norm=unknown,
        identified=np.ones(n + options.intercept, bool),
        whitener=np.zeros((0, n)),
        whitened_centre=np.zeros(0),
    )
    estimates = replace(estimates, cost=estimates.cost + np.abs(planes[:, :n]) @ lasso.l1)
    constraints = FittedConstraints.of(options.constraints, n)
    return LossFit("simplex", kept, estimates, minimum, covariance, constraints)


def _smallest(rows: Rows, vertex: Vertex, options: Options) -> tuple[Array, float]:
    """`exact_plane` with the smallest slopes. The basis has the same redundancies as all rows."""
    basis = rows.source.take(vertex.basis)
    basis = basis.replace(basis.inputs, basis.outputs, None)
    basis.has_counts = False
    found = solve_directly(basis, options).parts().estimates
    slopes = found.slopes[:, 0]
    level = found.level[0] + (rows.coordinates.shift[:-2] - found.centre) @ slopes
    return np.append(slopes, level), found.theta[0, 0]


def _plain(problem: Problem, q: Array) -> LossFit:
    """Least squares finds any redundancy, and gives the whitener and a first guess."""
    source, options = problem.source, problem.options
    outcome = solve_directly(source, options)
    squares = outcome.parts()
    covariance = squares.covariance
    frame = Frame.of(source, squares.estimates.centre, options.intercept)
    every = frame.rows(source, whitener_of(covariance, options.intercept))
    warn_of_outcome(problem.design, options, outcome)
    rows = merged(every)
    guesses = np.zeros((2, len(rows.axes)))
    guesses[1, options.intercept :] = _whitened(rows, squares.estimates.slopes[:, 0] * frame.scale)
    sandwiches = Sandwiches(every, rows, outcome.kept, frame.unit)
    is_tied = len(outcome.tied) and len(rows.axes) and options.collinear == "min_norm"
    planes = np.zeros((len(q), source.features + 1))
    intercepts, losses = np.zeros((2, len(q)))
    points = np.zeros((len(q), len(rows.axes)))
    for t, level in enumerate(q.tolist()):
        vertices = minimise(rows, sandwiches.levels(level), guesses)
        vertex = next(vertices)
        found = _smallest(rows, vertex, options) if is_tied else exact_plane(rows, vertex)
        planes[t], intercepts[t] = found
        losses[t] = vertex.loss / rows.weight / frame.scale
        points[t] = vertex.point
        sandwiches.add(level, vertex, vertices)
    estimates, minimum = _parts(source, frame, q, planes, intercepts, losses)
    # The covariance's factor makes parameters of entries that are this much larger than a point's.
    unit = covariance.weight**0.5 / frame.scale
    meat, sizes = sandwiches.meats()
    freedom = covariance.freedom(outcome.kept)
    robust = RobustCovariance(
        "nid",
        meat,
        freedom,
        freedom,
        sandwiches.known(),
        points.T[options.intercept :] * unit if len(outcome.tied) else None,
    )
    covariance = replace(
        covariance,
        residual_norm=covariance.residual_norm.repeat(len(q)),
        target_norm=covariance.target_norm.repeat(len(q)),
    )
    minimum = replace(minimum, sigma=sizes * unit)
    return LossFit("simplex", outcome.kept, estimates, minimum, covariance, robust=robust)


def _whitened(rows: Rows, slopes: Array) -> Array:
    """The entries of a point that has about these slopes."""
    whitener = rows.axes[rows.axes[:, -1] == 0, :-1]
    sizes = np.abs(whitener).max(axis=0, initial=0.0)
    used = np.flatnonzero(sizes)
    scaled = whitener[:, used].T / sizes[used, None]
    if len(used) == len(whitener):
        return np.linalg.solve(scaled, slopes[used] / sizes[used])
    return np.linalg.lstsq(scaled, slopes[used] / sizes[used], rcond=None)[0]

"""The working rows of a likelihood, whose least squares is a Newton step.

At the solution their weighted residuals are the likelihood's scores, so that `Scores` serves it
as it does least squares.
"""

import copy
import operator
from dataclasses import replace

import numpy as np

from ..._problem.losses import Likelihood
from ..._source.faults import raise_on_non_finite
from ..._source.source import Source, kept_rows
from ..._threads import run_blocks, split
from ..._types import Array
from .classical import Inference
from .scores import other_rows

_CACHED = 2**14  # rows
_FLATTEST = 1e-150  # curvature, so that a row far out on the wrong side keeps its score


def _furthest(loss: Likelihood, h: Array, y: Array, count: int, repeats: Array | None) -> Array:
    """The places of so many observations whose y is at a bound, and h furthest towards it."""
    reach = np.select([y == 0, y == loss.highest], [-h, h], -np.inf)
    reach[np.isnan(reach)] = np.inf  # a level with only separated rows has no effect
    places = np.argpartition(-reach, min(count, len(h)) - 1)[:count]
    if repeats is None:
        return places
    places = places[np.argsort(-reach[places])]
    return places[repeats[places].cumsum() <= count]


def working_rows(inference: Inference, source: Source, linear: Array) -> tuple[Inference, Source]:
    """``linear`` is each row's hypothesis without its offset. The inference expects those rows."""
    loss, minimum = inference.model.loss, inference.model.minimum
    assert isinstance(loss, Likelihood) and minimum is not None
    h = linear if source.offset is None else linear + source.offset[0 : source.rows][:, 0]
    y = source.target_values()[:, 0]
    if not source.rows:
        raise other_rows()
    weights = source.weight_values()
    kept = kept_rows(source)
    if minimum.separated and kept.any():
        rows = np.flatnonzero(kept)
        repeats = weights[rows] if source.has_counts else None
        kept[rows[_furthest(loss, h[rows], y[rows], minimum.separated, repeats)]] = False
    if not kept.all():
        h, y, weights, linear = (np.where(kept, values, 0.0) for values in (h, y, weights, linear))

    targets = np.empty(source.rows)
    working_weights = np.empty(source.rows)

    def fill(rows: slice) -> Array:
        curvature = np.maximum(loss.curvature(h[rows]), _FLATTEST)
        residuals = loss.score(h[rows], y[rows]) / -curvature
        np.add(linear[rows], residuals, out=targets[rows])
        own = np.multiply(weights[rows], curvature, out=working_weights[rows])
        deviance = np.einsum("i,i", weights[rows], loss.deviance(h[rows], y[rows]))
        return np.array([deviance, own.sum(), np.einsum("i,i", own * residuals, residuals)])

    def task(start: int, stop: int) -> Array:
        firsts = range(start, stop, _CACHED)
        with np.errstate(all="ignore"):
            return np.sum([fill(slice(first, min(first + _CACHED, stop))) for first in firsts], 0)

    deviance, weight, squares = run_blocks(task, split(source.rows, 30), operator.add).tolist()
    same_deviance = abs(deviance - minimum.deviance[0]) <= 1e-6 * deviance + 1e-9 * weight
    if not (same_deviance and abs(weight / inference.covariance.weight - 1) < 1e-4):
        raise_on_non_finite(source, droppable=False)
        raise other_rows()

    working = source.replace(source.inputs, [targets[:, None]], working_weights[:, None])
    working.offset = None
    working.counts = weights[:, None] if source.has_counts else None
    expecting = copy.copy(inference)
    norm = np.sqrt([squares])
    expecting.covariance = replace(inference.covariance, weight=weight, residual_norm=norm)
    return expecting, working

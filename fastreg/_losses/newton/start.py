"""Where the steps start: from the fit with no slopes, from y itself, or from a sample's fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._moments.promise import LARGEST
from ..._passes.engine import engine_of
from ..._passes.reduce import about
from ..._source.design import Layout
from ..._source.faults import raise_on_non_finite
from ..._source.source import Source
from ..._types import Array
from .driver import minimise
from .passes import Passes
from .rows import Evaluated, Rows
from .targets import Targets

_MOST_STEPS = 200
_SAMPLE_STEPS = 20
_THINNING = 48  # rows for each one in a sample
_RUN = 4  # adjacent rows, which share their cache lines
_FEWEST = 4096  # rows in a sample, and then
_FOR_EACH = 128  # for each feature
_RARE = 1 / 16  # the share of the rows under which those with an event are sampled apart
_SAMPLE_SETTLED = 0.5  # after which a step leaves less than the sample's own error
_FORESEEABLE = 2.0  # a movement past which a sample's few furthest rows would mislead
_GOLDEN = (5**0.5 - 1) / 2


class _Level(NamedTuple):
    cost: float  # the deviance
    movement: float
    next_level: float


class _NullRows(NamedTuple):
    """The rows with no features, for the driver. A point is the intercept alone."""

    passes: Passes

    def evaluate(self, point: Array, origin: Array) -> _Level:
        deviance, next_level = self.passes.at_level(point[0])
        return _Level(deviance, abs(point[0] - origin[0]), next_level)

    def step(self, evaluation: _Level, final: bool) -> tuple[Array, None]:
        return np.array([evaluation.next_level]), None


def _first_level(passes: Passes) -> float:
    """Exact, but for the logistic loss with an offset."""
    targets = passes.targets
    level = float(passes.loss.link(np.array(targets.mean)))
    offset = targets.offset
    if isinstance(offset, float):
        return level
    if passes.loss.highest == 1:
        return level - targets.total(offset) / targets.weight
    offset = offset if targets.kept is None else np.where(targets.kept, offset, -np.inf)
    largest = offset.max()
    return float(level - largest - np.log(targets.total(np.exp(offset - largest)) / targets.weight))


def fit_null(passes: Passes, intercept: bool) -> tuple[float, float]:
    """The level and the deviance of the fit with only any intercept and offset."""
    targets = passes.targets
    if intercept and not 0 < targets.mean < passes.loss.highest:
        return 0.0, 0.0  # an infinite level fits every row
    rows = _NullRows(passes)
    point = np.array([_first_level(passes) if intercept else 0.0])
    if targets.source.offset is None and passes.loss.highest == 1:
        # But for the saturated part, the deviance is linear in y.
        ends = passes.loss.deviance(point, np.array([0.0, 1.0]))
        linear = targets.weight * (ends[0] * (1 - targets.mean) + ends[1] * targets.mean)
        return float(point[0]), max(float(linear + 2 * passes.saturated), 0.0)
    here = rows.evaluate(point, point)
    if intercept and targets.source.offset is not None and passes.loss.highest == 1:
        found = minimise(rows, point, _MOST_STEPS, here, is_finite=True)
        point, here = found.point, found.evaluation
    return float(point[0]), here.cost


def _choose_rows(passes: Passes, size: int) -> tuple[Array, Array]:
    """About so many rows that count, from all over, and the weight that each stands for."""
    targets = passes.targets
    y = targets.y
    gap = len(y) // size
    stretches = np.arange(len(y) // (gap * _RUN))
    # Each gives a run of rows, at a place that matches no period in the data.
    places = (stretches * _GOLDEN % 1 * (gap - 1) * _RUN).astype(int)
    rows = ((stretches * gap * _RUN + places)[:, None] + np.arange(_RUN)).ravel()
    shares = np.full(len(rows), float(gap))
    usual = float(passes.loss.highest == 1 and targets.mean > 0.5)
    if np.count_nonzero(y[rows] != usual) < _RARE * len(rows):
        rows = rows[y[rows] == usual]
        events = np.flatnonzero(y != usual)
        thinning = 1 + len(events) // size
        events = events[::thinning]
        shares = np.repeat([float(gap), float(thinning)], [len(rows), len(events)])
        rows = np.append(rows, events)
    if targets.weights is None:
        return rows, shares
    weights = shares * targets.weights[rows]
    return rows[weights > 0], weights[weights > 0]


def _take_sample(passes: Passes) -> Source | None:
    """A copy of a few rows, whose weights add up to about the same. None if it would not pay."""
    targets = passes.targets
    source = targets.source
    size = max(source.rows // _THINNING, _FEWEST, _FOR_EACH * source.features)
    if not passes.fuses or source.rows < 6 * size:
        return None
    rows, weights = _choose_rows(passes, size)
    if len(rows) < size // 8:
        return None
    features = source.replace(source.inputs, [], None).take(rows)
    X = engine_of(source, 2).load(features, 0, len(rows), features.identity()).values.T
    X = np.asfortranarray(X)
    y = targets.y[rows, None]
    layout = Layout(source.features)
    sample = Source(layout, [X], [y], weights[:, None], False, source.origin, source.route)
    if not isinstance(targets.offset, float):
        sample.offset = targets.offset[rows, None]
    return sample


def _sample_rows(rows: Rows) -> Rows | None:
    """A weak ridge holds the slopes that a sample leaves free, and makes it easy to solve."""
    sample = _take_sample(rows.passes)
    if sample is None:
        return None
    targets = Targets(sample)
    steps = rows.steps
    X = sample.inputs[0][:]
    reach = np.maximum(X.max(axis=0) - steps.centre, steps.centre - X.min(axis=0))
    row_weight = rows.loss.curvature(rows.loss.link(np.array(targets.mean))) * targets.weight
    ridge = np.where(reach == 0, 1.0, reach * reach * (row_weight / sample.rows))
    if not (0 < targets.mean < rows.loss.highest and ridge.max() < LARGEST):
        return None
    options = steps.options._replace(l2=steps.options.penalties(sample.features) + ridge)
    return Rows(rows.design, sample, rows.loss, targets, steps._replace(options=options))


def _fit_sample(sample: Rows, resting: Array) -> Array | None:
    point = resting if sample.source.offset is None else sample.guess(resting)
    here = sample.evaluate(point, point)
    if not here.cost < np.inf:
        return None
    sample.is_only_start = True
    return minimise(sample, point, _SAMPLE_STEPS, here, settled=_SAMPLE_SETTLED).solved.point


def _corrected_step(rows: Rows, sample: Rows, here: Evaluated) -> Evaluated:
    """Newton's step, less the error that the sample foresees in it. That saves a pass.

    The moments at the step's end are about those here, plus the change in the sample's.
    """
    first = None if here.moments is None else rows.solve_moments(here, here.moments, final=False)
    if first is None or here.moments is None:
        return here
    start, end = (sample.evaluate(point, here.point) for point in (here.point, first.point))
    point = first.point
    if start.moments is not None and end.moments is not None and end.movement < _FORESEEABLE:
        less = replace(start.moments, products=-start.moments.products)
        foreseen = about(
            here.moments.means, here.moments, end.moments, less, route=rows.source.route
        )
        point = (rows.solve_moments(here, foreseen, final=False) or first).point
    there = rows.evaluate(point, here.point)
    return there if there.cost < here.cost else here


def overflow() -> ValueError:
    return ValueError(
        "The likelihood overflows float64. Divide y or the weights by a common factor, and "
        "check the bounds and that any offset is a logarithm."
    )


def find_start(rows: Rows, level: float, null_deviance: float) -> Evaluated:
    """From a sample or from y itself, unless no slopes at all fit better."""
    resting = rows.steps.resting(level)
    sample = guess = guessed = None
    if 0 < rows.targets.mean < rows.loss.highest:
        sample = _sample_rows(rows)
        guess = None if sample is None else _fit_sample(sample, resting)
        # With no offset, the first step of a logistic fit is as good as a guess.
        if guess is None and (rows.loss.highest > 1 or rows.source.offset is not None):
            guess = rows.guess(resting)
    if guess is not None:
        guessed = rows.evaluate(guess, guess)
        if guessed.cost <= null_deviance < np.inf:
            return guessed if sample is None else _corrected_step(rows, sample, guessed)
    best = rows.evaluate(resting, resting)
    if guessed is not None and guessed.cost < np.inf and not best.cost < guessed.cost:
        best = guessed
    if not best.cost < np.inf:
        raise_on_non_finite(rows.source)
        raise overflow()
    return best

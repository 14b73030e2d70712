"""Find the rows that features and effects separate together, from Newton's steps.

A step that goes on taking some rows towards their y is nearly a separating direction. It is
made into one as in the iterative rectifier of Correia, Guimaraes and Zylkin: least squares holds
the other rows at zero, with far more weight, and any row that then turns back joins them.
What this finds is checked in every row. What it misses keeps Newton's method moving, and is
found later.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.panel import Panel, RowLevels
from ..._effects.absorb import Within
from ..._effects.least_squares import solve_within
from ..._effects.one_way import separating_effects
from ..._effects.passes.engine import engine_on
from ..._effects.result import AbsorbedEffects
from ..._passes.extents import measure
from ..._problem.losses import Likelihood
from ..._problem.options import DEFAULTS, Bounds, Constraints, Options
from ..._problem.problem import Problem
from ..._source.source import kept_rows, load
from ..._types import Array
from ..result import LossFit
from .limit import (
    distance,
    gaps,
    hypothesis,
    linear,
    no_slope_determined,
    warn_of_separation,
    with_undetermined,
)
from .search import Freedom, find_separation, scan_of, sides_of

_FIRST_STEP = 4  # that is looked at
_PATIENCE = 12  # steps between attempts that the step itself does not suggest
_MOVING = 0.02  # the least rise of a row that may be separated, whose steps tend to 1 or more
_FAR = 20.0  # a hypothesis past which a row has too little weight to steer a step
_LIGHT = 2.0**-20  # the weight of the rows that may rise
_MOST_ROUNDS = 20
# These are shares of the largest rise.
_RISEN = 1e-6
_IDLE = 1e-10  # a feature's part in the change
_HELD = 1e-11


class PanelDirection(NamedTuple):
    """It changes a row by ``level + (x - centre) @ slopes`` and its levels' ``effects``."""

    centre: Array
    slopes: Array
    level: float
    effects: Array
    change: Array  # (m,)
    rows: Array  # marks those that it separates


def _of_rows(effects: Array, levels: RowLevels) -> Array:
    sets = zip(levels.spans, levels.codes, strict=True)
    return sum((effects[span].take(codes) for span, codes in sets), np.zeros(1))


def _within_freedom(options: Options, features: int) -> Options:
    """Bounds under which slopes change only as they could for ever, at no cost."""
    free, sides = Freedom.of(options, features)
    if len(free) == features and not sides.any():
        return DEFAULTS._replace(route=options.route)
    low, high = np.zeros((2, features))
    low[free] = np.where(sides > 0, 0.0, -np.inf)
    high[free] = np.where(sides < 0, 0.0, np.inf)
    return Options(constraints=Constraints(bounds=Bounds(low, high)), route=options.route)


def _nearest(
    problem: Problem, wanted: Array, rising: Array, kept: Array, deviations: Array
) -> PanelDirection:
    """The direction that changes the ``rising`` rows most nearly as ``wanted``, and few others."""
    source, panel = problem.source, problem.panel
    assert panel is not None
    n = source.features
    weights = np.where(rising, _LIGHT, kept)
    rows = source.replace(source.inputs, [np.where(rising, wanted, 0.0)[:, None]], weights[:, None])
    rows.offset, rows.has_counts = None, False
    within = Within(engine_on(source.route), rows, panel, None)
    options = _within_freedom(problem.options, n)
    estimates = solve_within(within.moments, within.total, options, within.refine)[1].estimates
    slopes = estimates.slopes[:, 0].copy()
    slopes[np.abs(slopes) * deviations < _IDLE] = 0.0  # so that exact slopes stay so
    effects = np.einsum("lj,j->l", within.effects(), np.append(-slopes, 1.0))
    centre, level = estimates.centre, estimates.level[0]
    change = linear(source, centre, slopes, level) + _of_rows(effects, panel.levels)
    return PanelDirection(centre, slopes, level, effects, np.where(kept, change, 0.0), rising)


def rectify(problem: Problem, sides: Array, rises: Array) -> PanelDirection | None:
    """A separating direction near one that raises the rows by so much, if there is one."""
    kept = kept_rows(problem.source)
    rising = rises > 0
    if not rising.any():
        return None
    extents = measure(problem.source)
    deviations = (extents.deviation / extents.scale[:-1])[:-1]
    for _ in range(_MOST_ROUNDS):
        largest = rises.max(where=rising, initial=0.0)
        found = _nearest(problem, sides * rises / largest, rising, kept, deviations)
        rises = sides * found.change
        risen = rising & (rises > _RISEN)
        if not risen.any():
            break
        if (risen == rising).all() and np.abs(found.change[~risen]).max(initial=0.0) < _HELD:
            return found
        rising = risen
    return None


def by_pairs_of_sets(problem: Problem) -> PanelDirection | None:
    """The commonest kind, in a weakly connected panel. The graph shows it without any solve."""
    source, panel, loss = problem.source, problem.panel, problem.loss
    assert panel is not None and isinstance(loss, Likelihood)
    kept = kept_rows(source)
    sides = sides_of(loss, source.target_values()[:, 0]) * kept
    if len(panel.sets) == 1 or not sides.any():
        return None
    effects = separating_effects(engine_on(source.route), panel, sides)
    change = _of_rows(effects, panel.levels) * kept
    zeros = np.zeros(source.features)
    return PanelDirection(zeros, zeros, 0.0, effects, change, change != 0) if change.any() else None


def by_features(problem: Problem) -> PanelDirection | None:
    """Without the effects the search is exact, even for rows that rise too little for `rectify`."""
    _, source, options, panel, loss = problem
    assert panel is not None and isinstance(loss, Likelihood)
    n = source.features
    found = find_separation(scan_of(source), loss, options._replace(intercept=True), n)
    if found is None:
        return None
    kept = kept_rows(source)
    rows = found.direction.marks(source) & kept
    unmoved = source.take(np.argmax(kept & ~rows, keepdims=True))
    centre, slopes = load(unmoved, 0, 1).values[:n, 0], found.direction.slopes(n)
    change = np.where(kept, linear(source, centre, slopes), 0.0)
    return PanelDirection(centre, slopes, 0.0, np.zeros(sum(panel.levels.sizes)), change, rows)


class Watch:
    """It is shown each of Newton's steps, and costs nothing while they shrink."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._steps = 0
        self._last_attempt = 0
        self._has_tried_pairs = False

    def separation(
        self, before: Array, after: Array, moved: float, is_suspect: bool
    ) -> PanelDirection | None:
        """From the hypotheses. A last step ``is_suspect`` if it found a feature redundant."""
        self._steps += 1
        # A first step is often long, but seldom by this much.
        if not self._has_tried_pairs and moved > (0.5 if self._steps > 1 else 3.0):
            self._has_tried_pairs = True
            if found := by_pairs_of_sets(self._problem):
                return found
        if not (is_suspect or (self._steps >= _FIRST_STEP and 0.5 < moved < np.inf)):
            return None
        source, loss = self._problem.source, self._problem.loss
        assert isinstance(loss, Likelihood)
        y = source.target_values()[:, 0]
        kept = kept_rows(source)
        sides = sides_of(loss, y) * kept
        change = after - before
        rises = sides * change
        leads = sides * (before - loss.link(y.mean(where=kept)))
        is_far = leads > _FAR
        adverse = np.abs(change).max(where=(rises <= 0) & ~is_far, initial=0.0)
        waited = self._steps - self._last_attempt
        if not (is_suspect or waited > _PATIENCE or (adverse < _MOVING and waited > 2)):
            return None
        if not self._last_attempt and source.features and (found := by_features(self._problem)):
            return found
        self._last_attempt = self._steps
        rises = np.where(is_far & (rises < _MOVING), leads / _FAR, rises * (rises >= _MOVING))
        return rectify(self._problem, sides, rises)


def with_lost_levels(effects: AbsorbedEffects, panel: Panel, rows: Array) -> AbsorbedEffects:
    """With NaN for the levels of the separated ``rows`` that the others give no finite effect."""
    sets = zip(panel.levels.codes, panel.levels.sizes, strict=True)
    separated = np.concatenate([np.bincount(codes[rows], minlength=size) for codes, size in sets])
    is_empty = separated == np.concatenate(panel.counts)
    if is_empty.any():
        effects = effects.with_limits(np.where(is_empty, np.nan, 0.0))
    if effects.limits is None:  # its presence says that the effects were moved
        return replace(effects, limits=np.zeros(len(separated)))
    rounds = np.abs(effects.limits)
    first = rounds.min(where=(rounds > 0) & (separated > 0), initial=np.inf)
    is_lost = (rounds > first) | ((rounds > 0) & (separated > 0))  # later rounds rest on earlier
    return replace(effects, limits=np.where(is_lost, np.nan, effects.limits))


def at_limit(problem: Problem, direction: PanelDirection, fit: LossFit, rows: int) -> LossFit:
    """Warn, and move the ``fit`` of the other rows along the direction, as in limit.py."""
    design, source, _, panel, loss = problem
    effects, estimates, covariance = fit.effects, fit.estimates, fit.covariance
    assert panel and effects and covariance and isinstance(loss, Likelihood)
    undetermined = direction.slopes != 0
    if not covariance.regularised:
        undetermined |= ~covariance.identified[design.intercept :]
    separating = np.flatnonzero(direction.slopes)
    if len(separating) and undetermined.all():
        raise no_slope_determined(design, separating, rows, fit.kept)
    warn_of_separation(design, separating, np.flatnonzero(undetermined), rows)

    is_lost = np.zeros(len(effects.values), bool) if effects.limits is None else effects.limits != 0
    h = hypothesis(source, estimates) + _of_rows(effects.values[:, 0], panel.levels)
    sides = sides_of(loss, source.target_values()[:, 0]) * (_of_rows(is_lost, panel.levels) == 0)
    length = distance(gaps(sides * kept_rows(source), h, direction.change, direction.rows))
    slopes = length * direction.slopes
    level = length * direction.level + (estimates.centre - direction.centre) @ slopes
    values = length * direction.effects * ~is_lost
    for span, counts in zip(panel.levels.spans, panel.counts, strict=True):
        mean = np.average(values[span], weights=counts * ~is_lost[span])
        values[span] -= mean * ~is_lost[span]
        level += mean
    moved = np.append(level - estimates.centre @ slopes, slopes)
    own = slice(-len(estimates.theta), None)
    theta = estimates.theta + moved[own, None]
    fit = replace(
        fit,
        estimates=replace(estimates, theta=theta, level=estimates.level + level),
        effects=replace(
            effects, values=effects.values + values[:, None], intercept=effects.intercept + moved[0]
        ),
    )
    undetermined = np.append(abs(moved[0]) > _RISEN, undetermined)
    return with_undetermined(fit, undetermined[own], fit.minimum.separated + rows)

"""The passes that give a likelihood's deviance and working rows. `compiled.py` is faster."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._moments.moments import Moments
from ..._passes.levels import Coded
from ..._passes.sweep import in_chunks, predict
from ..._problem.losses import Likelihood
from ..._types import Array
from .driver import movement
from .targets import Targets
from .working import Working, working_rows

_NANOSECONDS = 600  # for a row in NumPy, over all of a fit's steps


class Weighed(NamedTuple):
    deviance: float
    movement: float
    working: Working | None  # a pass gives either these or their moments
    moments: Moments | None = None


class Passes:
    """A point is the level at some ``centre``, and then the slopes."""

    fuses = False  # whether a pass can give moments

    def __init__(self, loss: Likelihood, targets: Targets) -> None:
        self.loss = loss
        self.targets = targets
        source = targets.source
        self._features = source.replace(source.inputs, [], None)
        by_level = source.layout.levels and source.layout.summed_by_level
        self._coded = Coded(self._features) if by_level else None
        self._known: list[tuple[Array, Array]] = []  # the latest points, and their hypotheses

    @cached_property
    def saturated(self) -> float:
        return self.loss.saturated(self.targets.y, self.targets.weights)

    def at_hypothesis(self, h: Array, before: Array) -> Weighed:
        """Both are without the offset, and 0 in the rows that do not count."""
        targets = self.targets
        whole = h + targets.offset
        deviance = targets.total(self.loss.deviance(whole, targets.y))
        working = working_rows(self.loss, h, targets.y, *targets.weights_and_offset, targets.mean)
        return Weighed(deviance, movement(whole, before + targets.offset), working)

    def at_level(self, level: float) -> tuple[float, float]:
        """The deviance with no slopes, and the level that a Newton step leads to."""
        h = self.targets.cleared(np.full(len(self.targets.y), level))
        deviance, _, working, _ = self.at_hypothesis(h, h)
        assert working is not None
        return deviance, (working.targets * working.weights).sum() / working.weights.sum()

    def _predict(self, centre: Array, level: float, slopes: Array) -> Array:
        coded = self._coded
        if coded is None:
            return predict(self._features, centre, slopes[None], level, allow_nan=None)[:, 0]
        h = coded.effects(centre, slopes) + level
        if coded.numbers.features:
            centre, slopes = coded.of_numbers(centre), coded.of_numbers(slopes)
            h += predict(coded.numbers, centre, slopes[None], 0.0, allow_nan=None)[:, 0]
        return h

    def _hypothesis(self, centre: Array, point: Array) -> Array:
        h = next((h for known, h in self._known if known is point), None)
        if h is None:
            h = self.targets.cleared(self._predict(centre, point[0], point[1:]))
        self._known = [*self._known[-1:], (point, h)]
        return h

    def at_point(self, centre: Array, point: Array, origin: Array, shift: Array | None) -> Weighed:
        """With a ``shift`` of the features, passes that fuse give the moments about it."""
        before = self._hypothesis(centre, origin)
        return self.at_hypothesis(self._hypothesis(centre, point), before)

    def gradient_at(self, centre: Array, point: Array) -> tuple[float, Array, float]:
        """The deviance, the gradient of half of it, and the sum of the working weights."""
        h = self._hypothesis(centre, point)
        deviance, _, working, _ = self.at_hypothesis(h, h)
        assert working is not None
        targets = self.targets
        weights, offset = targets.weights_and_offset
        scores = self.loss.score(h + offset, targets.y) * weights
        gradient = np.zeros(len(centre))
        for rows, loaded in in_chunks(self._features, centre):
            gradient += np.einsum("ji,i", np.nan_to_num(loaded.values), scores[rows])
        return deviance, np.append(scores.sum(), gradient), working.weights.sum()


def passes_for(loss: Likelihood, targets: Targets) -> Passes:
    source = targets.source
    if source.route.in_numpy(_NANOSECONDS * source.rows):
        return Passes(loss, targets)
    from .compiled import CompiledPasses  # which imports Numba

    return CompiledPasses(loss, targets)

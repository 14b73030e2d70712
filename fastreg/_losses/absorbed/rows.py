"""The rows of a likelihood with effects, and what a point of the parameters makes of them."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ..._passes.sweep import predict
from ..._problem.losses import Likelihood, Logistic
from ..._problem.problem import Problem
from ..._source.source import Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..newton.driver import movement

_Found = TypeVar("_Found")

_ROW_COST = 30  # nanoseconds: more than the truth, for blocks that stay in cache
_LONGEST_UPDATE = 500.0  # of an effect, where its rows' means have underflowed or overflowed
_LARGEST_RESIDUAL = 1e30  # a working one, whose square must not overflow
_MOST_NULL_STEPS = 200


class Point(NamedTuple):
    """``h = level + (x - centre) @ slopes + effects + offset`` for some centre and level."""

    slopes: Array  # (n,)
    effects: Array  # (levels,)
    h: Array  # (m,)

    def towards(self, other: "Point", share: float) -> "Point":
        pairs = zip(self, other, strict=True)
        return Point(*(own + share * (theirs - own) for own, theirs in pairs))


class PanelRows:
    """A few numbers for each row are held. The features are read in place.

    Rows that do not count have 0 for their y, weight, offset and hypothesis.
    """

    def __init__(self, problem: Problem) -> None:
        source, panel = problem.source, problem.panel
        assert panel is not None and isinstance(problem.loss, Likelihood)
        self.loss = problem.loss
        self.source = source
        self.levels = panel.levels
        self._counts = panel.counts
        self._absent = None if panel.kept is None else ~panel.kept
        self.y = self._cleared(source.target_values()[:, 0])
        is_weighted = source.weights is not None or panel.kept is not None
        self.weights = self._cleared(source.weight_values()) if is_weighted else None
        self.weight = float(source.rows if self.weights is None else self.weights.sum())
        self.offset = None
        self.offset_centre = 0.0  # left out of `offset`, since a large one would round h
        if source.offset is not None:
            offset = np.asarray(source.offset[0 : source.rows][:, 0], np.float64)
            self.offset_centre = float(np.average(offset, weights=self.weights))
            self.offset = self._cleared(offset - self.offset_centre)

    def _cleared(self, values: Array) -> Array:
        return values if self._absent is None else np.where(self._absent, 0.0, values)

    def _weighted(self, values: Array, rows: slice) -> Array:
        return values if self.weights is None else values * self.weights[rows]

    def _each(
        self,
        task: Callable[[slice], _Found],
        fold: Callable[[_Found, _Found], _Found] = lambda first, _: first,
        least_rows: int = 1,
    ) -> _Found:
        def quietly(start: int, stop: int) -> _Found:
            with np.errstate(all="ignore"):
                return task(slice(start, stop))

        return run_blocks(quietly, split(self.source.rows, _ROW_COST, least_rows), fold)

    def hypothesis(
        self, centre: Array, level: float, slopes: Array, effects: Array, base: Array | None
    ) -> Array:
        """Of these parameters, on top of any ``base``."""
        features = self.source.replace(self.source.inputs, [], None)
        h = predict(features, centre, slopes[None].copy(), level, allow_nan=None)[:, 0]

        def task(rows: slice) -> None:
            for span, codes in zip(self.levels.spans, self.levels.codes, strict=True):
                h[rows] += effects[span].take(codes[rows])
            if base is not None:
                h[rows] += base[rows]
            if self._absent is not None:
                np.putmask(h[rows], self._absent[rows], 0.0)

        self._each(task)
        return h

    def movement(self, h: Array, before: Array) -> float:
        return self._each(lambda rows: movement(h[rows], before[rows]), np.maximum)

    def deviance(self, h: Array, weights: Array | None) -> float:
        def task(rows: slice) -> float:
            terms = self.loss.deviance(h[rows], self.y[rows])
            return float((terms if weights is None else terms * weights[rows]).sum())

        return self._each(task, operator.add)

    def working(self, h: Array, whole: bool, largest: float = _LARGEST_RESIDUAL) -> Source:
        """The rows whose least squares is Newton's step or, if ``whole``, the point after it.

        A row whose working residual would pass the ``largest`` keeps its score, and gains weight.
        """
        weights, targets = np.empty((2, len(h)))

        def task(rows: slice) -> None:
            score = self.loss.score(h[rows], self.y[rows])
            least = np.abs(score) / largest + np.finfo(float).tiny
            curvature = np.maximum(self.loss.curvature(h[rows]), least)
            weights[rows] = self._weighted(curvature, rows)
            np.divide(score, -curvature, out=targets[rows])
            if whole:
                targets[rows] += h[rows] if self.offset is None else h[rows] - self.offset[rows]

        self._each(task)
        working = self.source.replace(self.source.inputs, [targets[:, None]], weights[:, None])
        working.has_counts = False
        working.offset = None
        return working

    def _sum_by_level(self, s: int, values: Callable[[slice], Array]) -> Array:
        size = self.levels.sizes[s]
        codes = self.levels.codes[s]
        return self._each(
            lambda rows: np.bincount(codes[rows], self._weighted(values(rows), rows), size),
            operator.iadd,
            least_rows=size,
        )

    @cached_property
    def _wanted(self) -> list[tuple[Array, Array]]:
        """For each set, its levels' weights and the links of their mean y."""
        wanted = []
        for s, totals in enumerate(self._counts):
            if self.source.weights is not None:
                totals = np.bincount(self.levels.codes[s], self.weights, len(totals))
            with np.errstate(all="ignore"):
                links = self.loss.link(self._sum_by_level(s, self.y.__getitem__) / totals)
            wanted.append((totals, np.where(np.isfinite(links), links, np.nan)))
        return wanted

    def _in_tails(self, s: int, h: Array) -> Array:
        """A logistic update that is exact for a level whose rows are all fitted nearly perfectly.

        Newton's would move such a level only by 1. For any other level it falls short.
        """
        y, mean = self.y, self.loss.inverse_link
        up = self._sum_by_level(s, lambda rows: y[rows] * mean(-h[rows]))
        down = self._sum_by_level(s, lambda rows: (1 - y[rows]) * mean(h[rows]))
        tiny = np.finfo(float).tiny
        return (np.log(up + tiny) - np.log(down + tiny)) / 2

    def balance(self, point: Point, is_slow: bool = False) -> float:
        """Update each set's effects in place, and return the longest update.

        A level's moves by the link of its mean y, less the link of its mean prediction. For Poisson
        that is the minimum over that set. For logistic it falls short, so it too lowers the cost.
        """
        h = point.h
        longest = 0.0
        for s, (totals, links) in enumerate(self._wanted):
            means = self._sum_by_level(s, lambda rows: self.loss.inverse_link(h[rows])) / totals
            with np.errstate(all="ignore"):
                updates = links - self.loss.link(means.clip(0, self.loss.highest))
            updates = np.nan_to_num(updates.clip(-_LONGEST_UPDATE, _LONGEST_UPDATE))
            if is_slow and isinstance(self.loss, Logistic):
                tails = self._in_tails(s, h)
                updates = np.where(np.abs(tails) > np.abs(updates), tails, updates)
            point.effects[self.levels.spans[s]] += updates
            self._add_by_level(h, s, updates)
            longest = max(longest, np.abs(updates).max())
        return longest

    def _add_by_level(self, h: Array, s: int, effects: Array) -> None:
        def task(rows: slice) -> None:
            h[rows] += effects.take(self.levels.codes[s, rows])
            if self._absent is not None:
                np.putmask(h[rows], self._absent[rows], 0.0)

        self._each(task)

    def null_deviance(self, weights: Array | None) -> float:
        """With only a constant and the offset."""
        loss = self.loss
        with np.errstate(all="ignore"):
            wanted = float(loss.link(np.average(self.y, weights=weights)))
            if self.offset is None:
                return self.deviance(np.broadcast_to(wanted, self.y.shape), weights)
            h = self.offset + (wanted - self.offset.max())
            for _ in range(_MOST_NULL_STEPS):  # as in `balance`, so Poisson needs but one
                update = wanted - loss.link(np.average(loss.inverse_link(h), weights=weights))
                h += update
                if not abs(update) > 1e-9:
                    break
        return self.deviance(h, weights)

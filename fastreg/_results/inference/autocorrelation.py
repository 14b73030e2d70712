"""Errors that allow for autocorrelation (HAC), with Bartlett's weights.

Those weights are what two scores get from the squares of the sums over a sliding window of
``lags + 1`` times. So the meat is a sum of squares, and costs the same for any number of lags.
"""

import math

import numpy as np

from ..._data.panel import RowLevels
from ..._effects.counting import count_distinct
from ..._source.source import kept_rows
from ..._types import Array
from .classical import Inference
from .clusters import Sandwich, effects_by_cluster, freedom_beside, nested_sets, with_intercept
from .dependence import Dependence, Way
from .leverage import Partition
from .scores import Scores

_MOST_OFFSETS = 4
_AT_A_TIME = 2**16  # numbers in a block of windows


def _of_rows(scores: Scores, lags: int) -> Array:
    """The meat of the kept rows, in their order."""
    inference = scores.inference
    padding = recent = np.zeros((len(inference.sigma), lags + 1, len(inference.basis)))

    def slide(values: Array) -> Array:
        nonlocal recent
        joined = np.concatenate([recent, values], axis=1)
        totals = joined.cumsum(axis=1)
        recent = joined[:, -lags - 1 :]
        windows = totals[:, lags + 1 :] - totals[:, : -lags - 1]
        return windows.transpose(0, 2, 1) @ windows

    meat = sum(slide(some.values()) for some in scores.chunks())
    return (meat + slide(padding)) / (lags + 1)


class _Windows:
    """The windows over some increasing times, which may have gaps.

    A window's sum changes only where a time enters or leaves it.
    """

    def __init__(self, times: Array, lags: int) -> None:
        changes = np.concatenate([times, times + lags + 1])
        order = np.argsort(changes, kind="stable")  # which merges the two sorted halves
        lengths = np.diff(changes[order])
        nonempty = np.flatnonzero(lengths)
        self._stops = np.cumsum(order < len(times))[nonempty]
        self._starts = nonempty + 1 - self._stops
        self._roots = np.sqrt(lengths[nonempty, None] / (lags + 1))

    def products(self, scores: Array) -> Array:
        """From scores of shape (times, parameters)."""
        totals = np.zeros((len(scores) + 1, scores.shape[1]))
        np.cumsum(scores, axis=0, out=totals[1:])
        meat = np.zeros((scores.shape[1], scores.shape[1]))
        size = max(256, _AT_A_TIME // (scores.shape[1] + 1))
        for first in range(0, len(self._roots), size):
            some = slice(first, first + size)
            sums = totals.take(self._stops[some], axis=0) - totals.take(self._starts[some], axis=0)
            sums *= self._roots[some]
            meat += sums.T @ sums
        return meat


def _blocks(cells: Array, times: Array, lags: int) -> list[Partition]:
    """Bartlett's weights are the mean of clustering by blocks of times, at each offset."""
    count = min(lags + 1, _MOST_OFFSETS)

    def at(offset: int) -> Partition:
        return Partition(lambda: ((times + offset) // (lags + 1))[cells], 1 / count)

    return [at(i * (lags + 1) // count) for i in range(count)]


def _t_freedom(inference: Inference, times: int, lags: int) -> int:
    """About the number of windows that do not overlap, less one."""
    return min(inference.freedom, math.ceil((times - 1) / (lags + 1)))


def _check_lags(lags: int, count: int, what: str) -> None:
    if lags >= count:
        raise ValueError(f"lags must be under the {count} {what}; got {lags}.")


def _in_row_order(scores: Scores, lags: int) -> Sandwich:
    inference, fitted, _ = scores
    _check_lags(lags, inference.count, "rows")
    meat = _of_rows(scores, lags)
    places = (np.cumsum(kept_rows(fitted.source)) - 1).clip(0)
    blocks = _blocks(places, np.arange(inference.count), lags)
    return Sandwich(meat, _t_freedom(inference, inference.count, lags), 1.0, blocks)


def autocorrelated(scores: Scores, dependence: Dependence) -> Sandwich:
    inference, fitted, engine = scores
    _, units, times, lags = dependence
    if times is None:
        return _in_row_order(scores, lags)
    _check_lags(lags, times.size, "distinct times")
    cells = times
    clock = np.arange(times.size)
    if units:  # they follow one another on the clock, too far apart to share a window
        codes = np.empty_like(times.codes)
        stride = np.int64(times.size + lags)
        clock = engine.number_integers(units[0].codes * stride + times.codes, codes).levels
        cells = Way(codes, len(clock))
    windows = _Windows(clock, lags)

    def finish(table: Array, whitening: Array) -> Array:
        return windows.products(table[:, : whitening.shape[1]] @ whitening.T)

    meat = scores.by_cluster(RowLevels(cells.codes[None], (cells.size,)), finish)

    counted = fitted.counted()
    rows = slice(None) if counted is None else counted
    count = count_distinct(cells.codes[rows])
    periods = count_distinct(times.codes[rows])
    if periods < 2:
        raise ValueError("times must have at least two distinct values.")
    t_freedom = _t_freedom(inference, count, lags)
    nested = nested_sets(fitted, cells, counted)
    if periods == inference.count:  # one series, as without times
        correction = 1.0
    elif units:
        correction = inference.count / inference.freedom
        t_freedom = max(t_freedom, count_distinct(units[0].codes[rows]) - 1)
    else:
        freedom = freedom_beside(inference, fitted, nested, counted)
        correction = count / (count - 1) * (inference.count - 1) / freedom
    meat *= correction
    if any(nested) and inference.intercept:
        effects = effects_by_cluster(inference, fitted, cells, nested)
        meat = with_intercept(meat, windows.products(effects).diagonal() * count / (count - 1))
    return Sandwich(meat, t_freedom, correction, _blocks(cells.codes, clock, lags))

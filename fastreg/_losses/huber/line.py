"""The exact minimum of Huber's loss along a line, where its derivative is piecewise linear."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from ..._types import Array
from .rows import Rows

_LENGTHS = 2.0 ** (np.arange(1, 26) ** 2)  # that are tried, until one passes the minimum


def sides_of(residuals: Array, limit: float) -> Array:
    """0 for an inlier, and 1 or -1 for an outlier above or below the fit."""
    return (residuals > limit).view(np.int8) - (residuals < -limit).view(np.int8)


class _Derivative(NamedTuple):
    """Of the loss along a stretch of the line. Only the rows that change sides in it are kept."""

    initial: float
    curvature: float  # of all else
    limit: float
    residuals: Array
    moves: Array
    weighted_moves: Array

    def at(self, length: float) -> float:
        before = self.residuals.clip(-self.limit, self.limit)
        after = (self.residuals - length * self.moves).clip(-self.limit, self.limit)
        change = float(np.einsum("i,i", self.weighted_moves, before - after))
        return self.initial + length * self.curvature + change

    @property
    def flat(self) -> float:
        """What counts as 0. Past its last kink the loss may be flat, which rounding would hide."""
        return 1e-12 * self.initial

    def root(self, longest: float) -> float:
        kinks = (self.residuals + np.array([[-self.limit], [self.limit]])) / self.moves
        kinks = np.sort(np.append(kinks[(kinks > 0) & (kinks < longest)], [0.0, longest]))
        after = bisect_left(kinks, self.flat, 1, len(kinks) - 1, key=self.at)
        left, right = kinks[after - 1], kinks[after]
        short, over = -self.at(left), max(self.at(right), 0.0)
        return float(left + (right - left) * short / (short + over) if short > 0 else left)


def line_minimum(
    rows: Rows, residuals: Array, moves: Array, limit: float, descent: float, curvature: float
) -> float | None:
    """The multiple of ``moves`` to take from the residuals, or None if the loss falls for ever.

    It first falls at the rate ``descent``. ``curvature`` is that of the penalties and other rows.
    """
    sides = sides_of(residuals, limit)
    for length in _LENGTHS:
        changes = sides_of(residuals - length * moves, limit) != sides
        steady = moves * (~changes & (sides == 0))
        changed = np.flatnonzero(changes)
        derivative = _Derivative(
            -descent,
            curvature + rows.total(steady, steady),
            limit,
            residuals[changed],
            moves[changed],
            rows.weighted(moves)[changed],
        )
        if derivative.at(length) >= derivative.flat:
            return derivative.root(length)
    return None

"""The equations that the row space solves.

With ``Z`` the centred, weighted features, the slopes and a *dual* vector ``a`` satisfy::

    Z' a = penalties * slopes        Z slopes + a = y

Without ridge the penalties are 1 and ``a`` leaves the second equation, which gives the smallest
slopes that fit. The intercept and the unpenalised features are *free*: ``a`` is orthogonal to
them, and they fit whatever the others leave.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...._moments.promise import RANK_CUT
from ...._passes.wide import WideRows
from ...._problem.options import Options
from ...._types import Array

EPS = 2.0**-52


class Triplets(NamedTuple):
    """A singular value decomposition, ``left * values @ right``."""

    left: Array
    values: Array
    right: Array


def significant_triplets(matrix: Array, norms: Array) -> Triplets:
    """Decompose centred columns over their uncentred norms, leaving out mere rounding."""
    right, values, left = np.linalg.svd((matrix / norms).T, full_matrices=False)
    own_rounding = 16 * EPS * len(values) ** 0.5 * values.max(initial=0)
    kept = values > max(RANK_CUT, own_rounding)
    return Triplets(left[kept].T, values[kept], right[:, kept].T)


class Step(NamedTuple):
    """A solution, or a correction to one. Each part has a last axis over the targets."""

    slopes: Array
    dual: Array
    level: Array


class Factor(Protocol):
    """Solves approximately for the penalised features, with the free ones projected out."""

    rank: int

    def solve(self, gaps: Array | None, rest: Array) -> tuple[Array, Array]:
        """The slopes and dual for ``penalties * slopes - Z' a = gaps`` and a target ``rest``."""


def _earliest_columns(rows: WideRows, candidates: Array, basis: Array) -> Array:
    """The first of the candidates that are independent of ``basis`` and of those before them."""
    chosen: list[int] = []
    for first in range(0, len(candidates), 256):
        block = candidates[first : first + 256]
        columns = rows.columns(block) / rows.norms[block]
        for j, column in zip(block, columns.T, strict=True):
            if basis.shape[1] == rows.count:
                return np.array(chosen, int)
            for _ in range(2):
                column = column - basis @ (basis.T @ column)
            size = np.linalg.norm(column)
            if size > 10 * RANK_CUT:
                chosen.append(j)
                basis = np.column_stack([basis, column / size])
    return np.array(chosen, int)


class Equations:
    """The dual is held times ``unit**2``, a power of two that keeps it within float64."""

    def __init__(self, rows: WideRows, options: Options) -> None:
        n = len(rows.centre)
        self.rows = rows
        self.intercept = options.intercept
        self.l2 = options.penalties(n)
        if options.standardize and options.ridge:
            self.l2 *= rows.deviations**2
        self.ridge = options.ridge
        dropping = options.collinear == "drop"
        self.penalties = self.l2 if self.ridge or dropping else np.ones(n)

        self.ones = rows.root_weights / rows.weight**0.5
        constant = self.ones[:, : int(self.intercept)]
        unpenalised = np.flatnonzero(self.penalties == 0)
        self.free = _earliest_columns(rows, unpenalised, constant) if dropping else unpenalised
        self.dropped = np.setdiff1d(unpenalised, self.free)
        self.triplets = significant_triplets(rows.columns(self.free), rows.norms[self.free])
        self.free_basis = np.linalg.qr(np.column_stack([constant, self.triplets.left]))[0]

        roots = np.where(self.penalties > 0, self.penalties, np.inf) ** -0.5
        largest = (roots * rows.spreads).max() * rows.weight**0.5
        self.unit = np.ldexp(1.0, np.frexp(largest)[1])
        if self.ridge:
            self.unit = max(self.unit, 1.0)
        self.roots = roots / self.unit
        self.damping = self.ridge / self.unit  # its square multiplies the dual in the residual

    def without_free(self, values: Array) -> Array:
        along = np.einsum("if,ik", self.free_basis, values)  # BLAS's threads would spin on
        return values - np.einsum("if,fk", self.free_basis, along)

    def relative_size(self, change: Array, slopes: Array) -> float:
        """A change of the slopes as the accuracy promise measures it, for the worst target."""
        spreads = self.rows.spreads[:, None]
        scale = np.maximum(np.abs(spreads * slopes).max(axis=0), self.rows.target_spreads)
        scale[scale == 0] = 1.0
        size = np.linalg.norm(spreads * slopes / scale, axis=0).clip(1)
        return float((np.linalg.norm(spreads * change / scale, axis=0) / size).max())

    def solve(self, factor: Factor, rest: Array, gaps: Array | None = None) -> Step:
        """Solve in float64. ``gaps`` has a last row for the intercept."""
        rows = self.rows
        left, values, right = self.triplets
        norms = rows.norms[self.free, None]
        forced = np.zeros_like(rest)  # the part of the dual that the free columns' gaps fix
        if gaps is not None:
            forced -= self.ones * gaps[-1] / rows.weight**0.5
            forced -= left @ (right @ (gaps[self.free] / norms) / values[:, None])
            gaps = gaps[:-1] + rows.transposed_times(forced)
            rest = rest - forced * self.damping * self.damping
        slopes, dual = factor.solve(gaps, self.without_free(rest))
        if gaps is not None or len(values):
            rest = rest - rows.times(slopes)
        level = (self.ones * rest).sum(axis=0) / rows.weight**0.5 * self.intercept
        rest = rest - rows.root_weights * level
        slopes[self.free] = right.T @ (left.T @ rest / values[:, None]) / norms
        return Step(slopes, dual + forced, level)

"""Solve for many ridge penalties with more features than rows, from one eigendecomposition.

A larger penalty only adds a multiple of the identity to the rows' Gram matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._moments.promise import PROMISE
from .._passes.wide import WideRows
from .._problem.options import Options
from .._solvers.direct.row_space.equations import Equations, Step
from .._solvers.direct.row_space.factors import Gram, GramFactor
from .._source.source import Source
from .._types import Array

_BATCH_CELLS = 2**21  # slopes that are found at a time
_REFINABLE = 1e10  # a condition number at which one step removes the eigenvectors' own error


class Planes(NamedTuple):
    """Fits for some penalties of a grid."""

    places: Array
    centre: Array
    slopes: Array  # (penalties, targets, features)
    levels: Array  # (penalties, targets): the predictions at the centre


@dataclass
class _ShiftedFactor:
    """Solves each column of the targets with its own addition to the Gram matrix's diagonal."""

    gram: Gram
    values: Array
    vectors: Array
    shifts: Array
    rank: int

    def _inverse_times(self, rest: Array) -> Array:
        return self.vectors @ (self.vectors.T @ rest / (self.values[:, None] + self.shifts))

    def solve(self, gaps: Array | None, rest: Array) -> tuple[Array, Array]:
        assert gaps is None
        equations = self.gram.equations
        dual = self._inverse_times(rest)
        dual += self._inverse_times(rest - self.gram.matrix @ dual - self.shifts * dual)
        dual = equations.without_free(dual)
        roots = equations.roots[:, None]
        return roots * equations.rows.transposed_times(dual) * roots, dual

    def keeps_promise(self, step: Step, columns: slice) -> bool:
        """By the same bound as a single fit. ``columns`` are one penalty's targets."""
        shift = self.shifts[columns.start]
        values = self.values + shift
        if not 0 < self.gram.norm + shift < min(_REFINABLE * values[0], 1e100):
            return False
        root = (self.vectors / np.sqrt(values)).T
        alone = GramFactor(self.gram.equations, root, self.rank, self.gram.largest + shift)
        return alone.error_of(Step(*(part[..., columns] for part in step))) < PROMISE


def _solve_batch(gram: Gram, spectrum: tuple[Array, Array], l2s: Array, least: float) -> Planes:
    """Its places are among ``l2s``. ``gram`` holds the ``least`` penalty already."""
    equations = gram.equations
    rows = equations.rows
    k = rows.y.shape[1]
    shifts = (l2s - least) / least * equations.damping**2
    factor = _ShiftedFactor(gram, *spectrum, np.repeat(shifts, k), gram.rank)
    step = equations.solve(factor, np.tile(rows.y, len(l2s)))
    kept = [factor.keeps_promise(step, slice(i * k, i * k + k)) for i in range(len(l2s))]
    places = np.flatnonzero(kept)
    slopes = step.slopes.T.reshape(len(l2s), k, -1)
    levels = rows.level + step.level.reshape(-1, k)
    return Planes(places, rows.centre, slopes[places], levels[places])


def solve_penalties(source: Source, grid: Sequence[Options]) -> Iterator[Planes]:
    """Batches of fits. It leaves out the penalties that need a fit of their own."""
    l2s = np.array([options.l2 for options in grid])
    positive = np.flatnonzero(l2s)
    if len(positive) < 2 or grid[0].precision == "extended":
        return
    request = f"The row space of {source.rows:,} rows"
    check_memory(48 * source.rows**2, request, "Use fewer rows.")
    least = float(l2s[positive].min())
    with np.errstate(all="ignore"):  # whatever overflows is not vouched for
        equations = Equations(WideRows(source, grid[0].intercept), grid[0]._replace(l2=least))
        if not equations.penalties.all() or equations.free_basis.shape[1] == equations.rows.count:
            return
        gram = Gram(equations)
    if not (1e-100 < gram.norm < 1e100 and equations.damping > 1e-100):
        return
    spectrum = np.linalg.eigh(gram.matrix)
    size = max(1, _BATCH_CELLS // (source.features * source.targets))
    for first in range(0, len(positive), size):
        places = positive[first : first + size]
        with np.errstate(all="ignore"):
            planes = _solve_batch(gram, spectrum, l2s[places], least)
        if len(planes.places):
            yield planes._replace(places=places[planes.places])

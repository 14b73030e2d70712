"""Ridge for a grid of penalties from one `Spectrum`, on the moments or in the row space.

Each gives batches of fits that keep the accuracy promise, and leaves out the penalties that need
a fit of their own.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._moments.moments import Moments
from .._moments.promise import (
    FLOAT_ROUNDOFF,
    PROMISE,
    residual_verdict,
    slope_error,
    slope_verdict,
    target_error,
)
from .._passes.wide import WideRows
from .._problem.options import Options
from .._solvers.direct.lapack import ColumnFacts, describe_columns
from .._solvers.direct.row_space.equations import Equations, Step
from .._solvers.direct.row_space.factors import Gram
from .._source.source import Source
from .._types import Array
from .spectrum import Spectrum

FEW_PENALTIES = 3  # which cost less one by one than together
_MOMENTS_BATCH = 2**19  # this and the next are slopes that are found at a time
_ROWS_BATCH = 2**21
_WORST_CONTRACTION = 0.02
_NEGLIGIBLE = 1e-18
_REFINABLE = 1e10  # a condition number at which one step removes the eigenvectors' own error


class Planes(NamedTuple):
    """Fits for some penalties of a grid, in the user's units."""

    places: Array
    centre: Array
    slopes: Array  # (penalties, targets, features)
    levels: Array  # (penalties, targets): the predictions at the centre


def _batches(places: Array, cells_each: int, most_cells: int) -> Iterator[Array]:
    size = max(1, most_cells // cells_each)
    return (places[first : first + size] for first in range(0, len(places), size))


def _keeps_promise(
    system: Array, columns: ColumnFacts, spectrum: Spectrum, l2s: Array, slopes: Array
) -> Array:
    """The verdict of a single fit, for all the penalties at once."""
    n = slopes.shape[-1]
    penalties = l2s[:, None] * spectrum.penalties
    feature_errors = columns.error[:n] + penalties * FLOAT_ROUNDOFF / 4
    variances = spectrum.inverse_diagonal(l2s)
    growth = variances @ columns.spread[:n]
    noise = (variances * feature_errors).sum(axis=1)
    independent = variances @ columns.floor[:n] < 1

    squares = slopes**2
    errors = columns.error[n:] + np.einsum("pkj,pj->pk", squares, feature_errors)
    by_target = target_error(errors, squares @ columns.spread[:n], columns.spread[n:])
    inexact = slope_verdict(slope_error(by_target.sum(axis=1), growth, noise))

    explained = np.einsum("pkj,kj->pk", slopes, system[n:, :n])
    paid = np.einsum("pkj,pj->pk", squares, penalties)
    residuals = system.diagonal()[n:] - explained - paid
    cancelled = residual_verdict(errors, residuals).max(axis=1)
    return independent & (inexact == 0) & (cancelled == 0)


def _refined_slopes(system: Array, spectrum: Spectrum, l2s: Array) -> tuple[Array, Array]:
    """Also marks the penalties for which the refinement converges."""
    n = len(spectrum.values)
    contractions = spectrum.contraction(l2s)
    converges = contractions < _WORST_CONTRACTION
    slowest = contractions[converges].max(initial=_NEGLIGIBLE)
    steps = max(1, int(np.log(_NEGLIGIBLE) / np.log(slowest)))
    slopes = spectrum.solve(system[n:, :n], l2s, steps)
    slopes[..., ~system[:n].any(axis=1)] = 0.0  # of constants, exactly
    return slopes, converges


def ridge_on_moments(
    moments: Moments, grid: Sequence[Options], places: Array
) -> Iterator[tuple[Array, Array]]:
    """Some of the ``places`` in the grid, with slopes of shape (penalties, targets, features)."""
    if len(places) <= FEW_PENALTIES or grid[0].precision == "extended":
        return
    n = moments.features
    options = grid[places[0]]
    system = moments.centred(options.intercept)
    columns, at_one = (
        describe_columns(moments, options._replace(l2=l2), system.diagonal(), FLOAT_ROUNDOFF)
        for l2 in (0.0, 1.0)
    )
    # Penalties for columns of extreme size need other scales, and some columns have none.
    if not ((moments.coordinates.scale == 1).all() and (at_one.penalty[:n] > 0).all()):
        return
    try:
        with np.errstate(all="ignore"):
            spectrum = Spectrum.of_gram(system[:n, :n], at_one.penalty[:n])
    except np.linalg.LinAlgError:
        return
    l2s = np.array([options.l2 for options in grid])
    for some in _batches(places, (moments.columns - n) * moments.columns, _MOMENTS_BATCH):
        with np.errstate(all="ignore"):  # what is not finite fails the tests
            slopes, converges = _refined_slopes(system, spectrum, l2s[some])
            accurate = converges & _keeps_promise(system, columns, spectrum, l2s[some], slopes)
        if accurate.any():
            yield some[accurate], slopes[accurate]


def _solve_duals(gram: Gram, spectrum: Spectrum, shifts: Array) -> Planes:
    """For each addition to the Gram matrix's diagonal. The places are among the ``shifts``."""
    equations = gram.equations
    rows = equations.rows
    targets = rows.y.shape[1]
    duals = spectrum.solve(equations.without_free(rows.y).T, shifts, refinements=1)
    duals = equations.without_free(duals.reshape(-1, rows.count).T)
    roots = equations.roots[:, None]
    slopes = roots * rows.transposed_times(duals) * roots
    level = (equations.ones * rows.y).sum(axis=0) / rows.weight**0.5 * equations.intercept

    accurate = np.zeros(len(shifts), bool)
    for i, (shift, inverses) in enumerate(zip(shifts, spectrum.inverses(shifts), strict=True)):
        if 0 < gram.norm + shift < min(_REFINABLE / inverses.max(), 1e100):
            own = slice(i * targets, (i + 1) * targets)
            step = Step(slopes[:, own], duals[:, own], level)
            accurate[i] = gram.error_of(step, inverses.sum(), shift) < PROMISE
    places = np.flatnonzero(accurate)
    slopes = slopes.T.reshape(len(shifts), targets, -1)[places]
    return Planes(places, rows.centre, slopes, np.tile(rows.level + level, (len(places), 1)))


def ridge_on_rows(source: Source, grid: Sequence[Options]) -> Iterator[Planes]:
    """The rows' Gram matrix holds the least penalty, and a larger one adds to its diagonal."""
    l2s = np.array([options.l2 for options in grid])
    positive = np.flatnonzero(l2s)
    if len(positive) < 2 or grid[0].precision == "extended":
        return
    request = f"The row space of {source.rows:,} rows"
    check_memory(48 * source.rows**2, request, "Use fewer rows.")
    least = float(l2s[positive].min())
    with np.errstate(all="ignore"):  # whatever overflows fails the tests
        equations = Equations(WideRows(source, grid[0].intercept), grid[0]._replace(l2=least))
        if not equations.penalties.all() or equations.free_basis.shape[1] == equations.rows.count:
            return
        gram = Gram(equations)
        shifts = (l2s - least) / least * equations.damping**2
    if not (1e-100 < gram.norm < 1e100 and equations.damping > 1e-100):
        return
    spectrum = Spectrum.of_gram(gram.matrix)
    for some in _batches(positive, source.features * source.targets, _ROWS_BATCH):
        with np.errstate(all="ignore"):
            planes = _solve_duals(gram, spectrum, shifts[some])
        if len(planes.places):
            yield planes._replace(places=some[planes.places])

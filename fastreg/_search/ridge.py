"""Ridge for a grid of penalties from one `Spectrum`, on the moments or in the row space.

Each gives batches of fits that keep the accuracy promise, and leaves out the penalties that need
a fit of their own.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._moments.moments import Moments
from .._moments.promise import FLOAT_ROUNDOFF, PROMISE, residual_verdict, slope_error, target_error
from .._moments.solution import Solution
from .._passes.wide import WideRows
from .._problem.options import Options
from .._solvers.direct.lapack import ColumnFacts, describe_columns
from .._solvers.direct.row_space.equations import Equations, Step
from .._solvers.direct.row_space.factors import Gram
from .._source.source import Source
from .._types import Array
from .spectrum import EPSILON, Spectrum, symmetric

FEW_PENALTIES = 3  # which cost less one by one than together
HELD_OUT_PROMISE = 1e-8  # the relative error of a fold's sum of squared errors
_FEW_TARGETS = 8
_FEW_FEATURES = 64  # for which a needless step of refinement costs nothing
_BATCH = 2**21  # slopes that are found at a time
_WORST_CONTRACTION = 0.02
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


class _Products(NamedTuple):
    """About some centre, and without those of the targets with one another."""

    gram: Array  # (features, features)
    right: Array  # (targets, features)
    squares: Array  # of each feature and target

    @staticmethod
    def about(moments: Moments, gaps: Array | float) -> "_Products":
        """``gaps`` are the means less the centre."""
        n = moments.features
        gaps = gaps + np.zeros(moments.columns)
        products = moments.centred_triangle(intercept=True)[:, :n]
        products = products + np.outer(gaps * moments.weight, gaps[:n])
        squares = moments.spreads(intercept=True) + gaps * moments.weight * gaps
        return _Products(symmetric(products[:n]), products[n:], squares)


class Decomposed:
    """The features' products for one set of rows, which serve every grid and chunk of targets."""

    def __init__(self, gram: Array, penalties: Array, columns: ColumnFacts) -> None:
        n = len(gram)
        self.spectrum = Spectrum.of_gram(gram, penalties)
        self.spread, self.error, self.floor = (
            columns.spread[:n],
            columns.error[:n],
            columns.floor[:n],
        )
        self.constant = ~gram.any(axis=1)

    def errors(self, l2s: Array) -> Array:
        """`ColumnFacts.error` with each penalty, of shape (penalties, features)."""
        return self.error + l2s[:, None] * self.spectrum.penalties * FLOAT_ROUNDOFF / 4

    @cached_property
    def _error_in_basis(self) -> Array:
        return self.spectrum.in_basis(self.error)

    @cached_property
    def _spread_in_basis(self) -> Array:
        return self.spectrum.in_basis(self.spread)

    def amplification(self, l2s: Array, norm: Array | None = None) -> Array:
        """The slopes' squared error over the residual's error, which ``growth * noise`` bounds.

        It is in standard units, or in the ``norm`` of a matrix from `Spectrum.in_basis`.
        """
        norm = self._spread_in_basis if norm is None else norm
        inverses = self.spectrum.inverses(l2s)
        of_products = (inverses @ (norm * self._error_in_basis) * inverses).sum(axis=1)
        return np.abs(of_products) + l2s * FLOAT_ROUNDOFF / 4 * (
            inverses**2 @ np.abs(norm.diagonal())
        )

    def slopes(
        self, right: Array, rotated: Array, l2s: Array, growth: Array
    ) -> tuple[Array, Array]:
        """Also marks the penalties for which refinement removes the decomposition's error."""
        n = len(self.spread)
        contractions = self.spectrum.contraction(l2s) + n * EPSILON
        converges = contractions < _WORST_CONTRACTION
        needed = np.log(PROMISE / 10 / np.sqrt(1 + growth)) / np.log(contractions)
        steps = np.where(converges & (needed < np.inf), needed, 0).astype(int)
        if n <= _FEW_FEATURES:
            steps[:] = max(1, steps.max())
        slopes = np.empty((len(l2s), *right.shape))
        for count in np.unique(steps).tolist():
            slopes[steps == count] = self.spectrum.solve(right, l2s[steps == count], count, rotated)
        slopes[..., self.constant] = 0.0  # exactly
        return slopes, converges


class _HeldOut:
    """Judges slopes that miss the promise by whether they still give a fold's squared errors.

    Their error lies along directions in which the rows hardly vary, so it seldom shows there.
    """

    def __init__(
        self, features: Decomposed, test: Moments, train: Moments, intercept: bool
    ) -> None:
        self.features = features
        gaps = test.means
        if intercept:
            shifts = test.coordinates.shift - train.coordinates.shift
            gaps = shifts[:-1] + test.offsets - train.offsets
        self.products = _Products.about(test, gaps)

    @cached_property
    def _norm(self) -> Array:
        return self.features.spectrum.in_basis(self.products.gram)

    def accepts(self, l2s: Array, slopes: Array, errors: Array) -> Array:
        """For each penalty. ``errors`` are those of the training rows' residuals."""
        features = self.features
        gram, right, own = self.products
        gradients = np.tensordot(slopes, gram, axes=1) - right
        squares = own[len(gram) :] + (slopes * (gradients - right)).sum(axis=2)
        steps = features.spectrum.solve(gradients, l2s)
        noise = np.einsum("pkj,pkj,pj->pk", steps, steps, features.errors(l2s))
        first_order = 2 * np.sqrt(errors * noise)
        second_order = errors * features.amplification(l2s, self._norm)[:, None]
        return (first_order + second_order <= HELD_OUT_PROMISE * squares).all(axis=1)


def _solve_batch(
    features: Decomposed,
    system: _Products,
    rotated: Array,
    columns: ColumnFacts,
    l2s: Array,
    held_out: _HeldOut | None,
) -> tuple[Array, Array]:
    """The slopes, and for each penalty whether a single fit's verdict would accept them."""
    n = len(features.spread)
    feature_errors = features.errors(l2s)
    variances = features.spectrum.inverse_diagonal(l2s)
    growth = variances @ features.spread
    noise = (variances * feature_errors).sum(axis=1)
    slopes, converges = features.slopes(system.right, rotated, l2s, growth)

    squares = slopes**2
    errors = columns.error[n:] + np.einsum("pkj,pj->pk", squares, feature_errors)
    explained = np.einsum("pkj,kj->pk", slopes, system.right)
    paid = l2s[:, None] * (squares @ features.spectrum.penalties)
    cancelled = residual_verdict(errors, system.squares[n:] - explained - paid).any(axis=1)
    sound = converges & (variances @ features.floor < 1)

    worst = target_error(errors, squares @ features.spread, columns.spread[n:]).max(axis=1)
    exact = slope_error(worst, growth, noise) < PROMISE
    if (sound & ~exact).any():
        exact |= np.sqrt(worst * features.amplification(l2s)) < PROMISE
    exact &= ~cancelled
    doubtful = sound & ~exact
    if held_out is not None and doubtful.any():
        exact[doubtful] = held_out.accepts(l2s[doubtful], slopes[doubtful], errors[doubtful])
    return slopes, sound & exact


def ridge_on_moments(
    moments: Moments,
    grid: Sequence[Options],
    places: Array,
    known: dict[bool, Decomposed],
    test: Moments | None = None,
) -> Iterator[tuple[Array, Array]]:
    """Some of the ``places`` in the grid, with slopes of shape (penalties, targets, features).

    ``known`` keeps these rows' decompositions, by whether the moments are extended. With a
    ``test``, the slopes need only be so accurate that its squared errors keep their promise.
    """
    n = moments.features
    targets = moments.columns - n
    few = len(places) <= FEW_PENALTIES and targets < _FEW_TARGETS
    if few or not len(places) or grid[0].precision == "extended":
        return
    options = grid[places[0]]
    system = _Products.about(moments, 0.0 if options.intercept else moments.means)
    columns, at_one = (
        describe_columns(moments, options._replace(l2=l2), system.squares, FLOAT_ROUNDOFF)
        for l2 in (0.0, 1.0)
    )
    # Penalties for columns of extreme size need other scales, and some columns have none.
    if not ((moments.coordinates.scale == 1).all() and (at_one.penalty[:n] > 0).all()):
        return
    if moments.extended not in known:
        try:
            with np.errstate(all="ignore"):
                known[moments.extended] = Decomposed(system.gram, at_one.penalty[:n], columns)
        except np.linalg.LinAlgError:
            return
    features = known[moments.extended]
    held_out = None
    in_numpy = options.route is not None and options.route.in_numpy()
    extended_is_dear = in_numpy or n > _FEW_FEATURES or targets >= _FEW_TARGETS
    if test is not None and extended_is_dear and (test.coordinates.scale == 1).all():
        held_out = _HeldOut(features, test, moments, options.intercept)
    l2s = np.array([options.l2 for options in grid])
    rotated = system.right @ features.spectrum.vectors
    for some in _batches(places, system.right.size, _BATCH):
        with np.errstate(all="ignore"):  # what is not finite fails the tests
            slopes, accurate = _solve_batch(features, system, rotated, columns, l2s[some], held_out)
        if accurate.any():
            yield some[accurate], slopes[accurate]


def ridge_near(
    anchor: Solution, grid: Sequence[Options], places: Array, features: Decomposed
) -> Iterator[tuple[Array, Array]]:
    """As `ridge_on_moments`, from a fit that was refined on the rows, for penalties near its own.

    With D the penalties' diagonal, the slopes move by ``(l2 - own) * inverse(G + l2 D) D slopes``.
    The rounding of G spoils only that move, which is far smaller than the slopes.
    """
    moments = anchor.moments
    if not anchor.refined or anchor.verdict or (moments.coordinates.scale != 1).any():
        return
    spectrum = features.spectrum
    right = anchor.slopes * spectrum.penalties
    rotated = right @ spectrum.vectors
    every_l2 = np.array([options.l2 for options in grid])
    for some in _batches(places, anchor.slopes.size, _BATCH):
        l2s = every_l2[some]
        with np.errstate(all="ignore"):  # what is not finite fails the tests
            variances = spectrum.inverse_diagonal(l2s)
            growth = variances @ features.spread
            moves, converges = features.slopes(right, rotated, l2s, growth)
            moves *= (l2s - anchor.options.l2)[:, None, None]
            slopes = anchor.slopes - moves
            errors = np.einsum("pkj,pkj,pj->pk", moves, moves, features.errors(l2s))
            sizes = np.maximum(slopes**2 @ features.spread, anchor.spread)
            is_small = (moves**2 @ features.spread <= sizes).all(axis=1)
            allowed = (PROMISE / 2) ** 2 * sizes / features.amplification(l2s)[:, None]
        accurate = converges & is_small & (errors <= allowed).all(axis=1)
        if accurate.any():
            yield some[accurate], slopes[accurate]
        if not accurate[-1]:  # further ones are no nearer
            return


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
    for some in _batches(positive, source.features * source.targets, _BATCH):
        with np.errstate(all="ignore"):
            planes = _solve_duals(gram, spectrum, shifts[some])
        if len(planes.places):
            yield planes._replace(places=some[planes.places])

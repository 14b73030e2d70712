"""Fit and score every penalty from the folds' moments, which take one pass over the rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._data.columns import Rows
from .._double_double import DoubleDouble
from .._errors import check_memory
from .._moments.moments import Moments
from .._passes.reduce import merge
from .._problem.options import Options
from .._route import Route
from .._solvers.direct.outcome import Outcome, outcome_of
from .._solvers.direct.precision import moments_of, solve_accurately, solve_rows, starts_extended
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .folds import Blocks, Splits, cut_into_blocks
from .grids import DataScales, Grid, Progress, scales_of_moments
from .lasso import lasso_on_moments
from .ridge import FEW_PENALTIES, HELD_OUT_PROMISE, Decomposed, ridge_near, ridge_on_moments
from .spectrum import symmetric
from .targets import some_targets

_REFINED_FEATURES = 400  # past which a sweep for each penalty costs less than double-double
_FEW_TARGETS = 8


class _Split(NamedTuple):
    """The moments of each fold's test rows, of its training rows, and of all the rows."""

    tests: list[Moments]
    trains: list[Moments]
    whole: Moments


class Fits(NamedTuple):
    """Fits that keep the promise, for some places in the grid."""

    places: Array
    slopes: Array  # (penalties, targets, features)
    moments: Moments  # whose scale the slopes are in
    intercepts: Array | None = None  # (penalties, targets), where a single fit has found them


def _split_partition(source: Source, folds: Sequence[Rows], extended: bool) -> _Split:
    """No fold is ever subtracted from the whole, which could cancel."""
    if not folds:
        return _Split([], [], moments_of(source, extended))
    tests = [moments_of(source.take(rows), extended) for rows in folds]
    add = partial(merge, route=source.route)
    up_to = list(accumulate(tests, add))
    onwards = list(accumulate(tests[:0:-1], add))[::-1]  # from each fold but the first
    between = map(add, up_to[:-2], onwards[1:])
    return _Split(tests, [onwards[0], *between, up_to[-2]], up_to[-1])


def _merged(parts: Sequence[Moments], groups: Sequence[list[int]], route: Route) -> list[Moments]:
    """The sum of each group. One that extends the last, as in a time series, starts from it."""
    add = partial(merge, route=route)
    sums: list[Moments] = []
    last: list[int] = []
    for group in groups:
        if last and group[: len(last)] == last:
            sums.append(reduce(add, (parts[i] for i in group[len(last) :]), sums[-1]))
        else:
            sums.append(reduce(add, (parts[i] for i in group)))
        last = group
    return sums


def _split_blocks(source: Source, blocks: Blocks, extended: bool) -> _Split:
    parts = [moments_of(source.take(rows), extended) for rows in blocks.rows]
    *trains, whole = _merged(parts, [*blocks.trains, blocks.whole], source.route)
    return _Split(_merged(parts, blocks.tests, source.route), trains, whole)


class _FoldMoments:
    """The `_Split` of a chunk of the targets, at either precision."""

    def __init__(self, source: Source, splits: Splits, extended: bool) -> None:
        self.source = source
        self._tests = [fold.test for fold in splits.folds]
        self._blocks = None if splits.partition else cut_into_blocks(source, splits.folds)
        self.first = self._read(extended)
        self._extended = self.first if self.first.whole.extended else None

    def _read(self, extended: bool) -> _Split:
        if self._blocks is None:
            return _split_partition(self.source, self._tests, extended)
        return _split_blocks(self.source, self._blocks, extended)

    def split(self, extended: bool) -> _Split:
        """Double-double may take another pass, once."""
        if not extended:
            return self.first
        if self._extended is None:
            self._extended = self._read(extended=True)
        return self._extended


def _constrained(grid: Sequence[Options], places: Array) -> Array:
    return np.array([bool(grid[i].constraints) for i in places.tolist()], bool)


class _Side(NamedTuple):
    """The rows that a grid is fitted to: a fold's training rows, or all of them."""

    chunk: _FoldMoments
    fold: int | None
    known: dict[bool, Decomposed]

    def moments(self, extended: bool) -> Moments:
        split = self.chunk.split(extended)
        return split.whole if self.fold is None else split.trains[self.fold]

    def test(self, extended: bool) -> Moments | None:
        return None if self.fold is None else self.chunk.split(extended).tests[self.fold]


def _solve_together(
    side: _Side, extended: bool, grid: Sequence[Options], places: Array
) -> Iterator[Fits]:
    moments = side.moments(extended)
    constrained = _constrained(grid, places)
    came_free = side.chunk.first.whole.extended
    if solutions := lasso_on_moments(moments, grid, places[constrained], came_free):
        found = list(solutions.values())
        slopes = np.array([solution.slopes for solution in found])
        yield Fits(np.array(list(solutions)), slopes, found[0].moments)
    ridges = ridge_on_moments(moments, grid, places[~constrained], side.known, side.test(extended))
    for some, slopes in ridges:
        yield Fits(some, slopes, moments)


def _solve_grid(
    side: _Side, extended: bool, grid: Sequence[Options], places: Array
) -> Iterator[Fits]:
    """A fit for each of the ``places``: together where that keeps the promise, or else alone."""
    moments = side.moments(extended)
    solved = np.ones(len(grid), bool)
    solved[places] = False
    for fits in _solve_together(side, extended, grid, places):
        solved[fits.places] = True
        yield fits
    places = places[~solved[places]]
    # A single lasso has no warm start, so many that need more precision get it as one path.
    if not moments.extended and _constrained(grid, places).sum() > FEW_PENALTIES:
        yield from _solve_grid(side, True, grid, places)
        return
    refines = side.fold is None and moments.features > _REFINED_FEATURES
    weakest_first = sorted(places.tolist(), key=lambda i: grid[i].l2)
    for place in weakest_first:
        if solved[place]:
            continue
        rows = side.chunk.source if refines and not grid[place].constraints else None
        alone = solve_accurately(moments, grid[place], partial(side.moments, True), rows)
        solved[place] = True
        yield Fits(np.array([place]), alone.slopes[None], alone.moments, alone.intercepts[None])
        if rows is not None and (features := side.known.get(moments.extended)):
            left = np.array([i for i in weakest_first if not solved[i]], int)
            for some, slopes in ridge_near(alone, grid, left, features):
                solved[some] = True
                yield Fits(some, slopes, moments)


def mean_squared_errors(
    slopes: Array, train: Moments, test: Moments, intercept: bool, units: Array
) -> tuple[Array, Array]:
    """In ``y * units`` and by target, of slopes (fits, targets, features) in ``train``'s scale.

    Also marks the fits for which the ``test`` moments have enough digits.
    """
    n = test.features
    test = test.rescaled(train.coordinates.scale)
    gaps = -test.coordinates.shift[:-1]
    if intercept:
        gaps = train.coordinates.shift[:-1] + gaps + train.offsets
    # A held-out residual is [features, 1] @ planes, less the target times its unit.
    units = units / test.coordinates.scale[n:-1]
    levels = gaps[n:] - np.einsum("fkj,j->fk", slopes, gaps[:n])
    planes = np.concatenate([slopes, levels[..., None]], axis=2)
    planes *= units[:, None]
    shared = np.append(np.arange(n), test.columns)
    matrix = np.empty((n + 1, n + 1))
    matrix[:n, :n] = symmetric(test.products[0, :n, :n])
    matrix[n] = matrix[:, n] = test.sums[shared]
    products = np.tensordot(planes, matrix, axes=1)
    products -= 2 * units[:, None] * np.column_stack([test.products[0, n:-1, :n], test.sums[n:-1]])
    own = units**2 * test.squares[n:]
    squares = np.einsum("fkj,fkj->fk", products, planes) + own
    sizes = np.einsum("fkj,fkj,j->fk", planes, planes, matrix.diagonal()) + own
    allowed = HELD_OUT_PROMISE * squares
    if test.extended and not (1e-14 * sizes <= allowed).all():
        precise = test.precise_matrix()
        for fit, target in np.argwhere(~(1e-14 * sizes <= allowed)):
            used = np.append(shared, n + target)
            each = np.append(planes[fit, target], -units[target])
            products_used = precise[used[:, None], used]
            squares[fit, target] = ((products_used * each[:, None]).sum() * each).sum().rounded()
    accurate = test.extended | (test.roundoff * sizes <= allowed).all(axis=1)
    return np.maximum(squares, 0.0) / test.weight, accurate


def _held_out_errors(side: _Side, grid: Sequence[Options], units: Array) -> Array:
    """Of shape (penalties, targets). Errors that cancel in float64 are found again."""
    errors = np.empty((len(grid), side.chunk.source.targets))
    accurate = np.zeros(len(grid), bool)
    for extended in (False, True):
        for fits in _solve_grid(side, extended, grid, np.flatnonzero(~accurate)):
            test = side.test(fits.moments.extended)
            assert test is not None
            errors[fits.places], accurate[fits.places] = mean_squared_errors(
                fits.slopes, fits.moments, test, grid[0].intercept, units
            )
        if accurate.all():
            break
    return errors


def _training_errors(chunk: _FoldMoments, slopes: Array, intercept: bool, units: Array) -> Array:
    """By target, of slopes (targets, features) in the user's units."""
    n = chunk.source.features
    for extended in (False, True):
        whole = chunk.split(extended).whole
        scale = whole.coordinates.scale
        scaled = slopes * scale[n:-1, None] / scale[:n]
        errors, accurate = mean_squared_errors(scaled[None], whole, whole, intercept, units)
        if accurate[0]:
            break
    return errors[0]


def as_thetas(fits: Fits, intercept: bool) -> Array:
    """In the user's units, of shape (penalties, parameters, targets)."""
    n = fits.moments.features
    powers = np.frexp(fits.moments.coordinates.scale)[1] - 1
    slopes = np.ldexp(fits.slopes.swapaxes(1, 2), powers[:n, None] - powers[n:-1])
    if not intercept:
        return slopes
    intercepts = fits.intercepts
    if intercepts is None:
        means = fits.moments.precise_means()
        at_means: DoubleDouble | Array
        if fits.slopes.shape[1] < _FEW_TARGETS:
            at_means = (means[:n, None, None] * fits.slopes.transpose(2, 0, 1)).sum()
        else:  # double-doubles would take longer than the solving, for digits that the slopes lack
            at_means = fits.slopes @ means.high[:n]
        intercepts = (means[n:] - at_means).rounded()
    return np.concatenate([np.ldexp(intercepts, -powers[n:-1])[:, None], slopes], axis=1)


def _fill_path(thetas: Array, side: _Side, grid: Sequence[Options]) -> None:
    for fits in _solve_grid(side, False, grid, np.arange(len(grid))):
        thetas[fits.places] = as_thetas(fits, grid[0].intercept)


def _weight_of(moments: Moments) -> float:
    return float(moments.weight / moments.coordinates.scale[-1])


class OnMoments:
    """The `GridSolver` that reads the rows once."""

    def __init__(self, source: Source, splits: Splits, options: Options) -> None:
        self.source = source
        self.splits = splits
        self.folds = len(splits.folds)
        self.options = options
        wholes = self._wholes()
        n = source.features
        self.units = np.concatenate([whole.coordinates.scale[n:-1] for whole in wholes])
        self.weight = _weight_of(wholes[0])
        self.rows = wholes[0].count
        self._known: dict[int | None, dict[bool, Decomposed]] = defaultdict(dict)  # by fold

    @cached_property
    def chunks(self) -> list[_FoldMoments]:
        source = self.source
        pieces = split_targets(source)
        check_memory(
            48 * max(self.folds, 1) * sum((piece.columns + 1) ** 2 for piece in pieces),
            f"{self.folds:,} folds of {source.features:,} features and {source.targets:,} targets",
            "Use fewer folds, features or targets.",
        )
        extended = starts_extended(source, self.options)
        return [_FoldMoments(piece, self.splits, extended) for piece in pieces]

    def _wholes(self) -> Sequence[Moments]:
        return [chunk.first.whole for chunk in self.chunks]

    def _by_chunk(self, values: Array, axis: int = 0) -> Iterator[tuple[_FoldMoments, Array]]:
        """Each chunk with its part of ``values``, whose ``axis`` is over the targets."""
        edges = np.cumsum([chunk.source.targets for chunk in self.chunks])
        return zip(self.chunks, np.split(values, edges[:-1], axis), strict=True)

    def feature_moments(self) -> Moments:
        """Of all the rows and features, with some of the targets."""
        return self._wholes()[0]

    def scales(self) -> list[DataScales]:
        return [
            scales_of_moments(each.source, each.first.whole, self.options) for each in self.chunks
        ]

    def held_out_errors(self, fold: int, grid: Grid, progress: Progress) -> Array:
        candidates = grid.candidates(_weight_of(self.chunks[0].first.trains[fold]))
        errors = [
            _held_out_errors(_Side(chunk, fold, self._known[fold]), candidates, units)
            for chunk, units in self._by_chunk(self.units)
        ]
        progress.advance(len(candidates))
        return np.hstack(errors)

    def path(self, grid: Grid, progress: Progress) -> Array:
        candidates = grid.candidates(self.weight)
        parameters = self.options.intercept + self.source.features
        thetas = np.empty((len(candidates), parameters, self.source.targets))
        for chunk, some in self._by_chunk(thetas, axis=2):
            _fill_path(some, _Side(chunk, None, self._known[None]), candidates)
        progress.advance(len(candidates))
        return thetas

    def training_error(self, theta: Array) -> Array:
        intercept = self.options.intercept
        slopes = theta[int(intercept) :].T
        errors = [
            _training_errors(chunk, slopes[targets], intercept, self.units[targets])
            for chunk, targets in self._by_chunk(np.arange(len(slopes)))
        ]
        return np.concatenate(errors)

    def least_training_error(self) -> Array:
        return self.training_error(self.solve(self.options).theta)

    def solve(self, options: Options) -> Outcome:
        return outcome_of(
            [solve_rows(chunk.source, options, moments=chunk.first.whole) for chunk in self.chunks]
        )

    def solve_targets(self, options: Options, targets: Array) -> Outcome:
        """`solve` for some of the targets, which are sorted."""
        solutions = []
        for chunk in self.chunks:
            source = chunk.source
            n = source.features
            own = targets - source.first_target
            own = own[(own >= 0) & (own < source.targets)]
            if len(own):
                moments = chunk.first.whole.select(np.arange(n), n + own)
                solutions.append(solve_rows(some_targets(source, own), options, moments=moments))
        return outcome_of(solutions)

"""Ridge for a grid of penalties by conjugate gradients, where a spectrum is too large or dear.

The penalties are taken from the strongest down, and each fit starts from those before it. One
Krylov space could serve them all, but only without the preconditioner, which evens out the
columns of common and rare words and saves more.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from .._errors import MEMORY_LIMIT
from .._moments.parts import DirectParts, PointEstimates
from .._moments.promise import Verdict
from .._passes.extents import Extents, measure
from .._problem.options import Options
from .._problem.problem import Problem
from .._solvers.choice import iterate_if_better, schedule_if_better, solve_directly
from .._solvers.costs import direct_size, spectrum_cost, sweep_cost
from .._solvers.descent.conjugate import iterate_for_predictions
from .._solvers.descent.descended import Descended, covariance_of
from .._solvers.descent.objective import Evaluation, Objective, summarise_rows
from .._solvers.direct.outcome import Outcome
from .._source.source import Source
from .._types import Array
from .folds import Splits
from .grids import Grid, Progress
from .on_rows import OnRows, as_planes
from .ridge import Planes

_FEW = 1000  # rows or features, whose spectrum is always cheap
_SWEEPS_A_GRID = 1000  # for one fold of a long grid
_FOLD_TOL = 1e-5  # the error of a fold's fitted values, beside the root of twice its cost
_FIRST_WEAKEST = 0.1  # of the median feature's sum of squares
_MOST_GUIDES = 6  # earlier fits that a start is extrapolated from
_NEAR = 2.0  # the greatest ratio of neighbouring penalties that are extrapolated
_DISTINCT = 1.05  # and the least

_Fitted = Outcome | Descended


class _IteratedParts(DirectParts):
    @property
    def solver(self) -> str:
        return "conjugate_gradient"


def _estimates_of(fitted: _Fitted) -> PointEstimates:
    return fitted.parts().estimates if isinstance(fitted, Outcome) else fitted.parts()[0]


def wants_iterating(source: Source, options: Options, folds: int) -> bool:
    """Whether a ridge search should iterate."""
    side = min(source.rows, source.features)
    if side <= _FEW or options.needs_direct_solver:
        return False
    held = direct_size(source) if source.is_wide else 48 * folds * side**2
    if held > MEMORY_LIMIT:
        return True
    # Dense features are seldom independent enough for weak penalties to converge quickly.
    is_dear = spectrum_cost(source) > _SWEEPS_A_GRID * sweep_cost(source)
    return is_dear and source.sparse is not None


def _extrapolated(l2: float, l2s: list[float], thetas: list[Array]) -> Array | None:
    """A start from the latest fits: their polynomial in log(l2), as far back as they are near."""
    if not (l2 and thetas):  # only a start from 0 leads to the smallest slopes
        return None
    ratios = np.divide(l2s, [*l2s[1:], l2])
    near = (ratios >= _DISTINCT) & (ratios <= _NEAR)
    count = max(1, int(np.cumprod(near[::-1]).sum()))
    knots = np.log(l2s[-count:]) - np.log(l2)
    start = np.zeros_like(thetas[-1])
    for i, theta in enumerate(thetas[-count:]):
        others = np.delete(knots, i)
        start += np.prod(others / (others - knots[i])) * theta  # Lagrange's weight
    return start


def _downwards(
    candidates: Sequence[Options], solve: Callable[[Options, Array | None], _Fitted]
) -> Iterator[tuple[int, _Fitted]]:
    """Each place in the grid and its fit, from the strongest penalty to the weakest."""
    penalties = [float(options.l2) for options in candidates]
    l2s: list[float] = []
    thetas: list[Array] = []
    for place in np.argsort(penalties)[::-1].tolist():
        fitted = solve(candidates[place], _extrapolated(penalties[place], l2s, thetas))
        l2s = [*l2s, penalties[place]][-_MOST_GUIDES:]
        thetas = [*thetas, fitted.theta][-_MOST_GUIDES:]
        yield place, fitted


class ByIterating(OnRows):
    """The `GridSolver` for ridge with many rows and many features, as text has."""

    def __init__(self, problem: Problem, splits: Splits) -> None:
        super().__init__(problem.source, splits, problem.options)
        self.design = problem.design
        self._thetas: dict[float, Array] = {}  # on all the rows, for the chosen fit to start from

    def _halving_l2s(self) -> tuple[Array, Array]:
        """The features that ridge shrinks, and the ``l2`` that would halve each slope alone."""
        scales = self.scales()[0]
        shrunk = np.flatnonzero((scales.sizes > 0) & (scales.units > 0))
        return shrunk, scales.weight * (scales.sizes[shrunk] / scales.units[shrunk]) ** 2

    def first_l2s(self, l2s: Array) -> Array:
        """Weak penalties take the most epochs, so a default grid gets to them only if it must."""
        _, halving = self._halving_l2s()
        return l2s[l2s >= _FIRST_WEAKEST * np.median(halving)] if len(halving) else l2s

    def withheld(self, l2: float, theta: Array) -> Array:
        """The training error that the features which ``l2`` still suppresses could each remove.

        By target. At the fit ``theta``, the gradient of the error is minus that of the penalty.
        """
        shrunk, halving = self._halving_l2s()
        sizes = self.scales()[0].sizes[shrunk]
        slopes = theta[int(self.options.intercept) :][shrunk]
        gains = (slopes * self.units * (sizes * l2 / halving)[:, None]) ** 2
        return gains[halving < l2].sum(axis=0)

    def _to_promise(
        self, source: Source, extents: Extents, options: Options, start: Array | None
    ) -> _Fitted:
        descended = iterate_if_better(self.design, source, options, start, extents)
        return descended or solve_directly(source, options)

    def _fold_solver(self, train: Source) -> Callable[[Options, Array | None], _Fitted]:
        extents = measure(train)
        at_zero: dict[bytes, Evaluation] = {}  # by the scales, which extreme penalties change

        def solve(options: Options, start: Array | None) -> _Fitted:
            schedule = schedule_if_better(train, options)
            if schedule is None or not options.ridge:
                return self._to_promise(train, extents, options, start)
            objective = Objective(train, options, summarise_rows(train, options, extents))
            key = objective.coordinates.scale.tobytes()
            if key not in at_zero:
                at_zero[key] = objective.evaluate(np.zeros((train.targets, train.features + 1)))
            schedule = schedule._replace(tol=_FOLD_TOL, start=start)
            rough = iterate_for_predictions(objective, schedule, at_zero[key])
            if rough.converged:
                return rough
            if rough.ending.too_slow and schedule.may_give_up:
                return solve_directly(train, options)
            return self._to_promise(train, extents, options, rough.theta)

        return solve

    def training_rows(self, weights: Array) -> Source:
        """A sparse X's are copied, or every epoch would pass over the other rows too."""
        if self.source.sparse is None:
            return super().training_rows(weights)
        rows = np.flatnonzero(weights)
        taken = self.source.take(rows)
        column = None if (weights[rows] == 1).all() else weights[rows, None]
        return taken.replace(taken.inputs, [taken.target_values()], column)

    def fold_planes(self, train: Source, grid: Sequence[Options]) -> Iterator[Planes]:
        for place, fitted in _downwards(grid, self._fold_solver(train)):
            yield as_planes(place, _estimates_of(fitted))

    def path(self, grid: Grid, progress: Progress) -> Array:
        source = self.source
        candidates = grid.candidates(self.weight)
        shape = (len(candidates), self.options.intercept + source.features, source.targets)
        thetas = np.empty(shape)
        for place, fitted in _downwards(
            candidates, partial(self._to_promise, source, self.extents)
        ):
            thetas[place] = fitted.theta
            self._thetas[float(candidates[place].l2)] = thetas[place]
            progress.advance(1)
        return thetas

    def solve(self, options: Options) -> Outcome:
        source = self.source
        if not options.ridge and direct_size(source) <= MEMORY_LIMIT:
            return solve_directly(source, options)  # which also gives standard errors
        start = self._thetas.get(float(options.l2)) if options.ridge else None
        fitted = self._to_promise(source, self.extents, options, start)
        if isinstance(fitted, Outcome):
            return fitted
        parts = _IteratedParts(_estimates_of(fitted), covariance_of(source, fitted))
        return Outcome(parts, fitted.kept, Verdict.ACCEPTED)  # it has given any warning itself

"""The normal equations of the effects: ``D'WD effects = sums``, for the dummies ``D``.

One set's effects are its levels' means. With more, the largest set is eliminated exactly, since
each of its levels can be fitted alone once the others are known, and preconditioned conjugate
gradients solve for the rest.

No one preconditioner suits every panel. Where levels mix well, their weights are enough, and a
factor would be large. Where few rows link them, the weights alone take thousands of steps.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cache, partial
from itertools import combinations, islice
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._data.panel import Levels, Panel, spans_of
from .._types import Array
from .passes.engine import Engine
from .passes.shapes import Grouped

if TYPE_CHECKING:
    from .passes.laplacians import Edges
    from .slopes import LevelBasis

Operator: TypeAlias = Callable[[Array], Array]
GiveUp: TypeAlias = Callable[[int, float], bool]  # from the steps taken, and those still to go

_GOAL = 1e-24  # for the squared residual, relative to a column's sum of squares
MOST_STEPS = 3000
_NEAR = 1e4  # within this factor of its goal, a column that stops improving has met rounding
_BANDED_NEAR = 1e-11  # the same, of its first residual, since that factor magnifies rounding
_RECENT = 3  # steps over which the rate of progress is judged, at the least
_FEW_LEVELS = 50  # whose directions conjugate gradients find sooner than a factor is made
_PATIENCE = 40  # steps that a fit with a factor costs at the least
_CHEAP_ROWS = 2_000_000  # over all steps: less work than loading the factor's kernels
# Costs, in those of one row in one step. An edge's is for its part in the factor and in its use.
_LEVEL_COST = 20
_EDGE_COST = 1000


class Guess(NamedTuple):
    """Where a solve starts from, and how far it need go."""

    effects: Array  # of shape (levels, columns)
    reduction: float = 0.0  # of each column's squared residual, at which it may stop early


class LevelEquations:
    """It keeps what one solve has learned of the panel for the next.

    With ``damping``, that share of each level's weight holds its effect back where a solve starts.
    With ``slopes``, the tables and ``level_weights`` have their rows too.
    """

    def __init__(
        self,
        engine: Engine,
        panel: Panel,
        weights: Array | None,
        level_weights: Array,
        damping: float = 0.0,
        slopes: "LevelBasis | None" = None,
    ) -> None:
        self._damping = damping
        self.level_weights = level_weights
        self._engine = engine
        self._grouped: Grouped | None = None
        self.steps = 0  # over all solves
        if len(panel.sets) == 1:
            return
        levels = panel.levels if slopes is None else slopes.levels
        owners = np.arange(len(panel.sets)) if slopes is None else slopes.owners
        self.largest = int(np.bincount(owners, levels.sizes).argmax())
        self._largest = panel.levels.spans[self.largest]
        is_own = owners == self.largest
        last = levels.spans[np.flatnonzero(is_own)[-1]]
        self._own = slice(self._largest.start, last.stop)  # which reaches over any slopes
        self._others = np.flatnonzero(~is_own.repeat(levels.sizes))
        self._order, grouped = _group(engine, panel, levels, is_own)
        self._slopes = slopes
        self._stages_passed = 0
        self._weigh(grouped, weights)

    def _weigh(self, grouped: Grouped, weights: Array | None) -> None:
        self._grouped = grouped._replace(
            weights=None if weights is None else weights[self._order],
            group_weights=self.level_weights[self._largest],
        )
        self._balance = partial(self._engine.balance, self._grouped)
        largest, others = self.largest, self._others
        shared = self._slopes.shared_with(largest) if self._slopes else ()
        trends = ((s - (s > largest), trend[others]) for s, trend in shared)
        self._stages = stages(self._grouped, self.level_weights[others], trends)
        *_, self._stage = islice(self._stages, self._stages_passed + 1)

    def reweighted(self, weights: Array | None, level_weights: Array) -> "LevelEquations":
        """For other weights of the same rows, with the kind of preconditioner that these needed."""
        other = copy(self)
        other.level_weights = level_weights
        if self._grouped is not None:
            other._weigh(self._grouped, weights)
        return other

    def multiply(self, effects: Array) -> Array:
        """By the equations that are left of the sets but the largest."""
        self.steps += 1
        sums = (self._stage.balance or self._balance)(effects)
        if self._damping:
            sums += effects * (self._damping * self.level_weights[self._others, None])
        return sums

    def solve(self, sums: Array, squares: Array, guess: Guess | None = None) -> Array:
        """Overwrite the columns' ``sums`` with their effects, and estimate what those miss.

        ``squares`` has each column's sum of squares, and the estimate is in the same terms. With
        slopes or over two sets, and no guess, the table's next column becomes a random null vector
        of the dummies.
        """
        columns = len(squares)
        sums[:, columns] = 0.0
        if self._grouped is None:
            sums /= self.level_weights[:, None]
            return np.zeros(columns)

        goals = np.full(sums.shape[1], np.inf)
        goals[:columns] = np.maximum(_GOAL * squares, 1e-300)
        x = np.zeros((len(self._others), sums.shape[1]))
        if guess is not None:
            x[:, :columns] = guess.effects[self._others]
        elif len(self._grouped.sizes) > 1 or self._grouped.has_slopes:
            x[:, columns] = np.random.default_rng(0).normal(size=len(x))
            goals[columns] = _GOAL * self._grouped.group_weights.sum()
        own = sums[self._own]
        residual = sums[self._others] - self._balance(x, own)
        effort = 1.0
        if guess is not None and guess.reduction:
            effort = max(np.log(_GOAL) / np.log(guess.reduction), 1.0)  # later solves go further
            first = _dots(residual, residual / self.level_weights[self._others, None])
            goals = np.maximum(goals, guess.reduction * first)
        sizes = self._iterate(x, residual, goals, effort)
        sums[self._others] = x
        self._balance(x, own, own)
        # An error can hide behind a residual that is smaller by the count of rows: where a single
        # row links two large parts of the panel.
        return sizes[:columns] * self._grouped.rows

    def null_vectors(self, count: int, seed: int) -> Array:
        """At least so many random effects of the other sets, which the largest set can cancel."""
        assert self._grouped is not None
        x = self._engine.new_table(len(self._others), count - 1)
        x[:] = np.random.default_rng(seed).normal(size=x.shape)
        goals = np.full(x.shape[1], _GOAL * self._grouped.group_weights.sum())
        self._iterate(x, -self.multiply(x), goals)
        return x

    def _iterate(self, x: Array, residual: Array, goals: Array, effort: float = 1.0) -> Array:
        """Improve ``x`` in place, through as many stages as it takes. Return what it misses."""
        while True:
            precondition, give_up, _, near = self._stage
            give_up = give_up and partial(_gives_up_sooner, give_up, effort)
            sizes, done = conjugate_gradients(
                self.multiply, precondition, x, residual, goals, give_up, near
            )
            if done or give_up is None:
                return sizes
            self._stage = next(self._stages)
            self._stages_passed += 1


def _gives_up_sooner(give_up: GiveUp, effort: float, taken: int, to_go: float) -> bool:
    """As if the solve were to take ``effort`` times its steps."""
    return give_up(taken, effort * to_go + (effort - 1) * taken)


def _group(
    engine: Engine, panel: Panel, levels: Levels, is_own: Array
) -> tuple[Array | slice, Grouped]:
    """The order of the kept rows, and those rows with no weights.

    ``is_own`` marks the largest set among the ``levels``, and any sets of its slopes.
    """
    largest = int(is_own.argmax())
    groups = levels.codes[largest]
    bounds = np.concatenate([[0], panel.counts[largest].cumsum()])
    order: Array | slice = slice(None)
    if panel.kept is not None or (groups[1:] < groups[:-1]).any():
        order = engine.order_by_group(groups, panel.kept, bounds)
    others = np.flatnonzero(~is_own)
    sizes = tuple(levels.sizes[s] for s in others)
    codes = np.empty((len(others), bounds[-1]), np.int32)
    for place, s in enumerate(others):
        np.add(levels.codes[s][order], sum(sizes[:place]), out=codes[place])
    loadings = levels.loadings if isinstance(order, slice) else levels.loadings.take(order, axis=1)
    own = is_own[len(panel.sets) :]
    apart = (loadings[:0], loadings) if own.all() else (loadings[~own], loadings[own])
    first_slope = sum(levels.sizes[largest : len(panel.sets) + own.argmax()]) if own.any() else 0
    return order, Grouped(bounds, codes, sizes, None, panel.counts[largest], *apart, first_slope)


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("lj,lj->j", left, right)


def _steps_to_go(excesses: list[float]) -> float:
    """At the recent rate. An excess is the logarithm of the worst residual over its goal."""
    recent = max(_RECENT, len(excesses) // 3)
    gain = excesses[-1 - recent] - excesses[-1]
    return excesses[-1] * recent / gain if gain > 0 else np.inf


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    x: Array,
    residual: Array,
    goals: Array,
    give_up: GiveUp | None,
    near: float = 0.0,
) -> tuple[Array, bool]:
    """Improve ``x`` and its ``residual`` in place, until ``r' M r`` is under each column's goal.

    It returns the last ``r' M r``, and whether every column is done. SciPy's solver takes one
    column at a time, so it would pass over the rows once for each.
    """
    direction = precondition(residual)
    sizes = _dots(residual, direction)
    active = sizes > goals
    rounding = np.maximum(_NEAR * goals, near * sizes)
    excesses: list[float] = []
    for taken in range(MOST_STEPS):
        if not active.any():
            break
        excesses.append(np.log(sizes[active] / goals[active]).max())
        if give_up and taken > _RECENT and give_up(taken, _steps_to_go(excesses)):
            break
        product = multiply(direction)
        curvatures = _dots(direction, product)
        active &= curvatures > 0
        steps = np.divide(sizes, curvatures, out=np.zeros_like(sizes), where=active)
        product *= steps
        residual -= product
        preconditioned = precondition(residual)
        new_sizes = _dots(residual, preconditioned)

        # The equations are singular, so steps that chase their rounding would soon diverge.
        stalled = active & (new_sizes >= sizes) & (sizes < rounding)
        if stalled.any():
            residual += product * stalled
            active &= ~stalled
        x += np.multiply(direction, steps * active, out=product)
        direction *= np.divide(new_sizes, sizes, out=np.zeros_like(sizes), where=active)
        direction += preconditioned
        sizes = np.where(active, new_sizes, sizes)
        active &= sizes > goals
    return sizes, not active.any()


class Stage(NamedTuple):
    precondition: Operator
    give_up: GiveUp | None = None  # says when to move on to the next stage, if there is one
    balance: Operator | None = None  # in place of the engine's
    near: float = 0.0  # the share of the first squared residual under which a stall is rounding


def _laplacians() -> ModuleType:
    from .passes import laplacians  # which imports Numba

    return laplacians


def _is_factor_cheaper(
    grouped: Grouped, graphs: Callable[[], list["Edges"]], taken: int, to_go: float
) -> bool:
    """Whether to stop stepping and factor some graphs, which are listed only if it may be."""
    least = max(_PATIENCE, _CHEAP_ROWS // grouped.rows)
    if taken + to_go <= least:
        return False
    edges = sum(len(graph.ends) for graph in graphs())
    steps = edges * _EDGE_COST / (grouped.rows + _LEVEL_COST * sum(grouped.sizes))
    # Progress often pauses and then leaps, so a dear factor waits for more evidence.
    return taken + to_go > least + steps and taken >= steps / 10


def stages(
    grouped: Grouped, level_weights: Array, trends: Iterable[tuple[int, Array]] = ()
) -> Iterator[Stage]:
    """``level_weights`` is for the sets but the largest. A stage is built only when asked for.

    ``trends`` has a set and its effects for each variable that both it and the largest span.
    """
    spans = spans_of(grouped.sizes)
    large = [s for s, size in enumerate(grouped.sizes[: grouped.plain]) if size > _FEW_LEVELS]
    pairs = list(combinations(large, 2))
    inverses = 1 / level_weights[:, None]

    @cache
    def set_graphs() -> list["Edges"]:
        return [_laplacians().edges_through_groups(grouped, s) for s in large]

    @cache
    def pair_graphs() -> list["Edges"]:
        return [_laplacians().edges_between(grouped, s, t) for s, t in pairs]

    def by_level(residual: Array) -> Array:
        return residual * inverses

    yield Stage(by_level, partial(_is_factor_cheaper, grouped, set_graphs) if large else None)

    set_solvers = [_laplacians().solver_of(graph, grouped.rows) for graph in set_graphs()]

    shared = [(s, trend) for s, trend in trends if s in large and trend.any()]

    def by_set(residual: Array) -> Array:
        """Each large set as if it and the largest were the only two."""
        solution = by_level(residual)
        for s, solve in zip(large, set_solvers, strict=True):
            solution[spans[s]] = solve(residual[spans[s]])
        for s, trend in shared:  # the levels' slopes on it are linked as their intercepts are
            blocks = [span for span in spans if trend[span].any()]
            along = sum(residual[span] * trend[span, None] for span in blocks)
            slopes = set_solvers[large.index(s)](along)
            for span in blocks:
                solution[span] += slopes * trend[span, None]
        return solution

    # The graphs know nothing of slopes, which the banded factor does.
    has_more = pairs or grouped.has_slopes
    yield Stage(by_set, partial(_is_factor_cheaper, grouped, pair_graphs) if has_more else None)

    from .passes.banded import factor_banded  # which imports SciPy

    if (banded := factor_banded(grouped)) is not None:
        yield Stage(banded.by_band, None, banded.balance, _BANDED_NEAR)

    pair_solvers = [_laplacians().solver_of(graph, grouped.rows) for graph in pair_graphs()]

    def by_pair(residual: Array) -> Array:
        """Also each pair of them. With one set's signs turned, their equations are a Laplacian."""
        solution = by_set(residual)
        for (s, t), solve in zip(pairs, pair_solvers, strict=True):
            both = solve(np.concatenate([residual[spans[s]], -residual[spans[t]]]))
            solution[spans[s]] += both[: grouped.sizes[s]]
            solution[spans[t]] -= both[grouped.sizes[s] :]
        return solution

    # Slopes can take hundreds of steps from here, and Numba is loaded by now.
    balance = partial(_laplacians().balance_by_kernels, grouped) if grouped.has_slopes else None
    yield Stage(by_pair, None, balance)

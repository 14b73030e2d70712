"""Count the singletons and the parameters of a panel whose levels have slopes.

What such sets share depends on the variables' values, and not only on how rows link the levels.
Units' trends and years' effects share a common trend if the variable is the year, and not if it is
the units' sales. So it is counted from random null vectors of the equations that the largest set
leaves. One is enough to show that they share no more than constants and common trends, which is
usual. Otherwise more are drawn, which span the null space once they outnumber its dimensions.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._data.panel import Panel, RowLevels
from .._types import Array
from .counting import (
    PanelGraph,
    count_distinct,
    is_nested,
    rank_of,
    value_by_level,
    without_singletons,
)
from .equations import LevelEquations
from .passes.engine import Engine
from .slopes import LevelBasis

_NOISE = 1e-6  # in null vectors that started as standard normal effects
_IMAGE_NOISE = 1e-9  # in their products with the equations, over the levels' weights
_DRAWS = 8  # null vectors at a time
_HELD = 3  # levels of each set, at the least
_MOST_ROW_STEPS = 2e8  # over all solves, after which no more are drawn: some seconds
_MOST_NUMBERS = 1e7  # that the null vectors hold
_MOST_ROUNDS = 30  # in which singletons leave others


def unweighted_basis(engine: Engine, panel: Panel) -> LevelBasis:
    """Weights change no count, and would only blur them."""
    weights = None if panel.kept is None else panel.kept.astype(float)
    return LevelBasis(engine, panel.levels, panel.variables, weights, panel.counts)


def _only(panel: Panel, kept: Array) -> Panel:
    """With every level, even if it has no rows left."""
    sets = zip(panel.levels.codes, panel.levels.sizes, strict=True)
    counts = tuple(np.bincount(codes, kept, size).astype(np.int64) for codes, size in sets)
    return panel._replace(counts=counts, kept=kept)


def without_exact_rows(
    engine: Engine, panel: Panel, basis: LevelBasis, repeated: Array | None
) -> Array | None:
    """As `without_singletons`, where a row that its level's slopes fit exactly is one too."""
    sloped = [s for s, values in enumerate(panel.variables) if len(values)]
    counted = None
    for _ in range(_MOST_ROUNDS):
        exact = np.logical_or.reduce([basis.fitted_exactly(s) for s in sloped])
        if repeated is not None:
            exact &= ~repeated
        if any_exact := exact.any():
            counted = ~exact if panel.kept is None else panel.kept & ~exact
            panel = _only(panel, counted)
        left = without_singletons(engine, panel.levels, panel.counts, panel.kept, repeated)
        if left is not None:
            counted = left
            panel = _only(panel, left)
        elif not any_exact or len(sloped) == 1:  # a set's own exact rows leave it no others
            break
        if not panel.counts[0].any():
            break
        basis = unweighted_basis(engine, panel)
    return counted


def _ranks(vectors: Array, parts: Array, noise: float) -> tuple[int, bool]:
    """The total rank of each part's rows, and whether more ``vectors`` could raise it."""
    sizes = np.bincount(parts)[parts]
    order = np.lexsort((parts, sizes))
    total = 0
    is_short = False
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        size = sizes[rows[0]]
        blocks = vectors[rows].reshape(-1, size, vectors.shape[1])
        ranks = (np.linalg.svd(blocks, compute_uv=False) > noise).sum(axis=1)
        total += int(ranks.sum())
        is_short |= bool(size > ranks.max() == vectors.shape[1])
    return total, is_short


class _NullSpace:
    """Of the equations that the largest set leaves."""

    def __init__(
        self, engine: Engine, panel: Panel, basis: LevelBasis, equations: LevelEquations
    ) -> None:
        self._engine = engine
        self._panel = panel
        self._equations = equations
        self._largest = equations.largest
        self._others = [s for s in range(len(panel.sets)) if s != self._largest]
        owners = basis.owners.repeat(basis.levels.sizes)
        others = owners != self._largest
        determined = np.append(np.ones(sum(panel.levels.sizes), bool), basis.determined)
        self._own_ranks = np.bincount(owners, determined).astype(int)  # of each set by itself

        # For each row of the vectors:
        self._owners = owners[others]
        spans = [panel.levels.spans[s] for s in basis.owners if s != self._largest]
        self._levels = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        self._weights = basis.level_weights[others, None]
        self._live = determined[others, None]
        self._vectors = np.zeros((len(self._live), 0))

    def _draw(self, count: int) -> None:
        """Until there are so many."""
        seeds = range(self._vectors.shape[1], count, _DRAWS)
        more = [self._equations.null_vectors(_DRAWS, seed) * self._live for seed in seeds]
        self._vectors = np.hstack([self._vectors, *more])

    def _settled(self, rank: Callable[[], tuple[int, bool]]) -> int:
        """Draw more null vectors until the ``rank`` of them is known, or they grow too dear."""
        while True:
            found, is_short = rank()
            drawn = self._vectors.shape[1]
            work = self._equations.steps * self._panel.counts[0].sum()
            is_dear = work > _MOST_ROW_STEPS or self._vectors.size > _MOST_NUMBERS
            if not is_short or (is_dear and drawn > 2 * _DRAWS):
                return found
            self._draw(2 * drawn)

    def _parts(self, loose: Array) -> Array:
        """How the largest set links the ``loose`` rows of the vectors, by no other rows."""
        levels = self._panel.levels
        is_loose = np.zeros(sum(levels.sizes), bool)
        is_loose[self._levels[loose]] = True
        roots = np.arange(len(is_loose), dtype=np.int32)
        groups = levels.codes[self._largest] + np.int32(levels.firsts[self._largest])
        for s in self._others:
            linking = is_loose[levels.spans[s]].take(levels.codes[s])
            if self._panel.kept is not None:
                linking &= self._panel.kept
            first = int(levels.firsts[s])
            self._engine.join_components(groups[linking], levels.codes[s, linking], first, roots)
        return roots[self._levels[loose]]

    def _rank_by_parts(self) -> tuple[int, bool]:
        """Hold a few heavy levels at 0. What can still move usually falls into small parts."""
        drawn = self._vectors.shape[1]
        heavy = []
        for s in self._others:
            order = np.argsort(-self._panel.counts[s], kind="stable")
            heavy += list(self._panel.levels.firsts[s] + order[: _HELD + drawn // 16])
        _, values, axes = np.linalg.svd(self._vectors[np.isin(self._levels, heavy)])
        held = int((values > _NOISE).sum())
        if held == drawn:
            return held, True
        vectors = self._vectors @ axes[held:].T
        loose = np.abs(vectors).max(axis=1) > _NOISE
        if not loose.any():
            return held, False
        rank, is_short = _ranks(vectors[loose], self._parts(loose), _NOISE)
        return held + rank, is_short

    def _rank_of_images(self) -> tuple[int, bool]:
        """Of what the largest set cannot cancel of each set's own part of the vectors."""
        images = np.empty_like(self._vectors)
        for s in self._others:
            own = (self._owners == s)[:, None]
            np.copyto(images, self._equations.multiply(self._vectors * own), where=own)
        return _ranks(images / self._weights, np.zeros(len(images), int), _IMAGE_NOISE)

    def dimension(self) -> int:
        """Without the slopes that their own level leaves undetermined."""
        self._draw(_DRAWS)
        if len(self._others) == 1:
            return self._settled(self._rank_by_parts)
        for count in _DRAWS, 2 * _DRAWS:
            self._draw(count)
            found, is_short = self._rank_by_parts()
            if not is_short:
                return found
        # What each set shares with the largest alone, and then what takes several of them.
        shared = 0
        for s in self._others:
            pair = [self._largest, s]
            together = rank_with_slopes(self._engine, _of_sets(self._panel, pair))
            shared += int(self._own_ranks[pair].sum()) - together
        return max(found, shared + self._settled(self._rank_of_images))


def _of_sets(panel: Panel, sets: list[int]) -> Panel:
    """The panel with only some of its sets."""
    levels = RowLevels(panel.levels.codes[sets], tuple(panel.levels.sizes[s] for s in sets))
    return Panel(
        tuple(panel.sets[s] for s in sets),
        levels,
        tuple(panel.counts[s] for s in sets),
        panel.kept,
        tuple(panel.variables[s] for s in sets),
    )


def _parameters(panel: Panel, basis: LevelBasis) -> int:
    return sum(panel.levels.sizes) + int(np.count_nonzero(basis.determined))


def _shared_by_parts(
    engine: Engine, null: Array, parts: Array, trends: Sequence[Array]
) -> int | None:
    """The rank of 1 and the ``trends`` in each of the levels' ``parts``, if they span ``null``."""
    counts = np.bincount(parts)
    levels = RowLevels(parts[None].astype(np.int32), (len(counts),))
    variables = np.array([*trends, null])
    basis = LevelBasis(engine, levels, [variables], None, [counts])
    determined = basis.determined.reshape(len(variables), -1)
    loadings = basis.levels.loadings[-1]  # of what the others leave of it
    left = np.bincount(parts, loadings * (null - basis.centres[-len(counts) :][parts]))
    if (np.abs(left) > _NOISE * counts).any():
        return None
    return count_distinct(parts) + int(determined[:-1].sum())


def usual_rank(graph: PanelGraph, panel: Panel, basis: LevelBasis, largest: int) -> int | None:
    """The rank, if the graph's null vector shows that the sets share only what is usual.

    That is a constant in each of a set's components with the largest set, and a trend there on
    each of the largest set's variables that has one value for each level.
    """
    assert graph.null is not None
    variables = panel.variables[largest]
    if panel.kept is not None:
        variables = variables[:, panel.kept]
    determined = np.append(np.ones(sum(panel.levels.sizes), bool), basis.determined)
    rank = _parameters(panel, basis)
    for s, size in enumerate(panel.levels.sizes):
        if s == largest:
            continue
        intercepts, *slopes = basis.spans(s)
        if any((np.abs(graph.null[span]) * determined[span] > _NOISE).any() for span in slopes):
            return None
        if graph.connected[s]:
            rank -= 1
            continue
        codes = graph.codes(s)
        trends = [value_by_level(codes, size, values) for values in variables]
        common = [trend for trend in trends if trend is not None]
        parts = graph.components(s, largest)
        shared = _shared_by_parts(graph.engine, graph.null[intercepts], parts, common)
        if shared is None:
            return None
        rank -= shared
    return rank


def _coarser_set(panel: Panel) -> int | None:
    """One without slopes, in which another is nested. It adds nothing."""
    codes, sizes = panel.levels
    if panel.kept is not None:
        codes = codes[:, panel.kept]
    for s, values in enumerate(panel.variables):
        finer = (t for t in range(len(sizes)) if t != s and sizes[t] >= sizes[s])
        if not len(values) and any(is_nested(codes[t], sizes[t], codes[s]) for t in finer):
            return s
    return None


def rank_with_slopes(
    engine: Engine,
    panel: Panel,
    basis: LevelBasis | None = None,
    equations: LevelEquations | None = None,
) -> int:
    """That of all the columns which the sets stand for. Any ``equations`` are on the ``basis``."""
    if not any(len(values) for values in panel.variables):
        return rank_of(PanelGraph(engine, panel.levels, panel.kept))
    if (coarser := _coarser_set(panel)) is not None:
        return rank_with_slopes(
            engine, _of_sets(panel, [s for s in range(len(panel.sets)) if s != coarser])
        )
    basis = basis or unweighted_basis(engine, panel)
    if len(panel.sets) == 1:
        return _parameters(panel, basis)
    if equations is None:
        equations = LevelEquations(engine, panel, basis.weights, basis.level_weights, slopes=basis)
    return _parameters(panel, basis) - _NullSpace(engine, panel, basis, equations).dimension()

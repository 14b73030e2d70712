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
_FIRST_DRAWS = 8
_MOST_ROW_DRAWS = 2.5e8  # null vectors times rows: some seconds
_MOST_NUMBERS = 2e7  # that the null vectors hold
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
        self._basis = basis
        self._equations = equations
        sizes = basis.levels.sizes
        owners = basis.owners.repeat(sizes)
        others = owners != equations.largest
        self._owners = owners[others]
        self._is_intercept = np.flatnonzero(others) < sum(panel.levels.sizes)
        self._weights = basis.level_weights[others, None]
        determined = np.append(np.ones(sum(panel.levels.sizes), bool), basis.determined)
        self._own_ranks = np.bincount(owners, determined)  # of each set by itself
        self._live = determined[others]
        self._vectors = equations.null_vectors(_FIRST_DRAWS, seed=0) * self._live[:, None]

    def _settled_rank(self, rank: Callable[[Array], tuple[int, bool]]) -> int:
        """Draw more null vectors until the ``rank`` of them is known, or they grow too dear."""
        most = min(_MOST_ROW_DRAWS / self._panel.counts[0].sum(), _MOST_NUMBERS / len(self._live))
        while True:
            found, is_short = rank(self._vectors)
            drawn = self._vectors.shape[1]
            if not is_short or 2 * drawn > most:
                return found
            seeds = range(drawn, 2 * drawn, _FIRST_DRAWS)
            more = [self._equations.null_vectors(_FIRST_DRAWS, seed) for seed in seeds]
            self._vectors = np.hstack([self._vectors, *more]) * self._live[:, None]

    def _parts(self, s: int) -> Array:
        """For a set's rows of the vectors, their connected component with the largest set."""
        largest = self._equations.largest
        linking = self._panel.kept
        if len(self._panel.variables[largest]):
            exact = self._basis.fitted_exactly(largest)
            if exact.any():
                linking = ~exact if linking is None else linking & ~exact
        parts = PanelGraph(self._engine, self._panel.levels, linking).components(s, largest)
        return np.tile(parts, 1 + len(self._panel.variables[s]))

    def _beside_components(self, others: Sequence[int]) -> int | None:
        """The dimension, if little is shared but a constant in each set's components."""
        vectors = self._vectors.copy()
        components = 0
        for s in others:
            rows = np.flatnonzero((self._owners == s) & self._is_intercept)
            parts = self._parts(s)[: len(rows)]
            examples = np.empty(parts.max() + 1, int)
            examples[parts] = rows
            vectors[rows] -= vectors[examples[parts]]
            components += count_distinct(parts)
        rank, is_short = _ranks(vectors, np.zeros(len(vectors), int), _NOISE)
        return None if is_short else components + rank

    def _images(self, vectors: Array, others: Sequence[int]) -> Array:
        """What the largest set cannot cancel of each set's own part of the ``vectors``."""
        images = np.empty_like(vectors)
        for s in others:
            own = (self._owners == s)[:, None]
            np.copyto(images, self._equations.multiply(vectors * own), where=own)
        return images / self._weights

    def dimension(self) -> int:
        """Without the slopes that their own level leaves undetermined."""
        largest = self._equations.largest
        others = [s for s in range(len(self._panel.sets)) if s != largest]
        whole = np.zeros(len(self._live), int)
        rank, is_short = _ranks(self._vectors, whole, _NOISE)
        if not is_short:
            return rank
        if len(others) == 1:
            parts = self._parts(others[0])
            return self._settled_rank(lambda vectors: _ranks(vectors, parts, _NOISE))
        if (found := self._beside_components(others)) is not None:
            return found
        # What each set shares with the largest alone, and then what takes several of them.
        found = 0
        for s in others:
            pair = of_sets(self._panel, [largest, s])
            found += int(self._own_ranks[[largest, s]].sum()) - rank_with_slopes(self._engine, pair)
        return found + self._settled_rank(
            lambda vectors: _ranks(self._images(vectors, others), whole, _IMAGE_NOISE)
        )


def of_sets(panel: Panel, sets: list[int]) -> Panel:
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
            engine, of_sets(panel, [s for s in range(len(panel.sets)) if s != coarser])
        )
    basis = basis or unweighted_basis(engine, panel)
    if len(panel.sets) == 1:
        return _parameters(panel, basis)
    if equations is None:
        equations = LevelEquations(engine, panel, basis.weights, basis.level_weights, slopes=basis)
    return _parameters(panel, basis) - _NullSpace(engine, panel, basis, equations).dimension()

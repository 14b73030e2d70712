"""Count a panel's singletons, its connected components and the rank of its dummies.

A *singleton* is a row that some level has to itself. That level fits it exactly, so neither says
anything of the slopes, and neither is counted.

Rows link their levels into a graph. A number that is added to one set's effects and taken from
another's, throughout a connected component, changes no fitted value. So two sets have the rank of
their levels less their components. A further set adds its levels, less what it shares with the
others. Nearly always that is only what it shares with them in pairs, and a random null vector of
the dummies can show so. If it does not, as for age, period and cohort, the dummies are eliminated.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._data.encoding import Encoding, combine, factorise_array
from .._data.panel import RowLevels
from .._types import Array
from .kernels.graph import PRIME
from .passes.engine import Engine

_NULL_NOISE = 1e-8  # in a null vector that started as standard normal effects
MOST_FACTORED = 8000  # levels beside the largest set, whose products take 0.5 GB
_FEW_FACTORED = 300  # which take less time than a walk over the rows
_STEP_COST = 100  # of a step modulo the prime, in those of a dense factor's cube
_MOST_MODULAR_STEPS = 1e9  # some seconds
_CHUNK = 16_384  # rows, whose temporaries stay in cache
_MOST_STEPS = 300  # that the search for a proof may take


class EffectCounts(NamedTuple):
    singletons: int
    levels: list[int]  # of each set, that have other rows
    components: int = 1  # of the first two sets
    redundant: int = 0  # how many of those levels' dummies the others span, less any slopes
    singleton_levels: Array | None = None  # marks the levels that have only singletons, if any may

    @property
    def parameters(self) -> int:
        """The effects' degrees of freedom, with the intercept's."""
        return sum(self.levels) - self.redundant


def without_singletons(
    engine: Engine,
    levels: RowLevels,
    counts: Sequence[Array],
    kept: Array | None,
    repeated: Array | None,
) -> Array | None:
    """Mark the kept rows that are no singletons. None if there are no singletons.

    Removing one may leave another. A ``repeated`` row stands for several, so it is never alone.
    """
    if repeated is not None:
        again = levels.codes[:, repeated if kept is None else repeated & kept]
        pairs = zip(counts, again, strict=True)
        counts = [count + np.bincount(codes, minlength=len(count)) for count, codes in pairs]
    if not any((count == 1).any() for count in counts):
        return None
    rows = levels.codes.shape[1]
    row_sums = np.zeros(sum(levels.sizes), np.int64)
    numbers = np.arange(rows) if kept is None else np.arange(rows) * kept
    for span, codes in zip(levels.spans, levels.codes, strict=True):
        np.add.at(row_sums[span], codes, numbers)
    alone = np.zeros(rows, bool)
    waiting = np.empty(len(row_sums), np.int64)
    engine.peel_singletons(
        levels.codes, levels.firsts, np.concatenate(counts), row_sums, waiting, alone
    )
    return ~alone if kept is None else ~alone & kept


def count_distinct(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def value_by_level(codes: Array, levels: int, values: Array) -> Array | None:
    """The value that all the rows of each level have. None if some level has several."""
    own = np.empty(levels, values.dtype)
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(codes), _CHUNK)]
    for some in (chunks[:1], chunks):  # the first rows usually show that one has
        for rows in some:
            own[codes[rows].astype(np.intp)] = values[rows]
        if any((own.take(codes[rows]) != values[rows]).any() for rows in some):
            return None
    return own


def is_nested(codes: Array, levels: int, clusters: Array) -> bool:
    """Whether all the rows of each level lie in one cluster."""
    return value_by_level(codes, levels, clusters) is not None


class PanelGraph:
    """A panel's pairs of sets. Each is walked at most once.

    ``null`` is a random null vector of the kept rows' dummies. A set in which it is constant is
    *connected*: it shares only the constant with the others, so its pairs need no walk.
    """

    def __init__(
        self, engine: Engine, levels: RowLevels, kept: Array | None, null: Array | None = None
    ) -> None:
        self.engine = engine
        self.levels = levels
        self.null = null
        self._kept = kept
        self._components: dict[tuple[int, int], Array] = {}
        self.connected = [
            null is not None and bool(np.ptp(null[span]) < _NULL_NOISE) for span in levels.spans
        ]

    def codes(self, s: int) -> Array:
        """The kept rows' levels in one set."""
        codes = self.levels.codes[s]
        return codes if self._kept is None else codes[self._kept]

    def components(self, s: int, t: int) -> Array:
        """For each level of set ``s``, the number of its connected component with set ``t``."""
        sizes = self.levels.sizes
        if self.connected[s] or self.connected[t]:
            return np.zeros(sizes[s], np.int64)
        if (s, t) not in self._components:
            # SciPy, which needs a sparse matrix first, takes nine times as long on a million rows.
            roots = np.arange(sizes[s] + sizes[t], dtype=np.int32)
            self.engine.join_components(self.codes(s), self.codes(t), sizes[s], roots)
            numbers = factorise_array(roots, "absorb").codes
            self._components[s, t], self._components[t, s] = np.split(numbers, [sizes[s]])
        return self._components[s, t]

    def table(self) -> Array:
        """Of shape (sets, all levels): each level's component with each set, and 0 with its own."""
        spans = self.levels.spans
        table = np.zeros((len(spans), spans[-1].stop), np.int32)
        for s, span in enumerate(spans):
            for t in range(len(spans)):
                if t != s:
                    table[t, span] = self.components(s, t)
        return table


def _fit_by_components(
    values: Array, weights: Array, partitions: Sequence[Array], most_steps: int | None
) -> list[Array]:
    """Fit a value for each level by a sum of its components' effects, and give each partition's."""
    totals = [np.bincount(parts, weights) for parts in partitions]
    effects = [np.zeros(len(total)) for total in totals]
    counts = [int(np.count_nonzero(total)) for total in totals]
    split = [p for p, count in enumerate(counts) if count > 1] or [0]
    if len(values) in counts:  # a component for each level explains all
        split = [counts.index(len(values))]
    if len(split) == 1:
        (p,) = split
        sums = np.bincount(partitions[p], weights * values)
        np.divide(sums, totals[p], out=effects[p], where=totals[p] > 0)
        return effects

    from scipy.sparse import csc_array, hstack
    from scipy.sparse.linalg import lsqr

    roots = np.sqrt(weights)
    places = np.arange(len(values))
    norms = [np.sqrt(np.where(total > 0, total, 1.0)) for total in totals]
    dummies = [csc_array((roots / norms[p][partitions[p]], (places, partitions[p]))) for p in split]
    size = np.abs(values).max() or 1.0  # the squares of extreme units would overflow
    steps = most_steps or 10 * len(values)
    found = lsqr(hstack(dummies), roots * values / size, atol=1e-14, btol=1e-14, iter_lim=steps)[0]
    edges = np.cumsum([len(totals[p]) for p in split])
    for p, scaled in zip(split, np.split(found, edges[:-1]), strict=True):
        effects[p] = scaled * size / norms[p]
    return effects


def move_shared(
    effects: Array,
    spans: Sequence[slice],
    components: Callable[[int, int], Array],
    s: int,
    others: Sequence[int],
    weights: Array,
    most_steps: int | None = None,
) -> None:
    """Move to the ``others`` what they can explain of the effects of set ``s``, in place."""
    partitions = [components(s, t) for t in others]
    shared = _fit_by_components(effects[spans[s]], weights, partitions, most_steps)
    for t, partition, effect in zip(others, partitions, shared, strict=True):
        effects[spans[s]] -= effect[partition]
        effects[spans[t]] += effect[components(t, s)]


def _factored_rank(levels: RowLevels) -> int:
    """By pivoted Cholesky. The first set is the largest, and is eliminated beforehand."""
    from scipy.linalg.lapack import dpstrf
    from scipy.sparse import csr_array

    groups = levels.codes[0]
    firsts = levels.firsts[1:] - levels.sizes[0]
    places = levels.codes[1:].T + firsts[:-1]
    starts = np.arange(len(groups) + 1) * places.shape[1]
    dummies = csr_array((np.ones(places.size), places.ravel(), starts), (len(groups), firsts[-1]))
    # Unlike the groups' means, one row of each leaves whole numbers, whose products are exact.
    examples = np.empty(levels.sizes[0], int)
    examples[groups] = np.arange(len(groups))
    differences = dummies - dummies[examples[groups]]
    products = (differences.T @ differences).toarray(order="F")
    lengths = np.sqrt(products.diagonal().clip(1.0))
    products /= lengths
    products /= lengths[:, None]
    rounding = 16 * len(products) * np.finfo(float).eps
    rank = dpstrf(products, tol=rounding, lower=1, overwrite_a=1)[2]
    return len(examples) + int(rank)


def _substituted_rank(engine: Engine, core: RowLevels, most_steps: float) -> int | None:
    """By sparse elimination modulo a prime, which rounds nothing. None if that would be dear.

    Substitution leaves every level a combination of a few parameters. Each row that these do not
    cancel in yet determines one more.
    """
    places = (core.codes + core.firsts[:-1, None]).astype(np.int32)
    levels = sum(core.sizes)
    sets, count = places.shape
    bounds = np.append(0, np.bincount(places.ravel(), minlength=levels).cumsum())
    rows = engine.order_by_group(places.ravel(), None, bounds) % count
    stacks = np.empty((2, count), np.int64)

    def substitute(values: Array) -> int:
        unknown = np.repeat(np.array([sets, 1], np.int32), [count, levels])
        return engine.substitute_levels(places, bounds, rows, unknown, stacks, values)

    parameters = substitute(np.zeros((levels, 0), np.int64))
    if parameters * (places.size + parameters * levels) > most_steps:
        return None
    values = np.zeros((levels, parameters), np.int64)
    substitute(values)
    directions = values.T.copy()
    rank = levels - parameters
    for j, direction in enumerate(directions):
        misfits = direction.take(places).sum(axis=0) % PRIME
        row = misfits.argmax()
        if misfits[row]:
            rank += 1
            later = directions[j + 1 :]
            theirs = later[:, places[:, row]].sum(axis=1) % PRIME
            later[:] = (later * misfits[row] - np.outer(theirs, direction)) % PRIME
    return rank


def _core(graph: PanelGraph, sets: Sequence[int]) -> tuple[int, RowLevels | None]:
    """Of the distinct rows: how many are singletons, and the others with the largest set first."""
    sizes = tuple(graph.levels.sizes[s] for s in sets)
    columns = [Encoding(np.arange(graph.levels.sizes[s]), graph.codes(s)) for s in sets]
    codes = np.ascontiguousarray(combine(columns).levels.T, np.int32)
    counts = [np.bincount(own, minlength=size) for own, size in zip(codes, sizes, strict=True)]
    kept = without_singletons(graph.engine, RowLevels(codes, sizes), counts, None, None)
    rest = codes if kept is None else codes[:, kept]
    singletons = codes.shape[1] - rest.shape[1]
    if not rest.size:
        return singletons, None
    found = sorted((factorise_array(own, "absorb") for own in rest), key=lambda e: -len(e.levels))
    renumbered = np.array([each.codes for each in found], np.int32)
    return singletons, RowLevels(renumbered, tuple(len(each.levels) for each in found))


def _rank_together(graph: PanelGraph, sets: Sequence[int]) -> int | None:
    """Of sets that share more than their pairs do. None if both ways are too dear."""
    singletons, core = _core(graph, sets)
    if core is None:
        return singletons
    factored = sum(core.sizes[1:])
    steps = min(factored**3 / _STEP_COST, _MOST_MODULAR_STEPS)
    rank = _substituted_rank(graph.engine, core, steps) if factored > _FEW_FACTORED else None
    if rank is None and factored <= MOST_FACTORED:
        rank = _factored_rank(core)
    return None if rank is None else singletons + rank


def _shared_in_pairs(graph: PanelGraph, s: int, others: Sequence[int]) -> int:
    """How many of a set's directions lie in the span of those that it shares with each other."""
    partitions = [graph.components(s, t) for t in others]
    counts = [count_distinct(parts) for parts in partitions]
    split = [parts for parts, count in zip(partitions, counts, strict=True) if count > 1]
    if len(split) < 2 or max(counts) == graph.levels.sizes[s]:
        return max(counts)
    levels = RowLevels(np.array(split, np.int32), tuple(int(parts.max()) + 1 for parts in split))
    return rank_of(PanelGraph(graph.engine, levels, None))


def _separable_set(graph: PanelGraph, null: Array | None, sets: Sequence[int]) -> int | None:
    """A set that shares nothing with the others but what it does in pairs."""
    spans, sizes = graph.levels.spans, graph.levels.sizes
    for s in reversed(sets):
        others = [t for t in sets if t != s]
        if null is not None:
            moved = null.copy()
            move_shared(moved, spans, graph.components, s, others, np.ones(sizes[s]), _MOST_STEPS)
            if np.abs(moved[spans[s]]).max() < _NULL_NOISE:
                null[:] = moved
                return s
        elif any(count_distinct(graph.components(s, t)) == sizes[s] for t in others):
            return s  # another set is nested in it
    return None


def rank_of(graph: PanelGraph) -> int:
    """Exact, unless `_rank_together` is needed and too dear. Pairs count even then."""
    sizes = graph.levels.sizes
    if len(sizes) == 1:
        return count_distinct(graph.codes(0))
    sets = sorted(range(len(sizes)), key=lambda s: -sizes[s])
    null = None if graph.null is None else graph.null.copy()
    rank = 0
    while len(sets) > 2:
        s = _separable_set(graph, null, sets)
        if s is None:
            together = _rank_together(graph, sets)
            if together is not None:
                return rank + together
            s = sets[-1]
            null = None  # it does not cancel without that set
        sets.remove(s)
        rank += sizes[s] - _shared_in_pairs(graph, s, sets)
    s, t = sets
    parts = 1 + max(graph.components(s, t).max(), graph.components(t, s).max())
    return rank + sizes[s] + sizes[t] - int(parts)


def count_effects(
    graph: PanelGraph, singletons: int, counted: Array | None, rank: int | None = None
) -> EffectCounts:
    """``counted`` marks the kept rows but the singletons, if there are any of those.

    Sets with slopes come with their ``rank``.
    """
    levels = graph.levels
    singleton_levels = np.zeros(sum(levels.sizes), bool)
    if counted is not None:
        for span, codes, size in zip(levels.spans, *levels, strict=True):
            singleton_levels[span] = np.bincount(codes[counted], minlength=size) == 0
    sizes = [int(np.count_nonzero(~singleton_levels[span])) for span in levels.spans]
    if len(sizes) == 1 and rank is None:
        return EffectCounts(singletons, sizes, singleton_levels=singleton_levels)
    components = 1
    if len(sizes) > 1:
        components = count_distinct(graph.components(0, 1)[~singleton_levels[levels.spans[0]]])
    parameters = (rank or rank_of(graph)) - singletons  # each of those takes exactly one
    return EffectCounts(singletons, sizes, components, sum(sizes) - parameters, singleton_levels)

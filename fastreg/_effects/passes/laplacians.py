"""Factor the graphs that link a panel's levels, approximately."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._kernels.simd.grids import LINE_NUMBERS
from ..._passes.compiled.slabs import aligned_zeros
from ..._threads import run_blocks
from ..._types import Array
from ..kernels.cholesky import (
    Factor,
    Graph,
    Star,
    attach_edges,
    eliminate_groups,
    eliminate_nodes,
    solve_factored,
)
from .compiled import balance, groups_of, new_table, number_integers
from .shapes import Grouped

_AT_A_TIME = 2**21  # edges, so that Ctrl-C is answered
_ROWS_AN_EDGE = 6
_MOST_COPIES = 8


class Edges(NamedTuple):
    """A graph in which no two edges have the same ends."""

    nodes: int
    ends: Array  # (edges, 2)
    weights: Array

    @staticmethod
    def merged(nodes: int, left: Array, right: Array, weights: Array) -> "Edges":
        pairs = np.multiply(np.minimum(left, right), nodes, dtype=np.int64)
        pairs += np.maximum(left, right)
        if not len(pairs):
            return Edges(nodes, np.zeros((0, 2), np.int32), weights)
        codes = np.empty(len(pairs), np.int32)
        distinct = number_integers(pairs, codes).levels
        ends = np.column_stack(np.divmod(distinct, nodes)).astype(np.int32)
        return Edges(nodes, ends, np.bincount(codes, weights))


def _new_star(nodes: int, seed: int = 0) -> Star:
    return Star(
        places=np.full(nodes, -1, np.int32),
        nodes=np.empty(nodes, np.int32),
        weights=np.empty(nodes),
        links=np.empty(nodes, np.int64),
        copies=np.empty(nodes, np.int64),
        order=np.empty(nodes, np.int32),
        tails=np.empty(nodes),
        seed=np.array([seed], np.uint64),
    )


def _own_codes(grouped: Grouped, s: int) -> Array:
    return grouped.codes[s] - sum(grouped.sizes[:s])


def edges_through_groups(grouped: Grouped, s: int) -> Edges:
    """How the groups link the levels of set ``s``, once they are eliminated themselves."""
    groups = groups_of(grouped)
    codes = _own_codes(grouped, s)
    nodes = grouped.sizes[s]
    bounds = grouped.bounds

    def task(first: int, stop: int) -> list[Edges]:
        room = 2 * (bounds[stop] - bounds[first])
        ends = np.empty((2, room), np.int32)
        weights = np.empty(room)
        star = _new_star(nodes, seed=first)
        count = eliminate_groups(groups, first, stop, codes, star, ends, weights)
        return [Edges.merged(nodes, ends[0, :count], ends[1, :count], weights[:count])]

    blocks = 2 + len(codes) // _AT_A_TIME * 2  # few, since each merges its own edges
    cuts = np.searchsorted(bounds, np.arange(blocks + 1) * len(codes) // blocks)
    parts = run_blocks(task, cuts.tolist(), list.__add__)
    if len(parts) == 1:
        return parts[0]
    left, right = np.concatenate([part.ends for part in parts]).T
    return Edges.merged(nodes, left, right, np.concatenate([part.weights for part in parts]))


def edges_between(grouped: Grouped, s: int, t: int) -> Edges:
    """How the rows link the levels of set ``s``, which come first, to those of set ``t``."""
    sizes = grouped.sizes
    weights = np.ones(grouped.rows) if grouped.weights is None else grouped.weights
    right = _own_codes(grouped, t) + sizes[s]
    return Edges.merged(sizes[s] + sizes[t], _own_codes(grouped, s), right, weights)


def _eliminate(graph: Graph, candidates: Array, most: int, copies: int, star: Star) -> Factor:
    count = len(candidates)
    room = Factor(
        nodes=np.empty(count, np.int32),
        inverses=np.empty(count),
        ends=np.empty(count, np.int64),
        neighbours=np.empty(count * most, np.int32),
        shares=np.empty(count * most),
    )
    done = eliminate_nodes(graph, candidates, most, copies, star, room)
    entries = room.ends[done - 1] if done else 0
    return Factor(
        nodes=room.nodes[:done],
        inverses=room.inverses[:done],
        ends=np.diff(room.ends[:done], prepend=0),  # counts, until the pieces are joined
        neighbours=room.neighbours[:entries].copy(),
        shares=room.shares[:entries].copy(),
    )


def _factor(edges: Edges, rows: int) -> Factor:
    """Eliminate the nodes in rounds, those with the fewest edges first.

    A closer factor saves passes over the ``rows``, so it pays where those dwarf the edges.
    """
    copies = min(max(1, rows // (_ROWS_AN_EDGE * len(edges.ends) + 1)), _MOST_COPIES)
    graph = Graph(
        heads=np.full(edges.nodes, -1, np.int64),
        following=np.empty(edges.ends.size * copies, np.int64),
        targets=edges.ends.repeat(copies, axis=0).ravel(),
        weights=(edges.weights / copies).repeat(copies),
        degrees=np.zeros(edges.nodes, np.int64),
    )
    attach_edges(graph)
    star = _new_star(edges.nodes)
    remaining = np.random.default_rng(0).permutation(edges.nodes)
    pieces = []
    while len(remaining):
        degrees = graph.degrees[remaining]
        rank = len(degrees) // 4
        fewest = 2 * copies  # two neighbours need no draw
        most = max(fewest, int(np.partition(degrees, rank)[rank]))
        candidates = remaining[degrees <= most]
        size = max(1, _AT_A_TIME // most)
        for first in range(0, len(candidates), size):
            pieces.append(_eliminate(graph, candidates[first : first + size], most, copies, star))
        remaining = remaining[graph.degrees[remaining] >= 0]
    factor = Factor(*map(np.concatenate, zip(*pieces, strict=True)))
    return factor._replace(ends=factor.ends.cumsum())


def _solve(factor: Factor, values: Array) -> Array:
    """A solution for each column of ``values``, which has a row for each node."""
    width = values.shape[1]
    solution = aligned_zeros(len(values), width + -width % LINE_NUMBERS)
    solution[:, :width] = values
    solve_factored(factor, solution)
    return solution[:, :width]


def balance_by_kernels(grouped: Grouped, effects: Array) -> Array:
    """The compiled engine's, for effects in either engine's table."""
    width = effects.shape[1]
    padded = new_table(len(effects), width - 1)
    padded[:, :width] = effects
    return balance(grouped, padded)[:, :width]


def solver_of(edges: Edges, rows: int) -> Callable[[Array], Array]:
    """An approximate inverse of the graph's Laplacian, for a panel of so many rows."""
    return partial(_solve, _factor(edges, rows))

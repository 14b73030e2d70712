"""Factor the graphs that link a panel's levels, approximately."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ..._kernels.effects.cholesky import (
    Factor,
    Graph,
    Star,
    attach_edges,
    eliminate_groups,
    eliminate_nodes,
    solve_factored,
)
from ..._kernels.simd.numbers import padded
from ..._types import Array
from ..effects.shapes import Grouped
from .effects import groups_of

_AT_A_TIME = 2**21  # edges, so that Ctrl-C is answered


class Edges(NamedTuple):
    """A graph in which no two edges have the same ends."""

    nodes: int
    ends: Array  # (edges, 2)
    weights: Array

    @staticmethod
    def merged(nodes: int, left: Array, right: Array, weights: Array) -> "Edges":
        ends = np.minimum(left, right), np.maximum(left, right)
        matrix = coo_array((weights, ends), shape=(nodes, nodes)).tocsr().tocoo()
        return Edges(nodes, np.column_stack([matrix.row, matrix.col]).astype(np.int32), matrix.data)


def _new_star(nodes: int) -> Star:
    return Star(
        places=np.full(nodes, -1, np.int32),
        nodes=np.empty(nodes, np.int32),
        weights=np.empty(nodes),
        links=np.empty(nodes, np.int64),
        order=np.empty(nodes, np.int32),
        tails=np.empty(nodes),
        seed=np.ones(1, np.uint64),
    )


def _own_codes(grouped: Grouped, s: int) -> Array:
    return grouped.codes[s] - sum(grouped.sizes[:s])


def edges_through_groups(grouped: Grouped, s: int) -> Edges:
    """How the groups link the levels of set ``s``, once they are eliminated themselves."""
    groups = groups_of(grouped)
    codes = _own_codes(grouped, s)
    nodes = grouped.sizes[s]
    star = _new_star(nodes)
    bounds = grouped.bounds
    parts = []
    cuts = np.searchsorted(bounds, [*range(0, len(codes), _AT_A_TIME), len(codes)]).tolist()
    for first, stop in pairwise(cuts):
        rows = bounds[stop] - bounds[first]
        ends = np.empty((2, rows), np.int32)
        weights = np.empty(rows)
        count = eliminate_groups(groups, first, stop, codes, star, ends, weights)
        parts.append(Edges.merged(nodes, ends[0, :count], ends[1, :count], weights[:count]))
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


def _eliminate(graph: Graph, candidates: Array, most: int, star: Star) -> Factor:
    count = len(candidates)
    room = Factor(
        nodes=np.empty(count, np.int32),
        inverses=np.empty(count),
        ends=np.empty(count, np.int64),
        neighbours=np.empty(count * most, np.int32),
        shares=np.empty(count * most),
    )
    done = eliminate_nodes(graph, candidates, most, star, room)
    entries = room.ends[done - 1] if done else 0
    return Factor(
        nodes=room.nodes[:done],
        inverses=room.inverses[:done],
        ends=np.diff(room.ends[:done], prepend=0),  # counts, until the pieces are joined
        neighbours=room.neighbours[:entries].copy(),
        shares=room.shares[:entries].copy(),
    )


def factor_laplacian(edges: Edges) -> Factor:
    """Eliminate the nodes in rounds, those with the fewest edges first. It uses up the edges."""
    graph = Graph(
        heads=np.full(edges.nodes, -1, np.int64),
        following=np.empty(edges.ends.size, np.int64),
        targets=edges.ends.ravel(),
        weights=edges.weights,
        degrees=np.zeros(edges.nodes, np.int64),
    )
    attach_edges(graph)
    star = _new_star(edges.nodes)
    remaining = np.random.default_rng(0).permutation(edges.nodes)
    pieces = []
    while len(remaining):
        degrees = graph.degrees[remaining]
        rank = len(degrees) // 4
        most = max(2, int(np.partition(degrees, rank)[rank]))  # two are eliminated exactly
        candidates = remaining[degrees <= most]
        size = max(1, _AT_A_TIME // most)
        for first in range(0, len(candidates), size):
            pieces.append(_eliminate(graph, candidates[first : first + size], most, star))
        remaining = remaining[graph.degrees[remaining] >= 0]
    factor = Factor(*map(np.concatenate, zip(*pieces, strict=True)))
    return factor._replace(ends=factor.ends.cumsum())


def solve_laplacian(factor: Factor, values: Array) -> Array:
    """A solution for each column of ``values``, which has a row for each node."""
    width = values.shape[1]
    solution = np.zeros((len(values), padded(width)))
    solution[:, :width] = values
    solve_factored(factor, solution)
    return solution[:, :width]

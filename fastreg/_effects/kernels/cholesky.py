"""A randomised approximate Cholesky factor of a graph's Laplacian.

Eliminating a node links all its neighbours to one another, which would soon fill the graph in.
Following Gao, Kyng and Spielman, a random tree among them stands in for those links. It has the
same expected weights, and fewer edges than the node had. Splitting each edge into copies, which
are drawn apart, makes the factor closer and dearer.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.compiler import helper, kernel
from ..._kernels.simd.grids import LINE_NUMBERS, lines
from ..._types import Array
from .groups import Groups

EXACT_STAR = 5  # levels of a group that are all linked, which takes at most two edges a row


class Star(NamedTuple):
    """Scratch for one node's distinct neighbours, with a place for every node."""

    places: Array  # each node's place among the neighbours, or -1
    nodes: Array
    weights: Array
    links: Array  # for each, the first of a list of the half-edges that lead to it
    copies: Array  # the length of that list
    order: Array  # of the neighbours, lightest first
    tails: Array  # the weight of those from each place in that order on
    seed: Array


class Graph(NamedTuple):
    """Edge ``e`` has the half-edges ``2e`` and ``2e + 1``, each in the list of one of its ends."""

    heads: Array  # each node's first half-edge, or -1
    following: Array
    targets: Array
    weights: Array  # of the edges. Zero marks one that is gone
    degrees: Array  # -1 for a node that is eliminated


class Factor(NamedTuple):
    """For each node in the order of elimination, the shares of its weight by neighbour."""

    nodes: Array
    inverses: Array  # of the nodes' weights, or 0 for the last of a connected part
    ends: Array  # of each node's neighbours
    neighbours: Array
    shares: Array


@helper
def _uniform(seed: Array) -> float:
    """Knuth's linear congruential generator, so that every run gives the same factor."""
    seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(seed[0] >> np.uint64(11)) * 2.0**-53


@helper
def _meet(star: Star, count: int, node: int, weight: float) -> int:
    """Add an edge to a star of ``count`` neighbours, and return their new count."""
    if star.places[node] >= 0:
        star.weights[star.places[node]] += weight
        star.copies[star.places[node]] += 1
        return count
    star.places[node] = count
    star.nodes[count] = node
    star.weights[count] = weight
    star.copies[count] = 1
    return count + 1


@helper
def _arrange(star: Star, count: int) -> None:
    """Shell-sort the neighbours by weight, sum their tails, and clear their places."""
    order = star.order
    for i in range(count):
        order[i] = i
        star.places[star.nodes[i]] = -1
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for i in range(gap, count):
            moving = order[i]
            at = i
            while at >= gap and star.weights[order[at - gap]] > star.weights[moving]:
                order[at] = order[at - gap]
                at -= gap
            order[at] = moving
    total = 0.0
    for i in range(count - 1, -1, -1):
        total += star.weights[order[i]]
        star.tails[i] = total


@helper
def _draw_edge(star: Star, count: int, i: int, chance: float) -> tuple[int, float]:
    """A heavier partner for the ``i``-th lightest neighbour, and the weight of their edge."""
    drawn = chance * star.tails[i + 1]
    low = i + 1
    span = count - low
    while span > 1:
        half = span // 2
        low += half if star.tails[low + half] > drawn else 0
        span -= half
    weight = star.weights[star.order[i]] * (star.tails[i + 1] / star.tails[0])
    return star.nodes[star.order[low]], weight


@kernel
def eliminate_groups(
    groups: Groups, first: int, stop: int, codes: Array, star: Star, ends: Array, weights: Array
) -> int:
    """List the edges that some groups leave among one other set's levels, and count them."""
    edges = 0
    for g in range(first, stop):
        count = 0
        for r in range(groups.bounds[g], groups.bounds[g + 1]):
            count = _meet(star, count, codes[r], groups.weights[r] if len(groups.weights) else 1.0)
        _arrange(star, count)
        if count <= EXACT_STAR:
            for i in range(count):
                for j in range(i):
                    ends[0, edges] = star.nodes[i]
                    ends[1, edges] = star.nodes[j]
                    weights[edges] = star.weights[i] * (star.weights[j] / star.tails[0])
                    edges += 1
            continue
        for i in range(count - 1):
            ends[0, edges] = star.nodes[star.order[i]]
            ends[1, edges], weights[edges] = _draw_edge(star, count, i, _uniform(star.seed))
            edges += 1
    return edges


@helper
def _attach(graph: Graph, half: int, node: int) -> None:
    graph.following[half] = graph.heads[node]
    graph.heads[node] = half
    graph.degrees[node] += 1


@kernel
def attach_edges(graph: Graph) -> None:
    for half in range(len(graph.targets)):
        _attach(graph, half, graph.targets[half ^ 1])


@helper
def _collect(graph: Graph, node: int, star: Star) -> int:
    """Take a node's edges out of the graph and into the star. Return the count of neighbours."""
    count = 0
    half = graph.heads[node]
    while half >= 0:
        following = graph.following[half]
        if graph.weights[half >> 1] > 0:
            target = graph.targets[half]
            count = _meet(star, count, target, graph.weights[half >> 1])
            graph.following[half] = star.links[star.places[target]]
            star.links[star.places[target]] = half
            graph.weights[half >> 1] = 0.0
            graph.degrees[target] -= 1
        half = following
    graph.degrees[node] = -1
    return count


@kernel
def eliminate_nodes(
    graph: Graph, candidates: Array, most: int, copies: int, star: Star, factor: Factor
) -> int:
    """Eliminate the candidates that have at most so many edges, and return how many did."""
    done = 0
    entries = 0
    for node in candidates:
        if graph.degrees[node] > most:
            continue
        count = _collect(graph, node, star)
        _arrange(star, count)
        factor.nodes[done] = node
        factor.inverses[done] = 1.0 / star.tails[0] if count else 0.0
        for i in range(count):
            factor.neighbours[entries] = star.nodes[i]
            factor.shares[entries] = star.weights[i] * factor.inverses[done]
            entries += 1
        factor.ends[done] = entries
        done += 1
        for i in range(count - 1):
            half = star.links[star.order[i]]
            draws = min(copies, star.copies[star.order[i]])
            chance = _uniform(star.seed)
            for draw in range(draws):
                partner, weight = _draw_edge(star, count, i, (draw + chance) / draws)
                # The old edge is used again: its far half is still in the neighbour's list.
                following = graph.following[half]
                graph.weights[half >> 1] = weight / draws
                graph.targets[half ^ 1] = partner
                graph.degrees[graph.targets[half]] += 1
                _attach(graph, half, partner)
                half = following
    return done


@kernel
def solve_factored(factor: Factor, values: Array) -> None:
    """Multiply ``values``, with a row for each node, by the factored Laplacian's inverse."""
    x = lines(values)
    for v in range(values.shape[1] // LINE_NUMBERS):
        for i in range(len(factor.nodes)):
            own = x[factor.nodes[i], v]
            for e in range(factor.ends[i - 1] if i else 0, factor.ends[i]):
                x[factor.neighbours[e], v] += own * factor.shares[e]
            x[factor.nodes[i], v] = own * factor.inverses[i]
        for i in range(len(factor.nodes) - 1, -1, -1):
            own = x[factor.nodes[i], v]
            for e in range(factor.ends[i - 1] if i else 0, factor.ends[i]):
                own += x[factor.neighbours[e], v] * factor.shares[e]
            x[factor.nodes[i], v] = own

"""Approximate inverses of the levels' equations, from the cheapest to the strongest.

No one of them suits every panel. Where levels mix well, their weights are enough, and a factor
would be large. Where few rows link them, the weights alone take thousands of steps.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._data.panel import spans_of
from .._types import Array
from .conjugate import GiveUp, Operator
from .passes.shapes import Grouped

if TYPE_CHECKING:
    from .passes.laplacians import Edges

_FEW_LEVELS = 50  # whose directions conjugate gradients find sooner than a factor is made
_PATIENCE = 40  # steps that a fit with a factor costs at the least
_CHEAP_ROWS = 2_000_000  # over all steps: less work than loading the factor's kernels
# Costs, in those of one row in one step. An edge's is for its part in the factor and in its use.
_LEVEL_COST = 20
_EDGE_COST = 1000


class Stage(NamedTuple):
    precondition: Operator
    give_up: GiveUp | None = None  # says when to move on to the next stage, if there is one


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


def stages(grouped: Grouped, level_weights: Array) -> Iterator[Stage]:
    """``level_weights`` is for the sets but the largest. A stage is built only when asked for."""
    spans = spans_of(grouped.sizes)
    large = [s for s, size in enumerate(grouped.sizes) if size > _FEW_LEVELS]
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

    def by_set(residual: Array) -> Array:
        """Each large set as if it and the largest were the only two."""
        solution = by_level(residual)
        for s, solve in zip(large, set_solvers, strict=True):
            solution[spans[s]] = solve(residual[spans[s]])
        return solution

    yield Stage(by_set, partial(_is_factor_cheaper, grouped, pair_graphs) if pairs else None)

    pair_solvers = [_laplacians().solver_of(graph, grouped.rows) for graph in pair_graphs()]

    def by_pair(residual: Array) -> Array:
        """Also each pair of them. With one set's signs turned, their equations are a Laplacian."""
        solution = by_set(residual)
        for (s, t), solve in zip(pairs, pair_solvers, strict=True):
            both = solve(np.concatenate([residual[spans[s]], -residual[spans[t]]]))
            solution[spans[s]] += both[: grouped.sizes[s]]
            solution[spans[t]] -= both[grouped.sizes[s] :]
        return solution

    yield Stage(by_pair)

"""Approximate inverses of the levels' equations, from the cheapest to the strongest.

No one of them suits every panel. Where levels mix well, their weights are enough, and a factor
would fill in. Where few rows link them, the weights alone take thousands of steps.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._inputs.panel import spans_of
from ..._passes.effects.shapes import Grouped
from ..._types import Array
from .conjugate import Operator

_FEW_LEVELS = 50  # whose directions conjugate gradients find sooner than a factor is made
_PATIENCE = 50  # steps that cost about as much as a factor
_CHEAP_ROWS = 2_000_000  # over all steps: less work than loading the factor's kernels


class Stage(NamedTuple):
    precondition: Operator
    patience: int | None  # the steps that it is given, or None for the last stage


def stages(grouped: Grouped, level_weights: Array) -> Iterator[Stage]:
    """``level_weights`` is for the sets but the largest. A stage is built only when asked for."""
    spans = spans_of(grouped.sizes)
    large = [s for s, size in enumerate(grouped.sizes) if size > _FEW_LEVELS]
    inverses = 1 / level_weights[:, None]
    patience = max(_PATIENCE, _CHEAP_ROWS // grouped.rows)
    yield Stage(lambda residual: residual * inverses, patience if large else None)
    if not large:
        return

    from ..._passes.compiled import laplacians  # which imports Numba

    alone = {
        s: laplacians.factor_laplacian(laplacians.edges_through_groups(grouped, s)) for s in large
    }

    def by_set(residual: Array) -> Array:
        """Each large set as if it and the largest were the only two."""
        solution = residual * inverses
        for s, factor in alone.items():
            solution[spans[s]] = laplacians.solve_laplacian(factor, residual[spans[s]])
        return solution

    yield Stage(by_set, 3 * patience if len(large) > 1 else None)
    if len(large) == 1:
        return

    pairs = {
        (s, t): laplacians.factor_laplacian(laplacians.edges_between(grouped, s, t))
        for s, t in combinations(large, 2)
    }

    def by_pair(residual: Array) -> Array:
        """Also each pair of them. With one set's signs turned, their equations are a Laplacian."""
        solution = by_set(residual)
        for (s, t), factor in pairs.items():
            both = np.concatenate([residual[spans[s]], -residual[spans[t]]])
            first, second = np.split(
                laplacians.solve_laplacian(factor, both), [len(residual[spans[s]])]
            )
            solution[spans[s]] += first
            solution[spans[t]] -= second
        return solution

    yield Stage(by_pair, None)

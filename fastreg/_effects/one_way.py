"""Find the rows that two sets' effects separate together, exactly.

Raise some levels of one set, and lower some of the other, each by a *height*. A row at the low end
of y's range needs its first level to be no higher than its second, one at the high end needs the
reverse, and any other needs both. So rows are arrows between levels, and heights can differ only
between the graph's strongly connected components. The rows between those are separated. A worker
who is the only link between two firms, and has a count of 0 in one, makes such a row.
"""

from graphlib import TopologicalSorter
from itertools import combinations

import numpy as np

from .._data.panel import Panel
from .._types import Array
from .passes.engine import Engine


def _heights(tails: Array, heads: Array, nodes: int) -> Array:
    """Whole numbers that rise along each arrow which lies on no cycle, and along no other."""
    from scipy.sparse import csr_array  # slow to import
    from scipy.sparse.csgraph import connected_components

    graph = csr_array((np.ones(len(tails), bool), (tails, heads)), (nodes, nodes))
    count, parts = connected_components(graph, connection="strong")
    tails, heads = parts[tails], parts[heads]
    between = tails != heads
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for tail, head in zip(tails[between].tolist(), heads[between].tolist(), strict=True):
        sorter.add(head, tail)
    sorter.prepare()
    heights = np.zeros(count)
    height = 0
    while ready := sorter.get_ready():
        heights[list(ready)] = height
        sorter.done(*ready)
        height += 1
    return heights[parts]


def separating_effects(engine: Engine, panel: Panel, ends: Array) -> Array:
    """Effects that take rows only towards their ``ends``: all the rows that some pair of sets can.

    ``ends`` is -1 where y is the least that it can be, 1 where it is the most, and otherwise 0.
    """
    levels = panel.levels
    kept = True if panel.kept is None else panel.kept
    low, inside, high = (np.flatnonzero((ends == end) & kept) for end in (-1, 0, 1))
    effects = np.zeros(sum(levels.sizes))
    for s, t in combinations(range(len(levels.sizes)), 2):
        size = levels.sizes[s]
        first, second = levels.codes[s], levels.codes[t]
        # Levels with arrows both ways become one, which for counts leaves few arrows.
        roots = np.arange(size + levels.sizes[t], dtype=np.int32)
        engine.join_components(first[inside], second[inside], size, roots)
        tails = roots[np.append(first[low], second[high] + size)]
        heads = roots[np.append(second[low] + size, first[high])]
        apart = tails != heads
        if not apart.any():
            continue
        heights = _heights(tails[apart], heads[apart], len(roots))[roots]
        heights -= np.sort(heights)[len(heights) // 2]  # so that most levels stay where they are
        effects[levels.spans[s]] += heights[:size]
        effects[levels.spans[t]] -= heights[size:]
    return effects

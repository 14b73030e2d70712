"""Effects for rows that have no known level in some sets.

Sets that are nested, or lie in unconnected parts, share some of what they explain in one way among
many. So before an unseen set is averaged, it hands the others all that they could explain too. A
new worker then gets the mean of their own firm's workers, whichever set held the firm's effect.
"""

from collections.abc import Sequence

import numpy as np

from .._data.panel import EffectSet, spans_of
from .._types import Array
from .links import explain_by_parts
from .result import AbsorbedEffects


def handed_over(
    sets: Sequence[EffectSet], absorbed: AbsorbedEffects, table: Array, unseen: Sequence[int]
) -> tuple[Array, Array]:
    """A table by level in which the ``unseen`` sets average zero, and what all rows get besides.

    Together they add up to the same in every fitted row.
    """
    spans = spans_of([len(keys.levels) for keys in sets])
    level_weights = absorbed.relative_weights
    parts = None if absorbed.level_parts is None else absorbed.level_parts.astype(np.int64)
    table = table.copy()
    common = np.zeros(table.shape[1])
    others = list(range(len(sets)))
    # From fine to coarse, and never by the order in which the sets were given.
    for s in sorted(unseen, key=lambda s: (-len(sets[s].levels), sets[s].name)):
        others.remove(s)
        own = table[spans[s]]
        weights = level_weights[spans[s]] / level_weights[spans[s]].sum()
        if parts is not None and others:
            partitions = [parts[t, spans[s]] for t in others]
            for j in range(table.shape[1]):
                effects = explain_by_parts(own[:, j], weights, partitions)
                for t, partition, effect in zip(others, partitions, effects, strict=True):
                    own[:, j] -= effect[partition]
                    table[spans[t], j] += effect[parts[s, spans[t]]]
        mean = weights @ own
        own -= mean
        common += mean
    return table, common

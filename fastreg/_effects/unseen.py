"""Effects for rows that have no known level in some sets.

Sets that are nested, or lie in unconnected parts, share some of what they explain in one way among
many. So before an unseen set is averaged, it hands the others all that they could explain too. A
new worker then gets the mean of their own firm's workers, whichever set held the firm's effect.
"""

from collections.abc import Sequence

import numpy as np

from .._data.panel import EffectSet, spans_of
from .._types import Array, Record
from .links import explain_by_parts


def level_shares(record: Record) -> Array:
    """In proportion to each level's fitted weight, wherever the fit had need to keep that."""
    if "level_weights" in record:
        return record["level_weights"]
    return record["level_shares"] if "level_shares" in record else np.ones(len(record["effects"]))


def handed_over(
    sets: Sequence[EffectSet], record: Record, table: Array, unseen: Sequence[int]
) -> tuple[Array, Array]:
    """A table by level in which the ``unseen`` sets average zero, and what all rows get besides.

    Together they add up to the same in every fitted row.
    """
    spans = spans_of([len(keys.levels) for keys in sets])
    shares = level_shares(record)
    parts = record["level_parts"].astype(np.int64) if "level_parts" in record else None
    table = table.copy()
    common = np.zeros(table.shape[1])
    others = list(range(len(sets)))
    # From fine to coarse, and never by the order in which the sets were given.
    for s in sorted(unseen, key=lambda s: (-len(sets[s].levels), sets[s].name)):
        others.remove(s)
        own = table[spans[s]]
        weights = shares[spans[s]] / shares[spans[s]].sum()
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

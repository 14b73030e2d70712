"""The rank of a panel's dummies, which is the effects' degrees of freedom.

Two sets have their levels less their connected parts. A further set adds its levels, less what it
shares with the others. Nearly always that is only what it shares with them in pairs, and random
effects that cancel in every row can show so. If they do not, as for age, period and cohort, the
dummies' products are factored.
"""

from collections.abc import Sequence

import numpy as np

from .._data.panel import RowLevels
from .._types import Array
from .links import NULL_NOISE, Links, explain_by_parts

MOST_FACTORED = 8000  # levels beside the largest set, whose products take 0.5 GB
_MOST_STEPS = 300  # that the search for a proof may take


def count_distinct(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _factored_rank(links: Links, sets: Sequence[int]) -> int:
    """By pivoted Cholesky. The first set is the largest, and is eliminated beforehand."""
    from scipy.linalg.lapack import dpstrf
    from scipy.sparse import csr_array

    sizes = links.levels.sizes
    groups = links.codes(sets[0])
    firsts = np.cumsum([0, *(sizes[s] for s in sets[1:])])
    places = np.column_stack([links.codes(s) + firsts[i] for i, s in enumerate(sets[1:])])
    starts = np.arange(len(groups) + 1) * places.shape[1]
    dummies = csr_array((np.ones(places.size), places.ravel(), starts), (len(groups), firsts[-1]))
    # Unlike the groups' means, one row of each leaves whole numbers, whose products are exact.
    examples = np.full(sizes[sets[0]], -1)
    examples[groups] = np.arange(len(groups))
    differences = dummies - dummies[examples[groups]]
    products = (differences.T @ differences).toarray(order="F")
    lengths = np.sqrt(products.diagonal().clip(1.0))
    products /= lengths
    products /= lengths[:, None]
    rounding = 16 * len(products) * np.finfo(float).eps
    rank = dpstrf(products, tol=rounding, lower=1, overwrite_a=1)[2]
    return int(np.count_nonzero(examples >= 0) + rank)


def _shared_in_pairs(links: Links, s: int, others: Sequence[int]) -> int:
    """How many of a set's directions lie in the span of those that it shares with each other."""
    partitions = [links.parts(s, t) for t in others]
    counts = [count_distinct(parts) for parts in partitions]
    split = [parts for parts, count in zip(partitions, counts, strict=True) if count > 1]
    if len(split) < 2 or max(counts) == links.levels.sizes[s]:
        return max(counts)
    levels = RowLevels(np.array(split, np.int32), tuple(int(parts.max()) + 1 for parts in split))
    return rank_of(Links(links.engine, levels, None))


def _hand_over(links: Links, null: Array, s: int, others: Sequence[int]) -> bool:
    """Move a set's ``null`` effects to the others' in place, if their pairs explain them."""
    spans = links.levels.spans
    own = null[spans[s]]
    partitions = [links.parts(s, t) for t in others]
    effects = explain_by_parts(own, np.ones(len(own)), partitions, _MOST_STEPS)
    explained = sum(effect[parts] for effect, parts in zip(effects, partitions, strict=True))
    if not np.abs(own - explained).max() < NULL_NOISE:
        return False
    for t, effect in zip(others, effects, strict=True):
        null[spans[t]] += effect[links.parts(t, s)]
    return True


def _separable_set(links: Links, null: Array | None, sets: Sequence[int]) -> int | None:
    """A set that shares nothing with the others but what it does in pairs."""
    for s in reversed(sets):
        others = [t for t in sets if t != s]
        if null is not None:
            if _hand_over(links, null, s, others):
                return s
        elif any(count_distinct(links.parts(s, t)) == links.levels.sizes[s] for t in others):
            return s  # another set is nested in it
    return None


def rank_of(links: Links) -> int:
    """Exact, unless over `MOST_FACTORED` levels need factoring. Pairs count even then."""
    sizes = links.levels.sizes
    if len(sizes) == 1:
        return count_distinct(links.codes(0))
    sets = sorted(range(len(sizes)), key=lambda s: -sizes[s])
    null = None if links.null is None else links.null.copy()
    rank = 0
    while len(sets) > 2:
        s = _separable_set(links, null, sets)
        if s is None:
            if sum(sizes[t] for t in sets[1:]) <= MOST_FACTORED:
                return rank + _factored_rank(links, sets)
            s = sets[-1]
            null = None  # it does not cancel without that set
        sets.remove(s)
        rank += sizes[s] - _shared_in_pairs(links, s, sets)
    s, t = sets
    parts = 1 + max(links.parts(s, t).max(), links.parts(t, s).max())
    return rank + sizes[s] + sizes[t] - int(parts)

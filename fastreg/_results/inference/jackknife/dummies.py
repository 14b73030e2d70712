"""The sets of effects that are not nested in the clusters, which each leave-out fits afresh.

Their dummies become features, less what the nested sets explain of them. The real features are
already orthogonal to all the effects, so the two are whitened apart.
"""

from typing import NamedTuple

import numpy as np

from ...._data.columns import Deferred, Rows
from ...._data.panel import Effects, EffectSet, Levels, Panel, RowLevels
from ...._effects.absorb import Within
from ...._effects.rows import FittedRows
from ...._effects.slopes import LevelBasis
from ...._errors import SizeError, check_memory, listing
from ...._source.design import Layout
from ...._source.source import Source
from ...._types import Array
from ..scores import kept_weights

_MOST_DUMMIES = 1000
_SPANNED = 1e-10  # of a dummy's sum of squares: what is left of one that others span
_CURE = 'Use "cluster" errors, or cluster by something that holds each of those levels whole.'


class Dummies(NamedTuple):
    levels: Levels
    effects: Effects | None  # of the nested sets on them
    whitener: Array


class _SomeSets:
    """Some of a fit's sets. Any slopes are on a basis that is orthogonal within each level."""

    def __init__(
        self, fitted: FittedRows, sets: tuple[EffectSet, ...], chosen: Array, weights: Array
    ) -> None:
        keys = fitted.keys
        assert keys is not None
        sizes = tuple(keys.levels.sizes[s] for s in chosen)
        plain = RowLevels(keys.levels.codes[chosen], sizes)
        kept = weights > 0 if fitted.source.screened else None
        counts = tuple(np.bincount(codes, kept, size) for codes, size in zip(*plain, strict=True))
        variables: tuple[Array, ...] = ()
        self.slopes = None
        if any(sets[s].variables for s in chosen):
            variables = tuple(keys.variables[s] for s in chosen)
            own = None if kept is None else weights / weights.max()
            self.slopes = LevelBasis(keys.engine, plain, variables, own, counts)
        whole = tuple(own.astype(np.int64) for own in counts)
        self.panel = Panel(tuple(sets[s] for s in chosen), plain, whole, kept, variables)
        self.levels: Levels = plain if self.slopes is None else self.slopes.levels


def _loadings(levels: Levels) -> list[Array | float]:
    return [*[1.0] * (len(levels.sizes) - len(levels.loadings)), *levels.loadings]


def _dense(levels: Levels, effects: Effects | None, rows: Rows) -> Array:
    """Some rows of the dummies, less any ``effects``."""
    levels = levels.take(rows)
    count = levels.codes.shape[1]
    values = np.zeros((count, sum(levels.sizes)))
    values[np.arange(count), levels.codes + levels.firsts[:-1, None]] = np.vstack(
        [np.broadcast_to(own, count) for own in _loadings(levels)]
    )
    return values if effects is None else values - effects.at(rows)


def _cross_table(left: Levels, right: Levels, weights: Array) -> Array:
    """The products of two lots of dummies."""

    def block(s: int, t: int) -> Array:
        shape = left.sizes[s], right.sizes[t]
        cells = left.codes[s] * np.int64(shape[1]) + right.codes[t]
        own = weights * (_loadings(left)[s] * _loadings(right)[t])
        return np.bincount(cells, own, shape[0] * shape[1]).reshape(shape)

    return np.block(
        [[block(s, t) for t in range(len(right.sizes))] for s in range(len(left.sizes))]
    )


def _absorb_one(inner: _SomeSets, outer: Levels, weights: Array) -> tuple[Effects, Array]:
    """One set's effects on the dummies, which are means, and the products that those explain."""
    levels = inner.levels
    shared = _cross_table(levels, outer, weights)
    totals = shared[levels.spans[0], outer.spans[0]].sum(axis=1)
    means = shared / np.tile(np.where(totals > 0, totals, 1.0), len(levels.sizes))[:, None]
    return Effects(levels, means), shared.T @ means


def _absorb_several(
    fitted: FittedRows, inner: _SomeSets, outer: Levels, weights: Array
) -> tuple[Effects, Array]:
    """Several sets' effects on the dummies, and the products of what those leave."""
    assert fitted.keys is not None
    whole, count = fitted.source, sum(outer.sizes)
    dummies = Deferred(lambda rows: _dense(outer, None, rows), (whole.rows, count))
    own = weights[:, None] if whole.screened else None
    source = Source(Layout(count), [dummies], [], own, False, whole.origin, whole.route)
    within = Within(fitted.keys.engine, source, inner.panel, None, inner.slopes)
    table = within.table[:, :count].copy()
    table[inner.levels.spans[0]] += within.total.means
    effects = Effects(inner.levels, table / within.coordinates.scale[:-1])
    products = np.zeros((count, count))
    for start, stop in source.chunks():
        left = _dense(outer, effects, slice(start, stop)) * np.sqrt(weights[start:stop, None])
        products += left.T @ left
    return effects, products


def dummies_of(fitted: FittedRows, sets: tuple[EffectSet, ...], nested: list[bool]) -> Dummies:
    inside, outside = np.flatnonzero(nested), np.flatnonzero(np.logical_not(nested))
    sizes = np.array([len(keys.levels) * (1 + len(keys.variables)) for keys in sets])
    count = int(sizes[outside].sum())
    request = (
        f'"CR3" must fit the effects of {listing([sets[s].name for s in outside])} again without '
        f"each cluster, since they are not nested in the clusters. Those {count:,} effects"
    )
    if count > _MOST_DUMMIES:
        raise SizeError(f"{request} are over the limit of {_MOST_DUMMIES:,}. {_CURE}")
    check_memory(24 * count * int(sizes[inside].sum()), request, _CURE)

    weights = kept_weights(fitted.source)
    outer = _SomeSets(fitted, sets, outside, weights).levels
    products = _cross_table(outer, outer, weights)
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, np.inf)
    effects = None
    if len(inside):
        inner = _SomeSets(fitted, sets, inside, weights)
        if len(inside) == 1:
            effects, explained = _absorb_one(inner, outer, weights)
            products -= explained
        else:
            effects, products = _absorb_several(fitted, inner, outer, weights)
    values, axes = np.linalg.eigh(products / norms / norms[:, None])
    free = values > _SPANNED
    return Dummies(outer, effects, (axes[:, free] / np.sqrt(values[free])).T / norms)

"""The sets of effects that are not nested in the clusters, which each leave-out fits afresh.

Their dummies become features, less what the nested sets explain of them. The real features are
already orthogonal to all the effects, so the two are whitened apart.
"""

from typing import NamedTuple

import numpy as np

from ...._data.columns import Deferred, Rows
from ...._data.panel import Effects, EffectSet, Panel, RowLevels
from ...._effects.absorb import Within
from ...._effects.rows import FittedRows
from ...._errors import SizeError, check_memory, listing
from ...._source.design import Layout
from ...._source.source import Source
from ...._types import Array
from ..scores import kept_weights

MOST_DUMMIES = 1000
_SPANNED = 1e-10  # of a dummy's sum of squares: what is left of one that others span
_CURE = 'Use "cluster" errors, or cluster by something that holds each of those levels whole.'


def explained(effects: Effects, rows: Rows) -> list[Array]:
    """Each set's entries for some rows."""
    levels, table = effects
    sets = zip(levels.codes, levels.spans, strict=True)
    return [table[span].take(codes[rows], axis=0) for codes, span in sets]


def _some_sets(levels: RowLevels, chosen: Array) -> RowLevels:
    return RowLevels(levels.codes[chosen], tuple(levels.sizes[s] for s in chosen))


def _indicators(levels: RowLevels, rows: Rows) -> Array:
    places = levels.codes[:, rows] + levels.firsts[:-1, None]
    values = np.zeros((places.shape[1], sum(levels.sizes)))
    values[np.arange(len(values)), places] = 1.0
    return values


def _cross_table(left: RowLevels, right: RowLevels, weights: Array) -> Array:
    """The weight that each level on the left shares with each on the right."""

    def block(codes: Array, size: int, others: Array, width: int) -> Array:
        cells = codes * np.int64(width) + others
        return np.bincount(cells, weights, size * width).reshape(size, width)

    rights = list(zip(*right, strict=True))
    return np.block([[block(*own, *other) for other in rights] for own in zip(*left, strict=True)])


class Dummies(NamedTuple):
    levels: RowLevels
    effects: Effects | None  # of the nested sets
    whitener: Array

    def write(self, rows: Rows, out: Array) -> None:
        """Add them to zeros."""
        if self.effects is not None:
            for entries in explained(self.effects, rows):
                out -= entries[:, : out.shape[1]]
        for codes, first in zip(self.levels.codes, self.levels.firsts, strict=False):
            out[np.arange(len(out)), codes[rows] + first] += 1.0


def _absorb(
    fitted: FittedRows, sets: tuple[EffectSet, ...], inner: RowLevels, outer: RowLevels
) -> tuple[Effects, Array]:
    """The ``inner`` sets' effects on the ``outer`` ones' dummies, and the products of the rest."""
    assert fitted.keys is not None
    rows, count = fitted.source.rows, sum(outer.sizes)
    weights = kept_weights(fitted.source)
    kept = weights > 0
    dummies = Deferred(lambda some: _indicators(outer, some), (rows, count))
    own = weights[:, None] if fitted.source.screened else None
    route = fitted.source.route
    source = Source(Layout(count), [dummies], [], own, False, fitted.source.origin, route)
    counts = tuple(
        np.bincount(codes[kept], minlength=size) for codes, size in zip(*inner, strict=True)
    )
    panel = Panel(sets, inner, counts, None if kept.all() else kept)
    within = Within(fitted.keys.engine, source, panel, None)
    table = within.effects().copy()
    table[inner.spans[0]] += within.total.means / within.coordinates.scale[:-1]
    effects = Effects(inner, table)
    products = np.zeros((count, count))
    for start, stop in source.chunks():
        left = np.zeros((stop - start, count))
        Dummies(outer, effects, products).write(slice(start, stop), left)
        left *= np.sqrt(weights[start:stop, None])
        products += left.T @ left
    return effects, products


def dummies_of(fitted: FittedRows, sets: tuple[EffectSet, ...], nested: list[bool]) -> Dummies:
    assert fitted.keys is not None
    inside, outside = np.flatnonzero(nested), np.flatnonzero(np.logical_not(nested))
    inner, outer = (_some_sets(fitted.keys.levels, chosen) for chosen in (inside, outside))
    count = sum(outer.sizes)
    request = (
        f'"CR3" must fit the effects of {listing([sets[s].name for s in outside])} again without '
        f"each cluster, since they are not nested in the clusters. Their {count:,} levels"
    )
    if count > MOST_DUMMIES:
        raise SizeError(f"{request} are over the limit of {MOST_DUMMIES:,}. {_CURE}")
    check_memory(24 * count * sum(inner.sizes), request, _CURE)

    weights = kept_weights(fitted.source)
    products = _cross_table(outer, outer, weights)
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, 1.0)
    effects = None
    if len(inside) == 1:  # whose effects are means
        shared = _cross_table(inner, outer, weights)
        totals = shared[:, outer.spans[0]].sum(axis=1, keepdims=True)
        effects = Effects(inner, shared / np.where(totals > 0, totals, 1.0))
        products = products - shared.T @ effects.table
    elif len(inside):
        effects, products = _absorb(fitted, tuple(sets[s] for s in inside), inner, outer)
    values, axes = np.linalg.eigh(products / norms / norms[:, None])
    free = values > _SPANNED
    return Dummies(outer, effects, (axes[:, free] / np.sqrt(values[free])).T / norms)

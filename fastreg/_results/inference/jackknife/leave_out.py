"""How far the parameters move without each cluster.

In whitened parameters all the rows' products are the identity. If a cluster's are ``A`` and its
score is ``s``, leaving it out takes ``inv(I - A) s`` from them. Where ``A`` has an eigenvalue of 1,
the other clusters do not determine that combination.
"""

import operator
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...._data.panel import first_levels
from ...._effects.passes.engine import Engine
from ...._errors import check_memory
from ...._source.source import kept_rows
from ...._threads import run_blocks, split
from ...._types import Array
from ..dependence import Way
from .rows import Regression

_LITTLE_ROOM = 1e-6  # 1 less a leverage, under which that difference has too few digits
_MANY = 100  # clusters, from which the series is short
_MOST_CONDITION = 1e10  # for the series, whose terms are not whitened
_UNSEEN = 0.01  # of the classical variance
_LARGE = 2**14  # numbers in a cluster, which repay calls of its own
_IN_CACHE = 2**18  # numbers
_AT_ONCE = 2**22


def _solve(products: Array, right: Array) -> tuple[Array, Array, Array]:
    """``pinv(I - products) @ right`` for a stack, then the null vectors' places in it, and them."""
    left = np.eye(products.shape[1]) - products
    doubtful = np.flatnonzero(np.einsum("gij,gij->g", products, products) > 0.9)
    rooms, axes = np.linalg.eigh(left[doubtful])
    null = rooms < _LITTLE_ROOM
    # Those directions are settled later, so any stiffness there will do.
    left[doubtful] += (axes * null[:, None]) @ axes.transpose(0, 2, 1)
    return np.linalg.solve(left, right), doubtful[null.nonzero()[0]], axes.transpose(0, 2, 1)[null]


def _batches(sizes: Array, most: int) -> Iterator[slice]:
    """Runs whose sizes add up to about the ``most``."""
    starts = np.flatnonzero(np.diff(first_levels(sizes)[:-1] // max(most, 1), prepend=-1))
    return (slice(*ends) for ends in pairwise([*starts.tolist(), len(sizes)]))


class LeaveOuts:
    """Every cluster's leave-out, by whichever of three ways suits its size and leverage.

    Attributes
    ----------
    changes
        Of shape (k, clusters, whitened parameters): the estimates less those without a cluster.
    lost, losers
        Rows of the combinations that some cluster takes with it, and which cluster that is.
    """

    def __init__(self, regression: Regression, way: Way, engine: Engine) -> None:
        source = regression.source
        self._regression = regression
        self._codes = way.codes
        self._engine = engine
        self._kept = kept = kept_rows(source) if source.screened else None
        self._sizes = np.bincount(way.codes if kept is None else way.codes[kept], None, way.size)
        self._bounds = first_levels(self._sizes)
        size = 16 * source.targets * way.size * regression.padded
        check_memory(size, f"{way.size:,} clusters", "Use fewer clusters, or fewer targets.")
        self.changes = np.zeros((source.targets, way.size, regression.width))
        self.lost = np.zeros((0, regression.width))
        self.losers = np.zeros(0, int)
        self._order: Array | None = None

        left = self._sizes > 0
        is_many = left.sum() >= max(_MANY, 2 * regression.width)
        if is_many and not regression.in_numpy and regression.condition < _MOST_CONDITION:
            left &= self._by_series() | self._hidden_from_series()
        large = self._sizes * regression.padded >= _LARGE
        large &= self._sizes > regression.width
        self._by_products(np.flatnonzero(left & large))
        self._by_rows(np.flatnonzero(left & ~large))
        if len(self.lost):
            self._recover()

    def _sorted_rows(self) -> Array:
        if self._order is None:
            self._order = self._engine.order_by_group(self._codes, self._kept, self._bounds)
        return self._order

    def _record(self, clusters: Array, changes: Array, places: Array, lost: Array) -> None:
        self.changes[:, clusters] = changes.transpose(2, 0, 1)
        if len(places):
            self.lost = np.vstack([self.lost, lost])
            self.losers = np.append(self.losers, clusters[places])

    def _recover(self) -> None:
        """Fit to the other rows whatever they do determine of what a cluster dominates.

        That is so beside a gross outlier. Only the rest is lost.
        """
        regression = self._regression
        directions = regression.whitening.T @ self.lost.T
        products = np.zeros((len(self.lost), len(self.lost)))
        crossed = np.zeros((len(self.lost), regression.padded))
        for place, rows in regression.blocks():
            others = (rows @ directions) * (self._codes[place, None] != self.losers)
            products += others.T @ others
            crossed += others.T @ rows
        is_lost = np.ones(len(self.lost), bool)
        for g in np.unique(self.losers):
            own = np.flatnonzero(self.losers == g)
            rooms, axes = np.linalg.eigh(products[np.ix_(own, own)])
            self.lost[own] = axes.T @ self.lost[own]
            found = rooms > max(regression.least_room, 1e-14 * rooms[-1])
            is_lost[own] = ~found
            sums = axes[:, found].T @ crossed[own]
            scores = (
                sums[:, regression.residuals].T + self.changes[:, g] @ regression.whitening @ sums.T
            )
            self.changes[:, g] -= (scores / rooms[found]) @ self.lost[own[found]]
        self.lost, self.losers = self.lost[is_lost], self.losers[is_lost]

    def _by_series(self) -> Array:
        """Try every cluster, and mark those whose leverage is too high."""
        from .kernels.series import sum_series  # which imports Numba

        regression = self._regression
        order = self._sorted_rows()
        whitening = np.ascontiguousarray(regression.whitening.T)
        bread = whitening @ whitening.T
        unsettled = self._sizes * regression.padded > _AT_ONCE  # too large to hold
        targets = range(regression.source.features, regression.source.columns)

        def add_up(start: int, stop: int) -> None:
            bounds = self._bounds[start : stop + 1]
            if bounds[0] == bounds[-1]:
                return
            rows = regression.load(order[bounds[0] : bounds[-1]])
            totals = np.empty((stop - start, regression.padded))
            for changes, target in zip(self.changes, targets, strict=True):
                sum_series(rows, bounds - bounds[0], target, bread, totals, unsettled[start:stop])
                np.matmul(totals, whitening, out=changes[start:stop])

        starts = [batch.start for batch in _batches(self._sizes, _IN_CACHE // regression.padded)]
        edges = np.unique([*starts, *np.flatnonzero(unsettled), len(unsettled)]).tolist()
        batches = [(start, stop) for start, stop in pairwise(edges) if not unsettled[start]]

        def task(first: int, last: int) -> None:
            for start, stop in batches[first:last]:
                add_up(start, stop)

        if batches:
            run_blocks(task, split(len(batches), 4 * _IN_CACHE, 1))
        return unsettled

    def _hidden_from_series(self) -> Array:
        """Mark the clusters that dominate a combination which the scores hardly show."""
        products = self.changes[0].T @ self.changes[0]
        variances, axes = np.linalg.eigh(np.nan_to_num(products))
        if variances.min(initial=1.0) >= _UNSEEN:
            return np.zeros(len(self._sizes), bool)
        unseen = self._regression.whitening.T @ axes[:, variances < _UNSEEN]
        own = [np.square(rows @ unseen).sum(axis=1) for _, rows in self._regression.blocks()]
        return np.bincount(self._codes, np.concatenate(own), len(self._sizes)) > 0.5

    def _by_products(self, clusters: Array) -> None:
        """Large clusters, as many in one pass as there is room for the products of."""
        regression = self._regression
        width = regression.width
        transform = np.vstack(
            [regression.whitening, np.eye(regression.padded)[regression.residuals]]
        )
        size = max(1, _AT_ONCE // regression.padded**2)
        for start in range(0, len(clusters), size):
            some = clusters[start : start + size]
            if regression.is_delicate:
                products = self._products(some, transform)
            else:
                products = transform @ self._products(some, None) @ transform.T
            self._record(some, *_solve(products[:, :width, :width], products[:, :width, width:]))

    def _products(self, clusters: Array, transform: Array | None) -> Array:
        """The rows are read in their own order, and sorted by cluster a block at a time."""
        regression = self._regression
        places = np.full(len(self._sizes), -1, np.int32)
        places[clusters] = np.arange(len(clusters))
        codes = places.take(self._codes)
        is_all = self._sizes[clusters].sum() == self._bounds[-1] and codes.min() >= 0
        chosen = None if is_all else np.flatnonzero(codes >= 0)
        size = max(_IN_CACHE // regression.padded, 4 * regression.padded)
        width = regression.padded if transform is None else len(transform)

        def task(first: int, last: int) -> Array:
            products = np.zeros((len(clusters), width, width))
            for start in range(first, last, size):
                place = slice(start, min(start + size, last))
                some = place if chosen is None else chosen[place]
                rows = regression.load(some)
                own = codes[some]
                bounds = first_levels(np.bincount(own))
                if (own[1:] < own[:-1]).any():
                    rows = rows.take(self._engine.order_by_group(own, None, bounds), axis=0)
                if transform is not None:
                    rows = rows @ transform.T
                for g in np.flatnonzero(np.diff(bounds)):
                    z = rows[bounds[g] : bounds[g + 1]]
                    products[g] += z.T @ z
            return products

        count = len(codes if chosen is None else chosen)
        return run_blocks(task, split(count, 4 * regression.padded, size), operator.iadd)

    def _by_rows(self, clusters: Array) -> None:
        """Small clusters, in stacks of about one size."""
        classes = np.ceil(2 * np.log2(self._sizes[clusters]))
        for own in np.unique(classes):
            alike = clusters[classes == own]
            for batch in _batches(self._sizes[alike], _IN_CACHE // self._regression.padded):
                self._stack(alike[batch])

    def _stack(self, clusters: Array) -> None:
        regression = self._regression
        sizes = self._sizes[clusters]
        steps = np.arange(sizes.max())
        present = steps < sizes[:, None]
        rows = regression.load(self._sorted_rows()[(self._bounds[clusters, None] + steps)[present]])
        z = np.zeros((*present.shape, regression.width))
        z[present] = rows @ regression.whitening.T
        residuals = np.zeros((*present.shape, regression.source.targets))
        residuals[present] = rows[:, regression.residuals]
        across = z.transpose(0, 2, 1)
        if len(steps) >= regression.width:
            self._record(clusters, *_solve(across @ z, across @ residuals))
            return
        # The cluster's block of the hat matrix is the smaller, and has the same eigenvalues.
        held_out, places, null = _solve(z @ across, residuals)
        lost = np.array([vector @ z[g] for g, vector in zip(places, null, strict=True)])
        self._record(clusters, across @ held_out, places, lost)

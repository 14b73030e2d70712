"""Hendricks and Koenker's sandwich, with Hall and Sheather's bandwidth.

The planes of the quantiles q - h and q + h hold 2h of each row's distribution between them, so
their gap at a row gives its density.
"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from ..._cholesky import inverse_root
from ..._types import Array
from .band import Vertex
from .rows import Rows

_LEAST_TAIL = 5.01  # observations beyond the quantile. With 5, 95% intervals cover about 85%
_MANY_EACH = 10  # rows between the planes, for each parameter
_MOST_LEVERAGE = 0.45
_MOST_CROSSED = 0.25  # of the weight
_WILD = 1e6  # a residual whose rounding can hide the gap between the planes
_LEAST_SEEN = 0.1  # of the rows that should lie between the planes, in a coefficient's direction


def bandwidth(q: float, count: int) -> float:
    """For 95% intervals, and halved until both neighbours are quantiles, as in R's quantreg."""
    normal = NormalDist()
    x = normal.inv_cdf(q)
    h = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(x) ** 2 / (2 * x * x + 1) / count) ** (1 / 3)
    while h >= min(q, 1 - q):
        h /= 2
    return float(h)


class Sandwiches:
    """One for each quantile. ``rows`` may be fewer than ``every``, if duplicates were merged."""

    def __init__(self, every: Rows, rows: Rows, count: int, unit: float) -> None:
        self.rows = rows
        self.count = count  # of observations
        self.identity = np.eye(len(rows.axes))
        weights = every.weights
        self.heaviest = 1.0  # observation's weight
        self.spread = self.identity * every.weight  # the force's covariance, over q (1 - q)
        if every.source.has_counts:
            self.heaviest = 1 / unit
            self.spread /= unit
        elif weights is not None:
            self.heaviest = weights.max()
            self.spread = every.products(weights * weights)
        self.covariances: list[Array] = []
        self.unseen = np.zeros_like(self.identity)

    def levels(self, q: float) -> Array:
        """The quantile, and its neighbours if there are enough observations to judge it by."""
        if min(q, 1 - q) * self.count < _LEAST_TAIL or self.count <= len(self.identity):
            return np.array([q])
        h = bandwidth(q, self.count)
        return np.array([q, q - h, q + h])

    def _is_tied(self, vertex: Vertex, h: float) -> bool:
        """Whether so many rows lie on the plane that y has no density there."""
        weights = self.rows.weights
        on_plane = (vertex.residuals <= vertex.rounding) & (vertex.residuals >= -vertex.rounding)
        if weights is None:
            return int(np.count_nonzero(on_plane)) - len(vertex.point) > h / 2 * self.count
        own = np.minimum(weights[vertex.basis], self.heaviest).sum()
        return bool(weights[on_plane].sum() - own > h / 2 * self.rows.weight)

    def add(self, q: float, vertex: Vertex, neighbours: Iterator[Vertex]) -> None:
        """The covariance of the quantile's point, which is 0 where the data cannot give one."""
        h = bandwidth(q, self.count)
        is_judged = len(self.levels(q)) > 1 and not self._is_tied(vertex, h)
        found = self._covariance(q, h, *neighbours) if is_judged else None
        self.covariances.append(np.zeros_like(self.identity) if found is None else found)

    def _seen(self, between: Array, low: Vertex, h: float) -> Array:
        """The moments of the rows between the planes, over their expectation.

        A row or two that alone make up a direction show too little, and are left out.
        """
        rows = self.rows
        weights = np.ones(len(between)) if rows.weights is None else rows.weights[between]
        expected = 2 * h * rows.weight
        seen = rows.products(weights, between) / expected
        # Every rare direction has a row in the basis, whose length shows how rare it is.
        lengths = low.simplex.lengths[low.simplex.basis]
        if len(between) > _MANY_EACH * len(seen) and lengths.max() ** 2 * _MANY_EACH > len(between):
            z = rows.gather(between).z
            solved = np.linalg.inv(seen + 1e-6 * self.identity) @ z
            leverages = (solved * z).sum(axis=0) * np.minimum(weights, self.heaviest) / expected
            lone = leverages > _MOST_LEVERAGE
            seen -= (z[:, lone] * weights[lone]) @ z[:, lone].T / expected
        return seen

    def _covariance(self, q: float, h: float, low: Vertex, high: Vertex) -> Array | None:
        rows = self.rows
        rounding = low.rounding + high.rounding
        between = np.flatnonzero((low.residuals > rounding) & (high.residuals < -rounding))
        if not len(between):
            return None
        # Of a rare dummy's rows none may lie there, and then nothing shows their density.
        seen = self._seen(between, low, h)
        unseen = np.zeros_like(seen)
        if inverse_root(seen - _LEAST_SEEN * self.identity) is None:
            shares, directions = np.linalg.eigh(seen)
            directions = directions[:, shares < _LEAST_SEEN]
            if 2 * directions.shape[1] > len(seen) > len(between):
                return None
            unseen = directions @ directions.T
        with np.errstate(invalid="ignore"):
            densities = np.subtract(low.residuals, high.residuals, out=low.residuals)
            crossed = np.flatnonzero(~(densities > rounding))
        # Planes that cross in many rows are no quantiles, as without an intercept that is needed.
        inverted = crossed[densities[crossed] < -rounding]
        weight = len(inverted) if rows.weights is None else rows.weights[inverted].sum()
        if weight > _MOST_CROSSED * rows.weight:
            return None
        densities[crossed] = np.inf  # which gives a density of 0
        far = np.abs(high.residuals[crossed])
        if len(wild := crossed[(far > _WILD) & (far < np.inf)]):
            gaps = (high.point - low.point) @ rows.gather(wild).z
            densities[wild] = np.where(gaps > rounding, gaps, np.inf)
        np.divide(2 * h if rows.weights is None else 2 * h * rows.weights, densities, out=densities)
        curvature = rows.products(densities)
        root = inverse_root(curvature + unseen * (1e-9 * curvature.trace()))
        if root is None:
            return None
        self.unseen += unseen
        inverse = root.T @ root
        return q * (1 - q) * inverse @ self.spread @ inverse

    def meats(self) -> tuple[Array, Array]:
        """Each covariance over the square of its size, and the sizes."""
        covariances = np.array(self.covariances)
        sizes = np.sqrt(covariances.diagonal(axis1=1, axis2=2).max(axis=1, initial=0.0))
        sizes[sizes == 0] = 1.0
        return covariances / sizes[:, None, None] ** 2, sizes

    def known(self) -> Array | None:
        """The projection on the directions in which every density was seen, unless that is all."""
        if not self.unseen.any():
            return None
        shares, directions = np.linalg.eigh(self.unseen)
        known = directions[:, shares < 0.5]
        return known @ known.T

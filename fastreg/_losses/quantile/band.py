"""The exact minimum, from a band of the rows that lie nearest to a point.

As in Portnoy and Koenker's method, the other rows are taken to stay on their sides, which a pass
then verifies. Any that did not join the band. So a poor start costs time, and nothing else.
"""

from typing import NamedTuple

import numpy as np

from ..._errors import check_memory
from ..._types import Array
from .approach import Descent, approach, first_descent
from .rows import Rows, sample_of, scatter
from .simplex import ROUNDING, TIED, TINY, Simplex

_SAFETY = 10  # rows in a band, for each that is expected to change sides


class Vertex(NamedTuple):
    point: Array
    residuals: Array  # (m,): infinite for a row that does not count
    loss: float  # without the penalty
    rounding: float  # of a residual
    above: Array  # (m,): the side that each row outside the band counts on
    band: Array  # the places of its rows
    simplex: Simplex

    @property
    def basis(self) -> Array:
        """The places of the rows that the plane passes through."""
        places = self.simplex.basis - self.simplex.first
        return self.band[places[places >= 0]]


def _band_size(rows: Rows) -> int:
    """One whose pivots cost about as much as another pass, which would narrow it."""
    u = len(rows.axes)
    return 200 + 20 * u + rows.count // (20 * u + 100)


def _size_of(rows: Rows, point: Array) -> float:
    """That of the terms of a residual. A typical y is 1 or less."""
    return 0.01 + float(np.linalg.norm(point)) * (1.0 if rows.in_memory else rows.stretch)


def _rounding_of(rows: Rows, point: Array) -> float:
    return 4 * ROUNDING * _size_of(rows, point) * len(point) ** 0.5


def _nearest(rows: Rows, residuals: Array, size: int) -> Array:
    """The places of about ``size`` rows with the least residuals."""
    if 2 * size >= rows.count:
        return np.flatnonzero(residuals < np.inf)
    sizes = np.abs(residuals[rows.sample])
    place = size * len(sizes) // rows.count
    limit = np.partition(sizes, place)[place]
    near = np.flatnonzero((residuals <= limit) & (residuals >= -limit))
    return near[sample_of(len(near), None, 2 * size)]


def _untied(residuals: Array, places: Array, rounding: float) -> Array:
    """These rows' residuals, with those that are only rounding made tiny on the same side."""
    values = residuals[places]
    sizes = np.abs(values)
    tiny = np.where(values > 0, TINY, -TINY) * scatter(places)
    return np.where((sizes == 0) | ((sizes > TIED) & (sizes <= rounding)), tiny, values)


def _least(places: Array, keys: Array, count: int) -> Array:
    return places if len(places) <= count else places[keys.argpartition(count)[:count]]


def finish(rows: Rows, q: float, start: Array, residuals: Array, force: Array, size: int) -> Vertex:
    """From the residuals and the force at the ``start``, and a first band of about that size."""
    terms = _size_of(rows, start)
    simplex = Simplex(start, force, rows.lasso, terms, rows.weight)
    first_rounding = ROUNDING * terms
    above = residuals > 0
    band = np.zeros(0, int)
    joining = _nearest(rows, residuals, size)
    while True:
        band = np.append(band, joining)
        check_memory(
            16 * len(band) * (len(start) + 10),
            f"A quantile fit with {len(band):,} rows on or near its plane",
            "Fit fewer rows or features.",
        )
        simplex.add(rows.gather(joining), _untied(residuals, joining, first_rounding), q)
        rays = simplex.solve()
        point = start + simplex.move
        point[simplex.zeros] = 0.0
        after, _, loss = rows.survey_one(point, q)
        rounding = max(_rounding_of(rows, point), _rounding_of(rows, start))
        changed = (after > 0) != above
        changed[band] = False
        crossed = np.flatnonzero(changed)
        crossed = crossed[np.abs(after[crossed]) > rounding]
        if len(crossed) > len(band):  # those that the move met first
            before = _untied(residuals, crossed, first_rounding)
            crossed = _least(crossed, np.abs(before / after[crossed]), len(band))
        joining = crossed
        if rays and len(band) < rows.count:
            joining = np.union1d(crossed, _in_the_way(rows, rays, residuals, band))
        if not len(joining):
            return Vertex(point, after, loss, rounding, above, band, simplex)


def _in_the_way(rows: Rows, rays: list[Array], residuals: Array, band: Array) -> Array:
    """The rows outside the band that a move along the rays meets first, as a rare dummy's are."""
    direction = (1 + scatter(np.arange(len(rays)))) @ np.array(rays)
    rates = rows.with_target(np.zeros(len(residuals))).survey_one(direction, 0.5)[0]
    rates[band] = 0.0
    sizes = np.abs(rates)
    moved = np.flatnonzero((sizes > 1e-9) & (sizes < np.inf))
    delays = np.abs(residuals[moved]) / sizes[moved]
    return _least(moved, delays, len(band))


def _finish_tied(rows: Rows, q: float, start: Array, size: int) -> Vertex | None:
    """Start from a sample's vertex, if many rows lie on it. None if few do.

    Steps stall at such a kink. Its rows may count on either side, so they get targets at random,
    and steps on those share them out until the force all but vanishes.
    """
    places = sample_of(rows.source.rows, rows.weights, 2000 + 2 * size)
    some = rows.take(places, None if rows.weights is None else rows.weights[places])
    residuals, force, _ = some.survey_one(start, q)
    vertex = finish(some, q, start, residuals, force, some.count)
    on_plane = np.count_nonzero(np.abs(vertex.residuals) <= vertex.rounding) - len(start)
    if on_plane * rows.count < size * some.count:
        return None
    residuals, _, _ = rows.survey_one(vertex.point, q)
    tied = np.flatnonzero(np.abs(residuals) <= _rounding_of(rows, vertex.point))
    y = np.copysign(1e100, residuals)
    y[tied] = scatter(tied) - 0.5
    shaken = rows.with_target(y)
    # Slopes that are not 0 stay so under a tiny move, and their penalties' force is constant.
    far = np.where(rows.lasso > 0, np.sign(vertex.point) * rows.lasso, 0.0)
    descent = Descent(np.zeros(len(start)), 1 / (1 + len(tied)), rows.lasso * (far == 0), -far)
    (shares,) = approach(shaken, [descent], np.array([q]), size / _SAFETY)
    residuals[tied] = TINY * np.clip(shares[tied], -1e20, 1e20)
    return finish(rows, q, vertex.point, residuals, descent.force, _wider(size, descent))


def _wider(size: int, descent: Descent) -> int:
    return int(np.clip(_SAFETY * descent.imbalance, size / 2, 4 * size))


def minimise(rows: Rows, q: Array, guesses: Array) -> list[Vertex]:
    """A minimiser for each quantile. They share passes, and the guesses only save time."""
    size = _band_size(rows)
    is_few = rows.count <= 3 * size
    descents = [first_descent(rows, guesses, level) for level in q]
    residuals = approach(rows, descents, q, np.inf if is_few else size / _SAFETY)
    vertices = []
    for level, descent, own in zip(q.tolist(), descents, residuals, strict=True):
        vertex = None
        if not is_few and _SAFETY * descent.imbalance > 4 * size:
            vertex = _finish_tied(rows, level, descent.point, size)
        first = rows.count if is_few else _wider(size, descent)
        vertices.append(vertex or finish(rows, level, descent.point, own, descent.force, first))
    return vertices

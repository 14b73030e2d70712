"""The exact minimum, from a band of the rows that lie nearest to a point.

As in Portnoy and Koenker's method, the other rows are taken to stay on their sides, which a pass
then verifies. Any that did not join the band. So a poor start costs time, and nothing else.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._errors import check_memory
from ..._types import Array
from ..sample import sample_of, scatter
from .approach import Descent, approach, first_descent, measured_descent
from .interior import interior_point
from .rows import Rows
from .simplex import ROUNDING, TIED, TINY, Simplex

_SAFETY = 8  # rows in a band, for each that is expected to change sides
_MANY_AXES = 100  # past which pivots from afar cost more than the interior-point method
_STALLED = 6  # times the band that was hoped for


class Start(NamedTuple):
    point: Array
    residuals: Array
    descent: Descent  # which has the force there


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


class Band:
    """From the residuals and the force at the ``start``, with about ``size`` rows at first."""

    def __init__(
        self, rows: Rows, q: float, start: Array, residuals: Array, force: Array, size: int
    ) -> None:
        self.rows = rows
        self.q = q
        self.start = start
        self.above = residuals > 0
        self.residuals: Array | None = residuals
        self.simplex = Simplex(start, force, rows.lasso, _size_of(rows, start), rows.weight)
        self.places = np.zeros(0, int)
        self._join(_nearest(rows, residuals, size))

    def _at_start(self, places: Array) -> Array:
        """These rows' residuals. Those that are only rounding are made tiny, on the same side."""
        if self.residuals is None:
            self.residuals = self.rows.survey_one(self.start, self.q)[0]
        sizes = np.abs(self.residuals[places])
        is_rounding = (sizes == 0) | ((sizes > TIED) & (sizes <= ROUNDING * self.simplex.size))
        sizes[is_rounding] = TINY * scatter(places[is_rounding])
        return np.where(self.above[places], sizes, -sizes)

    def _first_met(self, places: Array, rates: Array) -> Array:
        """Of rows that a move nears at these rates, enough to double the band."""
        count = len(self.places)
        if len(places) <= count:
            return places
        return places[np.abs(self._at_start(places) / rates).argpartition(count)[:count]]

    def _in_the_way(self, rays: list[Array]) -> Array:
        """Rows outside the band that a move along the rays meets, as a rare dummy's are."""
        direction = (1 + scatter(np.arange(len(rays)))) @ np.array(rays)
        rates = self.rows.hypothesis(direction)
        rates[self.places] = 0.0
        np.abs(rates, out=rates)
        moved = np.flatnonzero(rates > 1e-9)
        return self._first_met(moved, rates[moved])

    def _join(self, places: Array) -> None:
        """Widen the band and solve it, and again until its rows hold the point in every way."""
        while len(places):
            self.places = np.append(self.places, places)
            check_memory(
                16 * len(self.places) * (len(self.start) + 10),
                f"A quantile fit with {len(self.places):,} rows on or near its plane",
                "Fit fewer rows or features.",
            )
            self.simplex.add(self.rows.gather(places), self._at_start(places), self.q)
            rays = self.simplex.solve()
            if not rays or len(self.places) == self.rows.count:
                break
            places = self._in_the_way(rays)
        self.point = self.start + self.simplex.move
        self.point[self.simplex.zeros] = 0.0
        self.point[np.abs(self.point) < TIED] = 0.0  # only the breaking of ties moved these

    def vertex(self, survey: tuple[Array, float] | None = None) -> Vertex:
        """Verify the point, or mend it. ``survey`` is its residuals and loss, if they are known."""
        rows = self.rows
        while True:
            after, loss = survey or rows.survey_one(self.point, self.q)[::2]
            rounding = max(_rounding_of(rows, self.point), _rounding_of(rows, self.start))
            changed = (after > 0) != self.above
            changed[self.places] = False
            crossed = np.flatnonzero(changed)
            crossed = crossed[np.abs(after[crossed]) > rounding]
            if not len(crossed):
                found = self.point, after, loss, rounding, self.above, self.places, self.simplex
                return Vertex(*found)
            self._join(self._first_met(crossed, after[crossed]))
            survey = None


def _wider(size: int, descent: Descent) -> int:
    return int(np.clip(_SAFETY * descent.imbalance, size / 2, _STALLED * size))


def _on_kink(rows: Rows, q: float, point: Array, size: int) -> Start:
    """Many rows lie on this plane, and each may count on either side.

    They get targets at random, and steps on those share them out until the force all but vanishes.
    """
    residuals = rows.survey_one(point, q)[0]
    rounding = _rounding_of(rows, point)
    tied = np.flatnonzero((residuals <= rounding) & (residuals >= -rounding))
    y = np.copysign(1e100, residuals)
    y[tied] = scatter(tied) - 0.5
    # Slopes that are not 0 stay so under a tiny move, and their penalties' force is constant.
    bias = -np.sign(point) * rows.lasso
    rate = 1 / (1 + len(tied)) / rows.mean_weight
    descent = Descent(np.zeros(len(point)), rate, rows.lasso * (bias == 0), rows.mean_weight, bias)
    shares = approach(rows.with_target(y), [descent], np.array([q]), size / _SAFETY)[0]
    residuals[tied] = TINY * np.clip(shares[tied], -1e20, 1e20)
    return Start(point, residuals, descent)


def _is_near(descent: Descent, size: int) -> bool:
    return _SAFETY * descent.imbalance <= _STALLED * size


def _minimum_of_some(rows: Rows, places: Array, q: float, point: Array) -> Vertex:
    some = rows.take(places, None if rows.weights is None else rows.weights[places])
    residuals, force, _ = some.survey_one(point, q)
    return Band(some, q, point, residuals, force, some.count).vertex()


def _from_sample(rows: Rows, q: float, point: Array, size: int) -> Start:
    """Steps stall near a kink where many rows are tied. A sample's minimum often is that kink."""
    places = sample_of(rows.source.rows, rows.weights, 1000 + size)
    vertex = _minimum_of_some(rows, places, q, point)
    on_plane = np.count_nonzero(np.abs(vertex.residuals) <= vertex.rounding) - len(point)
    if on_plane * rows.count >= size * len(places):
        return _on_kink(rows, q, vertex.point, size)
    descent = measured_descent(rows, vertex.point) or first_descent(rows, vertex.point[None], q)
    residuals = approach(rows, [descent], np.array([q]), size / _SAFETY)[0, : rows.source.rows]
    return Start(descent.point, residuals, descent)


def _band_from(rows: Rows, q: float, start: Start, size: int) -> Band:
    descent = start.descent
    return Band(rows, q, start.point, start.residuals, descent.force, _wider(size, descent))


def _from_interior(rows: Rows, q: float, point: Array, size: int) -> Band:
    point, gap = interior_point(rows, q, point)
    is_zero = (rows.lasso > 0) & (np.abs(point) < 1e3 * gap)
    near = np.flatnonzero(np.abs(rows.survey_one(point, q)[0]) < 1e3 * gap)
    if len(near) <= size:
        point = np.where(is_zero, 0.0, point)
        residuals, force, _ = rows.survey_one(point, q)
        return Band(rows, q, point, residuals, force, 2 * len(near) + size // 10)
    near = near[sample_of(len(near), None, 2 * size)]
    unpenalised = Rows(rows.source, rows.weights, rows.coordinates, rows.axes, 0 * rows.lasso)
    point = _minimum_of_some(unpenalised, near, 0.5, point).point
    point[(rows.lasso > 0) & (np.abs(point) < 1e3 * gap)] = 0.0
    return _band_from(rows, q, _on_kink(rows, q, point, size), size)


def _after_stall(rows: Rows, q: float, point: Array, size: int) -> Band:
    if rows.count <= 3 * size:  # a sample would be most of the rows
        return _from_interior(rows, q, point, size)
    start = _from_sample(rows, q, point, size)
    if _is_near(start.descent, size):
        return _band_from(rows, q, start, size)
    return _from_interior(rows, q, start.point, size)


def minimise(rows: Rows, q: Array, guesses: Array) -> Iterator[Vertex]:
    """A minimiser for each quantile. They share passes, and the guesses only save time.

    Any that cannot share the last pass is finished only when it is asked for.
    """
    m = rows.source.rows
    size = _band_size(rows)
    is_few = rows.count <= 3 * size
    is_wide = len(rows.axes) > _MANY_AXES
    descents = [first_descent(rows, guesses, level) for level in q]
    enough = size / _SAFETY
    if is_few:  # only the interior-point method gains from a start
        enough = 0.0 if is_wide else np.inf
    out = approach(rows, descents, q, enough)
    bands = {}
    for t, descent in enumerate(descents):
        if not is_wide if is_few else _is_near(descent, size):
            first = rows.count if is_few else _wider(size, descent)
            bands[t] = Band(rows, q[t], descent.point, out[t, :m], descent.force, first)
            bands[t].residuals = None  # their room is used again
    losses = np.zeros(len(q))
    if shared := list(bands):
        points = np.array([band.point for band in bands.values()])
        losses[shared] = rows.survey(points, q[shared], out, np.array(shared, np.int64))[1]
    for t, descent in enumerate(descents):
        if t in bands:
            yield bands[t].vertex((out[t, :m], losses[t]))
        else:
            yield _after_stall(rows, q[t], descent.point, size).vertex()

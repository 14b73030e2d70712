"""The rows of a quantile fit, in coordinates where features, targets and weights are all near 1.

A *point* gives the hypothesis ``z @ point``, for a row's whitened features ``z``. A row's *pull* is
its weight times q if it lies above the hypothesis, and times q - 1 if not. The sum of the pulls
times ``z`` is the *force* on the point: minus the gradient of the loss.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._passes.levels import Coded
from ..._solvers.direct.precision import moments_of
from ..._source.source import Coordinates, Source, load
from ..._threads import run_blocks, split
from ..._types import Array
from ..sample import SAMPLE_ROWS, sample_of

_FEW_NUMBERS = 2**14  # for which a kernel's call costs more than it saves
_ONE_THREAD = 2**18  # multiplications, past which BLAS wakes threads that then spin against ours
_MANY_LEVELS = 60  # past which looking up their effects costs less than reading their dummies
_PADDING = 8  # the longest vector
_MOST_STRETCH = 1e3  # of the whitening, past which the features' own moments lose too many digits


class Gathered(NamedTuple):
    z: Array  # (u, rows)
    y: Array
    weights: Array


def _survey(
    source: Source, coordinates: Coordinates, planes: Array, q: Array, out: Array, places: Array
) -> Array:
    """For each plane, the sums of the pulls times each feature, times 1 and times the residual."""
    from ..._passes.compiled.slabs import Slabs  # these import Numba
    from .kernels.survey import survey_rows

    slabs = Slabs(source, coordinates)
    q = np.array(q)

    def task(start: int, stop: int) -> Array:
        sums = np.zeros((len(planes), planes.shape[1] + 1))
        for slab in slabs.between(start, stop):
            survey_rows(slab.reader, slab.start, slab.stop, planes, q, places, out, sums)
        return sums

    edges = split(source.rows, 0.15 * (planes.shape[1] + 4) * (len(q) + 2))
    return run_blocks(task, edges, lambda total, part: total + part)


class Rows:
    """``axes``, of shape (u, n + 1), whitens the shifted features followed by a 1.

    ``weights`` are None if they are all 1. ``lasso`` is the penalty on each entry of a point.
    """

    def __init__(
        self,
        source: Source,
        weights: Array | None,
        coordinates: Coordinates,
        axes: Array,
        lasso: Array,
    ) -> None:
        column = None if weights is None else weights[:, None]
        self.source = source.replace(source.inputs, source.outputs, column)
        self.weights = weights
        self.coordinates = coordinates
        self.axes = axes
        self.lasso = lasso
        self.count = source.rows if weights is None else int(np.count_nonzero(weights))
        self.weight = float(self.count if weights is None else weights.sum())
        self.mean_weight = self.weight / self.count
        numbers = source.rows * source.columns
        self.in_memory = numbers <= _FEW_NUMBERS or source.route.in_numpy(1e6 + 40 * numbers)

    def take(self, places: Array, weights: Array | None) -> "Rows":
        """Some of the rows, with other weights, and their share of the penalty."""
        share = (len(places) if weights is None else weights.sum()) / self.weight
        source = self.source.take(places)
        return Rows(source, weights, self.coordinates, self.axes, self.lasso * share)

    def with_target(self, y: Array) -> "Rows":
        shift, scale = map(np.copy, self.coordinates)
        shift[-2] = 0.0
        scale[-2] = 1.0
        source = self.source.replace(self.source.inputs, [y[:, None]], None)
        other = Rows(source, self.weights, Coordinates(shift, scale), self.axes, self.lasso)
        other.in_memory = self.in_memory
        if self.in_memory:
            other._whole = self._whole._replace(y=y)
        elif "_coded" in vars(self):
            other._coded = self._coded
        return other

    @cached_property
    def without_target(self) -> "Rows":
        """Whose residuals are minus the hypothesis."""
        return self.with_target(np.zeros(self.source.rows))

    def _whiten(self, source: Source, start: int, stop: int) -> Gathered:
        values, weights, _ = load(source, start, stop, self.coordinates)
        y = values[-1].copy()
        values[-1] = 1.0
        z = np.empty((len(self.axes), stop - start))
        size = _ONE_THREAD // self.axes.size if 0 < self.axes.size <= _ONE_THREAD // 16 else len(y)
        for first in range(0, len(y), size):
            z[:, first : first + size] = self.axes @ values[:, first : first + size]
        return Gathered(z, y, weights)

    @cached_property
    def _whole(self) -> Gathered:
        return self._whiten(self.source, 0, self.source.rows)

    def gather(self, places: Array) -> Gathered:
        if self.in_memory:
            return Gathered(*(part.take(places, axis=-1) for part in self._whole))
        return self._whiten(self.source.take(places), 0, len(places))

    @cached_property
    def sample(self) -> Array:
        return sample_of(self.source.rows, self.weights)

    @cached_property
    def small_sample(self) -> Gathered:
        return self.gather(sample_of(self.source.rows, self.weights, SAMPLE_ROWS // 8))

    def new_residuals(self, planes: int) -> Array:
        """Room for `survey` to write in."""
        return np.empty((planes, self.source.rows + _PADDING))

    def survey(self, points: Array, q: Array, out: Array, places: Array) -> tuple[Array, Array]:
        """The force on each point, and its loss. The residuals go to those ``places`` of ``out``.

        A row that does not count has an infinite residual.
        """
        m = self.source.rows
        if self.in_memory:
            z, y, weights = self._whole
            residuals = y - points @ z
            pulls = (residuals > 0) + (q[:, None] - 1)
            if self.weights is not None:
                pulls *= weights
            losses = np.einsum("ki,ki->k", pulls, residuals)
            if self.count < m:
                residuals[:, weights == 0] = np.inf
            out[places, :m] = residuals
            return pulls @ z.T, losses

        planes = points @ self.axes
        if self.source.layout.summed_by_level > _MANY_LEVELS:
            each = zip(planes, q, places, strict=True)
            sums = np.array([self._survey_by_level(*one, out) for one in each])
        else:
            sums = _survey(self.source, self.coordinates, planes, q, out, places)
        return sums[:, :-1] @ self.axes.T, sums[:, -1]

    @cached_property
    def _coded(self) -> Coded:
        with np.errstate(invalid="ignore"):  # a row that does not count may have no level
            return Coded(self.source.replace(self.source.inputs, [], None))

    def _survey_by_level(self, plane: Array, q: float, place: int, out: Array) -> Array:
        """`_survey` of the numbers alone, with the levels' effects taken off y."""
        source, coded = self.source, self._coded
        shift, scale = self.coordinates
        y = source.target_values()[:, 0] * scale[-2] - shift[-2]
        y -= coded.effects(shift[:-2], plane[:-1])
        numbers = coded.numbers.replace(source.inputs, [y[:, None]], source.weights)
        centre = np.append(coded.of_numbers(shift), [0.0, 0.0])
        own = np.append(coded.of_numbers(plane), plane[-1])[None]
        coordinates = Coordinates(centre, np.ones(len(centre)))
        (sums,) = _survey(numbers, coordinates, own, np.array([q]), out, np.array([place]))
        pulls = np.add(out[place, : source.rows] > 0, q - 1, out=y)
        if source.weights is not None:
            pulls *= source.weight_values()
        return np.append(coded.times(shift[:-2], pulls, sums[:-2]), sums[-2:])

    def survey_one(self, point: Array, q: float) -> tuple[Array, Array, float]:
        """The residuals, the force and the loss."""
        out = self.new_residuals(1)
        forces, losses = self.survey(point[None], np.array([q]), out, np.zeros(1, np.int64))
        return out[0, : self.source.rows], forces[0], losses[0]

    def hypothesis(self, point: Array) -> Array:
        """Which is 0 for a row that does not count."""
        if self.in_memory:
            return point @ self._whole.z * (self._whole.weights > 0)
        values = self.without_target.survey_one(-point, 0.5)[0]
        if self.count < len(values):
            values[values == np.inf] = 0.0
        return values

    def times(self, pulls: Array) -> Array:
        """The sum of ``z`` times these, which are 0 for rows that do not count."""
        if self.in_memory:
            return self._whole.z @ pulls
        signed = self.with_target(np.copysign(1.0, pulls))
        signed.source = signed.source.replace(
            signed.source.inputs, signed.source.outputs, np.abs(pulls)[:, None]
        )
        return 2 * signed.survey_one(np.zeros(len(self.axes)), 0.5)[1]

    @cached_property
    def stretch(self) -> float:
        """How many times whitening enlarges the features' rounding errors."""
        values = load(self.source.take(self.sample[::64]), 0, len(self.sample[::64]))[0][:-1]
        sizes = np.abs(values - self.coordinates.shift[:-2, None]).mean(axis=1)
        return max(float((np.abs(self.axes[:, :-1]) @ sizes).max(initial=0)), 1.0)

    def products(self, weights: Array, places: Array | None = None) -> Array:
        """The weighted sum of ``z z'``, over the rows at any ``places`` or else over all."""
        if self.in_memory:
            z = self._whole.z if places is None else self._whole.z.take(places, axis=1)
            return (z * weights) @ z.T
        source = self.source if places is None else self.source.take(places)
        source = source.replace(source.inputs, source.outputs, weights[:, None])
        if self.stretch > _MOST_STRETCH:
            chunks = (self._whiten(source, *chunk) for chunk in source.chunks())
            return np.sum([(z * shares) @ z.T for z, _, shares in chunks], axis=0)
        source.has_counts = False
        n = source.features
        moments = moments_of(source, extended=False).select(np.arange(n), np.arange(0))
        shift, scale = moments.coordinates
        axes = self.axes.copy()
        axes[:, n] += axes[:, :n] @ (shift[:n] / scale[:n] - self.coordinates.shift[:n])
        axes[:, :n] /= scale[:n]
        return axes @ moments.matrix() @ axes.T / scale[-1]

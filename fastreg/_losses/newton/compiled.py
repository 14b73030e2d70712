"""The same passes by one kernel, which reads the rows where they lie, on all the threads."""

from typing import NamedTuple

import numpy as np

from ..._data.columns import Part
from ..._kernels.reduce import FOLD_ROWS, add_triangles
from ..._moments.moments import Moments
from ..._moments.promise import FLOAT_ROUNDOFF
from ..._passes.compiled.reduce import WIDE, row_cost
from ..._passes.compiled.slabs import Slabs
from ..._problem.losses import Likelihood, Poisson
from ..._source.design import Layout
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from .driver import FAR
from .kernels.working import Step, weigh_rows
from .passes import Passes, Weighed
from .targets import Targets
from .working import LEAST_BESIDE_SCORE, Working, least_weight

_NANOSECONDS = 3  # for a row's loss
_TILE = 256  # rows


class _Sums(NamedTuple):
    loss: float
    movement: float
    products: Array
    gradient: Array  # and then the working rows' weight


def _fold(total: _Sums, part: _Sums) -> _Sums:
    add_triangles(total.products, part.products)
    moved = max(total.movement, part.movement)
    return _Sums(total.loss + part.loss, moved, total.products, total.gradient + part.gradient)


class CompiledPasses(Passes):
    def __init__(self, loss: Likelihood, targets: Targets) -> None:
        super().__init__(loss, targets)
        source = targets.source
        self._outputs = source.outputs + ([] if source.offset is None else [source.offset])
        self._rows = source.replace(source.inputs, self._outputs, source.weights)
        # Sparse rows, many levels and long rows each have a better way to their moments.
        self.fuses = source.sparse is None and self._coded is None and source.columns <= WIDE

    def _with_features(self, *features: Array) -> Source:
        """The same rows count."""
        source, weights = self.targets.source, self.targets.weights
        inputs: list[Part] = [feature[:, None] for feature in features]
        outputs = [self.targets.y[:, None], *self._outputs[1:]]
        part = None if weights is None else weights[:, None]
        layout = Layout(len(inputs))
        return Source(layout, inputs, outputs, part, False, source.origin, source.route)

    def _sum(
        self, rows: Source, shift: Array, point: Array, change: Array, out: Array, fused: bool
    ) -> _Sums:
        """Fill ``out`` if it has columns. Otherwise sum the products if fused, or the gradient."""
        n = rows.features
        coordinates = rows.identity()
        coordinates.shift[:n] = shift
        slabs = Slabs(rows, coordinates)
        is_poisson = isinstance(self.loss, Poisson)
        floors = LEAST_BESIDE_SCORE, least_weight(self.targets.mean)
        step = Step(point, change, is_poisson, *floors, FAR)
        size = n + 2 if fused else 0

        def task(start: int, stop: int) -> _Sums:
            products = np.zeros((2, size, size))
            gradient = np.zeros(0 if fused or out.size else n + 2)
            total = most = 0.0
            for slab in slabs.between(start, stop):
                place = slab.reader, slab.start, slab.stop
                loss, moved = weigh_rows(*place, step, products, out, gradient)
                total += loss
                most = max(most, moved)
            return _Sums(total, most, products, gradient)

        cost = _NANOSECONDS + (row_cost(n + 1) if fused else n / 2)
        return run_blocks(task, split(rows.rows, cost, FOLD_ROWS if fused else _TILE), _fold)

    def _deviance(self, loss: float) -> float:
        return max(2 * (loss if isinstance(self.loss, Poisson) else loss + self.saturated), 0.0)

    def gradient_at(self, centre: Array, point: Array) -> tuple[float, Array, float]:
        sums = self._sum(self._rows, centre, point, 0 * point, np.empty((2, 0)), fused=False)
        return self._deviance(sums.loss), sums.gradient[:-1], sums.gradient[-1]

    def _weigh(
        self, rows: Source, shift: Array, point: Array, change: Array, fused: bool
    ) -> Weighed:
        n = rows.features
        out = np.empty((2, 0 if fused else rows.rows))
        loss, moved, products, _ = self._sum(rows, shift, point, change, out, fused)
        deviance = self._deviance(loss)
        if not fused:
            return Weighed(deviance, moved, Working(*out))
        about = Coordinates(np.append(shift, [point[0], 0.0]), np.ones(n + 2))
        noise = products[0].diagonal() * FLOAT_ROUNDOFF
        moments = Moments(products, about, noise, n, self.targets.count, 0.0, FLOAT_ROUNDOFF)
        return Weighed(deviance, moved, None, moments)

    def at_hypothesis(self, h: Array, before: Array) -> Weighed:
        point, change = np.array([[0.0, 1.0, 0.0], [0.0, 1.0, -1.0]])
        return self._weigh(self._with_features(h, before), np.zeros(2), point, change, fused=False)

    def at_level(self, level: float) -> tuple[float, float]:
        rows = self._with_features(self.targets.y)  # a source needs a feature, and y is at hand
        found = self._weigh(rows, np.zeros(1), np.array([level, 0.0]), np.zeros(2), fused=True)
        assert found.moments is not None
        return found.deviance, found.moments.means[1]

    def at_point(self, centre: Array, point: Array, origin: Array, shift: Array | None) -> Weighed:
        if not self.fuses:
            return super().at_point(centre, point, origin, None)
        about = centre if shift is None else shift
        both = np.array([point, point - origin])
        both[:, 0] += (both[:, 1:] * (about - centre)).sum(axis=1)
        return self._weigh(self._rows, about, both[0], both[1], fused=shift is not None)

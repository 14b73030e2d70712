"""Residual sums and predictions, by the kernels."""

import numpy as np

from ..._double_double import DoubleDouble
from ..._kernels.sweep import sweep_tiles
from ..._kernels.sweep_in_place import sweep_in_place
from ..._moments.sums import Plane, ResidualSums
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from . import sparse
from .slabs import Slab, Slabs


def _can_sweep_in_place(source: Source, coordinates: Coordinates) -> bool:
    if source.layout.terms is not None or source.screened or len(source.outputs) > 1:
        return False
    first = source.inputs[0]
    if not isinstance(first, np.ndarray) or first.dtype.kind != "f":
        return False
    if np.count_nonzero(coordinates.scale != 1):
        return False
    if len(source.inputs) == 1 and source.features > 1 and first.strides[1] == first.itemsize:
        return True
    return all(
        isinstance(part, np.ndarray)
        and part.dtype == first.dtype
        and part.strides[0] == part.itemsize
        for part in source.inputs
    )


class _Sweeper:
    def __init__(
        self, source: Source, coordinates: Coordinates, plane: Plane, extended: bool
    ) -> None:
        self.slabs = Slabs(source, coordinates, extended)
        # Plain copies, or each layout of them would be compiled anew.
        slopes = np.array(plane.slopes, np.float64, order="C")
        self.plane = Plane(slopes, np.array(plane.levels, np.float64), float(plane.target_share))
        self.extended = extended
        self.in_place = not extended and _can_sweep_in_place(source, coordinates)
        self.single = getattr(source.inputs[0], "itemsize", 8) == 4
        cost = (source.features + 2) * len(slopes) * (6 if extended else 1)
        self.edges = split(source.rows, cost, 32)

    def visit(self, slab: Slab, sums: Array | None, out: Array | None) -> float:
        arguments = slab.reader, slab.start, slab.stop, self.plane, sums, out
        if self.in_place:
            return sweep_in_place(*arguments, self.single or None)
        return sweep_tiles(*arguments, self.extended or None)


def predict(source: Source, coordinates: Coordinates, plane: Plane) -> tuple[Array, bool]:
    if source.sparse is not None:
        return sparse.predict(source, coordinates.shift, plane)
    sweeper = _Sweeper(source, coordinates, plane, extended=False)
    out = np.empty((source.rows, len(plane.slopes)))

    def task(start: int, stop: int) -> bool:
        return (
            sum(sweeper.visit(slab, None, out) for slab in sweeper.slabs.between(start, stop)) == 0
        )

    return out, run_blocks(task, sweeper.edges, min)


def _add(total: Array, part: Array) -> Array:
    with np.errstate(all="ignore"):
        if total.ndim == 2:
            return total + part
        precise = DoubleDouble(*total) + DoubleDouble(*part)
    return np.array([precise.high, precise.low])


def sweep(source: Source, coordinates: Coordinates, plane: Plane, extended: bool) -> ResidualSums:
    if source.sparse is not None and not extended and (coordinates.scale == 1).all():
        return sparse.sweep(source, coordinates.shift, plane)
    sweeper = _Sweeper(source, coordinates, plane, extended)
    n = source.features
    shape = (len(plane.slopes), n + 2)

    def task(start: int, stop: int) -> Array:
        sums = np.zeros((2, *shape) if extended else shape)
        for slab in sweeper.slabs.between(start, stop):
            sweeper.visit(slab, sums, None)
        return sums

    sums = run_blocks(task, sweeper.edges, _add)
    if extended:
        sums = sums[0]
    return ResidualSums(sums[:, :n], sums[:, n], sums[:, n + 1])

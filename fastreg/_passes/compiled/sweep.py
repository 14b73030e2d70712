"""The kernels' passes that take one sweep: residual sums, predictions, extents and products."""

from functools import reduce

import numpy as np

from ..._double_double import DoubleDouble
from ..._kernels.extents import LaneSums, measure_columns
from ..._kernels.precise import add_dense_product, add_sparse_product
from ..._kernels.simd.numbers import LANES, padded
from ..._kernels.sweep import sweep_tiles
from ..._kernels.sweep_in_place import sweep_in_place
from ..._moments.sums import ColumnSums, Plane, ResidualSums
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array, Matrix
from . import many, sparse
from .slabs import Slab, Slabs

_PRODUCT_TARGETS = 8  # from which predictions are a matrix product. They fill a vector
_SWEPT_TARGETS = 32  # and the same for the residuals and the gradient
_SWEPT_SLOPES = 2048  # in all
_SIDE = 256  # of the blocks that are copied, which stay in cache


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
    if len(plane.slopes) >= _PRODUCT_TARGETS:
        return many.predict(source, coordinates, plane)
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
    is_many = len(plane.slopes) >= _SWEPT_TARGETS and plane.slopes.size >= _SWEPT_SLOPES
    if is_many and not extended and source.sparse is None:
        return many.sweep(source, coordinates, plane, sliced=False)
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


def _add_extents(first: ColumnSums, second: ColumnSums) -> ColumnSums:
    with np.errstate(all="ignore"):
        return ColumnSums(
            first.kept + second.kept,
            first.weight + second.weight,
            first.total + second.total,
            first.squares + second.squares,
            np.minimum(first.low, second.low),
            np.maximum(first.high, second.high),
        )


def measure_about(source: Source, scale: Array, centre: Array) -> ColumnSums:
    if source.sparse is not None and (scale == 1).all():
        return sparse.measure_about(source, centre)
    slabs = Slabs(source, Coordinates(np.zeros_like(scale), scale))

    def task(start: int, stop: int) -> ColumnSums:
        sums = LaneSums(*np.zeros((4, source.columns, LANES)))
        sums.low[:] = np.inf
        sums.high[:] = -np.inf
        kept = 0
        weight = 0.0
        for slab in slabs.between(start, stop):
            count, slab_weight = measure_columns(slab.reader, slab.start, slab.stop, centre, sums)
            kept += count
            weight += slab_weight
        # Lane by lane, since NumPy is slow to reduce along so short an axis.
        with np.errstate(all="ignore"):
            return ColumnSums(
                kept,
                weight,
                total=reduce(np.add, sums.total.T),
                squares=reduce(np.add, sums.squares.T),
                low=reduce(np.minimum, sums.low.T),
                high=reduce(np.maximum, sums.high.T),
            )

    # A block's lanes cost as much to set up and to fold as some 50 rows do to read.
    multiple = 256 if source.columns > 1024 else 32
    return run_blocks(task, split(source.rows, 1.5 * source.columns, multiple), _add_extents)


def precise_product(matrix: Matrix, values: DoubleDouble) -> DoubleDouble:
    """``matrix.T @ values``, for ``values`` of shape (rows, k)."""
    height, width = matrix.shape
    parts = np.array([values.high.T, values.low.T], order="C")
    sums = np.zeros((2, parts.shape[1], padded(width)))
    if isinstance(matrix, np.ndarray):
        for left in range(0, width, _SIDE):
            for top in range(0, height, _SIDE):
                piece = matrix[top : top + _SIDE, left : left + _SIDE]
                block = np.zeros((len(piece), padded(piece.shape[1])))
                block[:, : piece.shape[1]] = piece
                add_dense_product(block, parts[:, :, top:], sums[:, :, left:])
    else:
        entries = matrix.tocoo()
        data = entries.data.astype(np.float64)
        add_sparse_product(data, entries.row, entries.col, parts, sums)
    return DoubleDouble(sums[0, :, :width].T, sums[1, :, :width].T)

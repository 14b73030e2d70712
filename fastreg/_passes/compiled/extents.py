"""Each column's sums and range, by the kernels."""

from functools import reduce

import numpy as np

from ..._kernels.extents import LaneSums, measure_columns
from ..._kernels.simd.numbers import LANES
from ..._moments.sums import ColumnSums
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from . import sparse
from .slabs import Slabs


def _fold(first: ColumnSums, second: ColumnSums) -> ColumnSums:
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

    return run_blocks(task, split(source.rows, 1.5 * source.columns, 32), _fold)

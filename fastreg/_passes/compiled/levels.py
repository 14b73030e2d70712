"""The sums by level of ``../levels.py``, by a threaded kernel."""

import numpy as np

from ..._double_double import DoubleDouble
from ..._kernels.simd.numbers import padded
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..levels import LevelSums
from .kernels.levels import sum_by_level
from .slabs import Slabs, aligned_zeros

_CELL_COST = 200  # nanoseconds of a block's work for each cell of its tables


def sum_levels(
    source: Source, coordinates: Coordinates, firsts: Array, extended: bool
) -> LevelSums:
    slabs = Slabs(source, coordinates, extended)
    levels = int(firsts[-1])
    pairs_shape = (levels - int(firsts[1]), int(firsts[-2]))

    def task(start: int, stop: int) -> LevelSums:
        sums = aligned_zeros(2, levels, padded(source.columns + 1))
        pairs = np.zeros((2, *pairs_shape))
        for slab in slabs.between(start, stop):
            place = slab.reader, slab.start, slab.stop
            if not sum_by_level(*place, firsts, sums, pairs, extended or None):
                sums[:] = np.nan
        return LevelSums(DoubleDouble(*sums), DoubleDouble(*pairs))

    def fold(first: LevelSums, second: LevelSums) -> LevelSums:
        with np.errstate(all="ignore"):
            return LevelSums(first.sums + second.sums, first.pairs + second.pairs)

    # Each block has tables of its own, and must be long enough to pay for them.
    table = levels * source.columns + pairs_shape[0] * pairs_shape[1]
    cost = source.columns * len(firsts)
    affordable = source.rows * cost // (_CELL_COST * table) // 2 * 2
    count = max(1, min(len(split(source.rows, cost)) - 1, affordable))
    return run_blocks(task, [source.rows * block // count for block in range(count + 1)], fold)

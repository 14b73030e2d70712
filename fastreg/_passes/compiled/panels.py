"""Sum the cross-products of very long rows, as matrix products of panels of them.

The threads share each panel and divide its products, so they need only one total between them.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.copies import copy_weighed_columns
from ..._kernels.simd.numbers import LANES, padded
from ..._moments.promise import FLOAT_ROUNDOFF
from ..._moments.sums import ProductSums
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from ..in_numpy import first_mean
from ..kernels.matmul import RUN, STRIP, add_into, add_margins, fold_lower, multiply_strip
from .slabs import Slabs, aligned_zeros

_RUN_ROWS = RUN * LANES
_LONGEST_SUM = 32 * _RUN_ROWS  # rows that are added in float64
_PANEL_CELLS = 2**20
_TALLEST = 8 * STRIP  # rows on the left of one thread's product


def new_factor(height: int, count: int) -> Array:
    """Room for a factor of `multiply`. An odd number of cache lines in a row suits the cache."""
    return aligned_zeros(padded(height), (count + 7) // 8 * 8 | 8)


def multiply(
    total: Array, left: Array, right: Array, width: int, count: int, lower: bool = False
) -> None:
    """Add ``left[:, :count] @ right[:width, :count].T`` to ``total``, or to its lower triangle.

    What lies just past those bounds in ``total`` may change too.
    """
    pieces = [
        (top, min(top + _TALLEST, len(left)), first, min(first + STRIP, width))
        for first in range(0, width, STRIP)
        for top in range(first if lower else 0, len(left), _TALLEST)
    ]
    pieces.sort(key=lambda piece: piece[0] - piece[1])  # the smallest last, to end together

    def task(place: int, _: int) -> None:
        multiply_strip(total, left, right, *pieces[place], count, lower)

    run_blocks(task, range(len(pieces) + 1))


def add_precisely(total: Array, part: Array) -> Array:
    add_into(total, part)
    return total


class Tally(NamedTuple):
    """What is summed beside the products."""

    kept: int
    log_weight: float
    margins: Array  # (2, 2, columns + 1): each column's sum, and that of its squares

    def plus(self, other: "Tally") -> "Tally":
        margins = add_precisely(self.margins, other.margins)
        return Tally(self.kept + other.kept, self.log_weight + other.log_weight, margins)


def _fill(panel: Array, slabs: Slabs, start: int, stop: int, with_margins: bool) -> Tally:
    columns = slabs.source.columns

    def task(first: int, last: int) -> Tally:
        kept = 0
        log_weight = 0.0
        for slab in slabs.between(start + first, start + last):
            at = slab.start - start
            count, logs = copy_weighed_columns(slab.reader, slab.start, slab.stop, panel, at)
            kept += count
            log_weight += logs
        margins = np.zeros((2, 2, columns + 1))
        if with_margins:
            add_margins(margins, panel, first, last)
        return Tally(kept, log_weight, margins)

    return run_blocks(task, split(stop - start, columns, 64), Tally.plus)


def sum_by_panels(source: Source, coordinates: Coordinates, products: Array) -> Tally:
    """Add to ``products``, which may have columns for only the first few of its rows."""
    height, width = products.shape[1:]
    slabs = Slabs(source, coordinates)
    size = _RUN_ROWS * 2 ** math.ceil(math.log2(max(1, _PANEL_CELLS / height / _RUN_ROWS)))
    if height > _PANEL_CELLS // 64:  # so many targets that a run of them would dwarf the result
        size = min(size, 2 ** math.ceil(math.log2(max(width, 64))))
    size = min(size, _LONGEST_SUM)
    runs = math.ceil(size / _RUN_ROWS)
    panel = new_factor(height, min(size, source.rows))
    running = np.zeros((height, padded(width)))
    tally = Tally(0, 0.0, np.zeros((2, 2, height)))
    for turn, start in enumerate(range(0, source.rows, size), 1):
        stop = min(start + size, source.rows)
        tally = tally.plus(_fill(panel, slabs, start, stop, with_margins=width < height))
        multiply(running, panel[:height], panel, width, stop - start, lower=True)
        if stop == source.rows or turn * runs % (_LONGEST_SUM // _RUN_ROWS) == 0:
            fold_lower(products, running)
    return tally


def sum_products(source: Source, coordinates: Coordinates, seek_shift: bool) -> ProductSums:
    if seek_shift:
        coordinates.shift[:-1] += first_mean(source, coordinates)
    products = np.zeros((2, source.columns + 1, source.columns + 1))
    tally = sum_by_panels(source, coordinates, products)
    return ProductSums(products, tally.kept, tally.log_weight, FLOAT_ROUNDOFF)

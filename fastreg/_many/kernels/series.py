"""Cross-products of a few neighbouring rows of a panel, whose weights may fade with age.

Windows are summed a row at a time, so unlike a tile, each grid here has a row of the data in each
row: ``[features, targets, weight]``, padded to whole vectors.
"""

from typing import NamedTuple

from ..._kernels.compiler import helper
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import Grid, below, beside, high_parts, scalars, vectors
from ..._kernels.simd.numbers import LANES, as_precise_as, if_equal, is_extended, sqrt
from ..._types import Array
from .blocks import BLOCK_HEIGHT, BLOCK_WIDTH, EXTENDED_BLOCK_WIDTH, add_block

BUFFER_ROWS = 128


class Series(NamedTuple):
    rows: Array  # a panel, not shifted
    columns: int  # features and targets
    weighted: bool  # by the user's weights, or by age
    ticks: Array  # each row's time, if weights fade
    rate: float  # half-lives in a tick


@helper
def fading(series: Series, row: int, now: int) -> float:
    """The weight left to ``row`` at the time of row ``now``."""
    if series.rate == 0:
        return 1.0
    return 2.0 ** ((series.ticks[row] - series.ticks[now]) * series.rate)


@helper
def copy_weighed(series: Series, start: int, stop: int, now: int, shift: Grid, out: Grid) -> None:
    """Shift some rows, and multiply them by the roots of their weights as of row ``now``."""
    rows = below(vectors(series.rows), start)
    columns = series.columns
    width = length_of(columns + 1)
    for v in range(width):
        origin = shift[v]
        for r in range(stop - start):
            out[r, v] = as_precise_as(out, rows[r, v]) - origin
    for r in range(stop - start if series.weighted else 0):
        weight = scalars(rows)[r, columns] * fading(series, start + r, now)
        root = if_equal(weight, 0.0, 0.0, sqrt(weight))
        for v in range(width):
            out[r, v] *= root
        scalars(out)[r, columns] = root


@helper
def find_mean(series: Series, start: int, stop: int, mean: Grid, buffer: Grid) -> None:
    """The weighted mean of some rows: exact for a constant column, and 0 under the weights."""
    rows = high_parts(below(vectors(series.rows), start))
    weights = high_parts(scalars(buffer))
    heaviest = 0
    total = 0.0
    for r in range(stop - start):
        weights[r] = scalars(rows)[r, series.columns] * fading(series, start + r, stop - 1)
        total += weights[r]
        if weights[r] > weights[heaviest]:
            heaviest = r
    share = 1.0 / total
    for v in range(length_of(series.columns + 1)):
        origin = rows[heaviest, v]
        offset = 0.0
        for r in range(stop - start):
            offset += (rows[r, v] - origin) * (weights[r] * share)
        mean[v] = origin + offset
    scalars(mean)[series.columns] = 0.0


@helper
def add_rows(
    total: Grid, shift: Grid, series: Series, start: int, stop: int, now: int, buffer: Grid
) -> None:
    """Add the lower triangle of the rows' products, about ``shift``, to ``total``."""
    size = series.columns + 1
    widest = EXTENDED_BLOCK_WIDTH if is_extended(buffer) else BLOCK_WIDTH
    while start < stop:
        rows = BUFFER_ROWS if start + BUFFER_ROWS < stop else stop - start
        copy_weighed(series, start, start + rows, now, shift, buffer)
        for v in range(0, length_of(size), widest):
            for i in range(v * LANES, size, BLOCK_HEIGHT):
                to_diagonal = i // LANES + 1 - v
                width = to_diagonal if to_diagonal < widest else widest
                corner = beside(below(total, i), v)
                left = beside(scalars(buffer), i)
                add_block(corner, left, beside(buffer, v), rows, size - i, width)
        start += rows

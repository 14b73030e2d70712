"""Load some rows of many targets, a target in each lane, and mark the rows that each has."""

from ..._kernels.compiler import helper
from ..._kernels.simd.grids import Grid, scalars, transpose
from ..._kernels.simd.memory import Block, prefetch, read_floats, read_scalar
from ..._kernels.simd.numbers import LANES, Number, as_precise_as, if_equal, rounded, sum_lanes

TILE_ROWS = 64
_ROWS_AHEAD = 8


@helper
def _read_floats(block: Block, address: int, count: int) -> Number:
    if block.itemsize == 8:
        return read_floats(block, address, count, None)
    return read_floats(block, address, count, True)


@helper
def load_targets(
    block: Block, start: int, rows: int, first: int, targets: int, tile: Grid, square: Grid
) -> None:
    """Copy some rows of a block of floats, from its column ``first`` on."""
    down = block.row_step
    across = block.column_step
    corner = block.address + start * down + first * across
    if across == block.itemsize:
        for r in range(rows):
            for t in range(0, targets, LANES):
                address = corner + r * down + t * across
                prefetch(address + _ROWS_AHEAD * down)
                tile[r, t // LANES] = _read_floats(block, address, targets - t)
    elif down == block.itemsize:
        for t in range(0, targets, LANES):
            for r in range(0, rows, LANES):
                for lane in range(LANES):
                    column = t + lane if t + lane < targets else t
                    address = corner + r * down + column * across
                    prefetch(address + TILE_ROWS * down)
                    square[lane, 0] = _read_floats(block, address, rows - r)
                transpose(square, 0, 0, tile, r, t)
    else:
        for r in range(rows):
            for t in range(targets):
                scalars(tile)[r, t] = read_scalar(block, corner + r * down + t * across)


@helper
def shift_targets(
    tile: Grid, weights: Grid, rows: int, length: int, shifts: Grid, marks: Grid, squares: Grid,
    counts: Grid,
) -> bool:  # fmt: skip
    """Shift ``length`` vectors of targets, zero their NaN, and tally their squares and rows.

    A shift that is NaN becomes the target's first value. Return whether any value is NaN.
    """
    lacking = 0.0
    for v in range(length):
        shift = shifts[v]
        total = 0.0
        present = 0.0
        kept = 0.0
        for r in range(rows):
            weight = weights[r]
            if weight == 0:
                tile[r, v] = 0.0
                marks[r, v] = 0.0
                continue
            value = rounded(tile[r, v])
            mark = if_equal(value, value, 1.0, 0.0)
            shift = if_equal(shift, shift, shift, value)
            shifted = if_equal(value, value, as_precise_as(tile, value) - shift, 0.0)
            tile[r, v] = shifted
            marks[r, v] = mark
            total += shifted * weight * shifted
            present += mark
            kept += 1.0
        shifts[v] = shift
        squares[v] += total
        counts[v] += present
        lacking += sum_lanes(kept - present)
    return lacking > 0

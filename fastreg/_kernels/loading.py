"""The three stages that fill a tile. Each is compiled once, and only if some data needs it."""

from .._source.program import EQUALS, POWER, PRODUCT
from .compiler import helper, kernel
from .reader import Reader, block_at, length_of
from .simd.grids import Grid, below, beside, high_parts, low_parts, scalars, vectors
from .simd.memory import call_at, copy_column, copy_squares, read_scalar
from .simd.numbers import (
    LANES,
    Number,
    if_equal,
    if_greater,
    is_extended,
    lanes_under,
    sqrt,
    sum_lanes,
    zero_vector,
)

_INFINITY = float("inf")


@helper
def _some_lanes(values: Grid, first: int, count: int) -> Number:
    """Up to ``count`` of the values as a vector, with no read past them."""
    if count >= LANES:
        return vectors(beside(values, first))[0]
    lanes = zero_vector(None)
    for c in range(count - 1, -1, -1):
        lanes = if_equal(lanes_under(c + 1), 1.0, values[first + c], lanes)
    return lanes


@kernel
def read_columns(reader: Reader, start: int, rows: int, raw: Grid) -> int:
    """Read X, y and the weights, whatever their layout and dtype. Return ``rows``."""
    shift = scalars(reader.raw_shift)
    scale = scalars(reader.raw_scale)
    whole = rows // LANES  # vectors with no spare lanes
    first = 0  # the first column of the block
    for place in range(len(reader.table)):
        block = block_at(reader.table, place, reader.first_row)
        corner = block.address + start * block.row_step
        vector_step = LANES * block.row_step
        done = 0  # vectors
        if block.row_step == block.itemsize:
            for c in range(block.columns):
                j = first + c
                address = corner + c * block.column_step
                copy_column(block, address, whole, scale[j], shift[j], below(raw, j))
            done = whole
        elif block.column_step == block.itemsize and block.row_step > 0:
            # The last square of a row reaches past its end, which must not be the array's.
            reach = vector_step - block.row_step + length_of(block.columns) * LANES * block.itemsize
            done = whole
            while done and corner + (done - 1) * vector_step + reach > block.end_byte:
                done -= 1
            for c in range(0, block.columns, LANES):
                j = first + c
                count = block.columns - c
                scales = _some_lanes(scale, j, count)
                shifts = _some_lanes(shift, j, count)
                address = corner + c * block.itemsize
                copy_squares(block, address, done, count, scales, shifts, below(raw, j))
        for c in range(block.columns if done * LANES < rows else 0):
            j = first + c
            raw[j, length_of(rows) - 1] = 0.0
            for r in range(done * LANES, rows):
                value = read_scalar(block, corner + r * block.row_step + c * block.column_step)
                scalars(raw)[j, r] = value * scale[j] - shift[j]
        first += block.columns
    if first == reader.raw_columns:  # there are no weights
        for v in range(whole):
            raw[first, v] = 1.0
        raw[first, whole] = lanes_under(rows - whole * LANES)
    return rows


@kernel
def screen_rows(columns: int, drop: bool, rows: int, raw: Grid) -> int:
    """Clear the rows that do not count, and return how many do.

    It sees the data before any expansion: NaN made of infinity or a bad root is not dropped.
    """
    weights = below(raw, columns)
    length = length_of(rows)
    for j in range(columns + 1 if drop else 0):
        for v in range(length):
            weights[v] = if_equal(raw[j, v], raw[j, v], weights[v], 0.0)
    counts = 0.0
    for v in range(length):
        weights[v] = if_greater(0.0, weights[v], _INFINITY, weights[v])  # which spoils the sums
        counts += if_equal(weights[v], 0.0, 0.0, 1.0)
    kept = int(sum_lanes(counts))
    for j in range(columns if kept < rows else 0):
        for v in range(length):
            raw[j, v] = if_equal(weights[v], 0.0, 0.0, raw[j, v])
    return kept


@kernel
def expand_columns(reader: Reader, rows: int, slots: Grid, tile: Grid) -> int:
    """Run the program in double-double, then shift the results into the tile. Return ``rows``."""
    length = length_of(rows)
    high = high_parts(slots)
    low = low_parts(slots)
    for place in range(len(reader.steps)):
        step = reader.steps[place]
        result = reader.raw_columns + 1 + place
        left = step.left
        right = step.right
        number = step.number
        if step.operation == PRODUCT:
            for v in range(length):
                slots[result, v] = slots[left, v] * slots[right, v]
        elif step.operation == EQUALS:
            for v in range(length):
                spoiled = if_greater(_INFINITY, high[left, v], 0.0, high[left, v])
                high[result, v] = if_equal(high[left, v], number, 1.0, spoiled)
        elif step.operation != POWER:
            call_at(reader.formula, (reader, place, rows, slots))
        elif number == 0.5:
            for v in range(length):
                high[result, v] = sqrt(high[left, v])
        else:
            for r in range(rows):
                base = scalars(high)[left, r]
                scalars(high)[result, r] = base**number + base * 0.0
    weights = below(high, reader.raw_columns)
    for j in range(reader.columns):
        slot = reader.slots[j]
        scale = reader.scale[j]
        shift = reader.shift[j]
        for v in range(length):
            if is_extended(tile):
                tile[j, v] = if_equal(weights[v], 0.0, 0.0, slots[slot, v] * scale - shift)
            else:
                value = (high[slot, v] * scale - shift) + low[slot, v] * scale
                tile[j, v] = if_equal(weights[v], 0.0, 0.0, value)
    for v in range(length):
        tile[reader.columns, v] = weights[v] * reader.scale[reader.columns]
    return rows

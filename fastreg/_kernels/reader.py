"""How kernels are told of the data, and the one call by which they load it.

A *tile* is a cache-sized grid with a row for each column of the model: the features, the targets,
and last the weights, which are 1 if the fit has none. A value ``x`` loads as ``x * scale - shift``.
Rows of the data that do not count, and the spare lanes after the last, are all zeros.
"""

from typing import NamedTuple

from .._types import Array
from .compiler import helper
from .simd.grids import LINE, Grid, high_parts, zeros
from .simd.memory import Block, call_at
from .simd.numbers import LANES, zero_vector


class Reader(NamedTuple):
    table: Array  # a row for each array of X, y and weights: see `block_at`
    first_row: int  # the row of the data at which those arrays start
    raw_columns: int  # of X and y
    raw_shift: Array  # applied as they are read; with `expand`, these change nothing
    raw_scale: Array
    weighted: bool
    drop: bool  # whether a row with NaN does not count
    steps: Array  # these three are the `Program`
    slots: Array
    numbers: Array
    columns: int  # features and targets
    shift: Array
    scale: Array
    mixing: Array  # these two are the `Basis`
    biases: Array
    tile_rows: int
    # The addresses of the kernels that load a tile, or 0 for those that this data does not need.
    read: int
    screen: int
    expand: int
    formula: int
    mix: int


@helper
def block_at(table: Array, place: int, first_row: int) -> Block:
    address = table[place, 0]
    row_step = table[place, 1]
    column_step = table[place, 2]
    columns = table[place, 4]
    itemsize = table[place, 5]
    down = (table[place, 3] - 1) * row_step
    across = (columns - 1) * column_step
    first_byte = address + (down if down < 0 else 0) + (across if across < 0 else 0)
    end_byte = first_byte + abs(down) + abs(across) + itemsize
    origin = address - first_row * row_step
    dtype = table[place, 6]
    return Block(origin, row_step, column_step, columns, itemsize, dtype, first_byte, end_byte)


@helper
def length_of(rows: int) -> int:
    """The vectors that hold some rows."""
    return (rows + LANES - 1) // LANES


@helper
def new_tile(reader: Reader, extended: bool | None) -> tuple[Grid, Grid]:
    """A tile, in float64 if ``extended`` is None, and the scratch that `load_tile` needs."""
    # An odd number of cache lines spreads the tile's rows over the cache's sets.
    length = (reader.tile_rows + LINE // 8) // LANES
    slots = reader.raw_columns + 1 + len(reader.steps) if reader.expand else 0
    tile = zeros(zero_vector(extended), length_of(reader.columns + 1) * LANES, length)
    return tile, zeros(zero_vector(True), slots, length)


@helper
def load_tile(reader: Reader, start: int, rows: int, tile: Grid, scratch: Grid) -> int:
    """Load up to ``reader.tile_rows`` rows, and return how many of them count."""
    raw = high_parts(scratch) if reader.expand else high_parts(tile)
    kept = call_at(reader.read, (reader, start, rows, raw))
    if reader.screen:
        kept = call_at(reader.screen, (reader.raw_columns, reader.drop, rows, raw))
    if reader.expand:
        call_at(reader.expand, (reader, rows, scratch, tile))
    if reader.mix:
        call_at(reader.mix, (reader, rows, scratch, high_parts(tile)))
    return kept

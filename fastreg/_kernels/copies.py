"""Copy loaded rows out of the kernels, and the user's rows into another order."""

from .._types import Array
from .compiler import kernel
from .reader import Reader, block_at, length_of, load_tile, new_tile
from .simd.grids import LINE, below, beside, release, scalars, transpose, vectors
from .simd.memory import prefetch, read_scalar, read_vector
from .simd.numbers import LANES, has_nan, rounded
from .tiles import sum_log_weights, weigh

_AHEAD = 24  # rows


@kernel
def copy_rows(
    reader: Reader, start: int, stop: int, out: Array, at: int, extended: bool | None
) -> tuple[int, bool]:
    """Write ``[features, targets, weight]``, padded to whole vectors, from row ``at`` of ``out``.

    Up to ``LANES - 1`` more rows are overwritten. Return the count kept, and if all is finite.
    """
    tile, scratch = new_tile(reader, extended)
    kept = 0
    probe = 0.0
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        kept += load_tile(reader, first, rows, tile, scratch)
        target = below(vectors(out), at + first - start)
        for v in range(length_of(rows)):
            spoiled = 0.0
            for j in range(reader.columns + 1):
                spoiled += rounded(tile[j, v]) * 0.0
            probe += spoiled
            for j in range(0, reader.columns + 1, LANES):
                transpose(tile, j, v * LANES, target, v * LANES, j)
    release((tile, scratch))
    return kept, not has_nan(probe)


@kernel
def copy_weighed_columns(
    reader: Reader, start: int, stop: int, out: Array, at: int
) -> tuple[int, float]:
    """Write weighed tiles side by side, from column ``at`` of ``out``, with spare lanes of zero.

    Return the count kept, and their log-weight.
    """
    tile, scratch = new_tile(reader, None)
    kept = 0
    log_weight = 0.0
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        kept += load_tile(reader, first, rows, tile, scratch)
        if reader.weighted:
            log_weight += sum_log_weights(tile, reader.columns, rows)
            weigh(tile, reader.columns, rows)
        target = vectors(beside(scalars(out), at + first - start))
        for j in range(reader.columns + 1):
            for v in range(length_of(rows)):
                target[j, v] = tile[j, v]
    release((tile, scratch))
    return kept, log_weight


@kernel
def gather_rows(table: Array, rows: Array, out: Array) -> None:
    """Copy some rows of the array in ``table``. NumPy's ``take`` would wait for each in turn.

    ``out`` is flat, with ``LANES`` spare numbers at its end.
    """
    block = block_at(table, 0, 0)
    last = len(rows) - 1
    reach = length_of(block.columns) * LANES * block.itemsize
    adjacent = block.column_step == block.itemsize and block.columns > 1
    for r in range(last + 1):
        address = block.address + rows[r] * block.row_step
        ahead = block.address + rows[min(r + _AHEAD, last)] * block.row_step
        row = beside(scalars(out), r * block.columns)
        if adjacent and address + reach <= block.end_byte:
            for offset in range(0, reach + LINE - 1, LINE):
                prefetch(ahead + min(offset, block.columns * block.itemsize - 1))
            for v in range(length_of(block.columns)):
                vectors(row)[v] = read_vector(block, address + v * LANES * block.itemsize)
        else:
            for c in range(block.columns):
                prefetch(ahead + c * block.column_step)
                row[c] = read_scalar(block, address + c * block.column_step)

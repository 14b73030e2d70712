"""Fit ranges of rows that do not overlap, in float64, straight from the data."""

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import Reader, length_of, load_tile, new_tile
from ..._kernels.simd.grids import (
    Grid,
    below,
    beside,
    integers,
    release,
    reshaped,
    scalars,
    transpose,
    vectors,
    zeros,
)
from ..._kernels.simd.memory import call_at
from ..._kernels.simd.numbers import LANES, if_greater, lanes_under
from ..._kernels.tiles import Queue, add_products, fill_queue, new_queue, weigh
from ..._types import Array
from .batch import Batch, Job, height_for, new_batch

STRETCH_ROWS = 8192  # that are summed by themselves, since a long running sum loses digits


@helper
def _rows_to_load(stops: Array, g: int, start: int, most: int) -> int:
    """As many whole ranges as a tile holds, so that no sum depends on where its range lies."""
    while g + 1 < len(stops) and stops[g + 1] - start <= most:
        g += 1
    rows = length_of(stops[g] - start) * LANES  # whole vectors load faster
    if rows > most:
        rows = most
    left = stops[len(stops) - 1] - start
    return rows if rows < left else left


@helper
def _cut_out(tile: Grid, columns: int, start: int, rows: int, shift: Grid, piece: Grid) -> None:
    """Shift some of a tile's rows into ``piece``, with zeros in the spare lanes."""
    values = vectors(beside(scalars(tile), start))
    last = length_of(rows) - 1
    inside = lanes_under(rows - last * LANES)
    for j in range(columns + 1):
        origin = shift[j]
        for v in range(last):
            piece[j, v] = values[j, v] - origin
        piece[j, last] = if_greater(inside, 0.0, values[j, last] - origin, 0.0)


@helper
def _move(total: Grid, part: Grid, columns: int) -> None:
    """Add one triangle of products to another, and clear it."""
    for i in range(columns + 1):
        for v in range(i // LANES + 1):
            total[i, v] += part[i, v]
            part[i, v] = 0.0


@helper
def _flip(stage: Grid, batch: Batch, batch_size: int, columns: int) -> None:
    """Move each staged fit, whose cells are in the order of a batch's, to its lane."""
    height = height_for(columns)
    for i in range(columns + 2):
        used = i + 1 if i <= columns else columns
        for cell in range(i * height, i * height + used, LANES):
            for fit in range(0, batch_size, LANES):
                transpose(stage, fit, cell, batch.cells, cell, fit)


@kernel
def fit_disjoint(reader: Reader, starts: Array, stops: Array, job: Job) -> None:
    """Fit non-empty ranges of rows that all count. Each is shifted by its own first row."""
    columns = reader.columns
    size = reader.tile_rows
    height = height_for(columns)
    tile, scratch = new_tile(reader, None)
    piece = zeros(tile, columns + 1, length_of(size) + 2)
    queue = new_queue(size, reader.raw_columns)
    stage = zeros(tile, job.batch_size, (columns + 2) * length_of(columns + 1))
    earlier = zeros(tile, columns + 1, length_of(columns + 1))  # a long range's finished stretches
    batch = new_batch(tile, job)
    tile_start = 0
    tile_stop = 0
    pace = 0.0  # addresses to prefetch for each row that is summed
    for g in range(len(starts)):
        lane = g & (job.batch_size - 1)
        total = reshaped(below(scalars(stage), lane), height)
        shift = below(total, columns + 1)
        for i in range(columns + 1):
            for v in range(i // LANES + 1):
                vectors(total)[i, v] = 0.0
        start = starts[g]
        stretch_start = start
        while start < stops[g]:
            if start - stretch_start >= STRETCH_ROWS:
                _move(earlier, vectors(total), columns)
                stretch_start = start
            rows = size if start + size < stops[g] else stops[g] - start
            if start + rows > tile_stop:
                loaded = _rows_to_load(stops, g, start, size)
                load_tile(reader, start, loaded, tile, scratch)
                tile_start = start
                tile_stop = start + loaded
                pace = fill_queue(queue, reader, tile_stop + size, loaded) / loaded
            if start == starts[g]:
                for j in range(columns):
                    shift[j] = scalars(tile)[j, start - tile_start]
            _cut_out(tile, columns, start - tile_start, rows, shift, piece)
            if reader.weighted:
                weigh(piece, columns, rows)
            fetched = int((start - tile_start) * pace)
            rest = Queue(queue.memory, integers(beside(queue.memory, fetched)), queue.capacity)
            ahead = int((start + rows - tile_start) * pace) - fetched
            add_products(total, piece, columns, rows, rest, ahead)
            start += rows
        if stretch_start > starts[g]:
            _move(vectors(total), earlier, columns)
        scalars(batch.counts)[lane] = float(stops[g] - starts[g])
        if lane == job.batch_size - 1 or g == len(starts) - 1:
            _flip(stage, batch, job.batch_size, columns)
            call_at(job.solver, (batch, job, g - lane, lane + 1, None))
    release((tile, scratch, piece, queue.memory, stage, earlier))
    release(batch)

"""Fit ranges of a panel's rows that may overlap.

Neighbouring ranges that overlap form a *run*. The rows that they all hold, its *core*, are summed
once, and give the shift. Running sums then extend the core backwards and forwards, so a window
costs two rows' work whatever its length.

Those sums are *packed* to stay in cache: the lower triangle lies in one row, as the first vector
of each of its rows, then the second of those that have one, and so on.
"""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import Grid, below, high_parts, release, scalars, transpose, zeros
from ..._kernels.simd.memory import call_at
from ..._kernels.simd.numbers import LANES, rounded, zero_vector
from ..._types import Array
from .lanes import Job, height_for, new_batch
from .series import BUFFER_ROWS, Series, add_rows, copy_weighed, fading, find_mean
from .tree import LEAF_ROWS, LONG_RANGE, Tree

_MOVES = 4  # of the shift, each of which brings it some thirty digits nearer to the mean
_SHIFT_ROWS = 4  # at the end of a core, whose mean is the first shift


class Spans(NamedTuple):
    """Non-empty ranges, whose starts and stops do not decrease."""

    starts: Array
    stops: Array
    factors: Array  # how far each has faded since its last row, if weights fade
    forgotten: Array  # rows before each start that still count, or empty if there are none


@helper
def _outweighs(series: Series, start: int, stop: int, row: int) -> bool:
    """Whether one of some rows is so much heavier than ``row`` that it sets the mean alone."""
    cells = high_parts(scalars(series.rows))
    found = False
    for r in range(start, stop):
        found |= cells[r, series.columns] > cells[row, series.columns] * 1e8
    return found


@helper
def _last_of_run(
    series: Series, spans: Spans, first: int, reach: int, extended: bool | None
) -> int:
    """The last range that can share a core and a shift with range ``first``."""
    starts = spans.starts
    stops = spans.stops
    now = stops[first] - 1
    latest_start = starts[first] + reach if starts[first] + reach < now else now
    for last in range(first, len(starts) - 1):
        if starts[last + 1] > latest_start or stops[last + 1] > now + 1 + reach:
            return last
        if fading(series, now, stops[last + 1] - 1) <= 1e-9:
            return last
        if extended is not None and series.weighted:
            leaving = _outweighs(series, starts[last], starts[last + 1], now)
            if leaving or _outweighs(series, stops[last], stops[last + 1], now):
                return last
    return len(starts) - 1


@helper
def _move_to_mean(products: Grid, columns: int, shift: Grid) -> bool:
    """Make the mean the shift, if it is so far away that centring would cancel eight digits."""
    cells = scalars(products)
    origin = scalars(shift)
    weight = cells[columns, columns]
    far = False
    for j in range(columns):
        offset = cells[columns, j] / weight
        can_move = rounded(offset + origin[j]) != origin[j]
        far |= can_move and rounded(offset * cells[columns, j]) > rounded(cells[j, j]) * (1 - 1e-8)
    for j in range(columns if far else 0):
        origin[j] = cells[columns, j] / weight + origin[j]
    return far


@helper
def _sum_core(
    core: Grid, shift: Grid, series: Series, tree: Tree, start: int, stop: int, buffer: Grid,
    keep_shift: bool, extended: bool | None,
) -> None:  # fmt: skip
    """Find a shift for some rows, and their products about it as of the last of them."""
    columns = series.columns
    now = stop - 1
    if not keep_shift:
        recent = stop - _SHIFT_ROWS if stop - start > _SHIFT_ROWS else start
        find_mean(series, recent, stop, shift, buffer)
    for attempt in range(_MOVES + 1):
        for i in range(height_for(columns) * length_of(columns + 1)):
            core[i] = 0.0
        loose = start  # the first row after those that the tree gives
        if stop - start >= LONG_RANGE:
            low = (start + LEAF_ROWS - 1) // LEAF_ROWS
            high = stop // LEAF_ROWS
            add_rows(core, shift, series, start, low * LEAF_ROWS, now, buffer)
            call_at(tree.add_leaves, (core, shift, series, tree, low, high, now))
            loose = high * LEAF_ROWS
        add_rows(core, shift, series, loose, stop, now, buffer)
        # Uneven weights can put the mean far from the last rows. Float64 flags that, for a retry.
        if extended is None:
            return
        if keep_shift or attempt == _MOVES or not series.weighted:
            return
        if not _move_to_mean(core, columns, shift):
            return


@helper
def _pack(packed: Grid, square: Grid, columns: int) -> None:
    cell = 0
    for v in range(length_of(columns + 1)):
        for i in range(v * LANES, columns + 1):
            packed[cell] = square[i, v]
            cell += 1


@helper
def _extend(sums: Grid, rows: Grid, columns: int, count: int, first: int, step: int) -> None:
    """Make row ``s`` of ``sums`` its row 0 plus the products of ``s`` rows, from ``first`` on."""
    for s in range(count):
        row = below(rows, first + s * step)
        cell = 0
        for v in range(length_of(columns + 1)):
            right = row[v]
            for i in range(v * LANES, columns + 1):
                sums[s + 1, cell] = sums[s, cell] + scalars(row)[i] * right
                cell += 1


@helper
def _unpack(stage: Grid, cells: Grid, batch_size: int, columns: int) -> None:
    """Move each staged fit, which is its packed products and then its shift, to its lane."""
    height = height_for(columns)
    for fit in range(0, batch_size, LANES):
        cell = 0
        for j in range(0, height, LANES):
            for i in range(j, columns + 1):
                transpose(stage, fit, cell, cells, i * height + j, fit)
                cell += LANES
        for j in range(0, columns, LANES):
            transpose(stage, fit, cell + j, cells, (columns + 1) * height + j, fit)


@kernel
def fit_runs(
    series: Series, tree: Tree, second: Tree | None, spans: Spans, job: Job, extended: bool | None
) -> None:
    """Fit each span: in float64 if ``extended`` is None, and otherwise in double-double.

    ``second`` is the tree of any second layer of products, which fades twice as fast. None is
    compiled apart, so that plain windows pay nothing for it.
    """
    layers = 1 if second is None else 2
    starts = spans.starts
    stops = spans.stops
    columns = series.columns
    width = length_of(columns + 1)
    size = width * (columns + 1) - LANES * width * (width - 1) // 2  # vectors, when packed
    reach = 4096 // size  # of a run beyond its core, which keeps the running sums in cache
    if not 4 <= reach <= BUFFER_ROWS // 2:
        reach = 4 if reach < 4 else BUFFER_ROWS // 2
    buffer = zeros(zero_vector(extended), BUFFER_ROWS, width)
    before = zeros(buffer, layers * (reach + 1), size)  # row s: the s rows before the core
    after = zeros(buffer, layers * (reach + 1), size)  # row s: the core and the s rows after it
    shift = zeros(high_parts(buffer), 1, width)
    core = zeros(buffer, height_for(columns), width)
    stage = zeros(buffer, layers * job.batch_size, size + width)
    batch = new_batch(buffer, job)
    first = 0
    while first < len(starts):
        last = _last_of_run(series, spans, first, reach, extended)
        core_start = starts[last]
        core_stop = stops[first]
        now = core_stop - 1
        earlier = core_start - starts[first]
        later = stops[last] - core_stop
        for layer in range(layers):
            rate = series.rate * (layer + 1)
            own = Series(series.rows, columns, series.weighted, series.ticks, rate)
            sums = tree
            if second is not None and layer:
                sums = second
            _sum_core(core, shift, own, sums, core_start, core_stop, buffer, layer > 0, extended)
            top = layer * (reach + 1)
            _pack(below(after, top), core, columns)
            if earlier:
                copy_weighed(own, starts[first], core_start, now, shift, buffer)
                _extend(below(before, top), buffer, columns, earlier, earlier - 1, -1)
            if later:
                copy_weighed(own, core_stop, stops[last], now, shift, buffer)
                _extend(below(after, top), buffer, columns, later, 0, 1)
        for w in range(first, last + 1):
            lane = w & (job.batch_size - 1)
            factor = 1.0
            if series.rate:
                factor = fading(series, now, stops[w] - 1) * spans.factors[w]
            head = below(before, core_start - starts[w])
            rest = below(after, stops[w] - core_stop)
            staged = below(stage, lane)
            for cell in range(size):
                staged[cell] = (head[cell] + rest[cell]) * factor
            for v in range(width):
                staged[size + v] = shift[v]
            for cell in range(size if layers > 1 else 0):
                total = head[reach + 1, cell] + rest[reach + 1, cell]
                staged[job.batch_size, cell] = total * (factor * factor)
            forgotten = spans.forgotten[w] if len(spans.forgotten) else 0
            scalars(batch.counts)[lane] = float(stops[w] - starts[w] + forgotten)
            if lane == job.batch_size - 1 or w == len(starts) - 1:
                for layer in range(layers):
                    cells = below(batch.cells, layer * (columns + 2) * height_for(columns))
                    _unpack(below(stage, layer * job.batch_size), cells, job.batch_size, columns)
                call_at(job.solver, (batch, job, w - lane, lane + 1, extended))
        first = last + 1
    release((buffer, before, after, shift, core, stage))
    release(batch)

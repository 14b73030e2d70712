"""Fit windows: ranges of a panel's rows that may overlap, and whose weights may fade with age.

Neighbouring ranges that overlap form a *run*. The rows that they all hold, its *core*, are summed
once, and give the shift. Running sums then extend the core backwards and forwards, so a window
costs two rows' work whatever its length. A long core is a few nodes of a `Tree` of partial sums,
and some loose rows. No sum is found by subtracting rows, so a row outside a window cannot disturb
it.

Unlike a tile, each grid here has a row of the data in each row: ``[features, targets, weight]``,
padded to whole vectors. The running sums are *packed* to stay in cache: the lower triangle lies in
one row, as the first vector of each of its rows, then the second of those that have one, and so on.
"""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import length_of
from ..._kernels.simd.grids import (
    Grid,
    below,
    beside,
    high_parts,
    release,
    scalars,
    transpose,
    vectors,
    zeros,
)
from ..._kernels.simd.memory import call_at
from ..._kernels.simd.numbers import (
    LANES,
    as_precise_as,
    if_equal,
    is_extended,
    rounded,
    sqrt,
    zero_vector,
)
from ..._types import Array
from .batch import Job, height_for, layers_for, new_batch
from .blocks import BLOCK_HEIGHT, BLOCK_WIDTH, EXTENDED_BLOCK_WIDTH, add_block

BUFFER_ROWS = 128
LEAF_ROWS = BUFFER_ROWS
LONG_RANGE = 4 * LEAF_ROWS  # shorter ranges do without the tree
_MOVES = 4  # of the shift, each of which brings it some thirty digits nearer to the mean
_SHIFT_ROWS = 4  # at the end of a core, whose mean is the first shift


class Series(NamedTuple):
    rows: Array  # a panel, not shifted
    columns: int  # features and targets
    weighted: bool  # by the user's weights, or by age
    ticks: Array  # each row's time, if weights fade
    rate: float  # half-lives in a tick
    add_rows: int  # the address of that kernel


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


@kernel
def add_rows(
    total: Grid, shift: Grid, series: Series, start: int, stop: int, now: int, buffer: Grid
) -> int:
    """Add the lower triangle of the rows' products, about ``shift``, to ``total``. Return 0.

    It is called by its address, so that the tree and the runs share one compilation.
    """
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
    return 0


class Tree(NamedTuple):
    """The products of aligned stretches of ``LEAF_ROWS``, twice that, and so on.

    Each node is about its own mean and as of its last row. They lie level after level, from the
    leaves.
    """

    products: Array  # one square under another
    means: Array
    leaves: int
    add_leaves: int  # the address of that kernel, or 0 if there are none


@helper
def _add_node(total: Grid, shift: Grid, tree: Tree, node: int, factor: float, columns: int) -> None:
    """Add ``factor`` times a node's products, moved from its mean to ``shift``.

    With ``gap = mean - shift``, the sum of ``w z z'`` gains
    ``gap sum(w z)' + (sum(w z) + sum(w) gap) gap'``.
    """
    part = below(vectors(tree.products), node * height_for(columns))
    mean = below(vectors(tree.means), node)
    sums = below(part, columns)
    weight = scalars(sums)[columns]
    for i in range(columns + 1):
        gap = as_precise_as(total, scalars(mean)[i]) - scalars(shift)[i]
        moved = scalars(sums)[i] + weight * gap
        for v in range(i // LANES + 1):
            gaps = as_precise_as(total, mean[v]) - shift[v]
            total[i, v] += (part[i, v] + gap * sums[v] + moved * gaps) * factor


@helper
def _join(tree: Tree, parent: int, older: int, factor: float, columns: int) -> None:
    """Merge the node ``older``, which has faded by ``factor``, with the next."""
    height = height_for(columns)
    products = vectors(tree.products)
    means = vectors(tree.means)
    newer = older + 1
    weights = high_parts(scalars(products))
    older_weight = weights[older * height + columns, columns] * factor
    share = older_weight / (older_weight + weights[newer * height + columns, columns])
    # Stepping from the heavier mean keeps its digits, however far away the lighter is.
    heavy = newer
    light = older
    if share > 0.5:
        heavy = older
        light = newer
        share = 1 - share
    for v in range(length_of(columns + 1)):
        means[parent, v] = means[heavy, v] + (means[light, v] - means[heavy, v]) * share
    total = below(products, parent * height)
    _add_node(total, below(means, parent), tree, older, factor, columns)
    _add_node(total, below(means, parent), tree, newer, 1.0, columns)


@kernel
def build_tree(series: Series, tree: Tree, low: int, high: int) -> None:
    """Fill the leaves from ``low`` up to ``high``, and the nodes above that they complete.

    The tree starts as zeros, and the leaves before ``low`` must have been filled.
    """
    columns = series.columns
    products = vectors(tree.products)
    buffer = zeros(products, BUFFER_ROWS, length_of(columns + 1))
    for leaf in range(low, high):
        start = leaf * LEAF_ROWS
        stop = start + LEAF_ROWS
        mean = below(vectors(tree.means), leaf)
        find_mean(series, start, stop, mean, buffer)
        total = below(products, leaf * height_for(columns))
        call_at(series.add_rows, (total, mean, series, start, stop, stop - 1, buffer))
    level = 0  # its first node
    count = tree.leaves
    span = LEAF_ROWS
    while count > 1:
        low //= 2
        high //= 2
        for pair in range(low, high):
            middle = (2 * pair + 1) * span
            factor = fading(series, middle - 1, middle + span - 1)
            _join(tree, level + count + pair, level + 2 * pair, factor, columns)
        level += count
        count //= 2
        span *= 2
    release((buffer,))


@kernel
def add_leaves(
    total: Grid, shift: Grid, series: Series, tree: Tree, low: int, high: int, now: int
) -> int:
    """Add the rows of the leaves from ``low`` up to ``high``, by the fewest nodes. Return 0.

    It is called by its address, so that short windows need not compile it.
    """
    level = 0  # its first node
    count = tree.leaves
    span = LEAF_ROWS
    while low < high:
        if low % 2:
            node = low
            low += 1
        elif high % 2:
            high -= 1
            node = high
        else:
            low //= 2
            high //= 2
            level += count
            count //= 2
            span *= 2
            continue
        factor = fading(series, (node + 1) * span - 1, now)
        _add_node(total, shift, tree, level + node, factor, series.columns)
    return 0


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
            call_at(series.add_rows, (core, shift, series, start, low * LEAF_ROWS, now, buffer))
            call_at(tree.add_leaves, (core, shift, series, tree, low, high, now))
            loose = high * LEAF_ROWS
        call_at(series.add_rows, (core, shift, series, loose, stop, now, buffer))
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
    series: Series, tree: Tree, second: Tree, spans: Spans, job: Job, extended: bool | None
) -> None:
    """Fit each span: in float64 if ``extended`` is None, and otherwise in double-double.

    ``second`` is the tree of any second layer of products, which fades twice as fast.
    """
    layers = layers_for(job.model)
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
    factors = zeros(0.0, 2, job.batch_size)  # by which each staged fit's layers have faded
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
            own = Series(series.rows, columns, series.weighted, series.ticks, rate, series.add_rows)
            sums = second if layer else tree
            _sum_core(core, shift, own, sums, core_start, core_stop, buffer, layer > 0, extended)
            top = layer * (reach + 1)
            _pack(below(after, top), core, columns)
            if earlier:
                copy_weighed(own, starts[first], core_start, now, shift, buffer)
                _extend(below(before, top), buffer, columns, earlier, earlier - 1, -1)
            if later:
                copy_weighed(own, core_stop, stops[last], now, shift, buffer)
                _extend(below(after, top), buffer, columns, later, 0, 1)
        while first <= last:  # for each batch that the run has windows in
            opening = first & -job.batch_size  # the batch's first window
            stop = opening + job.batch_size if opening + job.batch_size <= last else last + 1
            for w in range(first, stop):
                forgotten = spans.forgotten[w] if len(spans.forgotten) else 0
                scalars(batch.counts)[w - opening] = float(stops[w] - starts[w] + forgotten)
            for w in range(first, stop if series.rate else first):
                factor = fading(series, now, stops[w] - 1) * spans.factors[w]
                factors[0, w - opening] = factor
                factors[1, w - opening] = factor * factor
            for layer in range(layers):
                top = layer * (reach + 1)
                for w in range(first, stop):
                    head = below(before, top + core_start - starts[w])
                    rest = below(after, top + stops[w] - core_stop)
                    staged = below(stage, layer * job.batch_size + w - opening)
                    factor = factors[layer, w - opening] if series.rate else 1.0
                    for cell in range(size):
                        staged[cell] = (head[cell] + rest[cell]) * factor
                    for v in range(width):
                        staged[size + v] = shift[v]
            if stop - opening == job.batch_size or stop == len(starts):
                for layer in range(layers):
                    cells = below(batch.cells, layer * (columns + 2) * height_for(columns))
                    _unpack(below(stage, layer * job.batch_size), cells, job.batch_size, columns)
                call_at(job.solver, (batch, job, opening, stop - opening, extended))
            first = stop
    release((buffer, before, after, shift, core, stage, factors))
    release(batch)

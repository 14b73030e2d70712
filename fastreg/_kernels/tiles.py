"""Load rows of any layout into a cache-sized tile, expanded, shifted and screened.

A tile's row is ``[features, targets, 1]``, padded with zeros to whole vectors. Four arguments
describe the data:

``table``
    One row for each block of columns: address, row step, column step (in bytes), column count
    and item size.
``terms``
    ``None``, or a program that expands the features, one ``(operation, result, left, right)``
    a row. Raw column ``c`` starts in slot ``width + c``, and slot ``j`` ends in tile column ``j``.
``screen``
    ``None``, or the weights' address, step and item size (0 for none), and whether to drop NaN.
``affine``
    A row of shifts and a row of scales: ``x`` loads as ``x * scale - shift``. The scale under
    the column of ones multiplies the weights. Moments add a third row, the size of their errors.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, release, scalars, transpose, vectors, zeros
from .memory import RUN, read_scalar, read_vector
from .numbers import LANES, as_precise_as, has_nan, if_greater, rounded, sqrt, unit_vector

SHIFT, SCALE, NOISE = 0, 1, 2
COPY, PRODUCT, POWER, EQUALS = 0, 1, 2, 3
TILE_ROWS = 128
_INFINITY = float("inf")


@helper
def _stage_column(
    stage: Any, slot: int, address: int, step: int, itemsize: int, rows: int, scale: Any, shift: Any
) -> None:
    factor = as_precise_as(stage, scale)
    if step == itemsize:
        for v in range((rows + LANES - 1) // LANES):
            values = read_vector(address + v * LANES * step, itemsize, rows - v * LANES)
            stage[slot, v] = values * factor - shift
    else:
        cells = scalars(stage)
        for r in range(rows):
            cells[slot, r] = read_scalar(address + r * step, itemsize) * factor - shift


@helper
def _load_by_rows(table: Any, affine: Any, ones: int, start: int, rows: int, tile: Any) -> None:
    """Load features whose rows are contiguous, and at most one target."""
    step, columns, itemsize = table[0, 1], table[0, 3], table[0, 4]
    last = table.shape[0] - 1
    target_step, target_size = table[last, 1], table[last, 4]
    first, targets = table[0, 0] + start * step, table[last, 0] + start * target_step
    for v in range(ones // LANES + 1):
        scale, shift = as_precise_as(tile, affine[SCALE, v]), affine[SHIFT, v]
        address, left = first + v * LANES * itemsize, columns - v * LANES
        if left >= LANES:
            for r in range(rows):
                tile[r, v] = read_vector(address + r * step, itemsize, LANES) * scale - shift
        else:
            # The target and the one join the last features, which saves two stores a row.
            shift -= unit_vector(ones - v * LANES)
            lane = unit_vector(left if last else -1)
            for r in range(rows):
                values = read_vector(address + r * step, itemsize, left)
                target = read_scalar(targets + r * target_step, target_size)
                tile[r, v] = if_greater(lane, 0.0, target, values) * scale - shift


@helper
def _load_by_columns(
    table: Any, affine: Any, ones: int, start: int, rows: int, tile: Any, stage: Any
) -> None:
    by_column, part, c = scalars(affine), 0, 0
    for column in range((ones // LANES + 1) * LANES):
        slot = column % LANES
        if column < ones:
            step, itemsize = table[part, 1], table[part, 4]
            address = table[part, 0] + start * step + c * table[part, 2]
            scale, shift = by_column[SCALE, column], by_column[SHIFT, column]
            _stage_column(stage, slot, address, step, itemsize, rows, scale, shift)
            c += 1
            if c == table[part, 3]:
                part, c = part + 1, 0
        else:
            for v in range((rows + LANES - 1) // LANES):
                stage[slot, v] = 1.0 if column == ones else 0.0
        if slot == LANES - 1:
            for r in range(0, rows, LANES):
                transpose(stage, 0, r, tile, r, column - slot)


@helper
def _load_expanded(
    table: Any, terms: Any, affine: Any, ones: int, start: int, rows: int, tile: Any, stage: Any
) -> None:
    cells, by_column = scalars(stage), scalars(affine)
    width, length = (ones // LANES + 1) * LANES, (rows + LANES - 1) // LANES
    slot = width
    for part in range(table.shape[0]):
        step, itemsize = table[part, 1], table[part, 4]
        for c in range(table[part, 3]):
            address = table[part, 0] + start * step + c * table[part, 2]
            _stage_column(stage, slot, address, step, itemsize, rows, 1.0, 0.0)
            slot += 1
    for t in range(terms.shape[0]):
        operation, result, left, right = (
            terms[t, 0],
            int(terms[t, 1]),
            int(terms[t, 2]),
            terms[t, 3],
        )
        if operation == COPY:
            for v in range(length):
                stage[result, v] = stage[left, v]
        elif operation == PRODUCT:
            for v in range(length):
                stage[result, v] = stage[left, v] * stage[int(right), v]
        elif operation == EQUALS:
            for v in range(length):
                gap = rounded(stage[left, v]) - right
                other = if_greater(_INFINITY, gap, 0.0, gap)  # NaN and infinity stay
                stage[result, v] = if_greater(gap * gap, 0.0, other, other + 1.0)
        else:
            for r in range(rows):
                base = rounded(cells[left, r])
                cells[result, r] = sqrt(base) if right == 0.5 else base**right
    for j in range(ones):
        scale, shift = by_column[SCALE, j], by_column[SHIFT, j]
        for v in range(length):
            stage[j, v] = stage[j, v] * scale - shift
    for v in range(length):
        stage[ones, v] = 1.0
        for j in range(0, width, LANES):
            transpose(stage, j, v * LANES, tile, v * LANES, j)


@helper
def _is_missing(table: Any, row: int) -> bool:
    """Whether the data itself has NaN. One made of infinity or a bad root must not be dropped."""
    for part in range(table.shape[0]):
        for c in range(table[part, 3]):
            value = read_scalar(
                table[part, 0] + row * table[part, 1] + c * table[part, 2], table[part, 4]
            )
            if value != value:
                return True
    return False


@helper
def _screen(
    table: Any, screen: Any, scale: float, ones: int, start: int, rows: int, tile: Any
) -> int:
    """Put each row's weight in the column of ones, and clear the rows that do not count."""
    cells, kept = scalars(tile), 0
    for r in range(rows):
        weight = 1.0
        if screen[2]:
            weight = read_scalar(screen[0] + (start + r) * screen[1], screen[2])
        suspect = False
        for v in range(ones // LANES + 1 if screen[3] else 0):
            suspect |= has_nan(tile[r, v])
        missing = (suspect and _is_missing(table, start + r)) or (screen[3] and weight != weight)
        if weight == 0 or missing:
            for v in range(ones // LANES + 1):
                tile[r, v] = 0.0
        else:
            cells[r, ones] = weight * scale if weight > 0 else _INFINITY
            kept += 1
    return kept


@helper
def new_stage(table: Any, terms: Any, ones: int, tile: Any) -> Any:
    """Scratch space, column by column, for :func:`load_tile`."""
    slots = LANES
    if terms is not None:
        slots += ones + terms.shape[0]
        for part in range(table.shape[0]):
            slots += table[part, 3]
    return zeros(tile, slots, TILE_ROWS // LANES + 1)


@helper
def load_tile(
    table: Any, terms: Any, screen: Any, affine: Any, ones: int, start: int, rows: int,
    tile: Any, stage: Any,
) -> int:  # fmt: skip
    """Load up to ``TILE_ROWS`` rows, with weights in place of the ones. Return the count kept."""
    if terms is not None:
        _load_expanded(table, terms, affine, ones, start, rows, tile, stage)
    elif table[0, 3] >= ones - 1 and (table[0, 2] == table[0, 4] or table[0, 3] == 1):
        _load_by_rows(table, affine, ones, start, rows, tile)
    else:
        _load_by_columns(table, affine, ones, start, rows, tile, stage)
    if screen is None:
        return rows
    return _screen(table, screen, scalars(affine)[SCALE, ones], ones, start, rows, tile)


@helper
def weigh(tile: Any, ones: int, rows: int) -> None:
    """Multiply each row by the root of its weight, so that plain products are weighted."""
    cells = scalars(tile)
    for r in range(rows):
        weight = cells[r, ones]
        root = sqrt(weight) if rounded(weight) != 0 else weight
        for v in range(ones // LANES + 1):
            tile[r, v] *= root
        cells[r, ones] = root


@helper
def mean_row(tile: Any, ones: int, rows: int, mean: Any) -> None:
    """The weighted mean of unweighed rows, exact for a constant column, and 0 under the ones."""
    cells, heaviest, total = scalars(tile), 0, 0.0
    for r in range(rows):
        total += rounded(cells[r, ones])
        if rounded(cells[r, ones]) > rounded(cells[heaviest, ones]):
            heaviest = r
    share = 1.0 / total
    for v in range(ones // LANES + 1):
        origin, offset = rounded(tile[heaviest, v]), 0.0
        for r in range(rows):
            offset += (rounded(tile[r, v]) - origin) * (rounded(cells[r, ones]) * share)
        mean[v] = origin + offset
    scalars(mean)[ones] = 0.0


@helper
def list_runs(table: Any, start: int, rows: int, runs: Any, capacity: int) -> int:
    """List the runs of ``RUN`` bytes that hold some rows, to prefetch while others are used."""
    count = 0
    for part in range(table.shape[0]):
        step, across, columns = table[part, 1], table[part, 2], table[part, 3]
        for c in range(columns if across > step else 1):
            first = table[part, 0] + start * step + c * across
            last = first + rows * step
            while (
                first < last and count < capacity and step <= 16 * ((across <= step) * columns + 1)
            ):
                runs[count] = float(first)
                first += RUN
                count += 1
    return count


@kernel
def load_panel(
    table: Any, terms: Any, screen: Any, affine: Any, ones: int, start: int, stop: int,
    panel: Any, at: int,
) -> tuple[int, bool]:  # fmt: skip
    """Load rows into ``panel`` from row ``at``. Up to ``LANES - 1`` more rows are overwritten.

    Return the count kept, and whether all their values are finite.
    """
    rows = vectors(panel)
    stage = new_stage(table, terms, ones, rows)
    kept, probe = 0, rounded(vectors(affine)[0]) * 0.0
    for first in range(start, stop, TILE_ROWS):
        count, tile = min(TILE_ROWS, stop - first), below(rows, at + first - start)
        kept += load_tile(table, terms, screen, vectors(affine), ones, first, count, tile, stage)
        for r in range(count):
            row = 0.0
            for v in range(ones // LANES + 1):
                row += rounded(tile[r, v]) * 0.0
            probe += row
    release((stage,))
    return kept, not has_nan(probe)

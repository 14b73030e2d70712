"""One fused pass for the hypothesis, the cost and the gradient.

Row ``t`` of ``coef`` is laid out like a tile's row: the slopes, -1 under target ``t``, and the
level under the ones. Its product with a shifted row is therefore that row's residual, or with
no targets its prediction. ``sums[t]`` gathers residual times row, except that the slot under
target ``t`` gathers the squared residuals. Either ``sums`` or ``out`` is ``None``.
"""

from typing import Any

from .compiler import helper, kernel
from .grids import below, release, reshaped, scalars, vectors, zeros
from .memory import prefetch, read_scalar, read_vector
from .numbers import LANES, sum_lanes, zero_vector
from .tiles import TILE_ROWS, load_tile, new_stage, weigh

_STRIP = 4 * LANES


@helper
def _by_rows(
    first: int, step: int, size: int, columns: int, rows: int, shift: Any, coef: Any,
    errors: Any, gradient: Any,
) -> None:  # fmt: skip
    """Add each row's product with ``coef`` to ``errors``; four rows share every other load."""
    width, ahead = (columns + LANES - 1) // LANES, max(4 * step, 4096)
    for r in range(0, rows, 4):
        a0 = first + r * step
        a1, a2 = first + min(r + 1, rows - 1) * step, first + min(r + 2, rows - 1) * step
        a3 = first + min(r + 3, rows - 1) * step
        h0 = h1 = h2 = h3 = 0.0
        for v in range(width):
            at, left, centre, slope = v * LANES * size, columns - v * LANES, shift[v], coef[v]
            prefetch(a0 + at + ahead)
            prefetch(a1 + at + ahead)
            if gradient is None:
                prefetch(a2 + at + ahead)
                prefetch(a3 + at + ahead)
            h0 += (read_vector(a0 + at, size, left) - centre) * slope
            h1 += (read_vector(a1 + at, size, left) - centre) * slope
            h2 += (read_vector(a2 + at, size, left) - centre) * slope
            h3 += (read_vector(a3 + at, size, left) - centre) * slope
        e0 = errors[r] + sum_lanes(h0)
        e1 = errors[r + 1] + sum_lanes(h1) if r + 1 < rows else 0.0
        e2 = errors[r + 2] + sum_lanes(h2) if r + 2 < rows else 0.0
        e3 = errors[r + 3] + sum_lanes(h3) if r + 3 < rows else 0.0
        errors[r], errors[r + 1], errors[r + 2], errors[r + 3] = e0, e1, e2, e3
        if gradient is not None:
            for v in range(width):
                at, left, centre = v * LANES * size, columns - v * LANES, shift[v]
                prefetch(a2 + at + ahead)
                prefetch(a3 + at + ahead)
                total = (read_vector(a0 + at, size, left) - centre) * e0
                total += (read_vector(a1 + at, size, left) - centre) * e1
                total += (read_vector(a2 + at, size, left) - centre) * e2
                gradient[v] += total + (read_vector(a3 + at, size, left) - centre) * e3


@helper
def _by_short_rows(
    first: int, step: int, size: int, columns: int, rows: int, shift: Any, coef: Any, errors: Any
) -> None:
    """The same for two to four columns, where summing a vector's lanes would cost the most."""
    c0, c1, c2, c3 = shift[0], shift[1], shift[2], shift[3]
    s0, s1, s2, s3 = coef[0], coef[1], coef[2], coef[3]
    for r in range(rows):
        at = first + r * step
        prefetch(at + 4096)
        total = (read_scalar(at, size) - c0) * s0 + (read_scalar(at + size, size) - c1) * s1
        if columns > 2:
            total += (read_scalar(at + 2 * size, size) - c2) * s2
        if columns > 3:
            total += (read_scalar(at + 3 * size, size) - c3) * s3
        errors[r] += total


@helper
def _by_columns(
    table: Any, parts: int, start: int, rows: int, shift: Any, coef: Any, errors: Any, lanes: Any
) -> None:
    """The same for one strip of contiguous columns, with a vector of sums for each column."""
    left1, left2, left3 = rows - LANES, rows - 2 * LANES, rows - 3 * LANES
    e0, e1, e2, e3 = errors[0], errors[1], errors[2], errors[3]
    j = 0
    for part in range(parts):
        size, across = table[part, 4], table[part, 2]
        at, gap = table[part, 0] + start * size, LANES * size
        for _ in range(table[part, 3]):
            centre, slope = shift[j], scalars(coef)[j]
            for v in range(8, 12):
                prefetch(at + v * gap)
            e0 += (read_vector(at, size, rows) - centre) * slope
            e1 += (read_vector(at + gap, size, left1) - centre) * slope
            e2 += (read_vector(at + 2 * gap, size, left2) - centre) * slope
            e3 += (read_vector(at + 3 * gap, size, left3) - centre) * slope
            at, j = at + across, j + 1
    errors[0], errors[1], errors[2], errors[3] = e0, e1, e2, e3
    for r in range(rows, _STRIP):
        scalars(errors)[r] = 0.0
    if lanes is not None:
        e0, e1, e2, e3 = errors[0], errors[1], errors[2], errors[3]
        j = 0
        for part in range(parts):
            size, across = table[part, 4], table[part, 2]
            at, gap = table[part, 0] + start * size, LANES * size
            for _ in range(table[part, 3]):
                total = (read_vector(at, size, rows) - shift[j]) * e0
                total += (read_vector(at + gap, size, left1) - shift[j]) * e1
                total += (read_vector(at + 2 * gap, size, left2) - shift[j]) * e2
                lanes[j] += total + (read_vector(at + 3 * gap, size, left3) - shift[j]) * e3
                at, j = at + across, j + 1


@kernel
def sweep_in_place(
    table: Any, shift: Any, features: int, ones: int, start: int, stop: int, coef: Any,
    sums: Any, out: Any,
) -> float:  # fmt: skip
    """Sweep features with contiguous rows or columns where they lie. Return a finiteness probe."""
    by_rows = table[0, 2] == table[0, 4] and table[0, 3] == features and features > 1
    chunk, targets, last = TILE_ROWS if by_rows else _STRIP, coef.shape[0], table.shape[0] - 1
    errors = zeros(vectors(coef), 1, TILE_ROWS // LANES)
    lanes = zeros(errors, targets, 2 if by_rows or sums is None else features + 2)
    cells, probe, origin = scalars(errors), 0.0, zeros(errors, 1, features // LANES + 1)
    for j in range(features):  # so that the lanes past the features add nothing
        scalars(origin)[j] = shift[j]
    for first in range(start, stop, chunk):
        rows = min(chunk, stop - first)
        for t in range(targets):
            level, slopes, own = coef[t, ones], below(vectors(coef), t), below(lanes, t)
            for v in range(chunk // LANES):
                errors[v] = level if rows == chunk or sums is None else 0.0
            if sums is not None:
                step, size, centre = table[last, 1], table[last, 4], shift[features + t]
                at, sign = table[last, 0] + first * step + t * table[last, 2], coef[t, features + t]
                if step == size and rows == chunk:
                    for v in range(chunk // LANES):
                        errors[v] += (
                            read_vector(at + v * LANES * size, size, LANES) - centre
                        ) * sign
                else:
                    for r in range(rows):
                        cells[r] = level + (read_scalar(at + r * step, size) - centre) * sign
            at, step, size = table[0, 0] + first * table[0, 1], table[0, 1], table[0, 4]
            if out is not None:
                if by_rows and features <= 4:
                    centres, factors = scalars(origin), scalars(slopes)
                    _by_short_rows(at, step, size, features, rows, centres, factors, cells)
                elif by_rows:
                    _by_rows(at, step, size, features, rows, origin, slopes, cells, None)
                else:
                    _by_columns(table, last + 1, first, rows, scalars(shift), slopes, errors, None)
                for r in range(rows):
                    scalars(out)[first + r, t] = cells[r]
            if sums is not None:
                if by_rows:
                    gradient = below(vectors(sums), t)
                    _by_rows(at, step, size, features, rows, origin, slopes, cells, gradient)
                else:
                    columns = below(reshaped(own, 2), 1)
                    _by_columns(table, last, first, rows, scalars(shift), slopes, errors, columns)
            total, squares = 0.0, 0.0
            for v in range(chunk // LANES):
                total += errors[v]
                squares += errors[v] * errors[v]
            own[0] += total
            own[1] += squares
    for t in range(targets):
        probe += sum_lanes(lanes[t, 0]) * 0.0
        if sums is not None:
            sums[t, ones], sums[t, features + t] = sum_lanes(lanes[t, 0]), sum_lanes(lanes[t, 1])
            for j in range(0 if by_rows else features):
                sums[t, j] = sum_lanes(lanes[t, j + 2])
    release((errors, lanes, origin))
    return probe


@kernel
def sweep_tiles(
    table: Any, terms: Any, screen: Any, affine: Any, features: int, ones: int, start: int,
    stop: int, coef: Any, sums: Any, out: Any, extended: Any,
) -> int:  # fmt: skip
    """Sweep any source through tiles, in float64 or double-double. Return the count kept."""
    width, slopes = ones // LANES + 1, vectors(coef)
    tile_rows = TILE_ROWS if ones < 32 else TILE_ROWS // 4
    tile = zeros(zero_vector(extended), tile_rows, width)
    stage = new_stage(table, terms, ones, tile)
    errors, kept = zeros(scalars(tile), 1, tile_rows), 0
    for first in range(start, stop, tile_rows):
        rows = min(tile_rows, stop - first)
        kept += load_tile(table, terms, screen, vectors(affine), ones, first, rows, tile, stage)
        if screen is not None:
            weigh(tile, ones, rows)
        for t in range(coef.shape[0]):
            for r in range(rows):
                ahead, total = table[0, 0] + (first + tile_rows + r) * table[0, 1], 0.0
                for v in range(width):
                    prefetch(ahead + v * LANES * table[0, 4])
                    total += tile[r, v] * slopes[t, v]
                errors[r] = sum_lanes(total)
                if out is not None:
                    scalars(out)[first + r, t] = errors[r]
            if sums is not None:
                squares = scalars(sums)[t, features + t]
                for r in range(rows):
                    squares += errors[r] * errors[r]
                for v in range(width):
                    total = 0.0
                    for r in range(rows):
                        total += tile[r, v] * errors[r]
                    vectors(sums)[t, v] += total
                scalars(sums)[t, features + t] = squares
    release((tile, stage, errors))
    return kept


@kernel
def predict_few(X: Any, centre: Any, slopes: Any, level: Any, out: Any) -> bool:
    """Predict rows so few that describing them would cost more. Return if all is finite."""
    probe = 0.0
    for r in range(X.shape[0]):
        total = 0.0
        for j in range(X.shape[1]):
            total += (X[r, j] - centre[j]) * slopes[0, j]
        out[r] = total + level[0]
        probe += out[r] * 0.0
    return probe == 0

"""The sweep of ``sweep.py`` without tiles, for plain floats whose rows or columns are contiguous.

A sweep has so little arithmetic that copying to a tile would double its time. ``single`` is None
if X is float64, and True if it is float32. There are no weights, terms or scales, and y is one
array.
"""

from .._moments.sums import Plane
from .._types import Array
from .compiler import helper, kernel
from .reader import Reader, block_at, length_of
from .simd.grids import Grid, below, beside, release, scalars, vectors, zeros
from .simd.memory import Block, copy_column, prefetch, read_float, read_floats, read_scalar
from .simd.numbers import LANES, lanes_under, none_if_none, sum_lanes, zero_vector

_ROWS_AT_A_TIME = 128
_STRIP = 4 * LANES  # rows whose residuals stay in registers while the columns go by


@helper
def _by_rows(
    X: Block, first: int, rows: int, shift: Grid, slopes: Grid, errors: Grid,
    gradient: Grid | None, single: bool | None,
) -> None:  # fmt: skip
    """Add each row's product with ``slopes`` to ``errors``, and the row times that to ``gradient``.

    Four rows share every other load.
    """
    ahead = max(4 * X.row_step, 4096)
    width = length_of(X.columns)
    for r in range(0, rows, 4):
        a = X.address + (first + r) * X.row_step
        b = X.address + (first + min(r + 1, rows - 1)) * X.row_step
        c = X.address + (first + min(r + 2, rows - 1)) * X.row_step
        d = X.address + (first + min(r + 3, rows - 1)) * X.row_step
        sum_a = sum_b = sum_c = sum_d = 0.0
        for v in range(width):
            at = v * LANES * X.itemsize
            left = X.columns - v * LANES
            prefetch(a + at + ahead)
            prefetch(b + at + ahead)
            if gradient is None:
                prefetch(c + at + ahead)
                prefetch(d + at + ahead)
            centre = shift[v]
            slope = slopes[v]
            sum_a += (read_floats(X, a + at, left, single) - centre) * slope
            sum_b += (read_floats(X, b + at, left, single) - centre) * slope
            sum_c += (read_floats(X, c + at, left, single) - centre) * slope
            sum_d += (read_floats(X, d + at, left, single) - centre) * slope
        error_a = errors[r] = errors[r] + sum_lanes(sum_a)
        error_b = errors[r + 1] = errors[r + 1] + sum_lanes(sum_b) if r + 1 < rows else 0.0
        error_c = errors[r + 2] = errors[r + 2] + sum_lanes(sum_c) if r + 2 < rows else 0.0
        error_d = errors[r + 3] = errors[r + 3] + sum_lanes(sum_d) if r + 3 < rows else 0.0
        if gradient is not None:
            for v in range(width):
                at = v * LANES * X.itemsize
                left = X.columns - v * LANES
                prefetch(c + at + ahead)
                prefetch(d + at + ahead)
                centre = shift[v]
                total = (read_floats(X, a + at, left, single) - centre) * error_a
                total += (read_floats(X, b + at, left, single) - centre) * error_b
                total += (read_floats(X, c + at, left, single) - centre) * error_c
                total += (read_floats(X, d + at, left, single) - centre) * error_d
                gradient[v] += total


@helper
def _by_short_rows(
    X: Block, first: int, rows: int, shift: Grid, slopes: Grid, errors: Grid, single: bool | None
) -> None:
    """Predict from two to four columns, where summing a vector's lanes would cost the most."""
    centres = shift[0], shift[1], shift[2], shift[3]
    factors = slopes[0], slopes[1], slopes[2], slopes[3]
    for r in range(rows):
        at = X.address + (first + r) * X.row_step
        prefetch(at + 4096)
        total = (read_float(X, at, single) - centres[0]) * factors[0]
        total += (read_float(X, at + X.itemsize, single) - centres[1]) * factors[1]
        if X.columns > 2:
            total += (read_float(X, at + 2 * X.itemsize, single) - centres[2]) * factors[2]
        if X.columns > 3:
            total += (read_float(X, at + 3 * X.itemsize, single) - centres[3]) * factors[3]
        errors[r] += total


@helper
def _by_columns(
    table: Array, blocks: int, first_row: int, first: int, rows: int, shift: Grid, slopes: Grid,
    errors: Grid, gradient: Grid | None, single: bool | None,
) -> None:  # fmt: skip
    """The same for one strip of contiguous columns. ``gradient`` has a vector for each column."""
    a, b, c, d = errors[0], errors[1], errors[2], errors[3]
    j = 0
    for place in range(blocks):
        X = block_at(table, place, first_row)
        step = LANES * X.itemsize
        for column in range(X.columns):
            at = X.address + first * X.itemsize + column * X.column_step
            for v in range(8, 12):
                prefetch(at + v * step)
            a += (read_floats(X, at, rows, single) - shift[j]) * slopes[j]
            b += (read_floats(X, at + step, rows - LANES, single) - shift[j]) * slopes[j]
            c += (read_floats(X, at + 2 * step, rows - 2 * LANES, single) - shift[j]) * slopes[j]
            d += (read_floats(X, at + 3 * step, rows - 3 * LANES, single) - shift[j]) * slopes[j]
            j += 1
    errors[0], errors[1], errors[2], errors[3] = a, b, c, d
    for r in range(rows, _STRIP):
        scalars(errors)[r] = 0.0
    if gradient is not None:
        a, b, c, d = errors[0], errors[1], errors[2], errors[3]
        j = 0
        for place in range(blocks):
            X = block_at(table, place, first_row)
            step = LANES * X.itemsize
            for column in range(X.columns):
                at = X.address + first * X.itemsize + column * X.column_step
                total = (read_floats(X, at, rows, single) - shift[j]) * a
                total += (read_floats(X, at + step, rows - LANES, single) - shift[j]) * b
                total += (read_floats(X, at + 2 * step, rows - 2 * LANES, single) - shift[j]) * c
                total += (read_floats(X, at + 3 * step, rows - 3 * LANES, single) - shift[j]) * d
                gradient[j] += total
                j += 1


@helper
def _read_target(y: Block, t: int, first: int, rows: int, shift: float, values: Grid) -> None:
    address = y.address + first * y.row_step + t * y.column_step
    whole = rows // LANES if y.row_step == y.itemsize else 0
    copy_column(y, address, whole, 1.0, shift, values)
    for r in range(whole * LANES, rows):
        scalars(values)[r] = read_scalar(y, address + r * y.row_step) - shift


@kernel
def sweep_in_place(
    reader: Reader, start: int, stop: int, plane: Plane, sums: Array | None, out: Array | None,
    single: bool | None,
) -> float:  # fmt: skip
    """Return 0, or NaN if some residual is not finite."""
    targets, features = plane.slopes.shape
    table = reader.table
    X = block_at(table, 0, reader.first_row)
    y = block_at(table, len(table) - 1, reader.first_row)
    blocks = len(table) if sums is None else len(table) - 1
    by_rows = blocks == 1 and features > 1 and X.column_step == X.itemsize
    width = length_of(features)
    # Copies that are padded with zeros, so that the lanes past the features add nothing.
    shift = zeros(zero_vector(None), 1, width)
    all_slopes = zeros(shift, targets, width)
    gradients = zeros(shift, targets, width if by_rows or sums is None else features)
    totals = zeros(shift, targets, 2)  # of the residuals, and of their squares
    errors = zeros(shift, 1, _ROWS_AT_A_TIME // LANES)
    for j in range(features):
        scalars(shift)[j] = reader.shift[j]
        for t in range(targets):
            scalars(all_slopes)[t, j] = plane.slopes[t, j]
    for first in range(start, stop, _ROWS_AT_A_TIME):
        rows = min(_ROWS_AT_A_TIME, stop - first)
        length = length_of(rows)
        for t in range(targets):
            slopes = below(all_slopes, t)
            for v in range(length):
                errors[v] = 0.0
            if sums is not None:
                _read_target(y, t, first, rows, reader.shift[features + t], errors)
            for v in range(length):
                errors[v] = plane.levels[t] - errors[v] * plane.target_share
            errors[length - 1] *= lanes_under(rows - (length - 1) * LANES)
            gradient = none_if_none(sums, below(gradients, t))
            if by_rows and sums is None and features <= 4:
                _by_short_rows(
                    X, first, rows, scalars(shift), scalars(slopes), scalars(errors), single
                )
            elif by_rows:
                _by_rows(X, first, rows, shift, slopes, scalars(errors), gradient, single)
            else:
                for r in range(0, rows, _STRIP):
                    _by_columns(
                        table, blocks, reader.first_row, first + r, rows - r, scalars(shift),
                        scalars(slopes), beside(errors, r // LANES), gradient, single,
                    )  # fmt: skip
            total = squares = 0.0
            for v in range(length):
                total += errors[v]
                squares += errors[v] * errors[v]
            totals[t, 0] += total
            totals[t, 1] += squares
            if out is not None:
                written = rows // LANES if targets == 1 else 0
                for v in range(written):
                    vectors(below(scalars(out), first))[v] = errors[v]
                for r in range(written * LANES, rows):
                    scalars(out)[first + r, t] = scalars(errors)[r]
    probe = 0.0
    for t in range(targets):
        probe += sum_lanes(totals[t, 0]) * 0.0
        if sums is not None:
            sums[t, features] += sum_lanes(totals[t, 0])
            sums[t, features + 1] += sum_lanes(totals[t, 1])
            for j in range(features):
                sums[t, j] += scalars(gradients)[t, j] if by_rows else sum_lanes(gradients[t, j])
    release((shift, all_slopes, gradients, totals, errors))
    return probe

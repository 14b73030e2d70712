"""One fused pass for the hypothesis, the cost and the gradient.

Row ``t`` of ``sums`` gathers the weighted sums of target ``t``'s residual times each feature, then
times 1, then times itself. With ``sums=None`` there are no targets, and predictions go to ``out``.
"""

from collections.abc import Callable

from numba import float64

from .._moments.sums import Plane
from .._types import Array
from .compiler import any_layout, compile_for, helper, kernel
from .reader import Reader, block_at, length_of, load_tile, new_tile
from .simd.grids import LINE, Grid, below, beside, release, scalars, zeros
from .simd.memory import Block, prefetch, read_floats, read_scalar
from .simd.numbers import LANES, if_equal, rounded, sum_lanes, zero_vector
from .tiles import fill_queue, new_queue

_CHUNK = 128  # rows whose sums are gathered apart, so that long sums round less


@kernel
def sweep_tiles(
    reader: Reader, start: int, stop: int, plane: Plane, sums: Array | None, out: Array | None,
    extended: bool | None,
) -> float:  # fmt: skip
    """Sweep any source, in float64 or double-double. Return 0, or NaN if ``out`` is not finite."""
    targets, features = plane.slopes.shape
    tile, scratch = new_tile(reader, extended)
    queue = new_queue(reader.tile_rows, reader.raw_columns)
    weights = below(tile, reader.columns)
    errors = zeros(tile, 1, length_of(reader.tile_rows))
    probe = zero_vector(None)
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        length = length_of(rows)
        load_tile(reader, first, rows, tile, scratch)
        ahead = fill_queue(queue, reader, first + rows, rows)
        fetched = 0
        for t in range(targets):
            for v in range(length):
                errors[v] = plane.levels[t]
                if sums is not None:
                    errors[v] -= tile[features + t, v] * plane.target_share
            for j in range(features):
                slope = plane.slopes[t, j]
                for v in range(length):
                    if fetched < 2 * ahead:
                        prefetch(queue.addresses[fetched // 2] + fetched % 2 * LINE)
                        fetched += 1
                    errors[v] += tile[j, v] * slope
            if out is not None:
                for v in range(length):
                    probe += rounded(errors[v]) * 0.0
                for r in range(rows):
                    scalars(out)[first + r, t] = scalars(errors)[r]
            if sums is not None:
                _add_sums(below(scalars(sums), t), tile, errors, weights, features, length)
    release((tile, scratch, errors, queue.memory))
    return sum_lanes(probe)


@helper
def _add_sums(
    sums: Grid, tile: Grid, errors: Grid, weights: Grid, features: int, length: int
) -> None:
    total = 0.0
    squares = 0.0
    for v in range(length):
        weighted = if_equal(weights[v], 0.0, 0.0, errors[v] * weights[v])
        total += weighted
        squares += weighted * errors[v]
        errors[v] = weighted
    sums[features] += sum_lanes(total)
    sums[features + 1] += sum_lanes(squares)
    for j in range(features):
        # Two sums, so that each addition need not wait for the last.
        even = 0.0
        odd = 0.0
        for v in range(0, length - 1, 2):
            even += tile[j, v] * errors[v]
            odd += tile[j, v + 1] * errors[v + 1]
        if length % 2:
            even += tile[j, length - 1] * errors[length - 1]
        sums[j] += sum_lanes(even + odd)


@helper
def _sweep_four_rows(
    X: Block, row: int, rows: int, shift: Grid, slopes: Grid, errors: Grid, gradient: Grid | None
) -> None:
    """Add up to four rows' products with ``slopes`` to ``errors``, and those to ``gradient``."""
    ahead = max(4 * X.row_step, 4096)
    a0 = X.address + row * X.row_step
    a1 = a0 + min(1, rows - 1) * X.row_step
    a2 = a0 + min(2, rows - 1) * X.row_step
    a3 = a0 + min(3, rows - 1) * X.row_step
    h0 = h1 = h2 = h3 = 0.0
    for v in range(length_of(X.columns)):
        at = v * LANES * X.itemsize
        left = X.columns - v * LANES
        prefetch(a0 + at + ahead)
        prefetch(a1 + at + ahead)
        if gradient is None:
            prefetch(a2 + at + ahead)
            prefetch(a3 + at + ahead)
        h0 += (read_floats(X, a0 + at, left) - shift[v]) * slopes[v]
        h1 += (read_floats(X, a1 + at, left) - shift[v]) * slopes[v]
        h2 += (read_floats(X, a2 + at, left) - shift[v]) * slopes[v]
        h3 += (read_floats(X, a3 + at, left) - shift[v]) * slopes[v]
    e0 = errors[0] = errors[0] + sum_lanes(h0)
    e1 = errors[1] = errors[1] + sum_lanes(h1) if rows > 1 else 0.0
    e2 = errors[2] = errors[2] + sum_lanes(h2) if rows > 2 else 0.0
    e3 = errors[3] = errors[3] + sum_lanes(h3) if rows > 3 else 0.0
    if gradient is not None:
        for v in range(length_of(X.columns)):
            at = v * LANES * X.itemsize
            left = X.columns - v * LANES
            prefetch(a2 + at + ahead)
            prefetch(a3 + at + ahead)
            total = (read_floats(X, a0 + at, left) - shift[v]) * e0
            total += (read_floats(X, a1 + at, left) - shift[v]) * e1
            total += (read_floats(X, a2 + at, left) - shift[v]) * e2
            total += (read_floats(X, a3 + at, left) - shift[v]) * e3
            gradient[v] += total


@kernel
def sweep_long_rows(
    reader: Reader, start: int, stop: int, plane: Plane, sums: Array | None, out: Array | None
) -> float:
    """The same where the rows lie, if X is one float array with contiguous rows and y is one.

    Long rows would make a tile outgrow the cache. It takes no weights, terms or scales.
    """
    targets, features = plane.slopes.shape
    X = block_at(reader.table, 0, reader.first_row)
    y = block_at(reader.table, len(reader.table) - 1, reader.first_row)
    # Copies that are padded with zeros, so that the lanes past the features add nothing.
    shift = zeros(zero_vector(None), 1, length_of(features))
    slopes = zeros(shift, targets, length_of(features))
    gradients = zeros(shift, targets, length_of(features))
    errors = zeros(0.0, 1, _CHUNK)
    for j in range(features):
        scalars(shift)[j] = reader.shift[j]
        for t in range(targets):
            scalars(slopes)[t, j] = plane.slopes[t, j]
    probe = 0.0
    for first in range(start, stop, _CHUNK):
        rows = min(_CHUNK, stop - first)
        for t in range(targets):
            for r in range(rows):
                errors[r] = plane.levels[t]
                if sums is not None:
                    target = read_scalar(
                        y, y.address + (first + r) * y.row_step + t * y.column_step
                    )
                    errors[r] -= (target - reader.shift[features + t]) * plane.target_share
            own = below(slopes, t)
            for r in range(0, rows, 4):
                four = beside(errors, r)
                if out is not None:
                    _sweep_four_rows(X, first + r, rows - r, shift, own, four, None)
                if sums is not None:
                    _sweep_four_rows(X, first + r, rows - r, shift, own, four, below(gradients, t))
            total = 0.0
            squares = 0.0
            for r in range(rows):
                total += errors[r]
                squares += errors[r] * errors[r]
                if out is not None:
                    scalars(out)[first + r, t] = errors[r]
            probe += total * 0.0
            if sums is not None:
                sums[t, features] += total
                sums[t, features + 1] += squares
    if sums is not None:
        for t in range(targets):
            for j in range(features):
                sums[t, j] += scalars(gradients)[t, j]
    release((shift, slopes, gradients, errors))
    return probe


@kernel
def _predict_few(X: Array, centre: Array, slopes: Array, level: Array, out: Array) -> bool:
    """Predict rows so few that describing them would cost more. Return if all is finite."""
    probe = 0.0
    for r in range(X.shape[0]):
        total = 0.0
        for j in range(X.shape[1]):
            total += (X[r, j] - centre[j]) * slopes[0, j]
        out[r] = total + level[0]
        probe += out[r] * 0.0
    return probe == 0


def compile_predict_few() -> Callable[[Array, Array, Array, Array, Array], bool]:
    vector = float64[::1]
    return compile_for(_predict_few, any_layout(2), vector, float64[:, ::1], vector, vector)

"""One fused pass for the hypothesis, the cost and the gradient.

Row ``t`` of ``sums`` gathers the weighted sums of target ``t``'s residual times each feature, then
times 1, then times itself. With ``sums=None`` there are no targets, and predictions go to ``out``.
"""

from collections.abc import Callable

from numba import float64

from .._moments.sums import Plane
from .._types import Array
from .compiler import any_layout, compile_for, helper, kernel
from .reader import Reader, length_of, load_tile, new_tile
from .simd.grids import LINE, Grid, below, beside, release, scalars, vectors, zeros
from .simd.memory import prefetch
from .simd.numbers import LANES, as_precise_as, if_equal, rounded, sum_lanes, zero_vector
from .tiles import Queue, fill_queue, new_queue


@helper
def _fetch(queue: Queue, fetched: int, ahead: int) -> int:
    """Prefetch as much memory as four vectors hold, and return the new place in the queue."""
    for _ in range(LANES // 4):
        if fetched < ahead:
            prefetch(queue.addresses[fetched])
            prefetch(queue.addresses[fetched] + LINE)
            fetched += 1
    return fetched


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
    errors = zeros(tile, 1, length_of(reader.tile_rows) + 4)
    probe = zero_vector(None)
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        length = length_of(rows)
        load_tile(reader, first, rows, tile, scratch)
        ahead = fill_queue(queue, reader, first + rows, rows)
        fetched = 0
        for t in range(targets):
            for v in range(0, length, 4):  # four at a time, so that none waits for its last term
                a = b = c = d = as_precise_as(tile, zero_vector(None) + plane.levels[t])
                if sums is not None:
                    y = beside(below(tile, features + t), v)
                    a -= y[0] * plane.target_share
                    b -= y[1] * plane.target_share
                    c -= y[2] * plane.target_share
                    d -= y[3] * plane.target_share
                    fetched = _fetch(queue, fetched, ahead)
                for j in range(features):
                    fetched = _fetch(queue, fetched, ahead)
                    x = beside(below(tile, j), v)
                    slope = plane.slopes[t, j]
                    a += x[0] * slope
                    b += x[1] * slope
                    c += x[2] * slope
                    d += x[3] * slope
                errors[v] = a
                errors[v + 1] = b
                errors[v + 2] = c
                errors[v + 3] = d
            if out is not None:
                spoiled = 0.0
                for v in range(length):
                    spoiled += rounded(errors[v]) * 0.0
                probe += spoiled
                written = rows // LANES if targets == 1 else 0
                for v in range(written):
                    vectors(below(scalars(out), first))[v] = errors[v]
                for r in range(written * LANES, rows):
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
        a = b = c = d = 0.0
        for v in range(0, length - 3, 4):
            a += tile[j, v] * errors[v]
            b += tile[j, v + 1] * errors[v + 1]
            c += tile[j, v + 2] * errors[v + 2]
            d += tile[j, v + 3] * errors[v + 3]
        for v in range(length // 4 * 4, length):
            a += tile[j, v] * errors[v]
        sums[j] += sum_lanes((a + b) + (c + d))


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

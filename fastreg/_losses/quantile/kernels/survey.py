"""One pass for the residuals of several planes, and for the pinball loss and its gradient."""

import math

from ...._kernels.compiler import kernel
from ...._kernels.reader import Reader, length_of, load_tile, new_tile
from ...._kernels.simd.grids import LINE, below, beside, release, scalars, vectors, zeros
from ...._kernels.simd.memory import prefetch
from ...._kernels.simd.numbers import LANES, if_equal, if_greater, sum_lanes, zero_vector
from ...._kernels.tiles import fill_queue, new_queue
from ...._types import Array


@kernel
def survey_rows(
    reader: Reader, start: int, stop: int, planes: Array, q: Array, places: Array, out: Array,
    sums: Array,
) -> None:  # fmt: skip
    """Write plane ``t``'s residuals to ``out[places[t]]``, which has room for whole vectors.

    A plane is its slopes and then its level. ``sums[t]`` gains the rows' pulls times each feature,
    times 1 and times the residual. A row that does not count has an infinite residual.
    """
    n = planes.shape[1] - 1
    tile, scratch = new_tile(reader, None)
    queue = new_queue(reader.tile_rows, reader.raw_columns)
    y = below(tile, n)
    weights = below(tile, n + 1)
    pulls = zeros(tile, 1, length_of(reader.tile_rows) + 4)
    totals = zeros(tile, len(planes), n + 2)
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        length = length_of(rows)
        load_tile(reader, first, rows, tile, scratch)
        ahead = fill_queue(queue, reader, first + rows, rows)
        fetched = 0
        for t in range(len(planes)):
            for v in range(0, length, 4):  # four at a time, so that none waits for its last term
                a = y[v] - planes[t, n]
                b = y[v + 1] - planes[t, n]
                c = y[v + 2] - planes[t, n]
                d = y[v + 3] - planes[t, n]
                for j in range(n):
                    if fetched < ahead:
                        prefetch(queue.addresses[fetched])
                        prefetch(queue.addresses[fetched] + LINE)
                        fetched += 1
                    x = beside(below(tile, j), v)
                    slope = -planes[t, j]
                    a += x[0] * slope
                    b += x[1] * slope
                    c += x[2] * slope
                    d += x[3] * slope
                pulls[v] = a
                pulls[v + 1] = b
                pulls[v + 2] = c
                pulls[v + 3] = d
            residuals = beside(below(vectors(out), places[t]), first // LANES)
            share = q[t]
            total = loss = zero_vector(None)
            for v in range(length):
                residual = pulls[v]
                residuals[v] = if_equal(weights[v], 0.0, math.inf, residual)
                pull = if_greater(residual, 0.0, share, share - 1.0) * weights[v]
                pulls[v] = pull
                total += pull
                loss += pull * residual
            totals[t, n] += total
            totals[t, n + 1] += loss
            for j in range(0, n, 4):  # past the features, it reads y and the weights in vain
                x = below(tile, j)
                last = 3 if j + 3 < n else 0
                a = b = c = d = zero_vector(None)
                for v in range(length):
                    if fetched < ahead:
                        prefetch(queue.addresses[fetched])
                        prefetch(queue.addresses[fetched] + LINE)
                        fetched += 1
                    pull = pulls[v]
                    a += x[0, v] * pull
                    b += x[1, v] * pull
                    c += x[2, v] * pull
                    d += x[last, v] * pull
                totals[t, j] += a
                if j + 1 < n:
                    totals[t, j + 1] += b
                if j + 2 < n:
                    totals[t, j + 2] += c
                if j + 3 < n:
                    totals[t, j + 3] += d
    for t in range(len(planes)):
        for j in range(n + 2):
            scalars(sums)[t, j] += sum_lanes(totals[t, j])
    release((tile, scratch, pulls, totals, queue.memory))

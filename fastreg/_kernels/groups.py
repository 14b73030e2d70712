"""Fit ranges of rows that do not overlap, in float64, straight from the data."""

from typing import Any

from .compiler import kernel
from .grids import below, release, reshaped, scalars, vectors, zeros
from .lanes import new_lanes, solve_lanes, write_lanes
from .numbers import LANES
from .reduce import add_tile
from .tiles import TILE_ROWS, list_runs, load_tile, new_stage, weigh


@kernel
def fit_disjoint(
    table: Any, terms: Any, screen: Any, affine: Any, starts: Any, stops: Any, slots: Any,
    settings: Any, results: Any,
) -> None:  # fmt: skip
    """Fit non-empty ranges of rows that all count, into ``slots`` of ``results``."""
    features, ones = settings[1], settings[2]
    width, lane = ones // LANES + 1, 0
    tile = zeros(vectors(affine), TILE_ROWS, width)
    work, stage = new_lanes(tile, features, ones), new_stage(table, terms, ones, tile)
    runs = zeros(0.0, 1, ones + 4)
    for g in range(starts.shape[0]):
        total = reshaped(below(work[0], lane), width)
        for i in range((ones + 1) * width):
            total[i] = 0.0
        for first in range(starts[g], stops[g], TILE_ROWS):
            rows = min(TILE_ROWS, stops[g] - first)
            load_tile(table, terms, screen, vectors(affine), ones, first, rows, tile, stage)
            if first == starts[g]:  # the first row is the shift
                for v in range(width):
                    total[ones + 1, v] = tile[v]
                scalars(total)[ones + 1, ones] = 0.0
            for v in range(width):
                shift = total[ones + 1, v]
                for r in range(rows):
                    tile[r, v] -= shift
            if screen is not None:
                weigh(tile, ones, rows)
            ahead = list_runs(table, first + TILE_ROWS, rows, runs, ones + 3)
            add_tile(total, tile, ones, rows, runs, ahead)
        scalars(work[1])[lane] = float(stops[g] - starts[g])
        lane += 1
        if lane == LANES or g == starts.shape[0] - 1:
            solve_lanes(work, settings, None)
            write_lanes(work, settings, None, slots, g + 1 - lane, lane, results)
            lane = 0
    release((tile, stage, runs))
    release(work)

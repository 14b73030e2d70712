"""Predict many targets from short rows, with the targets across the lanes."""

from ..._kernels.compiler import helper, kernel
from ..._kernels.reader import Reader, load_tile, new_tile
from ..._kernels.simd.grids import Grid, below, beside, release, scalars, vectors
from ..._kernels.simd.numbers import LANES, sum_lanes, zero_vector
from ..._types import Array

_STRIP = 256  # targets whose slopes stay in cache


@helper
def _predict_four(x: Grid, theta: Grid, features: int, out: Grid, rows: int) -> None:
    """A vector of targets for up to four rows, so that no sum waits for its last term."""
    a = b = c = d = zero_vector(None)
    for j in range(features):
        slopes = theta[j, 0]
        a += slopes * x[j, 0]
        b += slopes * x[j, 1]
        c += slopes * x[j, 2]
        d += slopes * x[j, 3]
    levels = theta[features, 0]
    out[0, 0] = a + levels
    if rows > 1:
        out[1, 0] = b + levels
    if rows > 2:
        out[2, 0] = c + levels
    if rows > 3:
        out[3, 0] = d + levels


@kernel
def predict_targets(reader: Reader, start: int, stop: int, theta: Array, out: Array) -> float:
    """``theta`` has a row for each feature and then the levels, for at least ``LANES`` targets.

    Return 0, or NaN if a feature is not finite.
    """
    targets = out.shape[1]
    tile, scratch = new_tile(reader, None)
    probe = 0.0
    for first in range(start, stop, reader.tile_rows):
        rows = min(reader.tile_rows, stop - first)
        load_tile(reader, first, rows, tile, scratch)
        for strip in range(0, targets, _STRIP):
            for r in range(0, rows, 4):
                x = beside(scalars(tile), r)
                for t in range(strip, min(strip + _STRIP, targets), LANES):
                    left = min(t, targets - LANES)  # the last vector overlaps the one before it
                    slopes = vectors(beside(scalars(theta), left))
                    place = vectors(beside(below(scalars(out), first + r), left))
                    _predict_four(x, slopes, reader.columns, place, rows - r)
        spoiled = zero_vector(None)
        for r in range(rows):
            spoiled += vectors(out)[first + r, 0] * 0.0
        probe += sum_lanes(spoiled)
    release((tile, scratch))
    return probe

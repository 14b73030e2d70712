"""Solve a vector of small fits at once, one in each lane, and write their results out.

A caller *stages* each fit in a row of ``work[0]``: its products, row after row, and then its
shift. ``settings`` is ``(model, features, ones, intercept, standardize, ridge)``. ``shortest``
is ``None`` for float64; otherwise the sums are double-double and redundancy is resolved.
"""

from typing import Any

from numba import uint64

from .compiler import helper
from .grids import reshaped, scalars, transpose, zeros
from .numbers import LANES, as_precise_as, if_greater, rounded, sqrt, zero_vector
from .solve import (
    INVERSE,
    RANK,
    RESIDUAL,
    SPREAD,
    THETA,
    TIED,
    VARIANCE,
    VERDICT,
    centre,
    conclude,
    eliminate,
    resolve_redundancy,
)
from .tiles import NOISE, SCALE, SHIFT

# The rows of ``model``, each with an entry for every column.
L2, ROUNDOFF, PRODUCT_ROUNDOFF, COLUMN_SCALE = 0, 1, 2, 3
_NAN = float("nan")


@helper
def new_lanes(tile: Any, features: int, ones: int) -> Any:
    """Room for the staged fits, their counts of rows, and the solver's scratch."""
    width, plain = ones // LANES + 1, rounded(tile[0])
    size = (width * LANES + 1) * width
    staged, counts, flipped = (
        zeros(tile, LANES, size),
        zeros(plain, 1, 4),
        zeros(tile, size * LANES, 1),
    )
    report = zeros(plain, THETA + ones - features, ones + 1)
    return staged, counts, flipped, zeros(plain, 3, ones), zeros(tile, ones + 1, ones), report


@helper
def products_by_lane(work: Any, ones: int) -> Any:
    """The lower triangle of the products, and under it the shift, with a fit in each lane."""
    return reshaped(work[2], (ones // LANES + 1) * LANES)


@helper
def solve_lanes(work: Any, settings: Any, shortest: Any) -> None:
    staged, flipped, ones = work[0], work[2], settings[2]
    height = (ones // LANES + 1) * LANES
    for i in range(ones + 2):
        for j in range(0, min(i + 1, height), LANES):
            transpose(staged, 0, i * height + j, flipped, i * height + j, 0)
    solve_by_lane(work, settings, shortest)


@helper
def solve_by_lane(work: Any, settings: Any, shortest: Any) -> None:
    """Solve the fits in :func:`products_by_lane`."""
    _, _, _, columns, system, report = work
    model, features, ones, intercept, standardize, _ridge = settings
    products = products_by_lane(work, ones)
    for j in range(ones):
        shift, squares = rounded(products[ones + 1, j]), rounded(products[j, j])
        size = squares + shift * shift * rounded(products[ones, ones])
        columns[SHIFT, j], columns[SCALE, j] = shift, model[COLUMN_SCALE, j]
        columns[NOISE, j] = squares * model[ROUNDOFF, j] + size * model[PRODUCT_ROUNDOFF, j]
    centre(products, columns, scalars(model), ones, intercept, standardize, system, report)
    eliminate(system, report, features, ones)
    if shortest is not None:
        resolve_redundancy(system, report, columns, features, ones, shortest)
    conclude(system, report, features, ones)


@helper
def _remainder(work: Any, features: int, ones: int, t: int) -> Any:
    """What the intercept lacks for the rounded slopes to pass exactly through the means."""
    products, report, extended = products_by_lane(work, ones), work[5], zero_vector(True)
    offset = products[ones, features + t]
    total = as_precise_as(extended, products[ones + 1, features + t]) - report[THETA + t, 0]
    for j in range(features):
        slope = report[THETA + t, j + 1]
        offset -= products[ones, j] * slope
        total -= as_precise_as(extended, rounded(products[ones + 1, j])) * slope
    return rounded(total + offset / products[ones, ones])


@helper
def write_lanes(
    work: Any, settings: Any, shortest: Any, slots: Any, first: int, filled: int, results: Any
) -> int:
    """Write to ``slots[first:]`` of ``results``, and return the union of the verdicts."""
    theta, stderr, r2, sigma, verdicts, remainder = results
    _, features, ones, intercept, _standardize, ridge = settings
    spare, report = work[1], work[5]
    cells, by_lane, skip, found = scalars(report), scalars(spare), 0 if intercept else 1, 0
    freedom = spare[0] - report[RANK, 0] - (1.0 - skip)
    for t in range(ones - features):
        residual, spread = report[RESIDUAL, features + t], report[SPREAD, features + t]
        deviation = sqrt(if_greater(freedom, 0.0, residual / freedom, _NAN))
        spare[1] = deviation
        spare[3] = _remainder(work, features, ones, t) if intercept else 0.0
        spare[2] = if_greater(spread, 0.0, 1.0 - residual / spread, _NAN)
        for lane in range(filled):
            slot, verdict = uint64(slots[first + lane]), int(cells[VERDICT, lane])
            sigma[slot, t], r2[slot, t] = by_lane[LANES + lane], by_lane[2 * LANES + lane]
            remainder[slot, t] = by_lane[3 * LANES + lane]
            verdicts[slot], found = verdict, found | verdict
        for j in range(skip, features + 1):
            column = j - 1 if j else ones
            error = _NAN if ridge else sqrt(report[VARIANCE, column]) * deviation
            if shortest is not None and shortest:
                error = if_greater(report[TIED, column], 0.0, _NAN, error)
            spare[1] = if_greater(report[INVERSE, column], 0.0, error, _NAN) if j else error
            for lane in range(filled):
                slot = uint64(slots[first + lane])
                theta[slot, uint64(j - skip), t] = cells[THETA + t, j * LANES + lane]
                stderr[slot, uint64(j - skip), t] = by_lane[LANES + lane]
    return found

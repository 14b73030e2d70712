"""One fused pass for the hypothesis, the deviance, the working rows and their moments.

The formulas are those of the losses' classes and of ``working_rows``. A tile has the features, y,
any offset and the weights. The working target takes y's place, and its weight the next.
"""

from typing import NamedTuple, TypeAlias

from ...._kernels.compiler import helper, kernel
from ...._kernels.reader import Reader, length_of, load_tile, new_tile
from ...._kernels.reduce import FOLD_ROWS
from ...._kernels.simd.grids import LINE, Grid, below, beside, release, scalars, zeros
from ...._kernels.simd.memory import prefetch
from ...._kernels.simd.numbers import (
    LANES,
    Number,
    if_equal,
    if_greater,
    lane,
    sqrt,
    sum_lanes,
    zero_vector,
)
from ...._kernels.simd.products import BREADTH
from ...._kernels.tiles import Queue, add_products, fill_queue, fold_products, new_queue
from ...._types import Array
from .elementary import exp, log

_CLOSE = 1 / 32  # a log of the mean over y, under which the deviance takes a series
# The rows of a tile's notes.
_SLOPED, _CHANGE, _WHOLE, _EXP, _LOG = range(5)

Terms: TypeAlias = tuple[Number, Number, Number]  # the loss, the score and the curvature


class Step(NamedTuple):
    """Points are the level and then the slopes, for the rows as they are loaded."""

    point: Array
    change: Array  # from the origin
    is_poisson: bool
    beside_score: float  # the two floors of a working weight
    least: float
    far: float  # as in `movement`


@helper
def _size(x: Number) -> Number:
    return if_greater(x, 0.0, x, 0.0 - x)


@helper
def _larger(x: Number | float, y: Number | float) -> Number:
    return if_greater(x, y, x, y)


@helper
def _multiply(notes: Grid, tile: Grid, step: Step, length: int) -> None:
    """The features times the slopes, and times their change. No sum waits for its last term."""
    for v in range(0, length, 4):
        a = b = c = d = e = f = g = h = zero_vector(None)
        for j in range(len(step.point) - 1):
            x = beside(below(tile, j), v)
            slope = step.point[j + 1]
            change = step.change[j + 1]
            a += x[0] * slope
            b += x[1] * slope
            c += x[2] * slope
            d += x[3] * slope
            e += x[0] * change
            f += x[1] * change
            g += x[2] * change
            h += x[3] * change
        sloped = beside(below(notes, _SLOPED), v)
        changes = beside(below(notes, _CHANGE), v)
        sloped[0], sloped[1], sloped[2], sloped[3] = a, b, c, d
        changes[0], changes[1], changes[2], changes[3] = e, f, g, h


@helper
def _logistic(h: Number, y: Number, odds: Number, logarithm: Number) -> Terms:
    """Given the odds of the less likely outcome, and the logarithm of 1 more than those."""
    total = 1.0 + odds
    likely = 1.0 / total
    unlikely = odds * likely
    yes = if_greater(h, 0.0, likely, unlikely)
    no = if_greater(h, 0.0, unlikely, likely)
    softened = logarithm + (odds - (total - 1.0))  # which puts back what the sum lost
    loss = softened + h * (if_greater(h, 0.0, 1.0, 0.0) - y)
    return loss, (1.0 - y) * yes - y * no, yes * no


@helper
def _poisson(h: Number, y: Number, mean: Number, log_y: Number) -> Terms:
    """Its loss is half the deviance, which keeps its digits however large the counts are."""
    gap = h - log_y
    series = 1 / 120 + gap * (1 / 720 + gap * (1 / 5040 + gap * (1 / 40320)))
    close = y * gap * gap * (1 / 2 + gap * (1 / 6 + gap * (1 / 24 + gap * series)))
    apart = (mean - y) - y * gap
    return if_greater(y, 0.0, if_greater(_CLOSE, _size(gap), close, apart), mean), mean - y, mean


@helper
def _add_gradient(
    totals: Grid, tile: Grid, features: int, length: int, queue: Queue, ahead: int
) -> None:
    """Add each feature times the scores, which follow them, while fetching the next tile."""
    scores = below(tile, features)
    fetched = 0
    for j in range(features):
        total = zero_vector(None)
        for v in range(length):
            if fetched < ahead:
                prefetch(queue.addresses[fetched])
                prefetch(queue.addresses[fetched] + LINE)
                fetched += 1
            total += tile[j, v] * scores[v]
        totals[j + 1] += total


@kernel
def weigh_rows(
    reader: Reader, start: int, stop: int, step: Step, products: Array, out: Array, sums: Array
) -> tuple[float, float]:
    """Return the sum of the losses, and the movement.

    If ``out`` has columns, its two rows get the working targets and weights. Otherwise their
    cross-products are added to ``products``, with the point's level as the targets' shift.
    But if ``sums`` has entries, they gain only the gradient and then the sum of the weights.
    """
    features = len(step.point) - 1
    columns = features + 1
    size = reader.tile_rows
    level = step.point[0]
    has_offset = reader.columns > columns
    tile, scratch = new_tile(reader, None)
    targets = below(tile, features)
    next_row = below(tile, columns)
    weights = below(tile, reader.columns)
    notes = zeros(tile, 5, length_of(size) + 4)
    only_gradient = len(sums) > 0
    side = 0 if only_gradient else columns
    partial = zeros(0.0, side + 1, side // BREADTH * BREADTH + BREADTH)
    totals = zeros(tile, 1, features + 2)
    queue = new_queue(size, reader.raw_columns)
    total = 0.0
    moved = zero_vector(None)
    for first in range(start, stop, size):
        rows = size if first + size < stop else stop - first
        length = length_of(rows)
        load_tile(reader, first, rows, tile, scratch)
        _multiply(notes, tile, step, length)
        # Short loops, since the processor overlaps only so many instructions of a long chain.
        for v in range(length):
            h = notes[_SLOPED, v] + level
            if has_offset:
                h += next_row[v]
            h = if_equal(weights[v], 0.0, 0.0, h)
            change = if_equal(weights[v], 0.0, 0.0, notes[_CHANGE, v] + step.change[0])
            nearer = if_greater(_size(h), _size(h - change), _size(h - change), _size(h))
            moved = _larger(_size(change) / _larger(nearer, step.far), moved)
            notes[_WHOLE, v] = h
        for v in range(length):
            h = notes[_WHOLE, v]
            notes[_EXP, v] = exp(h if step.is_poisson else 0.0 - _size(h))
        for v in range(length):
            notes[_LOG, v] = log(targets[v] if step.is_poisson else 1.0 + notes[_EXP, v])
        losses = zero_vector(None)
        for v in range(length):
            weight = weights[v]
            h, power, logarithm = notes[_WHOLE, v], notes[_EXP, v], notes[_LOG, v]
            if step.is_poisson:
                loss, score, curvature = _poisson(h, targets[v], power, logarithm)
            else:
                loss, score, curvature = _logistic(h, targets[v], power, logarithm)
            losses += loss * weight
            curvature = _larger(curvature, _larger(step.beside_score * _size(score), step.least))
            if only_gradient:
                targets[v] = score * weight
            else:
                targets[v] = notes[_SLOPED, v] - score / curvature
            next_row[v] = curvature * weight
        total += sum_lanes(losses)
        if only_gradient:
            for v in range(length):
                totals[0] += targets[v]
                totals[columns] += next_row[v]
            ahead = fill_queue(queue, reader, first + size, size)
            _add_gradient(totals, tile, features, length, queue, ahead)
            continue
        if out.shape[1]:
            for r in range(rows):
                out[0, first + r] = scalars(targets)[r] + level
                out[1, first + r] = scalars(next_row)[r]
            continue
        for v in range(length):
            next_row[v] = sqrt(next_row[v])
        for j in range(columns):
            for v in range(length):
                tile[j, v] *= next_row[v]
        ahead = fill_queue(queue, reader, first + size, size)
        add_products(partial, tile, columns, rows, queue, ahead)
        if (first + rows - start) % FOLD_ROWS == 0 or first + rows == stop:
            fold_products(scalars(products), partial, columns)
    for j in range(len(sums)):
        scalars(sums)[j] += sum_lanes(totals[j])
    release((tile, scratch, notes, partial, totals, queue.memory))
    most = 0.0
    for place in range(LANES):
        most = lane(moved, place) if lane(moved, place) > most else most
    return total, most * step.far

"""Rescale the ranges whose squares would overflow or underflow, by powers of two.

A column's *magnitude* in a range is the exponent of its largest value there, in steps of 200.
Ranges with the same magnitudes share their scales, so they can still be fitted together.
"""

from collections.abc import Iterator

import numpy as np

from .._passes.engine import engine_of
from .._source.faults import raise_on_non_finite
from .._source.source import Source
from .._types import Array
from .estimates import Estimates
from .ranges import Ranges

_STEP = 200
_MOST_FADED = 2  # steps that a magnitude may fall with age, before unfaded squares would overflow
_ZERO = -128  # the magnitude of zero, under every other


def is_extreme(sizes: Array) -> Array:
    """Mark the absolute values that have a magnitude other than 0, or are infinite."""
    huge = sizes >= 2.0 ** (_STEP // 2 - 1)
    tiny = (sizes > 0) & (sizes < 2.0 ** (-_STEP // 2 - 1))
    return huge | tiny


def _row_sizes(source: Source) -> Iterator[Array]:
    """The absolute values of the features, the targets and the weights, some rows at a time."""
    engine = engine_of(source, nanoseconds_each=2)
    for start, stop in source.chunks():
        loaded = engine.load(source, start, stop)
        sizes = np.abs(np.column_stack([loaded.values.T, loaded.weights]))
        if not np.isfinite(sizes).all():
            raise_on_non_finite(source.take(slice(start, stop)))
        yield sizes


def has_extreme_values(source: Source) -> bool:
    """Whether any value may need rescaling. It raises for any that is not finite."""
    found = False
    for sizes in _row_sizes(source):
        found |= bool(is_extreme(sizes).any())
    return found


def _magnitudes(sizes: Array) -> Array:
    magnitudes = np.zeros(sizes.shape, np.int8)
    magnitudes[sizes == 0] = _ZERO
    extreme = is_extreme(sizes)
    magnitudes[extreme] = (np.frexp(sizes[extreme])[1] + _STEP // 2) // _STEP
    return magnitudes


def _faded(magnitude: int, marked: Array, ranges: Ranges) -> Array:
    """What a huge magnitude has fallen to in each range, since the last of the marked rows."""
    latest = np.maximum.accumulate(np.where(marked, np.arange(len(marked)), 0))
    ages = ranges.ages(latest[ranges.stops - 1])
    steps = np.floor(ages / (2 * _STEP))  # a value weighs by the root of its row's weight
    return magnitude - steps.clip(0, min(_MOST_FADED, magnitude - 1))


def _largest_in_ranges(by_row: Array, ranges: Ranges, fades: bool) -> Array:
    """One column's magnitude in each range."""
    largest = np.full(ranges.size, _ZERO, np.int8)
    for magnitude in range(int(by_row[by_row != _ZERO].min()), int(by_row.max()) + 1):
        marked = by_row == magnitude
        if marked.any():
            found = _faded(magnitude, marked, ranges) if fades and magnitude > 1 else magnitude
            holding = ranges.holding(marked)
            largest = np.where(holding, np.maximum(largest, found), largest).astype(np.int8)
    largest[largest == _ZERO] = 0
    return largest


def sort_by_scale(source: Source, ranges: Ranges) -> Iterator[tuple[Array, Ranges]]:
    """Sets of ranges that need refitting, each with a scale for every column and the weights."""
    rows, within = ranges.compact(source)
    by_row = np.concatenate([_magnitudes(sizes) for sizes in _row_sizes(rows)]).T
    extreme = [j for j, column in enumerate(by_row) if column[column != _ZERO].any()]
    if not extreme:
        return
    if ranges.rate:  # a square that has overflowed would spoil the sums even with no weight
        ranges = ranges.without_forgotten()
        within = within.without_forgotten()
    by_range = np.zeros((source.columns + 1, ranges.size), np.int8)
    for j in extreme:
        fades = ranges.rate > 0 and j < source.columns
        by_range[j] = _largest_in_ranges(by_row[j], within, fades)

    order = np.lexsort(by_range[extreme])  # which is stable, so each set stays in order
    changes = np.flatnonzero(np.diff(by_range[extreme][:, order]).any(axis=0)) + 1
    for members in np.split(order, changes):
        magnitudes = by_range[:, members[0]].astype(np.int32)
        if magnitudes.any() or len(ranges.forgotten):
            yield np.ldexp(1.0, -_STEP * magnitudes), ranges.pick(members)


def _times_power(values: Array, place: Array | slice, power: int) -> None:
    """Multiply by ``2**power``, even if float64 cannot hold that."""
    if abs(power) > 1000:
        values[place] = np.ldexp(values[place], power)
    elif power:
        values[place] *= 2.0**power


def unscale(out: Estimates, ranges: Ranges, scale: Array, features: int, intercept: bool) -> None:
    """Put fits of rescaled columns back in the user's units."""
    powers = (np.frexp(scale)[1] - 1).tolist()
    of_parameters = [0, *powers[:features]] if intercept else powers[:features]
    place = ranges.place
    with np.errstate(over="ignore", invalid="ignore"):
        for j, of_parameter in enumerate(of_parameters):
            _times_power(out.null_vectors[:, j], place, of_parameter)
        for t, of_target in enumerate(powers[features:-1]):
            for j, of_parameter in enumerate(of_parameters):
                _times_power(out.theta[:, j, t], place, of_parameter - of_target)
                _times_power(out.stderr[:, j, t], place, of_parameter - of_target)
            _times_power(out.remainder[:, t], place, -of_target)
            _times_power(out.sigma[:, t], place, -of_target - powers[-1] // 2)

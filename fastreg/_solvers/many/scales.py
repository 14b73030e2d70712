"""Rescale the ranges whose squares would overflow or underflow, by powers of two.

A column's *magnitude* in a range is the exponent of its largest value there, in steps of 200.
Ranges with the same magnitudes share their scales, so they can still be fitted together.
"""

from collections.abc import Iterator

import numpy as np

from ..._inputs.faults import raise_on_non_finite
from ..._inputs.ranges import Ranges
from ..._inputs.source import Source
from ..._moments.estimates import Estimates
from ..._passes.compiled import load
from ..._types import Array

_STEP = 200
_ZERO = -128  # the magnitude of zero, under every other


def is_extreme(sizes: Array) -> Array:
    """Mark the absolute values that have a magnitude other than 0, or are infinite."""
    huge = sizes >= 2.0 ** (_STEP // 2 - 1)
    tiny = (sizes > 0) & (sizes < 2.0 ** (-_STEP // 2 - 1))
    return huge | tiny


def _row_sizes(source: Source) -> Iterator[Array]:
    """The absolute values of the features, the targets and the weights, some rows at a time."""
    for start, stop in source.chunks():
        loaded = load(source, start, stop)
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
    steps = (np.frexp(sizes)[1] + _STEP // 2) // _STEP
    return np.where(sizes > 0, steps, _ZERO).astype(np.int8)


def sort_by_scale(source: Source, ranges: Ranges) -> Iterator[tuple[Array, Ranges]]:
    """Sets of ranges that need rescaling, each with a scale for every column and the weights."""
    rows, within = ranges.compact(source)
    if not has_extreme_values(rows):
        return
    by_row = np.concatenate([_magnitudes(sizes) for sizes in _row_sizes(rows)])
    by_range = np.zeros((ranges.size, source.columns + 1), np.int8)
    for j in np.flatnonzero(((by_row != 0) & (by_row != _ZERO)).any(axis=0)):
        for magnitude in np.setdiff1d(by_row[:, j], [_ZERO]):  # rising, so that the largest stays
            by_range[within.holding(by_row[:, j] == magnitude), j] = magnitude

    order = np.lexsort(by_range.T)  # which is stable, so each set stays in order
    changes = np.flatnonzero(np.diff(by_range[order], axis=0).any(axis=1)) + 1
    for members in np.split(order, changes):
        magnitudes = by_range[members[0]].astype(np.int32)
        if magnitudes.any():
            yield np.ldexp(1.0, -_STEP * magnitudes), ranges.pick(members)


def unscale(out: Estimates, slots: Array, scale: Array, features: int, intercept: bool) -> None:
    """Put fits of rescaled columns back in the user's units."""
    powers = np.frexp(scale)[1] - 1
    of_parameters = np.append(0, powers[:features]) if intercept else powers[:features]
    of_targets = powers[features:-1]
    of_theta = (of_parameters[:, None] - of_targets).astype(np.int32)
    with np.errstate(over="ignore"):
        out.theta[slots] = np.ldexp(out.theta[slots], of_theta)
        out.stderr[slots] = np.ldexp(out.stderr[slots], of_theta)
        out.remainder[slots] = np.ldexp(out.remainder[slots], -of_targets)
        out.sigma[slots] = np.ldexp(out.sigma[slots], -of_targets - powers[-1] // 2)

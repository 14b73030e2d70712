"""Fit ranges of rows in batches, each at the lowest precision that keeps the promise.

`fit_batched` takes these steps, each for the fits that the one before has flagged:

1. Batches in float64, or in double-double if the options ask for it.
2. Batches of rescaled columns, for the ranges with extreme values.
3. Batches in double-double, with the features reordered if their redundancy is ambiguous.

It marks for single fits the ranges that are still flagged, or too few to batch again.
"""

from dataclasses import replace

import numpy as np

from .._moments.promise import Verdict
from .._problem.options import Options
from .._solvers.direct.precision import moments_of, solve_moments
from .._source.program import Term
from .._source.source import Source
from .._types import Array
from .estimates import SINGLY, Estimates, has_any, having, needs_extended
from .passes.jobs import fit_from_panels, fit_in_place
from .ranges import Ranges
from .scales import sort_by_scale, unscale
from .singly import are_few, rows_of

_SAMPLE = 8  # fits that show whether the given order suits the rest
_WORTH_SAMPLING = 512
_SINGLE_COST = 200  # batched fits that take as long as one single fit
_MISSES = 3  # orders that may suit too few fits, before the rest are left to go singly
_LARGE_AND_HARD = 8192  # rows past which a single fit's better basis beats double-doubles


def _learn_order(source: Source, options: Options, ranges: Ranges, i: int) -> Array | None:
    """The order that range i would take by itself, unless that is the given one."""
    moments = moments_of(rows_of(source, ranges, i), extended=True)
    return solve_moments(moments, options, extended=True).factor.order


def _reordered(source: Source, order: Array) -> Source:
    layout = source.layout
    terms = layout.terms or [Term(((j, 1),)) for j in range(layout.width)]
    other = source.replace(source.inputs, source.outputs, source.weights)
    other.layout = replace(layout, terms=tuple(terms[j] for j in order))
    return other


def _fit_in_order(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates, order: Array
) -> None:
    if isinstance(options.l2, np.ndarray):
        options = options._replace(l2=options.l2[order])
    scale = np.append(scale[order], scale[source.features :])
    fit_from_panels(_reordered(source, order), options, ranges, scale, out, extended=True)
    back = np.argsort(order)
    if options.intercept:
        back = np.append(0, back + 1)
    place = ranges.place
    for values in (out.theta, out.stderr, out.null_vectors):
        values[place] = values[place].take(back, axis=1)


def _reorder_ambiguous(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Redo the ambiguous ranges in one better order after another, while that pays.

    A single fit whose verdict is AMBIGUOUS solves again in a better order of the features. Fits of
    the same data mostly want the same one, so it is learned from one of them and tried on all.
    """
    left = having(Verdict.AMBIGUOUS, ranges, out)
    misses = 0
    while left.size > _MISSES and misses < _MISSES:
        before = left.size
        order = _learn_order(source, options, left, before * (misses + 1) // (_MISSES + 1))
        if order is not None:
            _fit_in_order(source, options, left, scale, out, order)
            left = having(Verdict.AMBIGUOUS, left, out)
        if before - left.size <= 1 + before // _SINGLE_COST:
            misses += 1


def _order_for_most(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> Array | None:
    """A better order, if a sample shows that the given one would waste a pass."""
    if ranges.size < _WORTH_SAMPLING:
        return None
    middle = ranges.size // 2
    sample = ranges.pick(slice(middle, middle + _SAMPLE))
    fit_from_panels(source, options, sample, scale, out, extended=True)
    if having(Verdict.AMBIGUOUS, sample, out).size < _SAMPLE:
        return None
    return _learn_order(source, options, sample, 0)


def _fit_extended(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Fit ranges in double-double. Only those that no shared order suits stay AMBIGUOUS."""
    order = _order_for_most(source, options, ranges, scale, out)
    if order is not None:
        _fit_in_order(source, options, ranges, scale, out, order)
        ranges = having(Verdict.AMBIGUOUS | Verdict.INEXACT, ranges, out)
    if ranges.size:
        fit_from_panels(source, options, ranges, scale, out, extended=True)
        _reorder_ambiguous(source, options, ranges, scale, out)


def _are_few(ranges: Ranges) -> bool:
    return are_few(ranges.size, ranges.total_rows)


def _fit_at_first_precision(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    extended = options.precision == "extended"
    if extended or ranges.rate or ranges.overlap:
        fit_from_panels(source, options, ranges, scale, out, extended)
    else:
        fit_in_place(source, options, ranges, scale, out)


def _raise_precision(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Redo the flagged ranges, whose scale is known to be right."""
    if options.precision == "extended":
        _reorder_ambiguous(source, options, ranges, scale, out)
        return
    hard = ranges.pick(needs_extended(out.status[ranges.slots]))
    if not (ranges.rate or ranges.overlap):
        out.status[hard.slots] = SINGLY
        hard = hard.pick(hard.stops - hard.starts <= _LARGE_AND_HARD)
    if _are_few(hard):
        out.status[hard.slots] = SINGLY
    elif hard.size:
        _fit_extended(source, options, hard, scale, out)


def _mark_underflows(ranges: Ranges, out: Estimates) -> None:
    """Once a huge value has faded, the scale that it set can make the other rows underflow."""
    verdicts = out.status[ranges.slots]
    doubtful = has_any(verdicts, Verdict.REDUNDANT | Verdict.INEXACT)
    vanishing = (out.sigma[ranges.place] < 1e-130).any(axis=1)
    extreme = has_any(verdicts, Verdict.EXTREME)
    out.status[ranges.slots[extreme & (doubtful | vanishing)]] = SINGLY


def _mark_overflows(ranges: Ranges, out: Estimates) -> None:
    """A scale that suits a faded value can be too large for its square before it fades."""
    finite = np.isfinite(out.theta[ranges.place]).all(axis=(1, 2))
    finite &= np.isfinite(out.r2[ranges.place]).all(axis=1)
    extreme = has_any(out.status[ranges.slots], Verdict.EXTREME)
    out.status[ranges.slots[extreme & ~finite]] = SINGLY


def _fit_rescaled(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    # These scales are too coarse for a sum of slopes whose units are far apart.
    uneven_sum = options.constraints.sum_to is not None and np.ptp(scale[:-1]) > 0
    if uneven_sum or _are_few(ranges):
        out.status[ranges.slots] = SINGLY
        return
    source, ranges = ranges.compact(source)
    scale = options.scale_for_penalties(scale, source.features)
    _fit_at_first_precision(source, options, ranges, scale, out)
    _raise_precision(source, options, ranges, scale, out)
    if options.constraints:  # a bound can force a slope whose square overflows at this scale
        out.status[having(Verdict.INEXACT, ranges, out).slots] = SINGLY
    if ranges.rate and scale.min() < 2.0**-300:
        _mark_underflows(ranges, out)
    if ranges.rate and scale.min() < 1 and having(Verdict.EXTREME, ranges, out).size:
        _mark_overflows(ranges, out)
    unscale(out, ranges, scale, source.features, options.intercept)


def fit_batched(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    unscaled = source.identity().scale
    _fit_at_first_precision(source, options, ranges, unscaled, out)
    if out.status.max() <= 0:
        return
    suspects = having(Verdict.EXTREME, ranges, out)  # which a column of zeros also is
    rescaled = np.zeros(len(out.status), bool)
    if suspects.size:
        for scale, alike in sort_by_scale(source, suspects):
            _fit_rescaled(source, options, alike, scale, out)
            rescaled[alike.slots] = True
    _raise_precision(source, options, ranges.pick(~rescaled[ranges.slots]), unscaled, out)

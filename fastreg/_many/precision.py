"""Fit many ranges of rows, each at the lowest precision that keeps the promise.

`fit_ranges` takes these steps, each for the fits that the one before has flagged:

1. Batches in float64, or in double-double if the options ask for it.
2. Batches of rescaled columns, for the ranges with extreme values.
3. Batches in double-double, with the features reordered if their redundancy is ambiguous.
4. Single fits, which also take the ranges that are too wide or too few to batch.
"""

from dataclasses import replace

import numpy as np

from .._moments.promise import Verdict
from .._problem.options import Options
from .._solvers.direct.precision import moments_of, solve_moments
from .._source.program import Term
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .estimates import SINGLY, Estimates, copy_null_vectors, has_any, needs_extended, new_estimates
from .passes.jobs import LONGEST_IN_PLACE, fit_from_panels, fit_in_place
from .ranges import Ranges
from .scales import sort_by_scale, unscale
from .singly import are_few, fit_singly, rows_of, unconstrained, unused_slopes

_SAMPLE = 8  # fits that show whether the given order suits the rest
_WORTH_SAMPLING = 512
_SINGLE_COST = 200  # batched fits that take as long as one single fit
_MISSES = 3  # orders that may suit too few fits, before the rest are left to go singly
WIDEST = 160  # columns past which single fits are faster
_WIDEST_WINDOWS = 400  # since they share their sums, which single fits cannot
_LARGE = 2**20  # cells in a group past which a single fit is as fast
_LARGE_AND_HARD = 8192  # rows past which a single fit's better basis beats double-doubles


def having(flags: int, ranges: Ranges, out: Estimates) -> Ranges:
    marked = has_any(out.status[ranges.slots], flags)
    return ranges if marked.all() else ranges.pick(marked)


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
    return are_few(ranges.size, int((ranges.stops - ranges.starts).sum()))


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


def _fit_batched(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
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


def _worth_batching(source: Source, options: Options, ranges: Ranges) -> Ranges:
    if ranges.rate or ranges.overlap:
        is_tall = ranges.size and ranges.longest > source.columns
        # A single fit solves in the space of its few rows, but not under constraints.
        widest = _WIDEST_WINDOWS if is_tall or options.constraints else WIDEST
        return ranges if source.columns <= widest else ranges.pick(slice(0))
    if source.columns > WIDEST:
        return ranges.pick(slice(0))
    large = ranges.stops - ranges.starts > min(_LARGE // source.columns, LONGEST_IN_PLACE)
    return ranges.pick(~large) if large.any() else ranges


def _fit_into(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    batched = _worth_batching(source, options, ranges)
    if batched.size < ranges.size:
        out.status[ranges.slots] = SINGLY
    if batched.size:
        _fit_batched(source, options, batched, out)
    if out.status.max() > 0:
        fit_singly(source, options, having(SINGLY | int(Verdict.AMBIGUOUS), ranges, out), out)


def _fit_by_targets(source: Source, options: Options, ranges: Ranges, count: int) -> Estimates:
    parameters = source.features + options.intercept
    out = new_estimates(count, parameters, source.targets)
    chunks = split_targets(source)
    if len(chunks) == 1:
        _fit_into(source, options, ranges, out)
        return out

    out.status[ranges.slots] = Verdict.ACCEPTED
    first = 0
    for chunk in chunks:
        part = new_estimates(count, parameters, chunk.targets)
        _fit_into(chunk, options, ranges, part)
        for name in ("theta", "stderr", "r2", "sigma", "remainder"):
            getattr(out, name)[..., first : first + chunk.targets] = getattr(part, name)
        out.status[:] |= part.status
        out.deficiency[:] = part.deficiency
        out.freedom[:] = part.freedom
        redundant = has_any(part.status, Verdict.REDUNDANT)
        out.null_vectors[redundant] = part.null_vectors[redundant]
        first += chunk.targets
    if options.constraints:
        out.deficiency[:] = unused_slopes(out.theta, options.intercept)
    return out


def fit_ranges(source: Source, options: Options, ranges: Ranges, count: int) -> Estimates:
    """A table of ``count`` fits, with verdicts for statuses. Slots of no range stay unfitted."""
    options.penalties(source.features)  # checks l2, even if nothing is fitted
    out = _fit_by_targets(source, options, ranges, count)
    if options.constraints and (redundant := having(Verdict.REDUNDANT, ranges, out)).size:
        ridge = unconstrained(options, source.features)
        copy_null_vectors(_fit_by_targets(split_targets(source)[0], ridge, redundant, count), out)
    return out

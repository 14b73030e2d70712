"""Fit many ranges of rows: in float64, the flagged ones in double-double, and the rest singly."""

import numpy as np

from .._moments.promise import Verdict
from .._problem.options import Options
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .estimates import Estimates
from .null_vectors import without_limits
from .orders import fit_precisely, settle_ambiguous
from .passes.range_fits import LONGEST_IN_PLACE, fit_from_panels, fit_in_place
from .ranges import Ranges
from .scales import sort_by_scale, unscale
from .singly import are_few, fit_singly, unused_slopes
from .verdicts import HARD, SINGLY, copy_null_vectors, has_any, having, new_estimates

WIDEST = 160  # columns past which single fits are faster
_WIDEST_WINDOWS = 400  # since they share their sums, which single fits cannot
_LARGE = 2**20  # cells in a group past which a single fit is as fast
_LARGE_AND_HARD = 8192  # rows past which a single fit's better basis beats double-doubles


def _are_few(ranges: Ranges) -> bool:
    return are_few(ranges.size, int((ranges.stops - ranges.starts).sum()))


def _first_rung(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    extended = options.precision == "extended"
    if extended or ranges.rate or ranges.overlap:
        fit_from_panels(source, options, ranges, scale, out, extended)
    else:
        fit_in_place(source, options, ranges, scale, out)


def _second_rung(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Redo the flagged ranges, whose scale is known to be right."""
    if options.precision == "extended":
        settle_ambiguous(source, options, ranges, scale, out)
        return
    hard = having(HARD, ranges, out)
    if not (ranges.rate or ranges.overlap):
        out.status[hard.slots] = SINGLY
        hard = hard.pick(hard.stops - hard.starts <= _LARGE_AND_HARD)
    if _are_few(hard):
        out.status[hard.slots] = SINGLY
    elif hard.size:
        fit_precisely(source, options, hard, scale, out)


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
    uneven_sum = options.sum_to is not None and np.ptp(scale[:-1]) > 0
    if uneven_sum or _are_few(ranges):
        out.status[ranges.slots] = SINGLY
        return
    source, ranges = ranges.compact(source)
    scale = options.scale_for_penalties(scale, source.features)
    _first_rung(source, options, ranges, scale, out)
    _second_rung(source, options, ranges, scale, out)
    if options.limited:  # a bound can force a slope whose square overflows at this scale
        out.status[having(Verdict.INEXACT, ranges, out).slots] = SINGLY
    if ranges.rate and scale.min() < 2.0**-300:
        _mark_underflows(ranges, out)
    if ranges.rate and scale.min() < 1 and having(Verdict.EXTREME, ranges, out).size:
        _mark_overflows(ranges, out)
    unscale(out, ranges, scale, source.features, options.intercept)


def _fit_batched(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    unscaled = source.identity().scale
    _first_rung(source, options, ranges, unscaled, out)
    if out.status.max() <= 0:
        return
    suspects = having(Verdict.EXTREME, ranges, out)  # which a column of zeros also is
    rescaled = np.zeros(len(out.status), bool)
    if suspects.size:
        for scale, alike in sort_by_scale(source, suspects):
            _fit_rescaled(source, options, alike, scale, out)
            rescaled[alike.slots] = True
    _second_rung(source, options, ranges.pick(~rescaled[ranges.slots]), unscaled, out)


def _worth_batching(source: Source, options: Options, ranges: Ranges) -> Ranges:
    if ranges.rate or ranges.overlap:
        is_tall = ranges.size and ranges.longest > source.columns
        # A single fit solves in the space of its few rows, but not under limits.
        widest = _WIDEST_WINDOWS if is_tall or options.limited else WIDEST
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
    if options.limited:
        out.deficiency[:] = unused_slopes(out.theta, options.intercept)
    return out


def fit_ranges(source: Source, options: Options, ranges: Ranges, count: int) -> Estimates:
    """A table of ``count`` fits, with verdicts for statuses. Slots of no range stay unfitted."""
    options.penalties(source.features)  # checks l2, even if nothing is fitted
    out = _fit_by_targets(source, options, ranges, count)
    if options.limited and (redundant := having(Verdict.REDUNDANT, ranges, out)).size:
        ridge = without_limits(options, source.features)
        copy_null_vectors(_fit_by_targets(split_targets(source)[0], ridge, redundant, count), out)
    return out

"""Fit many ranges of rows: in float64, the flagged ones in double-double, and the rest singly."""

import numpy as np

from ..._inputs.options import Options
from ..._inputs.ranges import Ranges
from ..._inputs.source import Source
from ..._moments.estimates import Estimates
from ..._moments.verdict import Verdict
from ..._passes.compiled.many.range_fits import fit_from_panels, fit_in_place
from ..._types import Array
from .scales import sort_by_scale, unscale
from .singly import fit_singly
from .verdicts import HARD, SINGLY, has_any, new_estimates

WIDEST = 160  # columns past which single fits are faster
FEW = 48  # fits that are not worth compiling another kernel for
_LARGE = 16_384  # rows past which a single fit is as fast, and its sums stay more accurate


def _having(flags: int, ranges: Ranges, out: Estimates) -> Ranges:
    return ranges.pick(has_any(out.status[ranges.slots], flags))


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
        return
    hard = _having(HARD, ranges, out)
    if hard.size > FEW:
        fit_from_panels(source, options, hard, scale, out, extended=True)
    else:
        out.status[hard.slots] = SINGLY


def _fit_rescaled(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    if ranges.size <= FEW:
        out.status[ranges.slots] = SINGLY
        return
    source, ranges = ranges.compact(source)
    scale = options.scale_for_penalties(scale, source.features)
    _first_rung(source, options, ranges, scale, out)
    _second_rung(source, options, ranges, scale, out)
    if ranges.rate and scale.min() < 2.0**-300:
        # Once a huge value has faded, the scale that it set makes the other rows underflow.
        doubtful = has_any(out.status[ranges.slots], Verdict.REDUNDANT | Verdict.INEXACT)
        vanishing = (out.sigma[ranges.slots] < 1e-130).any(axis=1)
        out.status[ranges.slots[doubtful | vanishing]] = SINGLY
    unscale(out, ranges.slots, scale, source.features, options.intercept)


def _fit_batched(source: Source, options: Options, ranges: Ranges, out: Estimates) -> None:
    unscaled = source.identity().scale
    _first_rung(source, options, ranges, unscaled, out)
    if out.status.max() <= 0:
        return
    suspects = _having(Verdict.EXTREME, ranges, out)  # which a column of zeros also is
    rescaled = np.zeros(len(out.status), bool)
    if suspects.size:
        for scale, alike in sort_by_scale(source, suspects):
            _fit_rescaled(source, options, alike, scale, out)
            rescaled[alike.slots] = True
    _second_rung(source, options, ranges.pick(~rescaled[ranges.slots]), unscaled, out)


def _worth_batching(source: Source, ranges: Ranges) -> Ranges:
    if source.columns > WIDEST:
        return ranges.pick(slice(0))
    if ranges.rate or ranges.overlap:
        return ranges
    large = ranges.stops - ranges.starts > _LARGE
    return ranges.pick(~large) if large.any() else ranges


def fit_ranges(source: Source, options: Options, ranges: Ranges, count: int) -> Estimates:
    """A table of ``count`` fits, with verdicts for statuses. Slots of no range stay unfitted."""
    options.penalties(source.features)  # checks l2, even if nothing is fitted
    out = new_estimates(count, source.features + options.intercept, source.targets)
    batched = _worth_batching(source, ranges)
    if batched.size < ranges.size:
        out.status[ranges.slots] = SINGLY
    if batched.size:
        _fit_batched(source, options, batched, out)
    if out.status.max() > 0:
        fit_singly(source, options, _having(SINGLY | int(Verdict.AMBIGUOUS), ranges, out), out)
    return out

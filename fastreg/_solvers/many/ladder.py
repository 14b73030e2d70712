"""Fit many ranges of rows: in float64, the flagged ones in double-double, and the rest singly."""

import numpy as np

from ..._inputs.options import Options
from ..._inputs.source import Source
from ..._kernels.solve import AMBIGUOUS, EXTREME, INEXACT, REDUNDANT
from ..._kernels.tiles import SCALE
from ..._results.columns import Columns
from ..._types import Array
from .batched import FEW, WIDEST, fit_from_panels, fit_in_place
from .ranges import Ranges
from .scales import sort_by_scale, unscale
from .singly import fit_singly
from .verdicts import SINGLY, new_columns

_LARGE = 16_384  # rows past which a single fit is as fast, and its sums stay more accurate


def _having(verdicts: int, ranges: Ranges, out: Columns) -> Ranges:
    return ranges.pick(out.status[ranges.slots] & verdicts > 0)


def _first_rung(
    source: Source, options: Options, ranges: Ranges, affine: Array, out: Columns
) -> None:
    extended = options.precision == "extended"
    if extended or ranges.rate or ranges.overlap:
        fit_from_panels(source, options, ranges, affine, out, extended)
    else:
        fit_in_place(source, options, ranges, affine, out)


def _second_rung(
    source: Source, options: Options, ranges: Ranges, affine: Array, out: Columns
) -> None:
    """Redo the flagged ranges, whose scale is known to be right."""
    if options.precision == "extended":
        return
    hard = _having(~EXTREME, ranges, out)
    if hard.size > FEW:
        fit_from_panels(source, options, hard, affine, out, extended=True)
    else:
        out.status[hard.slots] = SINGLY


def _fit_rescaled(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Columns
) -> None:
    if ranges.size <= FEW:
        out.status[ranges.slots] = SINGLY
        return
    source, ranges = ranges.compact(source)
    scale = options.scale_for_penalties(scale, source.features, source.ones)
    affine = source.identity()
    affine[SCALE, : len(scale)] = scale
    _first_rung(source, options, ranges, affine, out)
    _second_rung(source, options, ranges, affine, out)
    if ranges.rate and scale.min() < 2.0**-300:
        # Once a huge value has faded, the scale that it set makes the other rows underflow.
        out.status[_having(REDUNDANT | INEXACT, ranges, out).slots] = SINGLY
        out.status[ranges.slots[(out.sigma[ranges.slots] < 1e-130).any(axis=1)]] = SINGLY
    unscale(out, ranges.slots, scale, source.features, options.intercept)


def _fit_batched(source: Source, options: Options, ranges: Ranges, out: Columns) -> None:
    _first_rung(source, options, ranges, source.identity(), out)
    if out.status.max() <= 0:
        return
    suspects = _having(EXTREME, ranges, out)  # which a column of zeros also is
    rescaled = np.zeros(len(out.status), bool)
    if suspects.size:
        for scale, alike in sort_by_scale(source, suspects):
            _fit_rescaled(source, options, alike, scale, out)
            rescaled[alike.slots] = True
    _second_rung(source, options, ranges.pick(~rescaled[ranges.slots]), source.identity(), out)


def fit_ranges(source: Source, options: Options, ranges: Ranges, count: int) -> Columns:
    """A table of ``count`` fits, with verdicts for statuses. Slots of no range stay unfitted."""
    options.penalties(source.features, source.features)  # checks l2, even if nothing is fitted
    out = new_columns(count, source.features + options.intercept, source.targets)
    batched = ranges
    if source.ones > WIDEST:
        batched = ranges.pick(slice(0))
    elif not ranges.rate and not ranges.overlap:
        large = ranges.stops - ranges.starts > _LARGE
        batched = ranges.pick(~large) if large.any() else ranges
    if batched.size < ranges.size:
        out.status[ranges.slots] = SINGLY
    if batched.size:
        _fit_batched(source, options, batched, out)
    if out.status.max() > 0:
        fit_singly(source, options, _having(SINGLY | AMBIGUOUS, ranges, out), out)
    return out

"""A table while it is being filled, and the one place that turns its verdicts into a warning.

Until `settle`, ``status`` holds each fit's `Verdict`, or one of the two marks below.
"""

import numpy as np

from ..._errors import FitStatusWarning, check_memory, warn
from ..._inputs.options import Options
from ..._inputs.ranges import Ranges
from ..._moments.estimates import NO_RANK, Estimates
from ..._moments.verdict import Verdict
from ..._results.status import STATUSES, Status
from ..._types import Array

UNFITTED = -1
SINGLY = 64  # the batched kernels cannot settle it

# What float64 leaves to double-doubles. They are no cure for extreme values.
HARD = Verdict.CURABLE | Verdict.REDUNDANT | Verdict.AMBIGUOUS


def _check_size(count: int, parameters: int, targets: int) -> None:
    request = f"A table of {count:,} fits of {parameters:,} parameters"
    cure = "Fit the data in parts, or use fewer features."
    if targets > 1:
        request += f" for each of {targets:,} targets"
        cure = "Fit fewer targets at a time, or the data in parts."
    check_memory(8 * count * (2 * parameters + 3) * targets, request, cure)


def new_estimates(count: int, parameters: int, targets: int) -> Estimates:
    _check_size(count, parameters, targets)
    return Estimates(
        theta=np.empty((count, parameters, targets)),
        stderr=np.empty((count, parameters, targets)),
        r2=np.empty((count, targets)),
        sigma=np.empty((count, targets)),
        status=np.full(count, UNFITTED, np.int8),
        remainder=np.empty((count, targets)),
        deficiency=np.zeros(count, np.int32),
    )


def has_any(verdicts: Array, flags: int) -> Array:
    """Mark the fits that were made, and have any of the flags."""
    return (verdicts != UNFITTED) & (verdicts & int(flags) != 0)


def having(flags: int, ranges: Ranges, out: Estimates) -> Ranges:
    marked = has_any(out.status[ranges.slots], flags)
    return ranges if marked.all() else ranges.pick(marked)


def _blank(out: Estimates, slots: Array) -> None:
    for values in (out.theta, out.stderr, out.r2, out.sigma, out.remainder):
        values[slots] = np.nan
    out.deficiency[slots] = NO_RANK


def _to_statuses(out: Estimates, options: Options) -> None:
    unfitted = np.flatnonzero(out.status == UNFITTED)
    if out.status.max() > 0:
        redundant = has_any(out.status, Verdict.REDUNDANT)
        inexact = has_any(out.status, Verdict.INEXACT)
        out.status[:] = Status.OK
        out.status[inexact] = Status.INEXACT
        out.status[redundant] = Status.REDUNDANT
        if options.collinear == "raise":
            _blank(out, redundant)
        else:
            out.status[redundant & inexact] = Status.REDUNDANT_AND_INEXACT
    _blank(out, unfitted)
    out.status[unfitted] = Status.TOO_FEW_ROWS


def _warn_of(status: Array, kind: str, expected: int, advice: str) -> None:
    counts = np.bincount(status[status > 0], minlength=len(STATUSES))
    if counts[Status.TOO_FEW_ROWS] < len(status):
        counts[Status.TOO_FEW_ROWS] -= expected
    found = [f"{count:,} {name}" for count, name in zip(counts, STATUSES, strict=True) if count]
    if found:
        summary = f"Of {len(status):,} {kind}, some are not ok: {', '.join(found)}. See .status."
        warn(f"{summary} {advice}".rstrip(), FitStatusWarning)


def settle(
    out: Estimates, options: Options, kind: str = "fits", expected: int = 0, advice: str = ""
) -> None:
    """Turn verdicts into statuses, and make NaN the results that are not to be used.

    It warns once for the whole table, unless the only fault is the ``expected`` short fits.
    """
    if out.status.any():
        _to_statuses(out, options)
        _warn_of(out.status, kind, expected, advice)

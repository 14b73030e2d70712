"""A table while it is being filled, and the one place that turns its verdicts into a warning.

Until `settle`, ``status`` holds each fit's `Verdict`, or one of the two marks below.
"""

import numpy as np

from .._errors import FitStatusWarning, check_memory, warn
from .._moments.promise import Verdict
from .._problem.options import Options
from .._types import Array
from .estimates import NO_RANK, Estimates
from .ranges import Ranges
from .status import STATUSES, Status, redundant_slots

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
        # Most tables never touch these two, which then cost nothing.
        null_vectors=np.empty((count, parameters)),
        freedom=np.empty(count),
    )


def has_any(verdicts: Array, flags: int) -> Array:
    """Mark the fits that were made, and have any of the flags."""
    return (verdicts != UNFITTED) & (verdicts & int(flags) != 0)


def having(flags: int, ranges: Ranges, out: Estimates) -> Ranges:
    marked = has_any(out.status[ranges.slots], flags)
    return ranges if marked.all() else ranges.pick(marked)


def copy_null_vectors(other: Estimates, out: Estimates) -> None:
    found = has_any(other.status, Verdict.REDUNDANT)
    out.null_vectors[:] = np.where(found[:, None], other.null_vectors, 0.0)


def _blank(out: Estimates, slots: Array) -> None:
    for values in (out.theta, out.stderr, out.r2, out.sigma, out.remainder):
        values[slots] = np.nan
    if len(out.freedom):
        out.freedom[slots] = np.nan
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


def _warn_of(status: Array, kind: str, filling: Array | None, advice: str) -> None:
    counts = np.bincount(status[status > 0], minlength=len(STATUSES))
    if filling is not None and counts[Status.TOO_FEW_ROWS] < len(status):
        expected = np.bincount(status[filling], minlength=len(STATUSES))
        for short in (Status.TOO_FEW_ROWS, Status.REDUNDANT):
            counts[short] -= expected[short]
    found = [f"{count:,} {name}" for count, name in zip(counts, STATUSES, strict=True) if count]
    if found:
        summary = f"Of {len(status):,} {kind}, some are not ok: {', '.join(found)}. See .status."
        warn(f"{summary} {advice}".rstrip(), FitStatusWarning)


def settle(
    out: Estimates,
    options: Options,
    kind: str = "fits",
    filling: Array | None = None,
    advice: str = "",
    fades: bool = False,
) -> Estimates:
    """The finished table: with statuses for verdicts, and NaN for what is not to be used.

    It warns once for the whole table, though not that the slots ``filling`` are short of rows.
    """
    if not fades:
        out = out._replace(freedom=np.zeros(0))
    null_vectors = np.zeros((0, out.theta.shape[1]))
    if out.status.any():
        flagged = out.status.max() > 0
        _to_statuses(out, options)
        _warn_of(out.status, kind, filling, advice)
        if flagged:
            null_vectors = out.null_vectors[redundant_slots(out.status)]
    return out._replace(null_vectors=null_vectors)

"""The solutions of many fits side by side, and the one place that turns verdicts into statuses."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._errors import FitStatusWarning, check_memory, warn
from .._moments.promise import Verdict, needs_precision
from .._problem.options import Options
from .._types import Array
from .ranges import Ranges

NO_RANK = -1  # the deficiency of a fit whose rank is not known
STATUSES = ("ok", "redundant", "inexact", "too few rows", "redundant and inexact")
# Until `finish_table`, a table's ``status`` holds each fit's `Verdict`, or one of these marks.
UNFITTED = -1
SINGLY = 64  # it is left to the solver of single fits


class Estimates(NamedTuple):
    """A row, or *slot*, for each fit.

    ``theta``, ``stderr``, ``r2``, ``sigma`` and ``remainder`` have a last axis over the targets.
    """

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    status: Array  # verdicts while the fits are being made
    remainder: Array  # the part of the intercept that float64 cannot hold
    deficiency: Array  # parameters less rank
    # Of shape (g, p): parameters that change none of a redundant fit's fitted values, in units of
    # their rounding. A finished table keeps those of its redundant fits alone.
    null_vectors: Array
    # Residual degrees of freedom, which a finished table keeps only if its weights fade. Until
    # then, how much of the fading the parameters take up.
    freedom: Array


class Status(IntEnum):
    """Places in ``STATUSES``. Saved files hold these numbers."""

    OK = 0
    REDUNDANT = 1
    INEXACT = 2
    TOO_FEW_ROWS = 3
    REDUNDANT_AND_INEXACT = 4


def redundant_slots(codes: Array) -> Array:
    return np.flatnonzero(
        (codes == Status.REDUNDANT.value) | (codes == Status.REDUNDANT_AND_INEXACT.value)
    )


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


def needs_extended(verdicts: Array) -> Array:
    """Mark the float64 fits to redo in double-double, which alone can confirm a redundancy."""
    imprecise = (verdicts != UNFITTED) & needs_precision(verdicts)
    return imprecise | has_any(verdicts, Verdict.REDUNDANT | Verdict.AMBIGUOUS)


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


def _warn_of_statuses(status: Array, kind: str, filling: Array | None, advice: str) -> None:
    counts = np.bincount(status[status > 0], minlength=len(STATUSES))
    if filling is not None and counts[Status.TOO_FEW_ROWS] < len(status):
        expected = np.bincount(status[filling], minlength=len(STATUSES))
        for short in (Status.TOO_FEW_ROWS, Status.REDUNDANT):
            counts[short] -= expected[short]
    found = [f"{count:,} {name}" for count, name in zip(counts, STATUSES, strict=True) if count]
    if found:
        summary = f"Of {len(status):,} {kind}, some are not ok: {', '.join(found)}. See .status."
        warn(f"{summary} {advice}".rstrip(), FitStatusWarning)


def finish_table(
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
        _warn_of_statuses(out.status, kind, filling, advice)
        if flagged:
            null_vectors = out.null_vectors[redundant_slots(out.status)]
    return out._replace(null_vectors=null_vectors)

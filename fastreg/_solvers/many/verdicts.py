"""A table while it is being filled, and how its verdicts become statuses and one warning.

Until `settle`, ``status`` holds the kernels' verdicts, or one of the two marks below.
"""

import numpy as np

from ..._errors import FitStatusWarning, check_memory, warn
from ..._inputs.options import Options
from ..._kernels.solve import INEXACT, REDUNDANT
from ..._results.columns import STATUSES, Columns, Status
from ..._types import Array

UNFITTED = -1
SINGLY = 64  # the batched kernels cannot settle it


def new_columns(count: int, parameters: int, targets: int) -> Columns:
    size = 8 * count * (2 * parameters + 3) * targets
    check_memory(size, f"A table of {count:,} fits", "Fit the data in parts.")
    return Columns(
        theta=np.empty((count, parameters, targets)),
        stderr=np.empty((count, parameters, targets)),
        r2=np.empty((count, targets)),
        sigma=np.empty((count, targets)),
        status=np.full(count, UNFITTED, np.int8),
        remainder=np.empty((count, targets)),
    )


def _blank(out: Columns, slots: Array) -> None:
    for values in (out.theta, out.stderr, out.r2, out.sigma, out.remainder):
        values[slots] = np.nan


def settle(out: Columns, options: Options) -> None:
    """Turn verdicts into statuses, and make NaN the results that are not to be used."""
    unfitted = np.flatnonzero(out.status == UNFITTED)
    out.status[unfitted] = 0
    if out.status.any():
        redundant = out.status & REDUNDANT > 0
        inexact = out.status & INEXACT > 0
        out.status[:] = Status.OK
        out.status[inexact] = Status.INEXACT
        out.status[redundant] = Status.REDUNDANT
        if options.collinear == "raise":
            _blank(out, redundant)
        else:
            out.status[redundant & inexact] = Status.REDUNDANT_AND_INEXACT
    _blank(out, unfitted)
    out.status[unfitted] = Status.TOO_FEW_ROWS


def warn_of_statuses(status: Array, kind: str, expected: int = 0, advice: str = "") -> None:
    """Warn once for the whole table, unless its only fault is the ``expected`` short fits."""
    if not status.any():
        return
    counts = np.bincount(status[status > 0], minlength=len(STATUSES))
    if counts[Status.TOO_FEW_ROWS] < len(status):
        counts[Status.TOO_FEW_ROWS] -= expected
    found = [f"{count:,} {name}" for count, name in zip(counts, STATUSES, strict=True) if count]
    if found:
        summary = f"Of {len(status):,} {kind}, some are not ok: {', '.join(found)}. See .status."
        warn(f"{summary} {advice}".rstrip(), FitStatusWarning)

"""The solutions of many fits, side by side."""

from typing import NamedTuple

from .._types import Array

NO_RANK = -1  # the deficiency of a fit whose rank is not known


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

"""The solutions of many fits, side by side."""

from typing import NamedTuple

from .._types import Array


class Estimates(NamedTuple):
    """A row, or *slot*, for each fit. All but ``status`` have a last axis over the targets."""

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    status: Array  # verdicts while the fits are being made
    remainder: Array  # the part of the intercept that float64 cannot hold

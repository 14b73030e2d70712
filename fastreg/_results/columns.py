"""The arrays behind a table of fits."""

from enum import IntEnum
from typing import NamedTuple

from .._types import Array

STATUSES = ("ok", "redundant", "inexact", "too few rows", "redundant and inexact")


class Status(IntEnum):
    """Places in ``STATUSES``. Pickles hold these numbers."""

    OK = 0
    REDUNDANT = 1
    INEXACT = 2
    TOO_FEW_ROWS = 3
    REDUNDANT_AND_INEXACT = 4


class Columns(NamedTuple):
    """A row for each fit. All but ``status`` have a last axis over the targets."""

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    status: Array
    remainder: Array  # the part of the intercept that float64 cannot hold

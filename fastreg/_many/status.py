"""What a table says of each of its fits."""

from enum import IntEnum

import numpy as np

from .._types import Array

STATUSES = ("ok", "redundant", "inexact", "too few rows", "redundant and inexact")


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

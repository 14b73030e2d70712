"""What a table says of each of its fits."""

from enum import IntEnum

STATUSES = ("ok", "redundant", "inexact", "too few rows", "redundant and inexact")


class Status(IntEnum):
    """Places in ``STATUSES``. Pickles hold these numbers."""

    OK = 0
    REDUNDANT = 1
    INEXACT = 2
    TOO_FEW_ROWS = 3
    REDUNDANT_AND_INEXACT = 4

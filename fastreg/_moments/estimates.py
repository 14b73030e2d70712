"""The solutions of many fits, side by side."""

from typing import NamedTuple

import numpy as np

from .._types import Array

NO_RANK = -1  # the deficiency of a fit whose rank is not known


class Estimates(NamedTuple):
    """A row, or *slot*, for each fit.

    All but ``status`` and ``deficiency`` have a last axis over the targets.
    """

    theta: Array
    stderr: Array
    r2: Array
    sigma: Array
    status: Array  # verdicts while the fits are being made
    remainder: Array  # the part of the intercept that float64 cannot hold
    deficiency: Array = np.zeros(0, np.int32)  # parameters less rank; older pickles have none

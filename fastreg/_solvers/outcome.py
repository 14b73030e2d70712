"""What a direct solver found, before anything is said about it."""

from typing import NamedTuple

import numpy as np

from .._results.record import Details
from .._types import Array

_NONE = np.zeros(0, int)


class Outcome(NamedTuple):
    details: Details
    count: int  # type: ignore[assignment]
    verdict: int
    tied: Array = _NONE  # the features in dependencies
    dropped: Array = _NONE

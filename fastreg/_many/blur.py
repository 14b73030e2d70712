"""Find the ranges in which float64 blurs large integers, such as nanosecond times."""

import numpy as np

from .._moments.promise import PROMISE, Verdict
from .._source.source import Source
from .._types import Array
from .estimates import Estimates
from .integers import large_integers
from .ranges import Ranges


def _blurred(values: Array, ranges: Ranges) -> Array:
    """Mark the ranges whose values were rounded, and vary too little for that not to matter."""
    floats = values.astype(np.float64)
    spacing = np.spacing(np.abs(floats)).clip(1)
    rounded = values % spacing.astype(values.dtype) != 0
    harmless = spacing / PROMISE  # a spread beside which the rounding is within the promise

    last = ranges.stops - 1
    steps = ranges._replace(stops=last)  # from each row to the next
    varies = steps.holding(values[1:] != values[:-1])
    jumps = steps.holding(np.abs(np.diff(floats)) >= np.maximum(harmless[1:], harmless[:-1]))
    drifts = np.abs(floats[last] - floats[ranges.starts]) >= harmless[last]
    return ranges.holding(rounded) & varies & ~jumps & ~drifts


def mark_blurred(source: Source, ranges: Ranges, out: Estimates) -> str:
    """Give those ranges the verdict INEXACT, and return what to tell the user."""
    advice = ""
    for where, values in large_integers(source):
        blurred = ranges.slots[_blurred(values, ranges)]
        out.status[blurred] |= int(Verdict.INEXACT)
        if len(blurred) and not advice:
            advice = (
                f"{where} has integers above 2**53, which float64 rounds. "
                "Subtract a common base from the column first."
            )
    return advice

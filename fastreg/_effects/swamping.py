"""Singletons so large that the other rows' variation is lost in their rounding.

Their column then passes for absorbed. They say nothing of the slopes, so a fit in memory is done
again without them. Batches cannot be read again, and are refused.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .._errors import AccuracyWarning, listing, warn
from .._moments.moments import Moments
from .._problem.options import Options
from .._source.design import Design
from .._types import Array
from .keys import with_fewer_rows
from .reading import PanelData

# A target's spread so far under that with the singletons keeps under ten digits beside them.
_OF_TARGET = 1e-4
_OF_FEATURE = 1e-8  # lower, since the effects often do explain all of a feature

_Result = TypeVar("_Result")


def spreads_of(moments: Moments) -> Array:
    """The roots of the columns' sums of squares about their means, in the user's units."""
    scale = moments.coordinates.scale
    return np.sqrt(moments.variances * moments.weight / scale[-1]) / scale[:-1]


def find_swamped(within: Moments, total: Moments, spreads: Array) -> int | None:
    """The first such column, given the ``spreads`` without the singletons."""
    is_target = np.arange(total.columns) >= total.features
    least = np.where(is_target, _OF_TARGET, _OF_FEATURE) * spreads_of(total)
    lost = (within.squares == 0) & (spreads > 0) & (spreads < least)
    return int(lost.argmax()) if lost.any() else None


class SwampedError(Exception):
    """Leaves a fit that must be done again without some ``rows``."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows


def swamped_level(level: object) -> ValueError:
    return ValueError(
        f"The level {level!r} has a single row, which is so large that the other rows' variation "
        "is lost in its rounding. Leave that row out of its batch: it says nothing of the slopes."
    )


def solve_unswamped(
    solve: Callable[[PanelData, Options], _Result], data: PanelData, options: Options
) -> tuple[Design, _Result]:
    """``solve``, without any singletons that swamp the other rows. The design loses those."""
    try:
        return data.design, solve(data, options)
    except SwampedError as error:
        rows = error.rows
    warn(
        f"The singletons in rows {listing(rows.tolist())} are so large that the other rows' "
        "variation would be lost in their rounding. They say nothing of the slopes and were left "
        "out, so their own levels have no effects. Give them the weight 0, in robust too.",
        AccuracyWarning,
    )
    design, source, panel, engine = data
    kept = np.ones(source.rows, bool) if panel.kept is None else panel.kept.copy()
    kept[rows] = False
    weights = np.where(kept, source.weight_values(), 0.0)
    source = source.replace(source.inputs, source.outputs, weights[:, None])
    panel = with_fewer_rows(panel, kept)
    fewer = PanelData(design._replace(absorbed=panel.sets), source, panel, engine)
    return solve_unswamped(solve, fewer, options)

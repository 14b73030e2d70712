"""What the active-set method is asked for one target, and what it finds, on either route.

A slope here is the user's times ``target_scale / feature_scale``.
"""

from typing import NamedTuple

from .._types import Array


class Region(NamedTuple):
    """``low <= slopes <= high`` and, unless ``total`` is NaN, ``sum_weight @ slopes == total``."""

    low: Array
    high: Array
    sum_weight: Array
    total: float


class Path(NamedTuple):
    """A row for each penalty, given and then found."""

    l1: Array  # (penalties, n): for a unit of weight, and before any standardising
    l2: Array  # (penalties, n)
    theta: Array  # (penalties, n + 1), intercept first
    residual: Array
    residual_error: Array
    penalty_paid: Array
    estimate: Array
    verdict: Array

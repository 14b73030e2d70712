"""Moved."""

from .counting import EffectCounts as Census
from .counting import count_distinct, is_nested

__all__ = ["Census", "count_distinct", "is_nested"]

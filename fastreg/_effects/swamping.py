"""Moved."""

from .absorb import find_lost_column as find_swamped
from .absorb import outlying_singleton as swamped_level

__all__ = ["find_swamped", "swamped_level"]

"""Moved."""

from .rows import averaged_over_sets as handed_over

__all__ = ["handed_over"]

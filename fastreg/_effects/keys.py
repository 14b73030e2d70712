"""Moved."""

from .reading import number_keys

__all__ = ["number_keys"]

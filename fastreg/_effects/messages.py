"""Moved."""

from .absorb import only_singletons

__all__ = ["only_singletons"]

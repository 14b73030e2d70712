"""Moved."""

from .result import LevelEffects

__all__ = ["LevelEffects"]

"""Fits that absorb sets of effects."""

"""Compiled loops that solve a fit in each SIMD lane."""

"""Passes over a panel, by NumPy or by the kernels."""

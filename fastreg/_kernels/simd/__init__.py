"""Vectors, double-doubles and raw memory for Numba, written in LLVM instructions."""

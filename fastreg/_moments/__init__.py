"""Moments, solutions and verdicts, in NumPy alone."""

"""Expansions and formulas, which say what features to make of the columns."""

"""Expansions, categories and formulas."""

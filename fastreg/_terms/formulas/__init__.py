"""Formulas, from their text to terms."""

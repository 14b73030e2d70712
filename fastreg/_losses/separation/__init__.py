"""Separation: rows that are predicted perfectly, so that the likelihood has no maximum."""

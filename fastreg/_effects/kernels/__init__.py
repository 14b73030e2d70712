"""Compiled loops over a panel."""

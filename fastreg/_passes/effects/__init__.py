"""Passes over the rows and levels of a panel."""

"""Saved files."""

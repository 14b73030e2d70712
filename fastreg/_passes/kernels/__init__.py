"""Compiled loops that only the passes over long rows use."""

"""Compiled code, its cache and its threads."""

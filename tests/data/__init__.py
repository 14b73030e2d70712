"""Containers, keys and missing values."""

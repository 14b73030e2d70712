"""Compiled loops. They take arrays, return arrays and status codes, and raise nothing."""

"""Threaded passes over a source: moments, extents, sweeps and predictions."""

"""Accumulators and Dask collections."""

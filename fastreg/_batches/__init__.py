"""Fits of rows that come in batches, or in Dask's partitions."""

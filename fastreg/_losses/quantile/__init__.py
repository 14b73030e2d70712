"""Quantile regression: descend to near the minimum, and finish on a band of rows by simplex."""

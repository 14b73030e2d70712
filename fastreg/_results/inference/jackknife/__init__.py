"""The cluster jackknife, "CR3". Start with ``covariance.py``."""

"""The compiled loop of the jackknife."""

"""The compiled loops of the jackknife."""

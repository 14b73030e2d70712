"""The compiled loops of coordinate descent."""

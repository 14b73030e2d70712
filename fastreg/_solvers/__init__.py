"""Turn sources and moments into fits."""

"""Turn the measured results into tables and charts."""

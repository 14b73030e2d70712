"""Standard errors, tests and diagnostics."""

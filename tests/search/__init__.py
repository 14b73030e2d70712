"""Cross-validated penalties."""

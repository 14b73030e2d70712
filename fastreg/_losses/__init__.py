"""Losses: what each row adds to the cost."""

"""Batch gradient descent and conjugate gradients."""

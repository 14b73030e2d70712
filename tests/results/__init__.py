"""Inference and prediction from a fit."""

"""The compiled pass of a quantile fit."""

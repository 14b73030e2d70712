"""The docs' examples and the layering of the code."""

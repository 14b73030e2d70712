"""The user's containers, their keys, and what is missing in them."""

"""A call's arguments, checked and read."""

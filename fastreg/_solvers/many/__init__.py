"""Many fits at once: groups, stacks, windows, and targets that share their features."""

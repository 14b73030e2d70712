"""Many fits in one call: groups, stacks, targets and windows."""

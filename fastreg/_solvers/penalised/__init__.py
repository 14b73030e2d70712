"""The lasso, the elastic net, bounds and sums."""

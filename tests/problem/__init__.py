"""Options, weights and the cost that they define."""

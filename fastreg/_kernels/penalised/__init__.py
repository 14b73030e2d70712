"""The exact minimiser under an l1 penalty, bounds and a fixed sum, from the moments."""

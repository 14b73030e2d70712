"""Run the kernels over ranges of rows, or over targets."""

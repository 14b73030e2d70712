"""Two-stage least squares, from the moments of [regressors, instruments, targets]."""

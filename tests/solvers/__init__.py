"""Direct, iterative and penalised solvers."""

"""The solvers for the logistic, Poisson, Huber and quantile losses."""

"""The kernels of the logistic and Poisson losses."""

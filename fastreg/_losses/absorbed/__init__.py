"""Logistic and Poisson fits with absorbed effects."""

from .solve import solve_absorbed_likelihood

__all__ = ["solve_absorbed_likelihood"]

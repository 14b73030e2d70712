"""Until its last importers have moved."""

from ..choice import solve_directly
from .precision import moments_of

__all__ = ["moments_of", "solve_directly"]

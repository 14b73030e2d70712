"""The accuracy promise: its numbers, the estimate of a solution's error, and the verdict on it.

Let G be the features' centred products plus the penalties. Rounding makes entry (i, j) of the
products wrong by about ``sqrt(error[i] * error[j])``, and a column's *spread* is its sum of squares
about the centre. To first order the slopes move by G's inverse, times that error, times the slopes.
A solver measures this by a few sums, with V the diagonal of G's inverse::

    growth = V @ spread                                      the variance inflations' sum
    noise = V @ error
    residual_error = error[target] + slopes**2 @ error       for each target
    explained = slopes**2 @ spread                           for each target

The formulas below turn those into an estimate and a `Verdict`. They work elementwise on NumPy's
arrays, and ``_kernels/solve.py`` compiles the same text for vectors of fits, so they call nothing
but `if_greater` and `sqrt`.
"""

from enum import IntFlag
from typing import TypeAlias, overload

import numpy as np
from numpy import sqrt

from .._types import Array

PROMISE = 1e-10  # the slopes' relative error, in standard units
RESIDUAL_PROMISE = 1e-6  # the relative error of a residual sum of squares
RANK_CUT = 1e-14  # a hundred times the data's own rounding: smaller directions are redundant
NEAR = 1e4  # a slope within this many rounding errors of wanting to move gets a closer look

# The relative error of a sum of products and its elimination. It allows for data with few
# distinct values, whose roundings within a running sum all fall the same way.
FLOAT_ROUNDOFF = 8e-15
BLAS_ROUNDOFF = 2e-14  # its running sums are longer than the kernels'
EXTENDED_ROUNDOFF = 4e-31

# Sums of squares outside these leave no room to solve in, so their columns are rescaled.
SMALLEST = 1e-120
LARGEST = 1e120
UNDERFLOW = 1e-270  # a sum of squares that weights have shrunk so far has no safe inverse


class Verdict(IntFlag):
    """A set of flags. The empty one accepts the solution."""

    ACCEPTED = 0
    INEXACT = 1  # the slopes may miss the promise
    CANCELLED = 2  # the residual sum of squares may miss its promise
    REDUNDANT = 4
    AMBIGUOUS = 8  # another choice among the redundant features would be better conditioned
    EXTREME = 16  # a sum of squares is not finite, or too near the ends of float64
    UNCONFIRMED = 32  # float64 cannot tell redundant from nearly redundant


Values: TypeAlias = "Array | float"

# Vectors of fits hold their verdicts as floats.
_INEXACT = float(Verdict.INEXACT)
_CANCELLED = float(Verdict.CANCELLED)
_EXTREME = float(Verdict.EXTREME)

_OF_SLOPES = int(Verdict.INEXACT | Verdict.UNCONFIRMED)
_OF_PRECISION = _OF_SLOPES | int(Verdict.CANCELLED)


def if_greater(x: Values, y: Values, then: Values, otherwise: Values) -> Array:
    return np.where(x > y, then, otherwise)


def target_error(residual_error: Values, explained: Values, spread: Values) -> Array:
    """A target's squared error over its squared size. `slope_error` takes the targets' sum."""
    size = if_greater(explained, spread, explained, spread)
    return if_greater(residual_error, 0.0, residual_error / size, residual_error)


def slope_error(target_errors: Values, growth: Values, noise: Values) -> Array:
    """The estimate of the slopes' relative error, in standard units."""
    return sqrt(target_errors * growth * noise)


def slope_verdict(error: Values) -> Array:
    """INEXACT unless the estimate keeps the promise, which NaN does not. Otherwise 0."""
    return if_greater(PROMISE, error, 0.0, _INEXACT)


def residual_verdict(residual_error: Values, residual: Values) -> Array:
    """CANCELLED where a residual sum of squares may miss its promise, and otherwise 0."""
    return if_greater(residual_error, residual * RESIDUAL_PROMISE, _CANCELLED, 0.0)


def range_verdict(spread: Values, floor: Values) -> Array:
    """EXTREME for a column that needs rescaling, given the sum of squares that counts as zero."""
    too_large = if_greater(LARGEST, spread, 0.0, _EXTREME)
    return if_greater(floor * RANK_CUT**-2, SMALLEST, too_large, _EXTREME)


def slopes_need_precision(verdict: int) -> bool:
    """Whether only more precision can show that the slopes, or the rank, are right."""
    return verdict & _OF_SLOPES != 0


@overload
def needs_precision(verdict: int) -> bool: ...
@overload
def needs_precision(verdict: Array) -> Array: ...
def needs_precision(verdict: "int | Array") -> "bool | Array":
    """Whether more precision would improve the slopes, the rank or the residual."""
    return verdict & _OF_PRECISION != 0

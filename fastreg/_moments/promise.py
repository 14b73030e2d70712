"""The accuracy promise: its numbers, what each arithmetic is trusted with, and the verdicts."""

from enum import IntFlag

PROMISE = 1e-10  # the slopes' relative error, in standard units
RESIDUAL_PROMISE = 1e-6  # the relative error of a residual sum of squares
RANK_CUT = 1e-14  # a hundred times the data's own rounding: smaller directions are redundant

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

    DOUBTS = INEXACT | UNCONFIRMED  # about the slopes
    CURABLE = DOUBTS | CANCELLED  # by more precision

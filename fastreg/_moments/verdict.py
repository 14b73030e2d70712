"""What a solver has to say against its own solution."""

from enum import IntFlag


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

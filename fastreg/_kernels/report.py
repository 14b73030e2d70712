"""What the solving kernels work out on the way, and leave for Python to read."""

from typing import NamedTuple

from .._types import Array
from .simd.named import naming


class Report(NamedTuple):
    """The rows of one float64 array, which is one wider than the features and targets together."""

    # Given, for each feature and then each target.
    shift: Array
    scale: Array
    noise: Array  # the error of the column's sum of squares
    # Found, for each of those.
    centre: Array  # the mean, or 0 without an intercept
    spread: Array  # the sum of squares about the centre
    error: Array  # entry (i, j) of the system is wrong by about sqrt(error[i] * error[j])
    floor: Array  # a sum of squares under this is zero
    # For each feature.
    unit: Array  # what `l2` is multiplied by: with `standardize`, its variance
    penalty: Array
    pivot: Array  # the sum of squares that the features before it leave unexplained
    inverse: Array  # 1 / pivot, and 0 for a redundant feature
    variance: Array  # the diagonal of the system's inverse
    lever: Array  # its row of the factor, times the centre
    tied: Array  # 1 if it is part of a dependency
    # For each target.
    level: Array  # the prediction at the centre
    residual: Array  # the residual sum of squares
    residual_error: Array
    penalty_paid: Array
    # One number each, in the first place.
    weight: Array
    rank: Array  # of the features
    intercept_variance: Array
    intercept_tied: Array
    estimate: Array  # of the slopes' error, as the promise measures it
    verdict: Array
    # All the remaining rows: one for each target, intercept first.
    theta: Array


FIXED_ROWS = len(Report._fields) - 1
as_report = naming(Report._fields)
ROW = Report._make(range(len(Report._fields)))  # where each is, for Python

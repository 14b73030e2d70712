"""The working rows, whose weighted least squares is a Newton step.

A row's working weight is the loss's curvature, and its target is ``h - score / curvature``. Any
positive weight leads to the same minimiser, so one that would underflow is given a floor: the
product of the weight and the residual is then still the exact score.
"""

from typing import NamedTuple

import numpy as np

from ..._moments.promise import Values
from ..._problem.losses import Likelihood
from ..._types import Array

LEAST_BESIDE_SCORE = 2.0**-40  # too little to show in the Hessian
_LEAST_BESIDE_MEAN = 1e-100


class Working(NamedTuple):
    """Each array has an entry for each row."""

    targets: Array  # without the offset
    weights: Array  # times the user's


def least_weight(mean: float) -> float:
    """The floor for a row that is fitted all but perfectly, given the mean of y."""
    return max(_LEAST_BESIDE_MEAN * mean, 1e-300)


def working_rows(
    loss: Likelihood, h: Array, y: Array, weights: Values, offset: Values, mean: float
) -> Working:
    """``h`` is without the ``offset``, and ``mean`` is that of y."""
    whole = h + offset
    scores = loss.score(whole, y)
    floors = np.maximum(LEAST_BESIDE_SCORE * np.abs(scores), least_weight(mean))
    curvatures = np.maximum(loss.curvature(whole), floors)
    return Working(h - scores / curvatures, curvatures * weights)

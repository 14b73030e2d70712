"""The cost's curvature in the scaled coordinates, which decides the learning rate."""

from typing import NamedTuple

import numpy as np

from ..._moments.solution import generic
from .objective import Objective, dot
from .scaling import Scaling, for_parameters

_LANCZOS_STEPS = 24


class Curvatures(NamedTuple):
    least: float
    greatest: float


def curvatures(objective: Objective, scaling: Scaling) -> Curvatures:
    """The extreme eigenvalues of the scaled Hessian H, by Lanczos' iteration.

    In an orthonormal basis of v, H v, H H v, ..., H is tridiagonal and has nearly the same ones.
    """
    n = objective.source.features
    intercept = objective.options.intercept
    numbers = generic(objective.source.columns + 1) + 0.25
    vector = for_parameters(numbers[-1] * intercept, numbers[:n])
    length = np.sqrt(dot(vector, vector))
    most = min(_LANCZOS_STEPS, n + intercept)
    basis = np.empty((most, n + 1))
    tridiagonal = np.zeros((most + 1, most))  # only the lower triangle is filled
    largest = 0.0
    for i in range(most):
        basis[i] = vector / length
        known = basis[: i + 1]
        direction = scaling.from_scaled(known[-1:])
        vector = scaling.to_scaled(objective.along(direction).gradient)[0]
        tridiagonal[i, i] = dot(vector, basis[i])
        largest = max(largest, tridiagonal[i, i])
        for _ in range(2):  # once leaves too much of the basis behind
            vector -= np.einsum("ij,i", known, np.einsum("ij,j", known, vector))
        length = np.sqrt(dot(vector, vector))
        if not length > 1e-7 * largest:
            break
        tridiagonal[i + 1, i] = length
    if not np.isfinite(length):
        return Curvatures(0.0, np.inf)
    values = np.linalg.eigvalsh(tridiagonal[: len(known), : len(known)])
    return Curvatures(max(float(values[0]), 0.0), float(values[-1]))


def automatic_rate(objective: Objective, scaling: Scaling) -> float:
    """The fastest fixed rate, less a margin for the estimate of the greatest curvature."""
    least, greatest = curvatures(objective, scaling)
    if greatest == np.inf:
        raise ValueError('X is too large for descent without scaling. Pass scaling="std".')
    if greatest <= 0:
        return 1.0
    return min(1.8 / greatest, 2 / (least + greatest))

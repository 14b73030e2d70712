"""Variance inflation factors, from a direct fit's whitener."""

import numpy as np

from ..._errors import UnavailableError
from ..._types import Array
from .classical import Inference


def variance_inflation(inference: Inference) -> Array:
    """``S[j, j] * inv(S)[j, j]`` for the features' centred products ``S``.

    With the whitener ``W``, ``inv(S)`` is ``W'W``. Feature ``j`` is the combination ``a`` of
    orthonormal ones that solves ``W'a = e_j``, so ``S[j, j]`` is ``a'a``.
    """
    if inference.covariance.regularised:
        raise UnavailableError(
            "vif describes least squares with no penalty, bounds or sum. Use fr.fit(X, y).vif."
        )
    whitener = inference.covariance.whitener
    factors = np.full(whitener.shape[1], np.inf)
    identified = inference.covariance.identified[int(inference.intercept) :]
    if not identified.any():
        return factors
    used = whitener.any(axis=0)
    unit = whitener[:, used] / np.abs(whitener[:, used]).max(axis=0)  # units cancel
    if unit.shape[0] == unit.shape[1]:
        combinations = np.linalg.inv(unit)
    else:
        combinations = np.linalg.pinv(unit, 0.0)
    factors[used] = (unit**2).sum(axis=0) * (combinations**2).sum(axis=1)
    return np.where(identified, factors.clip(1.0), np.inf)

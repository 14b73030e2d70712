"""Moments from which effects have been absorbed."""

import numpy as np

from .._inputs.source import Coordinates
from .._types import Array
from .moments import Moments
from .tolerances import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, RANK_CUT

_SUBTRACTION = 1 / 32  # of the roundoff: the error of a value less its effects, relative to them


def within_moments(products: Array, total: Moments, missed: Array, extended: bool) -> Moments:
    """Moments of the ``total``'s means, but with the ``products`` of what the effects leave.

    ``missed`` is the part of each sum of squares that exact effects would have removed too. A
    column of which only rounding is left is *absorbed*, and becomes exactly constant.
    """
    roundoff = EXTENDED_ROUNDOFF if extended else FLOAT_ROUNDOFF
    left = products[0].diagonal()[:-1].copy()
    before = total.variances * total.weight
    absorbed = np.flatnonzero(left <= RANK_CUT**2 * (before + total.means**2 * total.weight))
    noise = roundoff * (left + _SUBTRACTION * np.sqrt(left * before)) + missed
    # A dependency among the features is blurred by their rounding before anything was absorbed.
    noise += RANK_CUT**2 * before
    noise[absorbed] = np.where(absorbed < total.features, RANK_CUT**2 * before[absorbed], 0.0)
    products[:, absorbed] = 0.0
    products[:, :, absorbed] = 0.0
    products[:, -1, :-1] = 0.0
    return Moments(
        products,
        Coordinates(np.append(total.means, 0.0), total.coordinates.scale),
        np.append(noise, roundoff * total.weight),
        total.features,
        total.count,
        total.log_weight,
        roundoff,
    )


def absorbed_features(within: Moments) -> Array:
    """Mark them."""
    return within.squares[: within.features] == 0

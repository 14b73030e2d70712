"""Moments from which effects have been absorbed."""

from dataclasses import replace

import numpy as np

from .._source.source import Coordinates
from .._types import Array
from .moments import Moments
from .promise import EXTENDED_ROUNDOFF, FLOAT_ROUNDOFF, RANK_CUT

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
    # What one column loses in the subtraction spoils its products with all the others.
    shrinkage = np.sqrt(np.delete(before, absorbed) / np.delete(left, absorbed)).max(initial=0.0)
    noise = roundoff * left * (1 + _SUBTRACTION * shrinkage) + missed
    # A dependency among the features is obscured by their rounding before anything was absorbed.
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


def without_data_rounding(within: Moments, total: Moments) -> Moments:
    """The same moments, with only the noise of the arithmetic.

    Once no dependency has been found, the features' own rounding is part of the data.
    """
    rounding = RANK_CUT**2 * total.variances * total.weight * (within.squares > 0)
    noise = np.maximum(within.noise[:-1] - rounding, within.roundoff * within.squares)
    return replace(within, noise=np.append(noise, within.noise[-1]))


def absorbed_features(within: Moments) -> Array:
    """Mark them."""
    return within.squares[: within.features] == 0

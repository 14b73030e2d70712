"""Merge the moments of different rows."""

from dataclasses import replace

import numpy as np

from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF
from .._route import Route, choose_route
from .._source.source import Coordinates
from .._types import Array
from .engine import engine_for


def about(centre: Array, *parts: Moments, route: Route | None = None) -> Moments:
    """The sum of moments of one scale, with ``centre`` as their shift."""
    first = parts[0]
    shift = np.zeros(first.columns + 1)
    shift[:-1] = centre
    products = np.zeros(first.products.shape)
    route = route or choose_route(len(shift) ** 2)
    engine = engine_for(route, len(shift) ** 2, 100 * len(parts), calls=4 * len(parts))
    for part in parts:
        engine.move_products(products, shift, part.products, part.coordinates.shift)
    roundoff = max(part.roundoff for part in parts)
    squares = np.abs(products[0].diagonal())
    noise = np.maximum(sum(part.noise for part in parts), roundoff * squares)
    return Moments(
        products,
        Coordinates(shift, first.coordinates.scale),
        np.hypot(noise, EXTENDED_ROUNDOFF / 8 * squares),
        first.features,
        sum(part.count for part in parts),
        sum(part.log_weight for part in parts),
        roundoff,
    )


def _scale_needed(moments: Moments) -> Array:
    """The scale, or infinity for a column of zeros, which any scale suits."""
    shift, scale = moments.coordinates
    zero = (moments.products[0].diagonal() == 0) & (shift == 0)
    return np.where(zero, np.inf, scale)


def merge(first: Moments, second: Moments, route: Route | None = None) -> Moments:
    """The moments of two sets of rows, about their joint means.

    A call that has no rows, and so no ``route`` yet, gets one here.
    """
    if first.coordinates.scale.tobytes() != second.coordinates.scale.tobytes():
        scale = np.minimum(_scale_needed(first), _scale_needed(second))
        scale[np.isinf(scale)] = 1.0
        first = first.rescaled(scale)
        second = second.rescaled(scale)
    heavy, light = (first, second) if first.weight >= second.weight else (second, first)
    if light.weight == 0:  # its weights underflowed beside the other's
        return replace(heavy, count=first.count + second.count)
    means = heavy.means
    share = light.weight / (heavy.weight + light.weight)
    return about(means + (light.means - means) * share, first, second, route=route)

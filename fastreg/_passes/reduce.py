"""Reduce a source to moments, in one pass unless its values are extreme, and merge moments."""

import math
from dataclasses import replace

import numpy as np

from .._errors import MEMORY_LIMIT, check_memory
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, LARGEST, SMALLEST
from .._moments.sums import ProductSums
from .._route import Route, choose_route
from .._source.source import Coordinates, Source, load, observations
from .._types import Array
from .engine import Engine, engine_for, engine_of
from .extents import measure
from .in_numpy import mean_of

_SAMPLE_ROWS = 32
_MOST_SHIFTS = 8  # each finds about 15 more digits of the means


def moments_size(columns: int) -> int:
    """The bytes that the moments and their solver need."""
    return 32 * columns**2


def engine_for_products(source: Source, extended: bool) -> Engine:
    if source.layout.levels and source.layout.summed_by_level:
        numbers = source.rows * (source.columns - source.layout.summed_by_level + 1)
        each = (150 if extended else 30) + 30 * len(source.layout.levels)
        return engine_for(source.route, numbers, each, calls=20)
    if extended:
        return engine_of(source, 25 + source.columns / 3, calls=6)
    return engine_of(source, 1.3 + source.columns / 25, calls=1.5)


def _as_moments(source: Source, coordinates: Coordinates, sums: ProductSums) -> Moments:
    return Moments(
        sums.products,
        coordinates,
        sums.products[0].diagonal() * sums.roundoff,
        source.features,
        sums.kept,
        sums.log_weight - sums.kept * math.log(coordinates.scale[-1]),
        sums.roundoff,
        sums.mixed,
    )


def _again(source: Source, coordinates: Coordinates, extended: bool, seek_shift: bool) -> Moments:
    """Another pass, in coordinates that suit the columns better."""
    engine = engine_for_products(source, extended)
    sums = engine.sum_products(source, coordinates, extended, seek_shift)
    return _as_moments(source, coordinates, sums)


def reduce_mixed(source: Source, moments: Moments) -> Moments | None:
    """The same moments again, summed in the `Basis` that they suggest, if that would help."""
    sums = engine_of(source, 0, calls=0).sum_mixed(source, moments)
    if sums is None:
        return None
    mixed = _as_moments(source, moments.coordinates, sums)
    return replace(mixed, count=moments.count, log_weight=moments.log_weight)


def _in_range(moments: Moments) -> bool:
    """Whether no sum is NaN or near overflow, and none that is tiny can hide an underflow."""
    squares = moments.diagonal.tolist()
    if not sum(squares) < LARGEST:
        return False
    if min(squares) > SMALLEST:
        return True
    columns = zip(squares, moments.coordinates.shift.tolist(), strict=True)
    return all(
        1e-30 < abs(shift) < 1e40 for size, shift in columns if size <= SMALLEST
    )  # constants


def _shift_is_far(moments: Moments) -> bool:
    """Whether centring would cancel digits, because the first rows were unlike the rest."""
    *sums, weight = moments.sums.tolist()
    columns = zip(sums, moments.diagonal.tolist(), strict=False)
    for total, square in columns:  # noqa: SIM110, as this is quicker on a hot path
        if total * total > 0.999 * square * weight:
            return True
    return False


def _near_means(source: Source, moments: Moments, extended: bool) -> Moments:
    """The moments about a shift that is near the means, by further passes if need be."""
    if source.sparse is not None and not moments.coordinates.shift.any():
        # A shift would have filled the zeros in.
        return about(moments.means, moments, route=source.route)
    for _ in range(_MOST_SHIFTS):
        if not _shift_is_far(moments):
            break
        shift, scale = moments.coordinates
        moved = Coordinates(np.append(moments.means, 0.0), scale)
        moments = _again(source, moved, extended, seek_shift=False)
        if np.array_equal(moved.shift, shift):
            break
    return moments


def reduce(source: Source, extended: bool = False, mix: bool = False) -> Moments | None:
    """The moments of the rows that count, or None if there are none.

    With ``mix``, hard columns may be summed in a better `Basis`. A merge would lose that gain.
    """
    if source.columns > 1000:
        targets = f" and {source.targets:,} targets at a time" if source.targets > 1 else ""
        check_memory(
            moments_size(source.columns),
            f"The normal equation for {source.features:,} features{targets}",
            "Use fr.fit with the default collinear= and precision=, which takes conjugate "
            "gradients and needs no n-by-n matrix.",
        )
    coordinates = source.identity()  # the pass moves its shift to about the means
    engine = engine_for_products(source, extended)
    sums = engine.sum_products(source, coordinates, extended, True, mix and not extended)
    moments = _as_moments(source, coordinates, sums)
    if not moments.count:
        return None
    if not _in_range(moments):
        coordinates = source.identity()._replace(scale=measure(source).scale)
        if (coordinates.scale != 1).any():
            moments = _again(source, coordinates, extended, seek_shift=True)
    moments = _near_means(source, moments, extended)
    if source.has_counts:  # as if every row were repeated, with a weight of 1
        return replace(moments, count=observations(source), log_weight=0.0)
    return moments


def reduce_many(source: Source) -> Moments | None:
    """The `ManyMoments` of dense rows, or None if their values call for the care of `reduce`."""
    from .compiled.many import sum_products  # which imports Numba

    if moments_size(source.features) > MEMORY_LIMIT:
        return None
    coordinates = source.identity()
    # From all over, since targets are often sorted, as the indicators of classes are.
    sample = source.take(np.arange(0, source.rows, 1 + source.rows // _SAMPLE_ROWS))
    coordinates.shift[:-1] = mean_of(load(sample, 0, sample.rows))
    with np.errstate(all="ignore"):
        moments = sum_products(source, coordinates)
        if not moments.count or (not _in_range(moments) and (measure(source).scale != 1).any()):
            return None
        if _shift_is_far(moments):
            moments = sum_products(source, coordinates._replace(shift=np.append(moments.means, 0)))
            if _shift_is_far(moments):
                return None
    if source.has_counts:
        return replace(moments, count=observations(source), log_weight=0.0)
    return moments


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

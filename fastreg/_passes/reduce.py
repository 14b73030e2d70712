"""Reduce a source to moments, in one pass unless its values are extreme."""

import math
from dataclasses import replace

import numpy as np

from .._errors import check_memory
from .._moments.moments import Moments
from .._moments.promise import LARGEST, SMALLEST
from .._moments.sums import ProductSums
from .._source.source import Coordinates, Source, observations
from .engine import Engine, engine_of
from .extents import measure
from .merge import about

SMALL = 10_000  # products under which extended precision is all but free
_MOST_SHIFTS = 8  # each finds about 15 more digits of the means


def moments_size(columns: int) -> int:
    """The bytes that the moments and their solver need."""
    return 32 * columns**2


def is_small(source: Source) -> bool:
    return source.rows * (source.columns + 1) ** 2 <= SMALL


def engine_for_products(source: Source, extended: bool) -> Engine:
    if extended:
        return engine_of(source, 60 + source.columns / 3, calls=8)
    return engine_of(source, 8 + source.columns / 25, calls=2)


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
    squares = moments.products[0].diagonal().tolist()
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
    *sums, weight = moments.products[0, -1].tolist()
    columns = zip(sums, moments.products[0].diagonal().tolist(), strict=False)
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

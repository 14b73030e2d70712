"""What descent learns from the rows before its first step."""

from typing import NamedTuple

import numpy as np

from ..._moments.descent import Quadratic
from ..._moments.moments import Moments
from ..._passes.extents import measure
from ..._passes.reduce import about
from ..._problem.options import Options
from ..._source.source import Coordinates, Source
from ..._source.subsets import split_targets
from ..._types import Array
from ..direct.precision import moments_of


class Summary(NamedTuple):
    """Arrays have an entry for each feature and then each target, times its ``scale``."""

    kept: int
    weight: float
    mean: Array
    variance: Array
    scale: Array  # as in `Coordinates`
    quadratic: Quadratic | None = None  # if descent is to step on the moments

    def coordinates(self, intercept: bool) -> Coordinates:
        """About the means, which keeps the digits of large offsets, if a level can make up."""
        shift = np.zeros(len(self.scale))
        if intercept:
            shift[:-1] = self.mean
        return Coordinates(shift, self.scale)


def summarise_rows(source: Source, options: Options) -> Summary:
    extents = measure(source)
    scale = options.scale_for_penalties(extents.scale, source.features)
    change = (scale / extents.scale)[:-1]
    return Summary(
        extents.kept, extents.weight, extents.mean * change, extents.variance * change**2, scale
    )


def spans_of(source: Source, scale: Array) -> Array:
    """Each feature's greatest value minus its least, times its ``scale``."""
    extents = measure(source)
    spans = (extents.high - extents.low) * (scale / extents.scale)[:-1]
    return spans[: source.features]


def _quadratic(moments: Moments) -> Quadratic:
    n = moments.features
    parameters = np.arange(-1, n)  # the moments have the ones last
    columns = moments.matrix().take(parameters, axis=1)
    return Quadratic(columns.take(parameters, axis=0), columns[n:-1], moments.squares[n:].copy())


def _summarise_chunk(source: Source, options: Options, first: Summary | None) -> Summary:
    """Later chunks of the targets give their features the coordinates of the ``first``."""
    n = source.features
    moments = moments_of(source, extended=False)
    scale = options.scale_for_penalties(moments.coordinates.scale, n)
    if first is not None:
        scale = np.concatenate([first.scale[:n], scale[n:-1], first.scale[-1:]])
    moments = moments.rescaled(scale)
    mean = moments.means
    if first is not None:
        mean[:n] = first.mean[:n]
    moments = about(mean, moments, route=source.route)
    variance = moments.variances
    if not options.intercept:
        moments = about(np.zeros_like(mean), moments, route=source.route)
    return Summary(moments.count, moments.weight, mean, variance, scale, _quadratic(moments))


def summarise_moments(source: Source, options: Options) -> Summary:
    n = source.features
    head, *tail = split_targets(source)
    first = _summarise_chunk(head, options, None)
    if not tail:
        return first
    means = [first.mean[:n]]
    variances = [first.variance[:n]]
    scales = [first.scale[:n]]
    crossed = []
    squares = []
    for chunk in (head, *tail):
        summary = first if chunk is head else _summarise_chunk(chunk, options, first)
        assert summary.quadratic is not None
        means.append(summary.mean[n:])
        variances.append(summary.variance[n:])
        scales.append(summary.scale[n:-1])
        crossed.append(summary.quadratic.crossed.copy())  # a view would keep all its products
        squares.append(summary.quadratic.squares)
    assert first.quadratic is not None
    return first._replace(
        mean=np.concatenate(means),
        variance=np.concatenate(variances),
        scale=np.concatenate([*scales, first.scale[-1:]]),
        quadratic=Quadratic(first.quadratic.products, np.vstack(crossed), np.concatenate(squares)),
    )

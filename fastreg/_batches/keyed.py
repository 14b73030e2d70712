"""Read a batch with one set of keys, and reduce it to its levels' means and what they leave."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.panel import Effects
from .._double_double import DoubleDouble
from .._effects.reading import PanelData, read_panel
from .._moments.moments import Moments
from .._moments.within import within_moments
from .._problem.options import Options
from .._problem.problem import Reading
from .._solvers.direct.precision import moments_of
from .._source.design import Design
from .._source.source import Coordinates, Source, kept_rows
from .._source.subsets import split_targets
from .._types import Array, Data
from .keys import too_many_sets
from .lasting import as_lasting, will_last
from .panel_totals import PanelTotal
from .pooling import LevelMeans, as_remainder
from .totals import Total, is_cheap

# A column's sum of squares over what the effects leave of it, past which subtracting them in
# float64 would cost digits.
_MOSTLY_EXPLAINED = 1e4


class KeyedReading(NamedTuple):
    reading: Reading  # of the features, the targets and the weights
    data: PanelData | None  # None if no row counts


class _NoRowsError(Exception):
    """Leaves `read_panel` early, since a batch may well have no rows that count."""


def read_keyed(
    X: Data,
    y: Data,
    weights: Data,
    absorb: Data,
    options: Options,
    read: Callable[[Data, Data], Reading],
) -> KeyedReading:
    """``read`` takes X without any column that ``absorb`` names, and the weights."""
    readings = []

    def prepare(features: Data, weights: Data) -> tuple[Design, Source]:
        readings.append(read(features, weights))
        design, source, _ = readings[0]
        if not source.rows or (source.screened and not kept_rows(source).any()):
            raise _NoRowsError
        return design, source

    try:
        data = read_panel(X, y, weights, absorb, options, prepare)
    except _NoRowsError:
        return KeyedReading(readings[0], None)
    if len(data.panel.sets) > 1:
        raise too_many_sets(len(data.panel.sets))
    return KeyedReading(readings[0], data)


def _find_effects(data: PanelData, coordinates: Coordinates) -> tuple[Effects, Array]:
    """The levels' means in double-double, and their weights.

    Here, unlike in memory, an error in a mean does not enter as its square: a later batch with
    the same level is compared with it.
    """
    _, source, panel, engine = data
    columns = source.columns
    sums = engine.sum_by_level(source, coordinates, panel.levels).table
    # A level's weight may have underflowed beside the others'.
    divisors = np.maximum(sums[:, [columns]], np.finfo(float).smallest_subnormal)
    table = np.zeros((2, *sums.shape))
    table[0, :, :columns] = sums[:, :columns] / divisors
    effects = Effects(panel.levels, table)
    left = engine.sum_by_level(source, coordinates, panel.levels, effects).table
    means = DoubleDouble.of(table[0, :, :columns]) + left[:, :columns] / divisors
    table[0, :, :columns] = means.high
    table[1, :, :columns] = means.low
    return effects, left[:, columns]


def _sum_remainder(
    data: PanelData, coordinates: Coordinates, effects: Effects, total: Moments, options: Options
) -> Moments:
    """In float64, unless double-double is cheap or float64 would not last."""
    _, source, _, engine = data
    if options.precision != "extended" and not is_cheap(source):
        rounded = effects._replace(table=effects.table[0])
        products = engine.sum_within(source, coordinates, rounded)
        left = products[0].diagonal()[:-1]
        if (total.variances * total.weight <= _MOSTLY_EXPLAINED * left).all():
            within = within_moments(products.copy(), total, np.zeros(len(left)), extended=False)
            if will_last(within, intercept=True):
                remainder = as_remainder(products, total, extended=False)
                noise = np.maximum(remainder.noise, within.noise)
                return as_lasting(replace(remainder, noise=noise))
    return as_remainder(engine.sum_within(source, coordinates, effects), total, extended=True)


def reduce_keyed(data: PanelData | None, options: Options) -> PanelTotal | Total:
    if data is None:
        return Total()
    totals = []
    remainders = []
    means = []
    for source in split_targets(data.source):
        chunk = data._replace(source=source)
        total = moments_of(source, extended=False)
        scale = total.coordinates.scale
        coordinates = Coordinates(np.append(total.means, 0.0), scale)
        effects, weights = _find_effects(chunk, coordinates)
        totals.append(total)
        remainders.append(_sum_remainder(chunk, coordinates, effects, total, options))
        whole = DoubleDouble(*effects.table[:, :, : source.columns]) + total.means
        means.append(np.array([whole.high, whole.low]) / scale[:-1])
    (keys,) = data.panel.sets
    weights = weights / scale[-1]
    counts = weights.round().astype(np.int64) if data.source.has_counts else data.panel.counts[0]
    table = LevelMeans(keys, counts, weights, tuple(means))
    plain = Total(data.design._replace(absorbed=()), tuple(totals))
    return PanelTotal(keys.name, plain, tuple(remainders), (table,))

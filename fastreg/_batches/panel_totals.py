"""Batches that absorb one set of effects: reduce each to its levels' means, and merge."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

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
from .pooling import LevelMeans, add_remainders, as_remainder, check_same_kinds, pool
from .totals import (
    Total,
    as_extended,
    batch_starts_extended,
    column_order,
    combine,
    reordered,
    stays_accurate,
)

UNNAMED = "key"  # what a set is called if its keys have no name
_MOST_TABLES = 64  # past which even those that are small beside the first are pooled
# A column's sum of squares over what the effects leave of it, past which subtracting them in
# float64 would cost digits.
_MOSTLY_EXPLAINED = 1e4


class PanelTotal(NamedTuple):
    """What is kept of some rows and their keys. It has rows, and it never changes.

    Batches' tables wait until they hold as many entries as the first. Pooling them then costs
    no more than making them did, however many levels there are.
    """

    name: str  # of the keys
    plain: Total  # of the rows as they came
    remainders: tuple[Moments, ...]  # of each row less its level's mean in its own table
    tables: tuple[LevelMeans, ...]

    @property
    def design(self) -> Design | None:
        return self.plain.design

    @property
    def rows(self) -> int:
        return self.plain.rows

    @property
    def extended(self) -> bool:
        return all(moments.extended for moments in self.remainders)

    def pooled(self, start: int = 0) -> "PanelTotal":
        """The same total, with its tables from ``start`` on as one."""
        if len(self.tables) - start < 2:
            return self
        table, remainders = pool(self.tables[start:], self.remainders)
        return self._replace(remainders=remainders, tables=(*self.tables[:start], table))


AnyTotal: TypeAlias = Total | PanelTotal


def mixed_batches() -> ValueError:
    return ValueError(
        "Rows with keys to absorb cannot be added to rows without. Give every batch its keys, "
        "by Accumulator(absorb=name) or update(absorb=keys), or give none."
    )


def _pooled_if_due(total: PanelTotal) -> PanelTotal:
    sizes = np.array([len(table.counts) for table in total.tables])
    outgrown = sizes <= sizes.sum() - sizes.cumsum()  # by the tables after it
    if outgrown[0] or len(sizes) > _MOST_TABLES:
        return total.pooled(int(outgrown.argmax()))
    return total


def _in_order(ours: Total, total: PanelTotal) -> PanelTotal:
    """The remainders and the means, with their columns matched by name to ours."""
    assert ours.design is not None and total.design is not None
    orders = column_order(ours.design, total.design, total.remainders)
    if orders is None:
        return total
    tables = []
    for table in total.tables:
        pairs = zip(table.means, orders, strict=True)
        tables.append(
            table._replace(means=tuple(each.take(order, axis=2) for each, order in pairs))
        )
    return total._replace(remainders=reordered(total.remainders, orders), tables=tuple(tables))


def _merge(ours: PanelTotal, theirs: PanelTotal) -> PanelTotal:
    name = joint_name(ours.name, theirs.name)
    check_same_kinds(ours.tables[0].keys, theirs.tables[0].keys)
    plain = combine(ours.plain, theirs.plain)
    theirs = _in_order(ours.plain, theirs)
    remainders = tuple(map(add_remainders, ours.remainders, theirs.remainders, plain.chunks))
    return PanelTotal(name, plain, remainders, ours.tables + theirs.tables)


def add_totals(*totals: AnyTotal) -> AnyTotal:
    """The total of totals that all have keys, or all have none."""
    keyed = [total for total in totals if isinstance(total, PanelTotal)]
    plain = combine(*(total for total in totals if isinstance(total, Total)))
    if not keyed:
        return plain
    if plain.rows:
        raise mixed_batches()
    whole = keyed[0]
    for total in keyed[1:]:
        whole = _merge(whole, total)
    return _pooled_if_due(whole)


def too_many_sets(count: int) -> ValueError:
    return ValueError(
        f"absorb has {count} sets of effects, but batches and partitions take only one, since "
        "more need the rows many times. Absorb the set with the most levels and give the others "
        "to expand= as OneHot, or use fr.fit on rows in memory."
    )


def joint_name(ours: str, theirs: str) -> str:
    """The name of two batches' keys. Keys without one take the other's."""
    if UNNAMED not in (ours, theirs) and ours != theirs:
        raise ValueError(
            f"Cannot add rows with the effects of {theirs!r} to those of {ours!r}. If they are "
            "the same keys, rename them."
        )
    return theirs if ours == UNNAMED else ours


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
    """In float64, unless double-double is cheap or float64 would not stay accurate."""
    _, source, _, engine = data
    if not batch_starts_extended(source, options):
        rounded = effects._replace(table=effects.table[0])
        products = engine.sum_within(source, coordinates, rounded)
        left = products[0].diagonal()[:-1]
        if (total.variances * total.weight <= _MOSTLY_EXPLAINED * left).all():
            within = within_moments(products.copy(), total, np.zeros(len(left)), extended=False)
            if stays_accurate(within, intercept=True):
                remainder = as_remainder(products, total, extended=False)
                noise = np.maximum(remainder.noise, within.noise)
                return as_extended(replace(remainder, noise=noise))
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

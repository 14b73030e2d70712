"""The moments of folds, and the errors of linear fits on the rows that each holds out."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._data.columns import Rows
from .._errors import check_memory
from .._moments.moments import Moments
from .._passes.merge import merge
from .._solvers.direct.solve import moments_of
from .._source.source import Source
from .._types import Array
from .blocks import Blocks, cut_into_blocks
from .folds import Splits

_HELD_OUT_PROMISE = 1e-8  # the relative error of a fold's sum of squared errors


class Split(NamedTuple):
    tests: list[Moments]
    trains: list[Moments]
    whole: Moments


class HeldOut(NamedTuple):
    """Each has an entry for each fit."""

    errors: Array  # the mean squared errors, summed over the targets
    precise: Array  # whether the held-out moments have the digits for that


def _split_partition(source: Source, folds: Sequence[Rows], extended: bool) -> Split:
    """No fold is ever subtracted from the whole, which could cancel."""
    tests = [moments_of(source.take(rows), extended) for rows in folds]
    up_to = list(accumulate(tests, merge))
    onwards = list(accumulate(tests[:0:-1], merge))[::-1]  # from each fold but the first
    between = map(merge, up_to[:-2], onwards[1:])
    return Split(tests, [onwards[0], *between, up_to[-2]], up_to[-1])


def _merged(parts: Sequence[Moments], groups: Sequence[list[int]]) -> list[Moments]:
    """The sum of each group. One that extends the last, as in a time series, starts from it."""
    sums: list[Moments] = []
    last: list[int] = []
    for group in groups:
        if last and group[: len(last)] == last:
            sums.append(reduce(merge, (parts[i] for i in group[len(last) :]), sums[-1]))
        else:
            sums.append(reduce(merge, (parts[i] for i in group)))
        last = group
    return sums


def _split_blocks(source: Source, blocks: Blocks, extended: bool) -> Split:
    parts = [moments_of(source.take(rows), extended) for rows in blocks.rows]
    *trains, whole = _merged(parts, [*blocks.trains, blocks.whole])
    return Split(_merged(parts, blocks.tests), trains, whole)


class Folds:
    """A source's moments: of each fold's test rows, of its training rows, and of the whole."""

    def __init__(self, source: Source, splits: Splits, extended: bool) -> None:
        self.source = source
        self._tests = [fold.test for fold in splits.folds]
        self._blocks = None if splits.partition else cut_into_blocks(source, splits.folds)
        self.split = self._read(extended)
        # The least of these scales keeps the squared errors in range.
        self.unit = self.split.whole.coordinates.scale[source.features : -1].min()

    def _read(self, extended: bool) -> Split:
        if self._blocks is None:
            return _split_partition(self.source, self._tests, extended)
        return _split_blocks(self.source, self._blocks, extended)

    @cached_property
    def precise_split(self) -> Split:
        """The same in double-double, which takes another pass."""
        return self.split if self.split.whole.extended else self._read(extended=True)


def check_fold_memory(source: Source, pieces: Sequence[Source], folds: int) -> None:
    """``pieces`` are the source's chunks of targets."""
    size = 48 * folds * sum((piece.columns + 1) ** 2 for piece in pieces)
    request = f"{folds:,} folds of {source.features:,} features and {source.targets:,} targets"
    check_memory(size, request, "Use fewer folds, features or targets.")


def _residual_mixes(slopes: Array, train: Moments, test: Moments, intercept: bool) -> Array:
    """For each fit and target, what gives its residual from a held-out [features, targets, 1]."""
    fits, targets, n = slopes.shape
    gaps = -test.coordinates.shift[:-1]
    if intercept:
        gaps = train.coordinates.shift[:-1] + gaps + train.offsets
    mixes = np.empty((fits, targets, n + targets + 1))
    mixes[..., :n] = slopes
    mixes[..., n:-1] = -np.eye(targets)
    mixes[..., -1] = gaps[n:] - np.einsum("fkj,j->fk", slopes, gaps[:n])
    return mixes


def held_out_errors(
    slopes: Array, train: Moments, test: Moments, intercept: bool, unit: float
) -> HeldOut:
    """The errors in ``y * unit`` of slopes (fits, targets, features) in ``train``'s scale."""
    test = test.rescaled(train.coordinates.scale)
    mixes = _residual_mixes(slopes, train, test, intercept)
    mixes *= unit / test.coordinates.scale[test.features : -1, None]
    products = (mixes.reshape(-1, mixes.shape[-1]) @ test.matrix()).reshape(mixes.shape)
    totals = np.einsum("fkj,fkj->f", products, mixes)
    sizes = np.einsum("fkj,fkj,j->f", mixes, mixes, test.products[0].diagonal())
    if test.extended:
        for fit in np.flatnonzero(~(1e-14 * sizes <= _HELD_OUT_PROMISE * totals)):
            matrix = test.precise_matrix()
            squares = (((matrix * mix[:, None]).sum() * mix).sum() for mix in mixes[fit])
            totals[fit] = sum(float(square.rounded()) for square in squares)
    precise = test.extended | (test.roundoff * sizes <= _HELD_OUT_PROMISE * totals)
    return HeldOut(np.maximum(totals, 0.0) / test.weight, precise)

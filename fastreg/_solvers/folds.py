"""The moments of folds, and the errors of linear fits on the rows that each holds out."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._errors import check_memory
from .._inputs.columns import Rows
from .._inputs.source import Source
from .._moments.moments import Moments
from .._passes.merge import merge
from .._types import Array
from .direct.solve import moments_of

_HELD_OUT_PROMISE = 1e-8  # the relative error of a fold's sum of squared errors


class Split(NamedTuple):
    tests: list[Moments]
    trains: list[Moments]
    whole: Moments


class HeldOut(NamedTuple):
    """Each has an entry for each fit."""

    errors: Array  # the mean squared errors, summed over the targets
    precise: Array  # whether the held-out moments have the digits for that


def _split(source: Source, folds: Sequence[Rows], extended: bool) -> Split:
    """No fold is ever subtracted from the whole, which could cancel."""
    tests = [moments_of(source.take(rows), extended) for rows in folds]
    up_to = list(accumulate(tests, merge))
    onwards = list(accumulate(tests[:0:-1], merge))[::-1]  # from each fold but the first
    between = map(merge, up_to[:-2], onwards[1:])
    return Split(tests, [onwards[0], *between, up_to[-2]], up_to[-1])


class Folds:
    """A source's moments: of each fold, of the rest, and of the whole."""

    def __init__(self, source: Source, folds: Sequence[Rows], extended: bool) -> None:
        self.source = source
        self.rows = folds
        self.split = _split(source, folds, extended)
        # The least of these scales keeps the squared errors in range.
        self.unit = self.split.whole.coordinates.scale[source.features : -1].min()

    @cached_property
    def precise_split(self) -> Split:
        """The same in double-double, which takes another pass."""
        return _split(self.source, self.rows, extended=True)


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

"""Reduce batches to totals, and merge those.

A batch may never come again, so its precision is settled while its rows are at hand.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._errors import listing
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, needs_precision, residual_verdict, slope_verdict
from .._passes.reduce import merge, reduce
from .._problem.options import Options
from .._solvers.direct.precision import solve_moments, starts_extended
from .._source.design import Design
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array

_MARGIN = 4  # since batches that are each weak in another direction add up their weaknesses
_CHEAP = 200_000  # products whose extended sums cost less than the Python around a batch
_FEW_ROWS = 4  # for each column, which make a batch short
_WIDE = 512  # columns past which even a short batch's extended sums are dear


def stays_accurate(moments: Moments, intercept: bool) -> bool:
    """Whether float64 moments keep the promises for any slopes, whatever comes later.

    If the sums' errors ``E`` are small beside their own matrix ``G`` in every direction, so that
    ``-e G <= E <= e G``, they stay so: more rows and penalties only add to ``G``.
    """
    solution = solve_moments(moments, Options(intercept), extended=False)
    if needs_precision(solution.verdict):
        return False
    if residual_verdict(_MARGIN * solution.residual_error, solution.residual).any():
        return False
    n = moments.features
    factor = solution.factor
    noise = moments.noise[:n]
    variances = factor.variances
    if_orthogonal = np.divide(noise, moments.squares[:n], out=np.zeros(n), where=noise > 0).sum()
    inflated = if_orthogonal + _MARGIN * (noise @ variances - if_orthogonal)
    return not slope_verdict(math.sqrt(2 * (moments.columns - n)) * inflated)


def as_extended(moments: Moments) -> Moments:
    """The same sums as double-doubles with their own noise, which a merge then does not grow."""
    if moments.extended:
        return moments
    noise = moments.noise
    if moments.mixed is not None:  # their errors are small in every direction
        noise = noise * (EXTENDED_ROUNDOFF / moments.roundoff)
    return replace(moments, noise=noise, roundoff=EXTENDED_ROUNDOFF, mixed=None)


class Total(NamedTuple):
    """What is kept of any number of rows. It is empty until there are some."""

    design: Design | None = None
    chunks: tuple[Moments, ...] = ()  # one for each chunk of the targets

    @property
    def rows(self) -> int:
        return self.chunks[0].count if self.chunks else 0

    @property
    def extended(self) -> bool:
        return all(moments.extended for moments in self.chunks)


def batch_starts_extended(source: Source, options: Options) -> bool:
    """Also where extended sums cost little beside a batch, or less than judging float64 ones."""
    few = _FEW_ROWS * source.columns if source.columns <= _WIDE else source.columns / _FEW_ROWS
    is_cheap = source.rows <= few or source.rows * source.columns**2 <= _CHEAP
    return is_cheap or starts_extended(source, options)


def _reduce_chunk(source: Source, options: Options, earlier: Moments | None) -> Moments | None:
    """Float64 moments if they stay accurate, alone or beside ``earlier`` rows. Else extended."""
    moments = reduce(source, batch_starts_extended(source, options))
    if moments is None or moments.extended:
        return moments
    kept = as_extended(moments)
    if moments.count > moments.columns and stays_accurate(moments, options.intercept):
        return kept
    if earlier is not None and stays_accurate(
        merge(earlier, kept, source.route), options.intercept
    ):
        return kept
    return reduce(source, extended=True)


def reduce_batch(
    design: Design, source: Source, options: Options, earlier: tuple[Moments, ...] = ()
) -> Total:
    """``earlier`` are the chunks of any total, of the same design, that the batch will join."""
    chunks = []
    for place, chunk in enumerate(split_targets(source)):
        beside = earlier[place] if earlier else None
        moments = _reduce_chunk(chunk, options, beside) if source.rows else None
        if moments is None:
            return Total()
        chunks.append(moments)
    return Total(design, tuple(chunks))


def resumed(total: Total, intercept: bool) -> Total:
    """A total of plain float64 moments, from a fit or a file, made ready for more rows."""

    def ready(moments: Moments) -> Moments:
        serves = moments.extended or moments.mixed is not None or stays_accurate(moments, intercept)
        return as_extended(moments) if serves else moments

    chunks = [chunk for moments in total.chunks for chunk in moments.chunks()]
    return total._replace(chunks=tuple(map(ready, chunks)))


def _feature_order(ours: Design, theirs: Design) -> list[int]:
    names = ours.layout.names
    if ours.layout == theirs.layout:
        return list(range(len(names)))
    their_names = theirs.layout.names
    if ours.layout.terms or theirs.layout.terms or sorted(names) != sorted(their_names):
        raise ValueError(f"Cannot merge the features {listing(names)} with {listing(their_names)}.")
    return [their_names.index(name) for name in names]


def _target_order(ours: Design, theirs: Design, chunked: bool) -> list[int] | None:
    if ours.targets == theirs.targets:
        return None
    if not ours.targets or not theirs.targets or sorted(ours.targets) != sorted(theirs.targets):
        raise ValueError(f"Cannot merge the targets {ours.targets} with {theirs.targets}.")
    if chunked:
        raise ValueError("So many targets can be merged only if they come in the same order.")
    return [theirs.targets.index(name) for name in ours.targets]


def column_order(design: Design, theirs: Design, chunks: tuple[Moments, ...]) -> list[Array] | None:
    """Where this design's columns are in each of another's chunks, unless they are in order."""
    if theirs is design:
        return None
    features = _feature_order(design, theirs)
    targets = _target_order(design, theirs, len(chunks) > 1)
    if targets is None and features == sorted(features):
        return None
    n = len(features)
    return [
        np.append(features, n + np.array(targets or range(moments.columns - n)))
        for moments in chunks
    ]


def reordered(chunks: tuple[Moments, ...], orders: list[Array]) -> tuple[Moments, ...]:
    n = chunks[0].features
    pairs = zip(chunks, orders, strict=True)
    return tuple(moments.select(order[:n], order[n:]) for moments, order in pairs)


def combine(*totals: Total) -> Total:
    whole = Total()
    for design, chunks in totals:
        if design is None or not chunks:
            continue
        if whole.design is None:
            whole = Total(design, chunks)
        else:
            if orders := column_order(whole.design, design, chunks):
                chunks = reordered(chunks, orders)
            whole = Total(whole.design, tuple(map(merge, whole.chunks, chunks)))
    return whole

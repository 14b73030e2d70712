"""Reduce batches that cannot be revisited, merge them, and solve."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..._errors import listing
from ..._inputs import traps
from ..._inputs.design import Design
from ..._inputs.options import Options
from ..._inputs.source import Source
from ..._inputs.target_chunks import split_targets
from ..._moments.moments import Moments
from ..._moments.verdict import Verdict
from ..._passes.merge import about, merge
from ..._passes.reduce import reduce
from ..._types import Array
from .ladder import climb, solve_moments
from .outcome import Outcome, outcome_of

_CHEAP = 200_000  # products whose extended sums cost less than the Python around a batch
_FEW_ROWS = 4  # for each column, which make a batch short
_WIDE = 512  # columns past which even a short batch's extended sums are dear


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


def is_cheap(source: Source) -> bool:
    """Whether a batch's extended sums cost little."""
    short = source.rows <= _FEW_ROWS * source.columns and source.columns <= _WIDE
    return short or source.rows * source.columns**2 <= _CHEAP


def residual_cancels(moments: Moments, intercept: bool) -> bool:
    """Whether a batch is fitted so closely that its float64 moments lose the residual."""
    if moments.extended or moments.count <= _FEW_ROWS * moments.columns:
        return False
    verdict = solve_moments(moments, Options(intercept), extended=False).verdict
    return bool(verdict & Verdict.CANCELLED and not verdict & Verdict.DOUBTS)


def _reduce_chunk(source: Source, options: Options) -> Moments | None:
    """Float64 moments, unless extended ones are cheap or the residual would cancel."""
    moments = reduce(source, is_cheap(source) or options.precision == "extended")
    if moments is not None and residual_cancels(moments, options.intercept):
        return reduce(source, extended=True)
    return moments


def reduce_batch(design: Design, source: Source, options: Options) -> Total:
    chunks = []
    for chunk in split_targets(source):
        moments = _reduce_chunk(chunk, options) if source.rows else None
        if moments is None:
            return Total()
        chunks.append(moments)
    return Total(design, tuple(chunks))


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


def _in_order(design: Design, theirs: Design, chunks: tuple[Moments, ...]) -> tuple[Moments, ...]:
    """The moments of another design, with features and targets matched by name to this one's."""
    orders = column_order(design, theirs, chunks)
    if orders is None:
        return chunks
    n = design.layout.features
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
            chunks = _in_order(whole.design, design, chunks)
            whole = Total(whole.design, tuple(map(merge, whole.chunks, chunks)))
    return whole


def check_constant(total: Total) -> None:
    """Warn if, over all the rows, nothing stands in for the base level of a category."""
    if total.design is None or not traps.may_lack_constant(total.design):
        return
    moments = total.chunks[0]
    features = moments.select(np.arange(moments.features), np.zeros(0))
    if not traps.spans_constant(about(np.zeros(moments.features), features).matrix()):
        traps.warn_of_missing_constant(total.design)


def solve_total(
    total: Total, options: Options, reduce_precisely: Callable[[], Total] | None = None
) -> Outcome:
    if reduce_precisely is None:
        return outcome_of([climb(moments, options) for moments in total.chunks])
    precise_total = cache(reduce_precisely)

    def precise_chunk(place: int) -> Moments:
        return precise_total().chunks[place]

    chunks = enumerate(total.chunks)
    return outcome_of([climb(moments, options, partial(precise_chunk, i)) for i, moments in chunks])

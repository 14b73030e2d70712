"""Reduce batches that cannot be revisited, merge them, and solve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._errors import listing
from .._moments.moments import Moments
from .._moments.promise import slopes_need_precision
from .._passes.reduce import merge, reduce
from .._problem.options import Options
from .._solvers.direct.outcome import Outcome, outcome_of
from .._solvers.direct.precision import solve_accurately
from .._source.design import Design
from .._source.source import Source
from .._source.subsets import split_targets
from .._types import Array
from .lasting import as_lasting, will_last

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
    """Whether a batch's extended sums cost little, or less than judging its float64 ones."""
    few = _FEW_ROWS * source.columns if source.columns <= _WIDE else source.columns / _FEW_ROWS
    return source.rows <= few or source.rows * source.columns**2 <= _CHEAP


def _reduce_chunk(source: Source, options: Options, earlier: Moments | None) -> Moments | None:
    """Float64 moments if they will last, alone or beside the ``earlier`` rows. Else extended."""
    moments = reduce(source, is_cheap(source) or options.precision == "extended")
    if moments is None or moments.extended:
        return moments
    lasting = as_lasting(moments)
    if moments.count > moments.columns and will_last(moments, options.intercept):
        return lasting
    if earlier is not None and will_last(merge(earlier, lasting, source.route), options.intercept):
        return lasting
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
        lasts = moments.extended or moments.mixed is not None or will_last(moments, intercept)
        return as_lasting(moments) if lasts else moments

    return total._replace(chunks=tuple(map(ready, total.chunks)))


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


def solve_total(
    total: Total, options: Options, reduce_precisely: Callable[[], Total] | None = None
) -> Outcome:
    outcome = outcome_of([solve_accurately(moments, options) for moments in total.chunks])
    if (
        reduce_precisely
        and slopes_need_precision(outcome.verdict)
        and options.precision != "extended"
    ):
        return solve_total(reduce_precisely(), options)
    return outcome

"""Fit in double-double, with the features in an order that resolves their redundancy well.

A single fit whose verdict is AMBIGUOUS solves again in a better order. Fits of the same data
mostly want the same one, so it is learnt from one of them and tried on all.
"""

from dataclasses import replace

import numpy as np

from .._moments.promise import Verdict
from .._problem.options import Options
from .._solvers.direct.ladder import solve_moments
from .._solvers.direct.solve import moments_of
from .._source.program import Term
from .._source.source import Source
from .._types import Array
from .estimates import Estimates
from .passes.range_fits import fit_from_panels
from .ranges import Ranges
from .singly import rows_of
from .verdicts import having

_SAMPLE = 8  # fits that show whether the given order suits the rest
_WORTH_SAMPLING = 512
_SINGLE_COST = 200  # batched fits that take as long as one single fit
_MISSES = 3  # orders that may suit too few fits, before the rest are left to go singly


def _learn_order(source: Source, options: Options, ranges: Ranges, i: int) -> Array | None:
    """The order that range i would take by itself, unless that is the given one."""
    moments = moments_of(rows_of(source, ranges, i), extended=True)
    return solve_moments(moments, options, extended=True).factor.order


def _reordered(source: Source, order: Array) -> Source:
    layout = source.layout
    terms = layout.terms or [Term(((j, 1),)) for j in range(layout.width)]
    other = source.replace(source.inputs, source.outputs, source.weights)
    other.layout = replace(layout, terms=tuple(terms[j] for j in order))
    return other


def _fit_in_order(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates, order: Array
) -> None:
    if isinstance(options.l2, np.ndarray):
        options = options._replace(l2=options.l2[order])
    scale = np.append(scale[order], scale[source.features :])
    fit_from_panels(_reordered(source, order), options, ranges, scale, out, extended=True)
    back = np.argsort(order)
    if options.intercept:
        back = np.append(0, back + 1)
    place = ranges.place
    for values in (out.theta, out.stderr, out.null_vectors):
        values[place] = values[place].take(back, axis=1)


def settle_ambiguous(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Redo the ambiguous ranges in one better order after another, while that pays."""
    left = having(Verdict.AMBIGUOUS, ranges, out)
    misses = 0
    while left.size > _MISSES and misses < _MISSES:
        before = left.size
        order = _learn_order(source, options, left, before * (misses + 1) // (_MISSES + 1))
        if order is not None:
            _fit_in_order(source, options, left, scale, out, order)
            left = having(Verdict.AMBIGUOUS, left, out)
        if before - left.size <= 1 + before // _SINGLE_COST:
            misses += 1


def _order_for_most(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> Array | None:
    """A better order, if a sample shows that the given one would waste a pass."""
    if ranges.size < _WORTH_SAMPLING:
        return None
    middle = ranges.size // 2
    sample = ranges.pick(slice(middle, middle + _SAMPLE))
    fit_from_panels(source, options, sample, scale, out, extended=True)
    if having(Verdict.AMBIGUOUS, sample, out).size < _SAMPLE:
        return None
    return _learn_order(source, options, sample, 0)


def fit_precisely(
    source: Source, options: Options, ranges: Ranges, scale: Array, out: Estimates
) -> None:
    """Fit ranges in double-double. Only those that no shared order suits stay AMBIGUOUS."""
    order = _order_for_most(source, options, ranges, scale, out)
    if order is not None:
        _fit_in_order(source, options, ranges, scale, out, order)
        ranges = having(Verdict.AMBIGUOUS | Verdict.INEXACT, ranges, out)
    if ranges.size:
        fit_from_panels(source, options, ranges, scale, out, extended=True)
        settle_ambiguous(source, options, ranges, scale, out)

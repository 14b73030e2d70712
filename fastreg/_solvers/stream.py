"""Reduce batches that cannot be revisited, merge them, and solve."""

from typing import Any, NamedTuple

import numpy as np

from .._errors import listing
from .._inputs.design import Design
from .._inputs.faults import no_rows
from .._inputs.options import Options
from .._inputs.source import Source
from .._kernels.solve import CANCELLED, INEXACT
from .._passes.moments import Moments, merge
from .._passes.reduce import WIDE, reduce
from .direct import Outcome, outcome_of
from .ladder import solve_without_rows
from .solution import solve_moments

_CHEAP = 200_000  # products whose extended sums cost less than the Python around a batch


class Total(NamedTuple):
    """What is kept of any number of rows. Both are None until there are some."""

    design: Design | None = None
    moments: Moments | None = None


def reduce_batch(source: Source, options: Options) -> Any:
    """Float64 moments, unless extended ones are cheap or the residual would cancel."""
    if not source.rows:
        return None
    short = source.rows <= 4 * source.ones <= 4 * WIDE or source.rows * source.ones**2 <= _CHEAP
    moments = reduce(source, short or options.precision == "extended")
    if moments is not None and not moments.extended and moments.count > 4 * source.ones:
        verdict = solve_moments(moments, options._replace(l2=0.0), False).verdict
        if verdict & CANCELLED and not verdict & INEXACT:
            return reduce(source, True)
    return moments


def combine(*totals: Total) -> Total:
    design, moments = None, None
    for total in totals:
        if total.design is None:
            continue
        design, other = design or total.design, total.moments
        ours, theirs = design.layout, total.design.layout
        if ours != theirs and other is not None:
            if ours.terms or theirs.terms or sorted(ours.names) != sorted(theirs.names):
                raise ValueError(
                    f"Cannot merge the features {listing(ours.names)} with {listing(theirs.names)}."
                )
            other = other.reordered(np.array([theirs.names.index(name) for name in ours.names]))
        if design.targets != total.design.targets:
            raise ValueError(
                f"Cannot merge the targets {design.targets} with {total.design.targets}."
            )
        moments = merge(moments, other)
    return Total(design, moments)


def solve_total(total: Total, options: Options) -> tuple[Design, Outcome, bool]:
    """The design, the outcome, and whether the sums were as precise as they can be."""
    if total.design is None or total.moments is None:
        raise no_rows()
    return (
        total.design,
        outcome_of(solve_without_rows(total.moments, options)),
        total.moments.extended,
    )

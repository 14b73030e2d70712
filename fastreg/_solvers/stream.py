"""Reduce batches that cannot be revisited, merge them, and solve."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._errors import listing
from .._inputs import traps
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


def reduce_batch(source: Source, options: Options) -> Moments | None:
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


def _feature_order(ours: Design, theirs: Design) -> list[int]:
    names = ours.layout.names
    if ours.layout == theirs.layout:
        return list(range(len(names)))
    their_names = theirs.layout.names
    if ours.layout.terms or theirs.layout.terms or sorted(names) != sorted(their_names):
        raise ValueError(f"Cannot merge the features {listing(names)} with {listing(their_names)}.")
    return [their_names.index(name) for name in names]


def _target_order(ours: Design, theirs: Design) -> list[int]:
    if ours.targets == theirs.targets:
        return list(range(len(ours.targets or ("y",))))
    if not ours.targets or not theirs.targets or sorted(ours.targets) != sorted(theirs.targets):
        raise ValueError(f"Cannot merge the targets {ours.targets} with {theirs.targets}.")
    return [theirs.targets.index(name) for name in ours.targets]


def _in_order(design: Design, theirs: Design, moments: Moments) -> Moments:
    """The moments of another design, with features and targets matched by name to this one's."""
    order = _feature_order(design, theirs)
    order += [moments.features + t for t in _target_order(design, theirs)]
    if order == sorted(order):
        return moments
    all_as_features = replace(moments, features=moments.ones)
    return replace(all_as_features.reordered(np.array(order)), features=moments.features)


def combine(*totals: Total) -> Total:
    design = None
    moments = None
    for total in totals:
        if total.design is None or total.moments is None:
            continue
        design = design or total.design
        moments = merge(moments, _in_order(design, total.design, total.moments))
    return Total(design, moments)


def check_constant(total: Total) -> None:
    """Warn if, over all the rows, nothing stands in for the base level of a category."""
    design, moments = total
    if design is None or moments is None or not traps.may_lack_constant(design):
        return
    columns = [*range(moments.features), moments.ones]
    uncentred = moments.about(np.zeros_like(moments.means))
    if not traps.spans_constant(uncentred.symmetric()[np.ix_(columns, columns)]):
        traps.warn_of_missing_constant(design)


def solve_total(total: Total, options: Options) -> tuple[Design, Outcome, bool]:
    """The design, the outcome, and whether the sums were as precise as they can be."""
    if total.design is None or total.moments is None:
        raise no_rows()
    return (
        total.design,
        outcome_of(solve_without_rows(total.moments, options)),
        total.moments.extended,
    )

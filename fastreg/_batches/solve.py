"""Fit the total of some batches, with or without absorbed effects."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._effects.absorb import find_lost_column, only_singletons, outlying_singleton
from .._effects.counting import EffectCounts
from .._effects.least_squares import solve_within, warn_of_within
from .._effects.result import Absorbed, Explained, Structure, with_effects
from .._frozen import side_by_side
from .._moments.moments import Moments
from .._moments.promise import EXTENDED_ROUNDOFF, Verdict
from .._moments.within import within_moments
from .._problem.options import Options
from .._solvers.direct.outcome import Outcome, outcome_of, warn_of_outcome
from .._solvers.direct.precision import raise_precision, solve_accurately
from .._source.design import Design
from .._types import Array
from .panel_totals import AnyTotal, PanelTotal


class _Solved(NamedTuple):
    design: Design
    result: Outcome | Absorbed
    verdict: Verdict
    warn: Callable[[str], None]  # given the cure. A level that is passed over stays silent


def _within(total: PanelTotal, chunk: int) -> Moments:
    """The within moments of a pooled total."""
    remainder = total.remainders[chunk]
    plain = total.plain.chunks[chunk]
    # The levels' means are held about zero, so their rounding grows with the columns' own.
    sizes = np.abs(plain.means) * np.sqrt(plain.weight)
    noise = remainder.noise[:-1] + EXTENDED_ROUNDOFF / 32 * sizes * np.sqrt(remainder.squares)
    within = within_moments(remainder.products.copy(), plain, noise, extended=True)
    within.noise[-1] = remainder.noise[-1]
    return replace(within, roundoff=remainder.roundoff)


def _spread(means: DoubleDouble, weights: Array, within: Array) -> Array:
    """The sums of squares of some levels' rows, from their means and their sums ``within``."""
    gaps = (means - means[int(weights.argmax())]).rounded()
    gaps -= np.average(gaps, axis=0, weights=weights)
    return within + np.einsum("l,lk,lk->k", weights, gaps, gaps)


def _explained(total: PanelTotal, chunk: int, within: Moments) -> Explained:
    (table,) = total.tables
    plain = total.plain.chunks[chunk]
    n = plain.features
    scale = plain.coordinates.scale
    means = DoubleDouble(*table.means[chunk] * scale[:-1])
    counted = table.counts > 1
    weights = table.weights[counted] * scale[-1]
    squares = _spread(means[counted], weights, total.remainders[chunk].squares)
    spreads = np.sqrt(squares) / np.sqrt(scale[-1]) / scale[:-1]
    column = find_lost_column(within, plain, spreads)
    if column is not None and not counted.all():
        level = table.keys.labels[np.where(counted, 0, np.abs(means.high[:, column])).argmax()]
        raise outlying_singleton(level)
    return Explained(
        ((means.high - plain.means) + means.low) / scale[:-1],
        spreads[n:],
        plain.log_weight - float(np.log(table.weights[~counted]).sum()),
    )


def _solve_with_effects(total: PanelTotal, options: Options) -> _Solved:
    total = total.pooled()
    (table,) = total.tables
    assert total.design is not None
    design = total.design._replace(absorbed=(replace(table.keys, name=total.name),))
    levels = len(table.counts)
    singletons = int(np.count_nonzero(table.counts == 1))
    if singletons == levels:
        raise only_singletons(design.absorbed)
    effect_counts = EffectCounts(
        singletons, [levels - singletons], singleton_levels=table.counts == 1
    )
    structure = Structure([levels], table.weights, effect_counts)

    solutions = []
    chunks = []
    for chunk, plain in enumerate(total.plain.chunks):
        within = _within(total, chunk)
        explained = _explained(total, chunk, within)
        solution, parts = solve_within(within, plain, options)
        solutions.append(solution)
        chunks.append(with_effects(parts, within.count, structure, explained, design.intercept))
    result = side_by_side(chunks)
    warn = partial(warn_of_within, design, options, solutions, result)
    return _Solved(design, result, outcome_of(solutions).verdict, warn)


def _solve(total: AnyTotal, options: Options) -> _Solved:
    if isinstance(total, PanelTotal):
        return _solve_with_effects(total, options)
    assert total.design is not None
    outcome = outcome_of([solve_accurately(moments, options) for moments in total.chunks])
    warn = partial(warn_of_outcome, total.design, options, outcome)
    return _Solved(total.design, outcome, outcome.verdict, warn)


def solve_total(
    levels: Iterable[AnyTotal], options: Options, cure: str = ""
) -> tuple[Design, Outcome | Absorbed]:
    """Solve and warn, from the total at each level of precision that can be had.

    ``cure`` says how the user can gain precision.
    """
    solved = raise_precision((_solve(total, options) for total in levels), for_residual=False)
    solved.warn(cure)
    return solved.design, solved.result

"""Loops over the groups of rows that share a level of the largest set."""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.simd.grids import LINE_NUMBERS, Grid, below, beside, lines, release, scalars, zeros
from ..._types import Array

_RUN = 256  # rows that go through each tight loop together, unless one group has more


class Groups(NamedTuple):
    """The kept rows, in the order of their groups."""

    bounds: Array
    codes: Array  # for each of the other sets, each row's place in a table of their levels
    weights: Array  # empty if all are 1
    group_weights: Array


class GroupSlopes(NamedTuple):
    """Those rows' loadings, as `Grouped` has them."""

    others: Array
    own: Array
    first_own: int


@kernel
def sort_into_groups(groups: Array, kept: Array, cursors: Array, order: Array) -> None:
    """A counting sort. Each cursor starts at its group's first place; ``kept`` may be empty."""
    for r in range(len(groups)):
        if not len(kept) or kept[r]:
            order[cursors[groups[r]]] = r
            cursors[groups[r]] += 1


@helper
def _gather(codes: Array, sets: int, start: int, rows: int, effects: Grid, fitted: Grid) -> None:
    places = codes[0, start:]
    for r in range(rows):
        fitted[r] = effects[places[r], 0]
    for s in range(1, sets):
        places = codes[s, start:]
        for r in range(rows):
            fitted[r] += effects[places[r], 0]


@helper
def _scatter(codes: Array, sets: int, start: int, rows: int, fitted: Grid, sums: Grid) -> None:
    for s in range(sets):
        places = codes[s, start:]
        for r in range(rows):
            sums[places[r], 0] += fitted[r]


@helper
def _gather_slopes(
    codes: Array, loadings: Array, start: int, rows: int, effects: Grid, fitted: Grid
) -> None:
    for s in range(len(loadings)):
        places = codes[len(codes) - len(loadings) + s, start:]
        by = beside(below(scalars(loadings), s), start)
        for r in range(rows):
            fitted[r] += effects[places[r], 0] * by[r]


@helper
def _scatter_slopes(
    codes: Array, loadings: Array, start: int, rows: int, fitted: Grid, sums: Grid
) -> None:
    for s in range(len(loadings)):
        places = codes[len(codes) - len(loadings) + s, start:]
        by = beside(below(scalars(loadings), s), start)
        for r in range(rows):
            sums[places[r], 0] += fitted[r] * by[r]


@helper
def _fit_slopes(
    groups: Groups, slopes: GroupSlopes, first: int, last: int, v: int, fitted: Grid,
    wanted: Array, found: Array,
) -> None:  # fmt: skip
    """Add some groups' own slopes to line ``v`` of their weighted ``fitted`` values."""
    bounds = groups.bounds
    for s in range(len(slopes.own)):
        for g in range(first, last):
            own = beside(fitted, bounds[g] - bounds[first])
            by = beside(below(scalars(slopes.own), s), bounds[g])
            count = bounds[g + 1] - bounds[g]
            place = slopes.first_own + s * len(groups.group_weights) + g
            lacking = lines(wanted)[place, v] if len(wanted) else 0.0
            for r in range(count):
                lacking -= own[r] * by[r]
            slope = lacking * (1.0 / groups.group_weights[g])
            if len(found):
                lines(found)[place, v] = slope
            if len(groups.weights):
                for r in range(count):
                    own[r] += slope * (by[r] * scalars(groups.weights)[bounds[g] + r])
            else:
                for r in range(count):
                    own[r] += slope * by[r]


@kernel
def balance_groups(
    groups: Groups, slopes: GroupSlopes | None, first: int, stop: int, effects: Array,
    wanted: Array, found: Array, sums: Array,
) -> None:  # fmt: skip
    """Give each group the effect that brings its rows' fitted values to their ``wanted`` sum.

    The other sets have ``effects``, and the fitted values are added to their levels' ``sums``.
    The groups' effects go to any ``found``. If ``wanted`` is empty, all those sums are zero.
    """
    bounds = groups.bounds
    weights = groups.weights
    plain = len(groups.codes)
    if slopes is not None:
        plain -= len(slopes.others)
    longest = _RUN
    for g in range(first, stop):
        longest = max(longest, bounds[g + 1] - bounds[g])
    fitted = zeros(lines(effects), 1, longest)
    while first < stop:
        start = bounds[first]
        last = first + 1
        while last < stop and bounds[last + 1] - start <= _RUN:
            last += 1
        rows = bounds[last] - start
        for v in range(effects.shape[1] // LINE_NUMBERS):
            given = beside(lines(effects), v)
            _gather(groups.codes, plain, start, rows, given, fitted)
            if slopes is not None:
                _gather_slopes(groups.codes, slopes.others, start, rows, given, fitted)
            if len(weights):
                for r in range(rows):
                    fitted[r] *= scalars(weights)[start + r]
            for g in range(first, last):
                own = beside(fitted, bounds[g] - start)
                count = bounds[g + 1] - bounds[g]
                lacking = lines(wanted)[g, v] if len(wanted) else 0.0
                for r in range(count):
                    lacking -= own[r]
                effect = lacking * (1.0 / groups.group_weights[g])
                if len(found):
                    lines(found)[g, v] = effect
                if len(weights):
                    for r in range(count):
                        own[r] += effect * scalars(weights)[bounds[g] + r]
                else:
                    for r in range(count):
                        own[r] += effect
            totals = beside(lines(sums), v)
            if slopes is not None:
                _fit_slopes(groups, slopes, first, last, v, fitted, wanted, found)
                _scatter_slopes(groups.codes, slopes.others, start, rows, fitted, totals)
            _scatter(groups.codes, plain, start, rows, fitted, totals)
        first = last
    release((fitted,))

"""Loops over the groups of rows that share a level of the largest set."""

from typing import NamedTuple

from ..._kernels.compiler import helper, kernel
from ..._kernels.simd.grids import LINE_NUMBERS, Grid, beside, lines, release, scalars, zeros
from ..._types import Array

_RUN = 256  # rows that go through each tight loop together, unless one group has more


class Groups(NamedTuple):
    """The kept rows, in the order of their groups."""

    bounds: Array
    codes: Array  # for each of the other sets, each row's place in a table of their levels
    weights: Array  # empty if all are 1
    group_weights: Array


@kernel
def sort_into_groups(groups: Array, kept: Array, cursors: Array, order: Array) -> None:
    """A counting sort. Each cursor starts at its group's first place; ``kept`` may be empty."""
    for r in range(len(groups)):
        if not len(kept) or kept[r]:
            order[cursors[groups[r]]] = r
            cursors[groups[r]] += 1


@helper
def _gather(codes: Array, start: int, rows: int, effects: Grid, fitted: Grid) -> None:
    places = codes[0, start:]
    for r in range(rows):
        fitted[r] = effects[places[r], 0]
    for s in range(1, len(codes)):
        places = codes[s, start:]
        for r in range(rows):
            fitted[r] += effects[places[r], 0]


@helper
def _scatter(codes: Array, start: int, rows: int, fitted: Grid, sums: Grid) -> None:
    for s in range(len(codes)):
        places = codes[s, start:]
        for r in range(rows):
            sums[places[r], 0] += fitted[r]


@kernel
def balance_groups(
    groups: Groups, first: int, stop: int, effects: Array, wanted: Array, found: Array, sums: Array
) -> None:
    """Give each group the effect that brings its rows' fitted values to their ``wanted`` sum.

    The other sets have ``effects``, and the fitted values are added to their levels' ``sums``.
    The groups' effects go to ``found``. If that is empty, all the wanted sums are zero.
    """
    bounds = groups.bounds
    weights = groups.weights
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
            _gather(groups.codes, start, rows, beside(lines(effects), v), fitted)
            if len(weights):
                for r in range(rows):
                    fitted[r] *= scalars(weights)[start + r]
            for g in range(first, last):
                own = beside(fitted, bounds[g] - start)
                count = bounds[g + 1] - bounds[g]
                lacking = lines(wanted)[g, v] if len(found) else 0.0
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
            _scatter(groups.codes, start, rows, fitted, beside(lines(sums), v))
        first = last
    release((fitted,))

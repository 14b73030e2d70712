"""Solve moments that have a diagonal block, as a category's do, in time linear in its levels.

No row has two levels of one category, so its indicators' products are a diagonal ``D``. Centring
makes that ``D - s s' / weight`` for their sums ``s``, whose inverse and triangular factor have
closed forms (Sherman and Morrison). The block is eliminated first, and leaves the other columns a
small system: their Schur complement.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._cholesky import inverse_root
from ..._double_double import DoubleDouble
from ..._moments.moments import Moments
from ..._moments.promise import (
    FLOAT_ROUNDOFF,
    SMALLEST,
    Verdict,
    residual_verdict,
    slope_error,
    slope_verdict,
    target_error,
)
from ..._moments.solution import InverseFactor, Solution
from ..._problem.options import Options
from ..._source.source import Coordinates
from ..._types import Array
from .lapack import describe_columns

_FEWEST_LEVELS = 100  # under which the whole matrix is factored as quickly
_ROWS_A_FEATURE = 15  # whose sweep costs as much as writing a double-double factor
_LEAST_OUTSIDE = 1e-9  # of the weight: the block leaves so much, so that none of it is redundant


def find_block(moments: Moments) -> Array | None:
    """The longest run of unshifted features that share no row, if it is worth eliminating."""
    n = moments.features
    if n < _FEWEST_LEVELS or moments.mixed is not None:
        return None
    fewest = max(_FEWEST_LEVELS, moments.columns // 4)
    possible = (moments.coordinates.shift[:n] == 0) & (moments.squares[:n] > SMALLEST)
    if np.count_nonzero(possible) < fewest:
        return None
    later, earlier = np.divmod(np.flatnonzero(moments.products[0, :n] != 0), moments.columns + 1)
    below = earlier < later
    later, earlier = later[below], earlier[below]
    starts = np.zeros(n, int)  # of the longest run that ends at each feature
    np.maximum.at(starts, later, (earlier + 1) * (possible[later] & possible[earlier]))
    starts = np.maximum.accumulate(starts)
    before = np.append(0, np.cumsum(possible))
    last = int(np.argmax(before[1:] - before[starts]))
    block = starts[last] + np.flatnonzero(possible[starts[last] : last + 1])
    covered = np.cumsum(moments.products[0, -1, block] ** 2 / moments.squares[block])
    block = block[covered < (1 - _LEAST_OUTSIDE) * moments.weight]
    return block if len(block) >= fewest else None


def is_cheap_to_extend(moments: Moments) -> bool:
    """Whether double-doubles around a block cost less than a sweep, which makes every indicator."""
    if moments.count < _ROWS_A_FEATURE * moments.features:
        return False
    block = find_block(moments)
    return block is not None and (moments.columns - len(block)) ** 2 < moments.count


def block_first(block: Array, size: int) -> Array:
    """An order of so many columns."""
    return np.append(block, np.delete(np.arange(size), block))


def whole_rows(products: Array, rows: Array, columns: Array) -> Array:
    """Some entries of the symmetric matrices whose lower triangles are given."""
    return products[..., np.maximum(rows[:, None], columns), np.minimum(rows[:, None], columns)]


class Block(NamedTuple):
    """Row q of its inverse factor has ``carried[q] * shares`` before its own 1."""

    diagonal: DoubleDouble
    shares: DoubleDouble  # the sums over the diagonal: ones, but for a penalty
    outside: DoubleDouble  # the weight that the block does not explain
    carried: Array
    pivots: Array

    @staticmethod
    def of(moments: Moments, block: Array, penalties: Array, intercept: bool) -> "Block":
        diagonal = DoubleDouble(*moments.products[:, block, block]) + penalties
        sums = DoubleDouble(*moments.products[:, -1, block]) * float(intercept)
        shares = sums / diagonal
        explained = shares * sums
        outside = DoubleDouble(*moments.products[:, -1, -1]) - explained.sum()
        # What is left before and after each level, summed from the end so that nothing cancels.
        left = np.cumsum(np.append(outside.high, explained.high[::-1]))[::-1]
        pivots = diagonal.high * (left[1:] / left[:-1])
        return Block(diagonal, shares, outside, sums.high / left[:-1], pivots)

    def write_rows(self, rows: Array) -> None:
        """Into a square, with anything above its diagonal."""
        np.multiply(self.carried[:, None], self.shares.high, out=rows)
        np.fill_diagonal(rows, 1.0)


def _sums_before(values: Array) -> Array:
    return np.append(0.0, np.cumsum(values[:-1]))


def _all_rows(block: Block, others: Array) -> Array:
    levels = len(block.pivots)
    rows = np.zeros((levels + len(others),) * 2)
    block.write_rows(rows[:levels, :levels])
    rows[levels:] = others
    return rows


def _solve(moments: Moments, options: Options, places: Array) -> Solution:
    n = moments.features
    levels = len(places)
    few = n - levels
    order = block_first(places, moments.columns + 1)
    rest = order[levels:]  # the other features, the targets and the 1
    shift, scale = moments.coordinates
    about = moments.means * (not options.intercept)
    spread = moments.squares + (about**2 - moments.offsets**2) * moments.weight
    columns = describe_columns(moments, options, spread, FLOAT_ROUNDOFF)
    block = Block.of(moments, places, columns.penalty[places], options.intercept)
    diagonal, shares, outside = block.diagonal.high, block.shares.high, block.outside.high

    system = replace(
        moments,
        products=whole_rows(moments.products, rest, rest),
        coordinates=Coordinates(shift[rest], scale[rest]),
    ).centred(options.intercept)
    cross = whole_rows(moments.products[0], rest[:-1], places)
    moves = -moments.offsets if options.intercept else shift[:-1]
    cross += np.outer(moves[rest[:-1]], moments.products[0, -1, places])
    penalties = columns.penalty[rest[:few]]
    constant = (system.diagonal()[:few] == 0) & (moments.squares[rest[:few]] == 0)
    constant &= penalties == 0
    system[np.diag_indices(few)] += penalties + constant

    # Regress the other columns on the block, and then the targets on the other features.
    on_block = cross / diagonal + np.outer(cross @ shares / outside, shares)
    system -= on_block @ cross.T
    root = inverse_root(system[:few, :few]) if few else np.eye(0)
    if root is None:
        root = np.eye(few) * np.nan
    whitened = system[few:, :few] @ root.T
    own_slopes = whitened @ root
    back = np.argsort(order[:n])
    slopes = np.hstack([on_block[few:] - own_slopes @ on_block[:few], own_slopes])[:, back]
    unit_root = root / root.diagonal()[:, None]
    rows = np.hstack([-unit_root @ on_block[:few], unit_root])
    inverses = root.diagonal() ** 2 * ~constant

    variances = inverses @ rows**2
    variances[:levels] += 1 / diagonal + shares**2 / outside
    variances = variances[back]
    floors = columns.floor[order[:n]]
    errors = columns.error[n:] + slopes**2 @ columns.error[:n]
    of_targets = target_error(errors, slopes**2 @ columns.spread[:n], columns.spread[n:]).sum()
    error = slope_error(of_targets, columns.spread[:n] @ variances, columns.error[:n] @ variances)
    paid = slopes**2 @ columns.penalty[:n]
    residual = (system.diagonal()[few:] - (whitened**2).sum(axis=1) - paid).clip(0)
    verdict = Verdict(int(slope_verdict(error) + residual_verdict(errors, residual).max()))
    if constant.any():
        verdict |= Verdict.REDUNDANT
    if not (inverses * (rows**2 @ floors) < 1).all():
        verdict |= Verdict.REDUNDANT | Verdict.UNCONFIRMED

    precise_centre = moments.precise_means() * float(options.intercept)
    centre = precise_centre.rounded()[:n]
    of_block = centre[places] + block.carried * _sums_before(shares * centre[places])
    tied = np.append(np.zeros(levels, bool), constant)[back]
    return Solution(
        moments=moments,
        options=options,
        factor=InverseFactor(
            partial(_all_rows, block, rows),
            np.append(1 / block.pivots, inverses),
            np.append(of_block, rows @ centre[order[:n]]),
            floors,
            order[:n],
        ),
        slopes=slopes,
        intercepts=(precise_centre[n:] - (precise_centre[:n] * slopes).T.sum()).rounded(),
        centre=centre,
        penalties=columns.penalty[:n],
        penalty_paid=paid,
        spread=columns.spread[n:],
        residual=residual,
        residual_error=errors,
        tied=tied,
        intercept_tied=bool((centre[tied] != 0).any()),
        error=float(error),
        verdict=verdict,
        extended=False,
    )


def solve_around_block(moments: Moments, options: Options) -> Solution | None:
    """In float64, with `solve_by_lapack`'s verdict. None if the moments have no such block."""
    block = find_block(moments)
    if block is None:
        return None
    with np.errstate(all="ignore"):  # what is not finite spoils the verdict
        return _solve(moments, options, block)

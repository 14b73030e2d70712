"""Every pass over a panel, in plain NumPy. ``compiled.py`` does the same things, faster."""

import numpy as np

from ..._data.encoding import factorise_array
from ..._data.panel import Effects, Levels
from ..._double_double import DoubleDouble
from ..._passes.in_numpy import gram, precise_gram
from ..._passes.levels import precise_totals, totals_by_level
from ..._source.source import Coordinates, Source, load
from ..._types import Array
from ..kernels.graph import join_components, peel_singletons, substitute_levels
from .shapes import Grouped, LevelSums, Numbered

__all__ = [
    "balance",
    "join_components",
    "less_products",
    "new_table",
    "number_integers",
    "number_pairs",
    "order_by_group",
    "peel_singletons",
    "project_out",
    "substitute_levels",
    "sum_by_level",
    "sum_within",
]


def number_integers(keys: Array, codes: Array) -> Numbered:
    """Write each key's place among the distinct ones to ``codes``."""
    levels, codes[:] = factorise_array(keys, "absorb")
    return Numbered(levels, np.bincount(codes))


def number_pairs(left: Array, right: Array, codes: Array) -> int:
    """Number from 1 the pairs of two sets' levels that several rows have, and count them.

    Each row's number is written to ``codes``. It is 0 for a row that has its pair to itself.
    """
    pairs = left.astype(np.int64) * (right.max() + 1) + right
    shared = number_integers(pairs, codes).counts > 1
    codes[:] = (np.cumsum(shared) * shared)[codes]
    return int(shared.sum())


def new_table(levels: int, columns: int) -> Array:
    """Zeros, with a column for the weights and perhaps more, as the other passes want them."""
    return np.zeros((levels, columns + 1))


def _loadings(levels: Levels) -> list[DoubleDouble | None]:
    """For each set. One of intercepts has none."""
    given = levels.loadings
    loadings = DoubleDouble(*given) if given.ndim == 3 else DoubleDouble.of(given)
    count = len(loadings.high)
    return [None] * (len(levels.sizes) - count) + [loadings[v] for v in range(count)]


def _within(
    source: Source, coordinates: Coordinates, less: Effects | None
) -> tuple[DoubleDouble, Array]:
    """``[row - effects, 1]``, of shape (columns + 1, rows), and the weights."""
    extended = less is not None and less.table.ndim == 3
    rows = load(source, 0, source.rows, coordinates, precise=extended)
    z = DoubleDouble.of(np.vstack([rows.values, np.ones(source.rows)]))
    if rows.rounding is not None:
        z.low[:-1] = rows.rounding
    if less is None:
        return z, rows.weights
    levels = less.levels
    for places, by in zip(levels.codes + levels.firsts[:-1, None], _loadings(levels), strict=True):
        effects = less.table[..., places, : source.columns]
        if extended:
            precise = DoubleDouble(*effects).T
            z[:-1] = z[:-1] - (precise if by is None else precise * by)
        else:
            z.high[:-1] -= effects.T if by is None else effects.T * by.high
    return z, rows.weights


def sum_by_level(
    source: Source,
    coordinates: Coordinates,
    levels: Levels,
    less: Effects | None = None,
    combination: Array | None = None,
) -> LevelSums:
    """Sum the weighted rows by their ``levels``, in the precision of any effects to subtract.

    A ``combination`` of the columns gives residuals, by which the weights are then multiplied.
    """
    z, weights = _within(source, coordinates, less)
    sets = zip(levels.codes, levels.sizes, _loadings(levels), strict=True)
    if less is not None and less.table.ndim == 3:
        precise = z * weights
        tables = [
            precise_totals(codes, size, precise if by is None else precise * by).rounded()
            for codes, size, by in sets
        ]
        return LevelSums(np.vstack(tables))
    squares = 0.0
    with np.errstate(all="ignore"):
        if combination is not None:
            residuals = combination @ z.high[:-1]
            weights = weights * residuals
            squares = float(weights @ residuals)
        weighted = z.high * weights
    tables = [
        totals_by_level(codes, size, weighted if by is None else weighted * by.high)
        for codes, size, by in sets
    ]
    return LevelSums(np.vstack([np.zeros((0, len(weighted))), *tables]), squares)


def sum_within(
    source: Source, coordinates: Coordinates, less: Effects | None, combination: Array | None = None
) -> Array:
    """The products of the rows less their effects, in the precision of those.

    With a ``combination`` that gives residuals, they are the products of the rows' scores.
    """
    z, weights = _within(source, coordinates, less)
    if combination is not None:
        with np.errstate(all="ignore"):
            products = gram(z.high * (weights * (combination @ z.high[:-1])))
    elif less is not None and less.table.ndim == 3:
        products = precise_gram(z * DoubleDouble.of(weights).sqrt())
    else:
        products = gram(z.high * np.sqrt(weights))
    return np.array([products.high, products.low])


def project_out(
    codes: Array, weights: Array | None, basis: Array, shares: Array, factors: Array
) -> Array:
    """A step of Gram-Schmidt within each level, on the last row of ``basis``, in place.

    That row loses its level's ``shares`` of 1 and of the earlier rows, and is multiplied by the
    level's factor. It returns the levels' weighted sums of the result times 1 and times each row.
    A ``basis`` with three axes is in double-double.
    """
    by_row = shares.T.take(codes, axis=1)
    if basis.ndim == 3:
        rows = DoubleDouble(*basis)
        last = rows[-1] - by_row[0]
        for v, share in enumerate(by_row[1:]):
            last = last - rows[v] * share
        rows[-1] = last * factors[codes]
        basis = rows.high
    else:
        basis[-1] -= by_row[0] + np.einsum("vr,vr->r", by_row[1:], basis[:-1])
        basis[-1] *= factors[codes]
    weighted = basis[-1] if weights is None else basis[-1] * weights
    return totals_by_level(codes, len(shares), np.vstack([weighted, weighted * basis]))


def less_products(products: Array, means: DoubleDouble) -> Array:
    """Double-double ``products`` less ``means.T @ means``, which has no column for the weights."""
    left = products.copy()
    corner = DoubleDouble(*left[:, :-1, :-1])
    corner[...] = corner - precise_gram(means.T)
    return left


def order_by_group(groups: Array, kept: Array | None, bounds: Array) -> Array:
    """The kept rows' numbers, in the order of their groups."""
    order = np.argsort(groups, kind="stable")
    return order if kept is None else order[kept[order]]


def balance(
    grouped: Grouped, effects: Array, wanted: Array | None = None, found: Array | None = None
) -> Array:
    """Fit the groups around the other sets' ``effects``, and sum the fit by their levels.

    Each group gets the effect that brings its rows' fitted values to its ``wanted`` weighted sum,
    or else to zero. Those effects are written to any ``found``. The groups' slopes
    have rows in both.
    """
    weights = 1.0 if grouped.weights is None else grouped.weights
    parts = effects.T.take(grouped.codes, axis=1)
    parts[:, grouped.plain :] *= grouped.loadings
    fitted = parts.sum(axis=1)
    weighted = fitted * weights
    counts = np.diff(grouped.bounds)
    for v, by in enumerate([None, *grouped.own_loadings]):
        first = grouped.first_slope + (v - 1) * len(counts) if v else 0
        span = slice(first, first + len(counts))
        loaded = weighted if by is None else weighted * by
        shortfall = -np.add.reduceat(loaded, grouped.bounds[:-1], axis=1)
        if wanted is not None:
            shortfall += wanted[span].T
        own = shortfall / grouped.group_weights
        if found is not None:
            found[span] = own.T
        own = own.repeat(counts, axis=1)
        fitted += own if by is None else own * by
    weighted = fitted * weights
    loaded = [weighted] * grouped.plain + [weighted * by for by in grouped.loadings]
    sets = zip(grouped.codes, loaded, strict=True)
    return np.sum([totals_by_level(codes, len(effects), own) for codes, own in sets], axis=0)

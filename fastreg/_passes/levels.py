"""Sum the products of a model with categories, in a time that does not grow with their levels."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._double_double import DoubleDouble
from .._moments.sums import ProductSums
from .._source.program import Term
from .._source.source import Coordinates, Source, load
from .._types import Array


class LevelSums(NamedTuple):
    sums: DoubleDouble  # (levels, codes + numbers + 1)
    pairs: DoubleDouble  # the later categories' levels by the earlier ones'


def totals_by_level(codes: Array, size: int, columns: Array) -> Array:
    """Sum by level, from (columns, rows) to (levels, columns)."""
    return np.transpose([np.bincount(codes, column, size) for column in columns])


def precise_totals(codes: Array, size: int, columns: DoubleDouble) -> DoubleDouble:
    """The same, however much cancels: float64 sums multiples of a coarse unit exactly."""
    rest = columns.high
    totals = DoubleDouble.of(totals_by_level(codes, size, columns.low))
    for _ in range(2):
        rounder = 4 * totals_by_level(codes, size, np.abs(rest)).T[:, codes]
        coarse = (rest + rounder) - rounder
        totals = totals + totals_by_level(codes, size, coarse)
        rest = rest - coarse
    return totals + totals_by_level(codes, size, rest)


def _sum_levels(
    source: Source, coordinates: Coordinates, firsts: Array, extended: bool
) -> LevelSums:
    """The first columns are codes, and category ``c`` has the levels from ``firsts[c]`` on."""
    sizes = np.diff(firsts)
    sums = DoubleDouble.of(np.zeros((firsts[-1], source.columns + 1)))
    pairs = DoubleDouble.of(np.zeros((firsts[-1] - firsts[1], firsts[-2])))
    for start, stop in source.chunks(2**16 + sums.high.size + pairs.high.size):
        values, weights, rounding = load(source, start, stop, coordinates, precise=extended)
        if not ((values[: len(sizes)] >= 0) & (values[: len(sizes)] < sizes[:, None])).all():
            sums.high[:] = np.nan  # a level is missing or unknown
            break
        codes = values[: len(sizes)].astype(np.intp)
        z = DoubleDouble.of(np.vstack([values[len(sizes) :], np.ones(stop - start)]))
        if rounding is not None:
            z.low[:-1] = rounding[len(sizes) :]
        with np.errstate(all="ignore"):
            z = z * weights if source.weights is not None or source.drop else z
            for c, size in enumerate(sizes):
                own = slice(firsts[c], firsts[c + 1]), slice(len(sizes), None)
                sums[own] = sums[own] + precise_totals(codes[c], size, z)
            for earlier, later in combinations(range(len(sizes)), 2):
                cells = codes[later] * sizes[earlier] + codes[earlier]
                shape = sizes[later], sizes[earlier]
                found = precise_totals(cells, shape[0] * shape[1], z[-1:])
                top = firsts[later] - firsts[1]
                own = slice(top, top + shape[0]), slice(firsts[earlier], firsts[earlier + 1])
                pairs[own] = pairs[own] + DoubleDouble(
                    found.high.reshape(shape), found.low.reshape(shape)
                )
    return LevelSums(sums, pairs)


def _with_terms(source: Source, terms: list[Term]) -> Source:
    layout = replace(source.layout, terms=tuple(terms), levels={})
    rest = source.weights, source.drop, source.origin, source.route
    return Source(layout, source.inputs, source.outputs, *rest)


class Coded:
    """Features as their numbers and their categories' codes, for repeated predictions."""

    def __init__(self, features: Source) -> None:
        layout = features.layout
        terms = layout.terms or ()
        self._places = [j for j, term in enumerate(terms) if term.level is None]
        self.numbers = _with_terms(features, [terms[j] for j in self._places])
        coded = _with_terms(features, [Term(((column, 1),)) for column in layout.levels])
        self._codes = load(coded, 0, coded.rows).values.astype(np.intp)
        # Each level's feature. A base level has none, and points past them all.
        tables = {column: np.full(len(own), len(terms)) for column, own in layout.levels.items()}
        for j, term in enumerate(terms):
            if term.level is not None:
                tables[term.factors[0][0]][term.level] = j
        self._tables = list(tables.values())

    def of_numbers(self, values: Array) -> Array:
        """The entries for `numbers`, of those for all the features."""
        return values[self._places]

    def effects(self, centre: Array, slopes: Array) -> Array:
        """The indicators' part of ``(x - centre) @ slopes``. A row with no level gets any."""
        total = np.full(self.numbers.rows, -np.delete(centre * slopes, self._places).sum())
        for table, codes in zip(self._tables, self._codes, strict=True):
            total += np.append(slopes, 0.0)[table].take(codes, mode="clip")
        return total

    def times(self, centre: Array, values: Array, of_numbers: Array) -> Array:
        """``values @ (x - centre)``, given its entries for `numbers`."""
        sums = np.append(-centre * values.sum(), 0.0)
        for table, codes in zip(self._tables, self._codes, strict=True):
            np.add.at(sums, table, np.bincount(codes.clip(0, len(table) - 1), values, len(table)))
        sums[self._places] = of_numbers
        return sums[:-1]


def sum_products(
    source: Source,
    coordinates: Coordinates,
    extended: bool,
    sum_numbers: Callable[..., ProductSums],
    sum_levels: Callable[[Source, Coordinates, Array, bool], LevelSums] = _sum_levels,
) -> ProductSums:
    """``sum_numbers`` takes a source of the other columns. Indicators are left unshifted."""
    layout = source.layout
    terms = layout.terms or ()
    indicators = [j for j, term in enumerate(terms) if term.level is not None]
    others = np.setdiff1d(np.arange(source.columns + 1), indicators)  # with the targets and the 1
    numbers = [term for term in terms if term.level is None]
    own = Coordinates(coordinates.shift[others], coordinates.scale[others])
    dense = sum_numbers(_with_terms(source, numbers), own)
    coordinates.shift[others] = own.shift
    coordinates.shift[indicators] = 0.0

    codes = [Term(((column, 1),)) for column in layout.levels]
    firsts = np.cumsum([0, *map(len, layout.levels.values())])
    with_codes = Coordinates(
        np.append(np.zeros(len(codes)), own.shift), np.append(np.ones(len(codes)), own.scale)
    )
    found = sum_levels(_with_terms(source, codes + numbers), with_codes, firsts, extended)

    first_of = dict(zip(layout.levels, firsts.tolist(), strict=False))
    places = np.full(firsts[-1], source.columns + 1)  # a base level goes to a spare row
    for j in indicators:
        places[first_of[terms[j].factors[0][0]] + (terms[j].level or 0)] = j
    products = np.zeros((2, source.columns + 1, source.columns + 1))

    def put(rows: Array, columns: Array, values: DoubleDouble) -> None:
        rows, columns = np.broadcast_arrays(rows, columns)
        later = np.maximum(rows, columns)
        wanted = (later <= source.columns) & (values.high != 0)
        earlier = np.minimum(rows, columns)[wanted]
        DoubleDouble(*products)[later[wanted], earlier] = values[wanted]

    sums = found.sums[:, len(codes) : len(codes) + len(others)]
    put(others[:, None], others, DoubleDouble(*np.tril(dense.products)))
    put(places[:, None], others, sums)
    put(places, places, sums[:, -1])
    put(places[firsts[1] :, None], places[: firsts[-2]], found.pairs)
    return dense._replace(products=products)

"""Sum the products of a model with categories, in a time that does not grow with their levels."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._double_double import DoubleDouble
from ..._kernels.simd.numbers import padded
from ..._moments.sums import ProductSums
from ..._source.program import Term
from ..._source.source import Coordinates, Source
from ..._threads import run_blocks, split
from ..._types import Array
from .kernels.levels import sum_by_level
from .slabs import Slabs, aligned_zeros

_FEW_LEVELS = 16  # whose indicators cost no more as ordinary columns
_CELL_COST = 200  # nanoseconds of a block's work for each cell of its tables


class _LevelSums(NamedTuple):
    sums: DoubleDouble  # (levels, codes + numbers + 1)
    pairs: DoubleDouble  # the later categories' levels by the earlier ones'


def has_many_levels(source: Source) -> bool:
    return sum(map(len, source.layout.levels.values())) > _FEW_LEVELS


def _with_terms(source: Source, terms: list[Term]) -> Source:
    layout = replace(source.layout, terms=tuple(terms), levels={})
    rest = source.weights, source.drop, source.origin, source.route
    return Source(layout, source.inputs, source.outputs, *rest)


def _sum_by_level(
    source: Source, coordinates: Coordinates, firsts: Array, extended: bool
) -> _LevelSums:
    slabs = Slabs(source, coordinates, extended)
    levels = int(firsts[-1])
    pairs_shape = (levels - int(firsts[1]), int(firsts[-2]))

    def task(start: int, stop: int) -> _LevelSums:
        sums = aligned_zeros(2, levels, padded(source.columns + 1))
        pairs = np.zeros((2, *pairs_shape))
        for slab in slabs.between(start, stop):
            place = slab.reader, slab.start, slab.stop
            if not sum_by_level(*place, firsts, sums, pairs, extended or None):
                sums[:] = np.nan
        return _LevelSums(DoubleDouble(*sums), DoubleDouble(*pairs))

    def fold(first: _LevelSums, second: _LevelSums) -> _LevelSums:
        with np.errstate(all="ignore"):
            return _LevelSums(first.sums + second.sums, first.pairs + second.pairs)

    # Each block has tables of its own, and must be long enough to pay for them.
    table = levels * source.columns + pairs_shape[0] * pairs_shape[1]
    cost = source.columns * len(firsts)
    affordable = source.rows * cost // (_CELL_COST * table) // 2 * 2
    count = max(1, min(len(split(source.rows, cost)) - 1, affordable))
    return run_blocks(task, [source.rows * block // count for block in range(count + 1)], fold)


def sum_products(
    source: Source,
    coordinates: Coordinates,
    extended: bool,
    sum_numbers: Callable[..., ProductSums],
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
    found = _sum_by_level(_with_terms(source, codes + numbers), with_codes, firsts, extended)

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
